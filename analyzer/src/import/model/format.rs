//! Identifies a model file: its format, and its place in a model that is split into several files.

use std::fmt;
use std::path::Path;

use anyhow::{Result, bail};
use serde::Serialize;

/// The number of bytes from the start of a file that `ModelFormat::detect` needs.
pub const HEAD_BYTES: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ModelFormat {
    Gguf,
    L3r,
    Onnx,
    Rkllm,
    Rknn,
    Safetensors,
    Tflite,
}

impl ModelFormat {
    /// The contents take priority over the extension, because download caches name files by hash.
    pub fn detect(path: &Path, head: &[u8], file_bytes: u64) -> Result<ModelFormat> {
        if head.starts_with(b"version https://git-lfs") {
            bail!("the file is a Git LFS pointer: fetch the model itself with `git lfs pull`");
        }
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        Ok(match (head, extension.as_str()) {
            ([], _) => bail!("the file is empty"),
            ([b'G', b'G', b'U', b'F', ..], _) => ModelFormat::Gguf,
            ([b'R', b'K', b'N', b'N', ..], _) => ModelFormat::Rknn,
            // These formats have no public signature, so their first bytes could match any other.
            (_, "l3r") => ModelFormat::L3r,
            (_, "rkllm") => ModelFormat::Rkllm,
            (_, "rknn") => ModelFormat::Rknn,
            _ if starts_like_safetensors(head, file_bytes) => ModelFormat::Safetensors,
            ([_, _, _, _, b'T', b'F', b'L', b'3', ..], _) => ModelFormat::Tflite,
            ([0x1f, 0x8b, 8, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..], _) => {
                bail!("the file is compressed: decompress it first")
            }
            (_, "gguf") => ModelFormat::Gguf,
            (_, "safetensors") => ModelFormat::Safetensors,
            // ONNX writers put the IR version first, which is protobuf field 1 with a small value.
            (_, "onnx") | ([0x08, 1..=32, ..], _) => ModelFormat::Onnx,
            (_, "json") if path.to_string_lossy().ends_with(".safetensors.index.json") => bail!(
                "the file is the index of a split model and holds no tensors: give one of the \
                 .safetensors files that it lists"
            ),
            _ => bail!(
                "the file's first bytes and name match none of GGUF, safetensors, ONNX, TFLite, \
                 .l3r, .rknn and .rkllm"
            ),
        })
    }
}

fn starts_like_safetensors(head: &[u8], file_bytes: u64) -> bool {
    matches!(head.split_first_chunk(), Some((length, [b'{', ..]))
        if u64::from_le_bytes(*length) < file_bytes)
}

impl fmt::Display for ModelFormat {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            ModelFormat::Gguf => "GGUF",
            ModelFormat::L3r => ".l3r",
            ModelFormat::Onnx => "ONNX",
            ModelFormat::Rkllm => "RKLLM",
            ModelFormat::Rknn => "RKNN",
            ModelFormat::Safetensors => "safetensors",
            ModelFormat::Tflite => "TFLite",
        })
    }
}

/// The position of one file in a model that is split into several files.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct SplitModelPart {
    /// The first part has number 1.
    pub number: u64,
    pub count: u64,
}

impl SplitModelPart {
    /// Returns `None` unless there are several parts. A GGUF file that was merged from parts has a
    /// count of 0.
    pub fn new(number: u64, count: u64) -> Option<SplitModelPart> {
        (count > 1 && (1..=count).contains(&number)).then_some(SplitModelPart { number, count })
    }

    /// Parses a file name such as `model-00001-of-00002.safetensors`.
    pub fn from_name(path: &Path) -> Option<SplitModelPart> {
        let (start, count) = path.file_stem()?.to_str()?.rsplit_once("-of-")?;
        SplitModelPart::new(start.rsplit_once('-')?.1.parse().ok()?, count.parse().ok()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect(name: &str, head: &[u8]) -> Option<ModelFormat> {
        ModelFormat::detect(Path::new(name), head, 1000).ok()
    }

    #[test]
    fn contents_take_priority_over_the_extension() {
        assert_eq!(detect("m.onnx", b"GGUF\x03"), Some(ModelFormat::Gguf));
        assert_eq!(detect("m.bin", b"\x1c\0\0\0TFL3"), Some(ModelFormat::Tflite));
        assert_eq!(detect("m.L3R", b"\x08\x07"), Some(ModelFormat::L3r));
        assert_eq!(detect("m.txt", b"hello"), None);
    }

    #[test]
    fn a_header_length_may_look_like_another_signature() {
        assert_eq!(detect("blob", b"\x08\x01\0\0\0\0\0\0{"), Some(ModelFormat::Safetensors));
        assert_eq!(detect("blob", b"\x08\x01\x12\x07pytorch"), Some(ModelFormat::Onnx));
    }
}
