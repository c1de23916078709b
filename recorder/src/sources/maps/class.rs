//! Classifies a mapping by its name. `docs/reference/memory.md` has these rules as a table.

use super::models::ModelMatcher;

/// The class of a mapping. A class is split further where the legacy audit format divides it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MappingClass {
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

impl MappingClass {
    /// The values of the `class` and `audit_class` attributes.
    pub fn names(self) -> (&'static str, &'static str) {
        const OTHER: &str = "libraries_and_other_files";
        match self {
            MappingClass::Model => ("model", "model"),
            MappingClass::Drm => ("device", "drm"),
            MappingClass::OtherDevice => ("device", OTHER),
            MappingClass::Heap => ("heap", "anonymous"),
            MappingClass::Stack => ("stack", "anonymous"),
            MappingClass::Anonymous => ("anonymous", "anonymous"),
            MappingClass::SharedFile => ("shared", OTHER),
            MappingClass::SharedAnonymous => ("shared", "anonymous"),
            MappingClass::Libraries => ("libraries", OTHER),
            MappingClass::Files => ("files", OTHER),
        }
    }

    /// `executable` is the path of the process's own executable, as the kernel names it.
    pub fn of(name: &[u8], executable: &[u8], models: &mut ModelMatcher) -> MappingClass {
        let path = without_deleted_suffix(name);
        let under = |prefixes: &[&str]| prefixes.iter().any(|it| path.starts_with(it.as_bytes()));
        match path {
            b"[heap]" => MappingClass::Heap,
            b"[stack]" => MappingClass::Stack,
            _ if under(&["[anon_shmem:"]) => MappingClass::SharedAnonymous,
            [] | [b'[', .., b']'] => MappingClass::Anonymous,
            _ if models.include(path) => MappingClass::Model,
            b"/dev/zero" => MappingClass::SharedFile,
            _ if under(&["/dev/shm/", "/memfd:", "/SYSV"]) => MappingClass::SharedFile,
            _ if under(&["/dev/dri/"]) => MappingClass::Drm,
            _ if under(&["/dev/", "/dmabuf:", "anon_inode:dmabuf"]) => MappingClass::OtherDevice,
            _ if path == without_deleted_suffix(executable) || is_shared_object(path) => {
                MappingClass::Libraries
            }
            _ if models.is_link_target(path) => MappingClass::Model,
            _ => MappingClass::Files,
        }
    }
}

fn without_deleted_suffix(name: &[u8]) -> &[u8] {
    name.strip_suffix(b" (deleted)").unwrap_or(name)
}

/// Whether a path ends in `.so`, optionally followed by a version.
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
        let mut models = ModelMatcher::default();
        for path in ["/nowhere/weights.bin", "/nowhere/llm", "/nowhere/a\nb"] {
            models.add(Path::new(path));
        }
        let cases: [(MappingClass, &[&str]); 10] = [
            (
                MappingClass::Model,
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
            (MappingClass::Drm, &["/dev/dri/renderD129"]),
            (
                MappingClass::OtherDevice,
                &["/dev/rknpu", "/dev/zeros", "/dmabuf:", "anon_inode:dmabuf"],
            ),
            (MappingClass::Heap, &["[heap]"]),
            (MappingClass::Stack, &["[stack]"]),
            (MappingClass::Anonymous, &["", "[vdso]", "[anon:net.onnx]"]),
            (
                MappingClass::SharedFile,
                &["/dev/zero (deleted)", "/dev/shm/a.so", "/SYSV00000000 (deleted)"],
            ),
            (MappingClass::SharedAnonymous, &["[anon_shmem:ring]"]),
            (
                MappingClass::Libraries,
                &["/bin/app", "/lib/a.so", "/lib/libstdc++.so.6.0.30 (deleted)"],
            ),
            (
                MappingClass::Files,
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
                    MappingClass::of(name.as_bytes(), b"/bin/app (deleted)", &mut models),
                    class,
                    "{name}"
                );
            }
        }
    }
}
