//! Where inputs come from: a file or stdin, unpacked if its first bytes say gzip or zstd.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::mem;
use std::path::Path;

use anyhow::{Context, Result, bail};
use flate2::bufread::MultiGzDecoder;

const BUFFER_BYTES: usize = 1 << 16;

/// Hands the contents of `path` to `parse`, and puts the file's name on any error. `-` is stdin.
pub fn read<T>(path: &Path, parse: impl FnOnce(Input) -> Result<T>) -> Result<T> {
    parse(open(path)?).with_context(|| cannot_read(path))
}

/// For callers that also write as they read, and so must say which errors are the input's.
pub fn open(path: &Path) -> Result<Input> {
    let input = if is_stdin(path) {
        Input::new(io::stdin())
    } else {
        File::open(path).map_err(Into::into).and_then(Input::new)
    };
    input.with_context(|| cannot_read(path))
}

/// The context of an error in an input.
pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", name(path))
}

/// What messages and results call an input.
pub fn name(path: &Path) -> String {
    if is_stdin(path) { "stdin".to_owned() } else { path.display().to_string() }
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// The unpacked bytes of an input.
pub struct Input(Box<dyn BufRead + Send>);

impl Input {
    pub fn new(source: impl Read + Send + 'static) -> Result<Self> {
        let mut raw = Input::buffered(source);
        Ok(match raw.peek(6)?[..] {
            [0x1f, 0x8b, 0x08, ..] => Input::buffered(Unpacked("gzip", MultiGzDecoder::new(raw))),
            // The second is a skippable frame, which pzstd writes first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Input::buffered(Unpacked("zstd", zstd::Decoder::with_buffer(raw)?))
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0] => bail!("it is packed with xz: unpack it first"),
            _ => raw,
        })
    }

    fn buffered(source: impl Read + Send + 'static) -> Self {
        Input(Box::new(BufReader::with_capacity(BUFFER_BYTES, source)))
    }

    /// The next `bytes` bytes, or all that are left. They will be read again.
    pub fn peek(&mut self, bytes: usize) -> io::Result<Vec<u8>> {
        if let Some(head) = self.fill_buf()?.get(..bytes) {
            return Ok(head.to_vec());
        }
        let mut head = Vec::new();
        self.by_ref().take(bytes as u64).read_to_end(&mut head)?;
        let rest = mem::replace(&mut self.0, Box::new(io::empty()));
        self.0 = Box::new(Cursor::new(head.clone()).chain(rest));
        Ok(head)
    }

    /// Call before reading text: skips a UTF-8 byte order mark, and refuses UTF-16 by name.
    pub fn start_text(&mut self) -> Result<()> {
        match self.peek(4)?[..] {
            [0xef, 0xbb, 0xbf, ..] => self.read_exact(&mut [0; 3])?,
            [0xff, 0xfe, ..]
            | [0xfe, 0xff, ..]
            | [1..=255, 0, 1..=255, 0]
            | [0, 1..=255, 0, 1..=255] => {
                bail!("it looks like UTF-16 text: save it as UTF-8")
            }
            _ => {}
        }
        Ok(())
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl BufRead for Input {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.0.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.0.consume(bytes);
    }
}

/// Says which kind of packing failed: the decoders' own messages ("incomplete frame") do not.
struct Unpacked<R>(&'static str, R);

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::Interrupted => error,
            _ => io::Error::other(format!("its {} data is cut short or damaged ({error})", self.0)),
        })
    }
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, read::GzEncoder};

    use super::*;

    /// Gives a byte at a time, as a slow pipe may.
    struct Trickle(Cursor<Vec<u8>>);

    impl Read for Trickle {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.by_ref().take(1).read(buffer)
        }
    }

    fn text(bytes: &[u8]) -> Result<String> {
        let mut input = Input::new(Trickle(Cursor::new(bytes.to_vec())))?;
        input.start_text()?;
        Ok(io::read_to_string(input)?)
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut packed = Vec::new();
        GzEncoder::new(bytes, Compression::fast()).read_to_end(&mut packed).unwrap();
        packed
    }

    #[test]
    fn packing_and_a_byte_order_mark_change_nothing() {
        let marked = "\u{feff}one two".as_bytes();
        let in_two_members = [gzip(&marked[..5]), gzip(&marked[5..])].concat();
        for bytes in [b"one two", marked, &in_two_members, &zstd::encode_all(marked, 1).unwrap()] {
            assert_eq!(text(bytes).unwrap(), "one two");
        }
        assert_eq!(text(b"").unwrap(), "");
    }

    #[test]
    fn what_cannot_be_read_is_named() {
        let packed = [gzip(b"one two"), zstd::encode_all(&b"one two"[..], 1).unwrap()];
        let cases: [(&[u8], &str); 5] = [
            (&packed[0][..packed[0].len() - 3], "gzip data is cut short"),
            (&packed[1][..packed[1].len() - 3], "zstd data is cut short"),
            (b"\xff\xfeo\0n\0", "UTF-16"),
            (b"\0o\0n", "UTF-16"),
            (b"\xfd7zXZ\0", "xz"),
        ];
        for (bytes, words) in cases {
            assert!(text(bytes).unwrap_err().to_string().contains(words), "{words}");
        }
    }
}
