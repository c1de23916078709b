//! Which files are models: by their names, by `--model`, and by the symbolic links that lead to
//! them.
//!
//! `smaps` shows the target of a link. In a Hugging Face cache that is `blobs/HASH`, and only the
//! link in `snapshots/REVISION/` has the model's name.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Path, PathBuf};

const EXTENSIONS: [&str; 7] = ["l3r", "rknn", "rkllm", "gguf", "onnx", "safetensors", "tflite"];
/// The maximum number of directory entries that one search for links examines.
const MAX_ENTRIES: usize = 4096;
/// The maximum number of paths that each list remembers.
const MAX_PATHS: usize = 1024;

/// Recognises model files. Paths are stored as `smaps` would print them.
#[derive(Default)]
pub struct ModelMatcher {
    /// The absolute paths that `--model` names.
    options: Vec<PathBuf>,
    /// Each of those paths, both as given and with its links resolved.
    given: Vec<Vec<u8>>,
    link_targets: Vec<Vec<u8>>,
    /// Mapped files that have already triggered a search for links, in sorted order.
    examined: Vec<Vec<u8>>,
    /// The folders that have been searched during the current snapshot.
    searched: Vec<PathBuf>,
}

impl ModelMatcher {
    /// The path need not exist: the target may download it later, or have its own mount namespace.
    pub fn add(&mut self, path: &Path) {
        let spellings = [path.canonicalize(), path::absolute(path)].into_iter().flatten();
        self.given.extend(spellings.map(as_in_smaps));
        self.options.extend(path::absolute(path));
    }

    /// Lets the next snapshot find links that were created since the last one.
    pub fn begin_snapshot(&mut self) {
        self.searched.clear();
    }

    /// Whether a file is a model by its own path.
    pub fn include(&self, path: &[u8]) -> bool {
        has_model_name(path) || is_in_model_store(path) || is_within(path, &self.given)
    }

    /// Whether a link to a model leads to this file. Only a file that is new to the recorder starts
    /// a search, so a process with the same mappings as before costs no system calls.
    pub fn is_link_target(&mut self, path: &[u8]) -> bool {
        if let Err(index) = self.examined.binary_search_by(|known| known[..].cmp(path)) {
            if self.examined.len() < MAX_PATHS {
                self.examined.insert(index, path.to_vec());
            }
            for option in self.options.clone() {
                self.search(option, |_| true);
            }
            let folder = Path::new(OsStr::from_bytes(path)).parent();
            if let Some(blobs) = folder.filter(|folder| folder.ends_with("blobs")) {
                self.search(blobs.with_file_name("snapshots"), has_model_name);
            }
        }
        is_within(path, &self.link_targets)
    }

    /// Remembers the targets of the wanted links at or below `root`. It opens only directories.
    fn search(&mut self, root: PathBuf, is_wanted: fn(&[u8]) -> bool) {
        if self.searched.contains(&root) || self.searched.len() == MAX_PATHS {
            return;
        }
        self.searched.push(root.clone());
        if is_wanted(root.as_os_str().as_bytes()) {
            self.add_target(&root);
        }
        let (mut folders, mut entries_left) = (vec![root], MAX_ENTRIES);
        while let Some(folder) = folders.pop().filter(|_| entries_left > 0) {
            for entry in fs::read_dir(folder).into_iter().flatten().take(entries_left).flatten() {
                entries_left -= 1;
                match entry.file_type() {
                    Ok(kind) if kind.is_dir() => folders.push(entry.path()),
                    Ok(kind) if kind.is_symlink() && is_wanted(entry.file_name().as_bytes()) => {
                        self.add_target(&entry.path());
                    }
                    _ => {}
                }
            }
        }
    }

    fn add_target(&mut self, link: &Path) {
        if let Ok(target) = link.canonicalize().map(as_in_smaps)
            && self.link_targets.len() < MAX_PATHS
            && !self.link_targets.contains(&target)
        {
            self.link_targets.push(target);
        }
    }
}

fn as_in_smaps(path: PathBuf) -> Vec<u8> {
    let path = path.into_os_string().into_vec();
    path.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\\012"[..])
}

fn is_within(path: &[u8], roots: &[Vec<u8>]) -> bool {
    roots.iter().any(|root| matches!(path.strip_prefix(&**root), Some([] | [b'/', ..])))
}

/// ONNX exporters name external data `NAME.onnx.data`, `NAME.onnx_data` or `NAME.onnx_data_1`.
fn has_model_name(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let mut parts = name.rsplit(|&byte| byte == b'.');
    let (Some(extension), Some(before)) = (parts.next(), parts.next()) else { return false };
    let is = |text: &[u8], known: &str| text.eq_ignore_ascii_case(known.as_bytes());
    EXTENSIONS.iter().any(|known| is(extension, known))
        || is(before, "onnx") && is(extension, "data")
        || extension.get(.."onnx_data".len()).is_some_and(|start| is(start, "onnx_data"))
}

/// Hugging Face has `models--OWNER--NAME/blobs/HASH` and Ollama has `models/blobs/sha256-HASH`.
/// This works for a container's paths too, which the recorder cannot search for links.
fn is_in_model_store(path: &[u8]) -> bool {
    let mut parts = path.rsplit(|&byte| byte == b'/');
    match (parts.next(), parts.next(), parts.next()) {
        (Some(name), Some(b"blobs"), Some(store)) => {
            store.starts_with(b"models--") || store == b"models" && name.starts_with(b"sha256")
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_link_that_is_made_during_the_recording_is_found() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let mut models = ModelMatcher::default();
        models.add(&root.join("model"));
        assert!(!models.is_link_target(b"/etc/ld.so.cache"));

        fs::create_dir_all(root.join("model/part")).unwrap();
        fs::write(root.join("9f86"), "").unwrap();
        symlink("../../9f86", root.join("model/part/weights")).unwrap();
        symlink("loop", root.join("model/loop")).unwrap();
        models.begin_snapshot();
        assert!(models.is_link_target(root.join("9f86").as_os_str().as_bytes()));
        assert!(!models.is_link_target(root.join("9f8").as_os_str().as_bytes()));
    }
}
