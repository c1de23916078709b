//! Opens an input file or stdin, and decompresses it if it starts with a gzip or zstd signature.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::mem;
use std::path::Path;

use anyhow::{Context, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::progress::{Progress, Total};

const BUFFER_BYTES: usize = 1 << 16;

/// Passes the contents of `path` to `parse`, and adds the file's name to any error. The path `-`
/// means stdin.
pub fn read<T>(path: &Path, parse: impl FnOnce(Input) -> Result<T>) -> Result<T> {
    parse(open(path)?).with_context(|| cannot_read(path))
}

/// Opens `path` for a caller that writes output while it reads. Such a caller adds `cannot_read` to
/// the input's errors itself, to tell them from write errors.
pub fn open(path: &Path) -> Result<Input> {
    let input = if is_stdin(path) {
        Input::new(io::stdin())
    } else {
        File::open(path).map_err(Into::into).map(FileWithProgress::new).and_then(Input::new)
    };
    input.with_context(|| cannot_read(path))
}

/// Returns the prefix for an error in the input at `path`.
pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", name(path))
}

/// Returns the name by which messages and results refer to an input.
pub fn name(path: &Path) -> String {
    if is_stdin(path) { "stdin".to_owned() } else { path.display().to_string() }
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// A buffered reader of the decompressed contents of an input.
pub struct Input(Box<dyn BufRead + Send>);

impl Input {
    pub fn new(source: impl Read + Send + 'static) -> Result<Self> {
        let mut raw = Input::buffered(source);
        Ok(match raw.peek(6)?[..] {
            [0x1f, 0x8b, 0x08, ..] => {
                Input::buffered(Decompressor("gzip", MultiGzDecoder::new(raw)))
            }
            // The second signature is that of a skippable frame, which pzstd writes first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Input::buffered(Decompressor("zstd", zstd::Decoder::with_buffer(raw)?))
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0] => {
                bail!("the file is compressed with xz: decompress it first")
            }
            _ => raw,
        })
    }

    fn buffered(source: impl Read + Send + 'static) -> Self {
        Input(Box::new(BufReader::with_capacity(BUFFER_BYTES, source)))
    }

    /// Returns the next `bytes` bytes, or fewer at the end of the input, without consuming them.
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

    /// Treats the rest of the input as text: removes a byte order mark, and converts the text to
    /// UTF-8 if the mark says UTF-16. All other bytes pass through unchanged, valid UTF-8 or not.
    pub fn into_text(self) -> Self {
        Input::buffered(
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(self),
        )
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

/// Reports how much of a regular file has been read, until its end.
struct FileWithProgress {
    file: File,
    progress: Option<Progress>,
}

impl FileWithProgress {
    fn new(file: File) -> Self {
        let size = file.metadata().ok().filter(|it| it.is_file()).map(|it| Total::Units(it.len()));
        FileWithProgress {
            file,
            progress: size.map(|size| Progress::start("Reading the file", size)),
        }
    }
}

impl Read for FileWithProgress {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        match &self.progress {
            Some(progress) if length > 0 => progress.advance(length as u64),
            _ => self.progress = None,
        }
        Ok(length)
    }
}

/// Adds the name of the compression format to a decoder's errors, since their own messages
/// ("incomplete frame") do not give it.
struct Decompressor<R>(&'static str, R);

impl<R: Read> Read for Decompressor<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::Interrupted => error,
            _ => io::Error::other(format!("the {} data is cut short or damaged ({error})", self.0)),
        })
    }
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, read::GzEncoder};

    use super::*;

    /// Returns one byte per read, as a slow pipe may.
    struct OneByteReader(Cursor<Vec<u8>>);

    impl Read for OneByteReader {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.by_ref().take(1).read(buffer)
        }
    }

    fn text(bytes: &[u8]) -> Result<Vec<u8>> {
        let mut input = Input::new(OneByteReader(Cursor::new(bytes.to_vec())))?.into_text();
        let mut text = Vec::new();
        input.read_to_end(&mut text)?;
        Ok(text)
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut compressed = Vec::new();
        GzEncoder::new(bytes, Compression::fast()).read_to_end(&mut compressed).unwrap();
        compressed
    }

    #[test]
    fn compression_and_a_byte_order_mark_do_not_change_the_text() {
        let with_bom = "\u{feff}one two".as_bytes();
        let in_two_members = [gzip(&with_bom[..5]), gzip(&with_bom[5..])].concat();
        let zstd = zstd::encode_all(with_bom, 1).unwrap();
        let [utf16le, utf16be] = [u16::to_le_bytes, u16::to_be_bytes]
            .map(|to_bytes| Vec::from_iter("\u{feff}one two".encode_utf16().flat_map(to_bytes)));
        for bytes in [b"one two", with_bom, &in_two_members, &zstd, &utf16le, &utf16be] {
            assert_eq!(text(bytes).unwrap(), b"one two");
        }
        assert_eq!(text(b"").unwrap(), b"");
    }

    #[test]
    fn invalid_utf8_passes_through_with_or_without_a_byte_order_mark() {
        for bytes in [&b"caf\xe9"[..], b"\xef\xbb\xbfcaf\xe9"] {
            assert_eq!(text(bytes).unwrap(), b"caf\xe9");
        }
    }

    #[test]
    fn errors_name_the_compression_format() {
        let compressed = [gzip(b"one two"), zstd::encode_all(&b"one two"[..], 1).unwrap()];
        let cases: [(&[u8], &str); 3] = [
            (&compressed[0][..compressed[0].len() - 3], "gzip data is cut short"),
            (&compressed[1][..compressed[1].len() - 3], "zstd data is cut short"),
            (b"\xfd7zXZ\0", "xz"),
        ];
        for (bytes, expected) in cases {
            assert!(text(bytes).unwrap_err().to_string().contains(expected), "{expected}");
        }
    }
}
