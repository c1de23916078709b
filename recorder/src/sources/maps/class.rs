//! What a mapping is for, as far as its name tells. `docs/reference/memory.md` has these rules as a table.

use super::models::Models;

/// A class, split further wherever the audit layout's classes cut across it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Model,
    Drm,
    OtherDevice,
    Heap,
    Stack,
    Anonymous,
    SharedFile,
    SharedAnonymous,
    Libraries,
    Files,
}

impl Class {
    /// Its `class` and its `audit_class`.
    pub fn names(self) -> (&'static str, &'static str) {
        const OTHER: &str = "libraries_and_other_files";
        match self {
            Class::Model => ("model", "model"),
            Class::Drm => ("device", "drm"),
            Class::OtherDevice => ("device", OTHER),
            Class::Heap => ("heap", "anonymous"),
            Class::Stack => ("stack", "anonymous"),
            Class::Anonymous => ("anonymous", "anonymous"),
            Class::SharedFile => ("shared", OTHER),
            Class::SharedAnonymous => ("shared", "anonymous"),
            Class::Libraries => ("libraries", OTHER),
            Class::Files => ("files", OTHER),
        }
    }

    /// `executable` is the process's own, as the kernel names it.
    pub fn of(name: &[u8], executable: &[u8], models: &mut Models) -> Class {
        let path = undeleted(name);
        let under = |prefixes: &[&str]| prefixes.iter().any(|it| path.starts_with(it.as_bytes()));
        match path {
            b"[heap]" => Class::Heap,
            b"[stack]" => Class::Stack,
            _ if under(&["[anon_shmem:"]) => Class::SharedAnonymous,
            [] | [b'[', .., b']'] => Class::Anonymous,
            _ if models.include(path) => Class::Model,
            b"/dev/zero" => Class::SharedFile,
            _ if under(&["/dev/shm/", "/memfd:", "/SYSV"]) => Class::SharedFile,
            _ if under(&["/dev/dri/"]) => Class::Drm,
            _ if under(&["/dev/", "/dmabuf:", "anon_inode:dmabuf"]) => Class::OtherDevice,
            _ if path == undeleted(executable) || is_shared_object(path) => Class::Libraries,
            _ if models.is_link_target(path) => Class::Model,
            _ => Class::Files,
        }
    }
}

fn undeleted(name: &[u8]) -> &[u8] {
    name.strip_suffix(b" (deleted)").unwrap_or(name)
}

/// Whether it ends in `.so`, with any version after that.
fn is_shared_object(path: &[u8]) -> bool {
    let is_number = |part: &&[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
    path.rsplit(|&byte| byte == b'.').find(|part| !is_number(part)) == Some(b"so")
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn the_first_rule_that_fits_gives_the_class() {
        let mut models = Models::default();
        for path in ["/nowhere/weights.bin", "/nowhere/llm", "/nowhere/a\nb"] {
            models.add(Path::new(path));
        }
        let cases: [(Class, &[&str]); 10] = [
            (
                Class::Model,
                &[
                    "/m/yolo v8.rknn (deleted)",
                    "/dev/shm/Q4.GGUF",
                    "/memfd:net.onnx (deleted)",
                    "/m/net.onnx.data",
                    "/m/net.onnx_data",
                    "/m/net.onnx_data_2",
                    "/hub/models--owner--name/blobs/9f86",
                    "/root/.ollama/models/blobs/sha256-9f86",
                    "/nowhere/weights.bin",
                    "/nowhere/llm/shard-1",
                    "/nowhere/a\\012b",
                ],
            ),
            (Class::Drm, &["/dev/dri/renderD129"]),
            (Class::OtherDevice, &["/dev/rknpu", "/dev/zeros", "/dmabuf:", "anon_inode:dmabuf"]),
            (Class::Heap, &["[heap]"]),
            (Class::Stack, &["[stack]"]),
            (Class::Anonymous, &["", "[vdso]", "[anon:net.onnx]"]),
            (
                Class::SharedFile,
                &["/dev/zero (deleted)", "/dev/shm/a.so", "/SYSV00000000 (deleted)"],
            ),
            (Class::SharedAnonymous, &["[anon_shmem:ring]"]),
            (Class::Libraries, &["/bin/app", "/lib/a.so", "/lib/libstdc++.so.6.0.30 (deleted)"]),
            (
                Class::Files,
                &[
                    "/etc/ld.so.cache",
                    "/a.so/b",
                    "/a.gguf/b",
                    "/a.sox",
                    "/nowhere/llm2",
                    "/x/[a]",
                    "/a.onnx/b.data",
                    "/hub/datasets--owner--name/blobs/9f86",
                ],
            ),
        ];
        for (class, names) in cases {
            for name in names {
                assert_eq!(
                    Class::of(name.as_bytes(), b"/bin/app (deleted)", &mut models),
                    class,
                    "{name}"
                );
            }
        }
    }
}
