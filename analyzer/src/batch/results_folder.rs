//! A batch's output folder. Several processes may share it, and any of them may be killed.
//!
//! Results are written to a staging folder, then renamed into place under a lock. Each work unit
//! has its own files, named by its key, so copying one output folder over another merges them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::shard::WorkUnitKey;
use super::state::WorkUnitState;
use crate::render::index;
use crate::temporary::{TemporaryPath, uninterrupted};

const RUNS: &str = "runs";
const CAPTURES: &str = "captures";
const STATE: &str = "state";
const INDEX: &str = "index.html";
/// This folder is hidden, so that table readers and CI uploads ignore it.
const WORK: &str = ".work";

pub struct ResultsFolder {
    root: PathBuf,
    /// Every process holds a shared lock on this file while it may have staged results.
    users_lock: File,
}

/// Results that are not yet in place. Dropping this value deletes them.
pub struct StagedResults {
    key: WorkUnitKey,
    folder: TemporaryPath,
}

impl StagedResults {
    pub fn write_rows(&self, parquet: &[u8]) -> Result<()> {
        let path = self.rows();
        fs::write(&path, parquet).with_context(|| format!("cannot write {}", path.display()))
    }

    fn rows(&self) -> PathBuf {
        self.folder.path().join(RUNS)
    }

    /// Returns the staged and the final folder for the extra outputs of the `nth` recording, counted
    /// from 0. The final folder is relative to the output folder.
    pub fn extras(&self, nth: usize) -> (PathBuf, String) {
        let (staged, published) = (self.folder.path().join(CAPTURES), extras_path(self.key));
        match nth + 1 {
            1 => (staged, published),
            number => (staged.join(number.to_string()), format!("{published}/{number}")),
        }
    }
}

/// Returns the relative URL of the index from a folder that [`StagedResults::extras`] named.
pub fn index_link_from(published_folder: &str) -> String {
    "../".repeat(published_folder.split('/').count()) + INDEX
}

fn rows_path(key: WorkUnitKey) -> String {
    format!("{RUNS}/{key}.parquet")
}

fn extras_path(key: WorkUnitKey) -> String {
    format!("{CAPTURES}/{key}")
}

fn state_path(key: WorkUnitKey) -> String {
    format!("{STATE}/{key}.json")
}

impl ResultsFolder {
    pub fn holds_results(root: &Path) -> bool {
        root.join(STATE).is_dir()
    }

    pub fn open(root: &Path) -> Result<Self> {
        ensure!(
            !root.join(INDEX).exists() || is_our_index(&root.join(INDEX)),
            "{} was not written by tacho batch: move it, or choose another folder",
            root.join(INDEX).display()
        );
        let open = || -> io::Result<ResultsFolder> {
            [STATE, RUNS, WORK].iter().try_for_each(|it| fs::create_dir_all(root.join(it)))?;
            let results =
                ResultsFolder { root: root.to_owned(), users_lock: lock_file(root, "users.lock")? };
            results.clear_staging_folder();
            results.users_lock.lock_shared()?;
            fs::create_dir_all(results.staging_folder())?;
            Ok(results)
        };
        open().with_context(|| format!("cannot write in {}", root.display()))
    }

    /// Returns the sorted keys of all work units that have a saved state.
    pub fn keys(&self) -> Result<Vec<WorkUnitKey>> {
        let folder = self.root.join(STATE);
        let key = |file: &fs::DirEntry| {
            WorkUnitKey::parse(file.file_name().to_str()?.strip_suffix(".json")?)
        };
        let files = fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let files = files.with_context(|| format!("cannot read {}", folder.display()))?;
        let mut keys: Vec<WorkUnitKey> = files.iter().filter_map(key).collect();
        keys.sort_unstable();
        Ok(keys)
    }

    /// A state file that is damaged, or in the format of another release, counts as absent.
    pub fn state(&self, key: WorkUnitKey) -> Option<WorkUnitState> {
        serde_json::from_slice(&fs::read(self.root.join(state_path(key))).ok()?).ok()
    }

    /// Checks the outputs' sizes. Files are not synced, so a power cut may leave some empty.
    pub fn has_all_outputs(&self, state: &WorkUnitState) -> bool {
        let size = |path| fs::metadata(self.root.join(path)).ok().map(|file| file.len());
        state.outputs.iter().all(|(path, &bytes)| size(path) == Some(bytes))
    }

    pub fn stage(&self, key: WorkUnitKey) -> Result<StagedResults> {
        let folder = TemporaryPath::folder_in(&self.staging_folder())
            .with_context(|| self.cannot_write())?;
        Ok(StagedResults { key, folder })
    }

