//! Telling one model format from another.

use std::fmt;
use std::path::Path;

use anyhow::{Result, bail};

/// How much of a file's start `Format::of` wants to see.
pub const HEAD_BYTES: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Gguf,
    L3r,
    Onnx,
    Rkllm,
    Rknn,
    Safetensors,
    Tflite,
}

impl Format {
    /// Content decides where it can, since download caches name their files by hash.
    pub fn of(path: &Path, head: &[u8], file_bytes: u64) -> Result<Format> {
        if head.starts_with(b"version https://git-lfs") {
            bail!("it is a Git LFS pointer: fetch the model itself with `git lfs pull`");
        }
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        Ok(match (head, extension.as_str()) {
            ([], _) => bail!("it is empty"),
            ([b'G', b'G', b'U', b'F', ..], _) => Format::Gguf,
            ([b'R', b'K', b'N', b'N', ..], _) => Format::Rknn,
            // These have no public signature, so they might start like anything else.
            (_, "l3r") => Format::L3r,
            (_, "rkllm") => Format::Rkllm,
            (_, "rknn") => Format::Rknn,
            _ if starts_like_safetensors(head, file_bytes) => Format::Safetensors,
            ([_, _, _, _, b'T', b'F', b'L', b'3', ..], _) => Format::Tflite,
            ([0x1f, 0x8b, 8, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..], _) => {
                bail!("it is compressed: unpack it first")
            }
            (_, "gguf") => Format::Gguf,
            (_, "safetensors") => Format::Safetensors,
            // Writers put the IR version first: protobuf field 1, a small number.
            (_, "onnx") | ([0x08, 1..=32, ..], _) => Format::Onnx,
            (_, "json") if path.to_string_lossy().ends_with(".safetensors.index.json") => bail!(
                "it is the index of a split model and holds no tensors: give one of the \
                 .safetensors files that it lists"
            ),
            _ => bail!(
                "its first bytes and its name fit none of GGUF, safetensors, ONNX, TFLite, \
                 .l3r, .rknn and .rkllm"
            ),
        })
    }
}

fn starts_like_safetensors(head: &[u8], file_bytes: u64) -> bool {
    matches!(head.split_first_chunk(), Some((length, [b'{', ..]))
        if u64::from_le_bytes(*length) < file_bytes)
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Format::Gguf => "GGUF",
            Format::L3r => ".l3r",
            Format::Onnx => "ONNX",
            Format::Rkllm => "RKLLM",
            Format::Rknn => "RKNN",
            Format::Safetensors => "safetensors",
            Format::Tflite => "TFLite",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(name: &str, head: &[u8]) -> Option<Format> {
        Format::of(Path::new(name), head, 1000).ok()
    }

    #[test]
    fn content_outranks_the_name() {
        assert_eq!(of("m.onnx", b"GGUF\x03"), Some(Format::Gguf));
        assert_eq!(of("m.bin", b"\x1c\0\0\0TFL3"), Some(Format::Tflite));
        assert_eq!(of("m.L3R", b"\x08\x07"), Some(Format::L3r));
        assert_eq!(of("m.txt", b"hello"), None);
    }

    #[test]
    fn a_header_length_may_look_like_another_signature() {
        assert_eq!(of("blob", b"\x08\x01\0\0\0\0\0\0{"), Some(Format::Safetensors));
        assert_eq!(of("blob", b"\x08\x01\x12\x07pytorch"), Some(Format::Onnx));
    }
}
