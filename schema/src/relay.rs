//! The messages between `tacho run` on a workstation and `tacho-record --relay` on a board.
//!
//! One ssh session has a single stream in each direction. These messages share it among the
//! command's stdin, stdout and stderr, the capture and signals. A sender stops reading a stream
//! while [`WINDOW_BYTES`] of it are unacknowledged, so a stream that nobody reads holds up no
//! other.
//!
//! A message is a kind byte, a stream byte and a little-endian `u32`. If the message has a body,
//! the number is the body's length.

/// The value of `--relay`. It changes whenever the messages do.
pub const VERSION: u32 = 1;
pub const WINDOW_BYTES: usize = 256 << 10;

const HEADER_BYTES: usize = 6;
/// Linux itself allows a program no more than 6 MiB of arguments and environment.
const MAX_BODY_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
    Capture,
    Stdin,
}

impl Stream {
    /// The streams from the board, each at the index that it casts to.
    pub const OUTPUTS: [Stream; 3] = [Stream::Stdout, Stream::Stderr, Stream::Capture];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    /// The workstation promises its next message within this many milliseconds. The relay answers
    /// each heartbeat, and sends one when it starts.
    Heartbeat(u32),
    /// Starts a recorder. [`encode_start`] makes the body.
    Start(&'a [u8]),
    Data(Stream, &'a [u8]),
    /// The receiver has passed on this many more bytes of the stream.
    Acknowledge(Stream, u32),
    /// The workstation's stdin has ended, or the reader of an output has gone.
    Close(Stream),
    /// A signal for the recorder's process group, by its number on Linux.
    Signal(i32),
    /// The recorder's wait status. It follows all of that run's data.
    Exited(i32),
}

/// The bytes are not a message.
#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;

impl<'a> Message<'a> {
    pub fn encode(self, out: &mut Vec<u8>) {
        let (kind, stream, number, body) = match self {
            Message::Heartbeat(timeout_ms) => (b'H', 0, timeout_ms, &[][..]),
            Message::Start(body) => (b'R', 0, body.len() as u32, body),
            Message::Data(stream, body) => (b'D', stream as u8, body.len() as u32, body),
            Message::Acknowledge(stream, bytes) => (b'A', stream as u8, bytes, &[][..]),
            Message::Close(stream) => (b'C', stream as u8, 0, &[][..]),
            Message::Signal(number) => (b'S', 0, number.cast_unsigned(), &[][..]),
            Message::Exited(status) => (b'X', 0, status.cast_unsigned(), &[][..]),
        };
        out.extend_from_slice(&[kind, stream]);
        out.extend_from_slice(&number.to_le_bytes());
        out.extend_from_slice(body);
    }

    /// Takes the first message from `bytes`. Returns `None` if it has not all arrived.
    pub fn decode(bytes: &mut &'a [u8]) -> Result<Option<Self>, Malformed> {
        let Some((&[kind, stream, number @ ..], rest)) = bytes.split_first_chunk::<HEADER_BYTES>()
        else {
            return Ok(None);
        };
        let number = u32::from_le_bytes(number);
        let streams = [Stream::Stdout, Stream::Stderr, Stream::Capture, Stream::Stdin];
        let stream = *streams.get(usize::from(stream)).ok_or(Malformed)?;
        let body_bytes = if matches!(kind, b'R' | b'D') { number as usize } else { 0 };
        if body_bytes > MAX_BODY_BYTES {
            return Err(Malformed);
        }
        let Some((body, rest)) = rest.split_at_checked(body_bytes) else { return Ok(None) };
        *bytes = rest;
        Ok(Some(match kind {
            b'H' => Message::Heartbeat(number),
            b'R' => Message::Start(body),
            b'D' => Message::Data(stream, body),
            b'A' => Message::Acknowledge(stream, number),
            b'C' => Message::Close(stream),
            b'S' => Message::Signal(number.cast_signed()),
            b'X' => Message::Exited(number.cast_signed()),
            _ => return Err(Malformed),
        }))
    }
}

/// Lists the recorder's `NAME=VALUE` variables, then an empty item, then its arguments. A NUL ends
/// each item.
pub fn encode_start(environment: &[Vec<u8>], arguments: &[Vec<u8>]) -> Vec<u8> {
    let mut body = Vec::new();
    for item in environment.iter().chain([&Vec::new()]).chain(arguments) {
        body.extend_from_slice(item);
        body.push(0);
    }
    body
}

/// The items of [`encode_start`].
pub fn decode_start(body: &[u8]) -> impl Iterator<Item = &[u8]> {
    body.strip_suffix(&[0]).unwrap_or(body).split(|&byte| byte == 0)
}

/// A dynamically linked recorder would obey variables such as `LD_PRELOAD` itself, perhaps as root.
/// Those that are meant for its command get this prefix, which the recorder removes.
pub const HIDDEN_VARIABLE_PREFIX: &[u8] = b"TACHO_COMMAND_";

/// The name under which a recorder must be given a variable that is meant for its command.
pub fn variable_for_recorder(name: &[u8]) -> Vec<u8> {
    [if name.starts_with(b"LD_") { HIDDEN_VARIABLE_PREFIX } else { b"" }, name].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_survive_being_cut_at_any_byte() {
        let messages = [
            Message::Heartbeat(30_000),
            Message::Start(b"A=b\0\0--\0true\0"),
            Message::Data(Stream::Capture, b"\0\xff\n"),
            Message::Acknowledge(Stream::Stdin, 70_000),
            Message::Close(Stream::Stderr),
            Message::Signal(2),
            Message::Exited(3 << 8),
        ];
        let mut encoded = Vec::new();
        messages.iter().for_each(|message| message.encode(&mut encoded));
        for cut in 0..encoded.len() {
            let mut first = &encoded[..cut];
            let mut decoded =
                Vec::from_iter(std::iter::from_fn(|| Message::decode(&mut first).unwrap()));
            let mut rest = &encoded[cut - first.len()..];
            decoded.extend(std::iter::from_fn(|| Message::decode(&mut rest).unwrap()));
            assert_eq!(decoded, messages);
        }
    }

    #[test]
    fn text_and_huge_bodies_are_refused() {
        for mut bytes in [&b"Welcome to the board\n"[..], b"D\0\xff\xff\xff\x7f", b"?\0\0\0\0\0"] {
            assert_eq!(Message::decode(&mut bytes), Err(Malformed));
        }
    }

    #[test]
    fn empty_arguments_are_kept() {
        let body = encode_start(&[b"A=b".to_vec()], &[b"".to_vec(), b"x".to_vec(), b"".to_vec()]);
        assert_eq!(Vec::from_iter(decode_start(&body)), [&b"A=b"[..], b"", b"", b"x", b""]);
    }
}