    /// Replaces earlier results with the staged ones. The state file is moved first, so that every
    /// output is accounted for. The table row is moved last, so that the files it names exist.
    pub fn commit(&self, staged: StagedResults, state: &mut WorkUnitState) -> Result<()> {
        let (key, (extras, extras_path)) = (staged.key, staged.extras(0));
        let has_extras = extras.exists();
        let mut moves = vec![(extras, extras_path), (staged.rows(), rows_path(key))];
        moves.retain(|(from, _)| from.exists());
        let mut commit = || -> io::Result<()> {
            for (from, to) in &moves {
                list_files(from, to, &mut state.outputs)?;
            }
            let staged_state = staged.folder.path().join(STATE);
            fs::write(&staged_state, serde_json::to_vec(state)?)?;
            let _lock = self.lock()?;
            // A signal must not delete the staged files while they are being moved into place.
            uninterrupted(|| {
                self.remove_outputs(&staged)?;
                fs::rename(staged_state, self.root.join(state_path(key)))?;
                if has_extras {
                    fs::create_dir_all(self.root.join(CAPTURES))?;
                }
                moves.iter().try_for_each(|(from, to)| fs::rename(from, self.root.join(to)))
            })
        };
        commit().with_context(|| self.cannot_write())
    }

    pub fn remove(&self, key: WorkUnitKey) -> Result<()> {
        let staged = self.stage(key)?;
        let remove = || {
            let _lock = self.lock()?;
            self.remove_outputs(&staged)?;
            ignore_not_found(fs::remove_file(self.root.join(state_path(key))))
        };
        remove().with_context(|| self.cannot_write())
    }

    /// Rewrites the index from every saved state. The last process to finish sees the work of all.
    pub fn write_index(
        &self,
        page: impl FnOnce(&[WorkUnitState]) -> Result<String>,
    ) -> Result<PathBuf> {
        let _lock = self.lock().with_context(|| self.cannot_write())?;
        // Rayon must not be used here: a waiting thread steals work, which may need the lock.
        let states: Vec<WorkUnitState> =
            self.keys()?.into_iter().filter_map(|it| self.state(it)).collect();
        let (page, index) = (page(&states)?, self.root.join(INDEX));
        if fs::read(&index).ok().as_deref() != Some(page.as_bytes()) {
            let write = || {
                let (mut file, staged) = TemporaryPath::file_in(&self.staging_folder())?;
                file.write_all(page.as_bytes())?;
                staged.rename_to(&index)
            };
            write().with_context(|| self.cannot_write())?;
        }
        Ok(index)
    }

    /// Removes a work unit's outputs. Its folder is moved atomically into the staged results, and
    /// is deleted with them.
    fn remove_outputs(&self, StagedResults { key, folder }: &StagedResults) -> io::Result<()> {
        ignore_not_found(fs::remove_file(self.root.join(rows_path(*key))))?;
        ignore_not_found(fs::rename(self.root.join(extras_path(*key)), folder.path().join("old")))
    }

    fn lock(&self) -> io::Result<File> {
        let file = lock_file(&self.root, "commit.lock")?;
        file.lock()?;
        Ok(file)
    }

    /// If no other process is using the folder, any staged results were left by a killed process.
    fn clear_staging_folder(&self) {
        if self.users_lock.try_lock().is_ok() {
            // What is_kept does no harm, and the next run tries again.
            let _ = fs::remove_dir_all(self.staging_folder());
            let _ = self.users_lock.unlock();
        }
    }

    fn staging_folder(&self) -> PathBuf {
        self.root.join(WORK).join("drafts")
    }

    fn cannot_write(&self) -> String {
        format!("cannot write in {}", self.root.display())
    }
}

impl Drop for ResultsFolder {
    fn drop(&mut self) {
        let _ = self.users_lock.unlock();
        self.clear_staging_folder();
    }
}

fn is_our_index(path: &Path) -> bool {
    let is_ours = |page: String| page.contains(index::SIGNATURE);
    fs::read_to_string(path).is_ok_and(|page| page.is_empty() || is_ours(page))
}

fn lock_file(root: &Path, name: &str) -> io::Result<File> {
    // NFS gives a shared lock only to a reader, and an exclusive one only to a writer.
    File::options().read(true).append(true).create(true).open(root.join(WORK).join(name))
}

/// Records the size of each file at or below `from`, under the path that it will have below `to`.
fn list_files(from: &Path, to: &str, sizes: &mut BTreeMap<String, u64>) -> io::Result<()> {
    for file in WalkDir::new(from) {
        let file = file?;
        if file.file_type().is_file() {
            let below = file.path().strip_prefix(from).map_err(io::Error::other)?;
            let path = below.iter().fold(to.to_owned(), |to, it| format!("{to}/{}", it.display()));
            sizes.insert(path, file.metadata()?.len());
        }
    }
    Ok(())
}

fn ignore_not_found(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
