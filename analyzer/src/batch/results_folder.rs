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

use super::layout::{
    CAPTURES, COMMIT_LOCK, INDEX, RUNS, RunId, STATE, TABLES, VIEWS, WORK, extras_path,
    partition_path, rows_path, run_data_path, state_path,
};
use super::saved_results::SavedResults;
use super::shard::WorkUnitKey;
use super::state::WorkUnitState;
use crate::pipeline::export;
use crate::render::{index, views};
use crate::temporary::{TemporaryPath, uninterrupted};

pub struct ResultsFolder {
    pub(super) saved: SavedResults,
    /// Every process holds a shared lock on this file while it may have staged results.
    users_lock: File,
}

/// Results that are not yet in place. Dropping this value deletes them.
pub struct StagedResults {
    key: WorkUnitKey,
    folder: TemporaryPath,
}

impl StagedResults {
    pub fn write_runs(&self, parquet_rows: &[u8], run_data: &[u8]) -> Result<()> {
        let write = |path: PathBuf, bytes| {
            fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))
        };
        write(self.rows(), parquet_rows)?;
        write(self.run_data(), run_data)
    }

    fn rows(&self) -> PathBuf {
        self.folder.path().join(RUNS)
    }

    fn run_data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// Returns the folder for the partitions of the `nth` recording, which has a folder for each
    /// table.
    pub fn partitions(&self, nth: usize) -> PathBuf {
        self.folder.path().join(TABLES).join(nth.to_string())
    }

    /// Lists each staged file or folder with its final path, in the order in which to move them. A
    /// table of runs comes after the files that its rows refer to.
    fn moves(&self, run_count: usize) -> Vec<(PathBuf, String)> {
        let key = self.key;
        let mut moves = vec![self.extras(0), (self.run_data(), run_data_path(key))];
        for nth in (0..run_count).filter(|&nth| self.partitions(nth).exists()) {
            moves.extend(export::table_names().map(|table| {
                (self.partitions(nth).join(table), partition_path(table, RunId { key, nth }))
            }));
        }
        moves.push((self.rows(), rows_path(key)));
        moves.retain(|(from, _)| from.exists());
        moves
    }

    /// Returns the staged and the final folder for the extra outputs of the `nth` recording,
    /// counted from 0. The final folder is relative to the output folder.
    pub fn extras(&self, nth: usize) -> (PathBuf, String) {
        let (staged, published) = (self.folder.path().join(CAPTURES), extras_path(self.key));
        match nth + 1 {
            1 => (staged, published),
            number => (staged.join(number.to_string()), format!("{published}/{number}")),
        }
    }
}

impl ResultsFolder {
    pub fn holds_results(root: &Path) -> bool {
        root.join(STATE).is_dir()
    }

    pub fn open(root: &Path) -> Result<Self> {
        ensure_is_ours(&root.join(INDEX), index::SIGNATURE)?;
        let open = || -> io::Result<ResultsFolder> {
            [STATE, RUNS, WORK].iter().try_for_each(|it| fs::create_dir_all(root.join(it)))?;
            let saved = SavedResults { root: root.to_owned() };
            let results = ResultsFolder { saved, users_lock: lock_file(root, "users.lock")? };
            results.clear_staging_folder();
            results.users_lock.lock_shared()?;
            fs::create_dir_all(results.staging_folder())?;
            Ok(results)
        };
        open().with_context(|| format!("cannot write in {}", root.display()))
    }

    /// A state file that is damaged, or in the format of another release, counts as absent.
    pub fn state(&self, key: WorkUnitKey) -> Option<WorkUnitState> {
        self.saved.state(key).ok()
    }

    /// Checks the outputs' sizes. Files are not synced, so a power cut may leave some empty.
    pub fn has_all_outputs(&self, state: &WorkUnitState) -> bool {
        let size = |path: &str| fs::metadata(self.path(path)).ok().map(|file| file.len());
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
        let (key, moves) = (staged.key, staged.moves(state.runs.len()));
        let mut commit = || -> io::Result<()> {
            for (from, to) in &moves {
                list_files(from, to, &mut state.outputs)?;
            }
            let staged_state = staged.folder.path().join(STATE);
            fs::write(&staged_state, serde_json::to_vec(state)?)?;
            let _lock = self.lock_commits()?;
            // A signal must not delete the staged files while they are being moved into place.
            uninterrupted(|| {
                self.remove_outputs(&staged)?;
                fs::rename(staged_state, self.path(&state_path(key)))?;
                moves.iter().try_for_each(|(from, to)| move_creating_folder(from, &self.path(to)))
            })
        };
        commit().with_context(|| self.cannot_write())
    }

    pub fn remove(&self, key: WorkUnitKey) -> Result<()> {
        let staged = self.stage(key)?;
        let remove = || {
            let _lock = self.lock_commits()?;
            self.remove_outputs(&staged)?;
            ignore_not_found(fs::remove_file(self.path(&state_path(key))))
        };
        remove().with_context(|| self.cannot_write())
    }

    /// Keeps other processes from changing or reading the results, for as long as the file is open.
    pub(super) fn lock(&self) -> Result<File> {
        self.lock_commits().with_context(|| self.cannot_write())
    }

    /// Writes a file at the top of the folder, unless it already has this text.
    pub(super) fn replace(&self, name: &str, text: &str) -> Result<()> {
        if fs::read(self.path(name)).is_ok_and(|existing| existing == text.as_bytes()) {
            return Ok(());
        }
        let write = || {
            let (mut file, staged) = TemporaryPath::file_in(&self.staging_folder())?;
            file.write_all(text.as_bytes())?;
            staged.rename_to(&self.path(name))
        };
        write().with_context(|| self.cannot_write())
    }

    pub(super) fn ensure_views_are_ours(&self) -> Result<()> {
        ensure_is_ours(&self.path(VIEWS), views::SIGNATURE)
    }

    /// Removes the views and the empty folders of a data set that has no runs left.
    pub(super) fn remove_views(&self) -> Result<()> {
        if fs::read_to_string(self.path(VIEWS)).is_ok_and(|sql| sql.contains(views::SIGNATURE)) {
            fs::remove_file(self.path(VIEWS)).with_context(|| self.cannot_write())?;
            let tables = export::table_names().map(|table| self.path(TABLES).join(table));
            // A folder that has a file of the user's in it stays.
            tables.chain([self.path(TABLES)]).for_each(|folder| _ = fs::remove_dir(folder));
        }
        Ok(())
    }

    /// Removes a work unit's outputs. Its folders are moved atomically into the staged results, and
    /// are deleted with them.
    fn remove_outputs(&self, StagedResults { key, folder }: &StagedResults) -> io::Result<()> {
        ignore_not_found(fs::remove_file(self.path(&rows_path(*key))))?;
        ignore_not_found(fs::remove_file(self.path(&run_data_path(*key))))?;
        self.remove_partitions(*key, folder.path())?;
        ignore_not_found(fs::rename(self.path(&extras_path(*key)), folder.path().join("old")))
    }

    /// The state may be damaged, so this goes on past its recordings for as long as it finds more.
    fn remove_partitions(&self, key: WorkUnitKey, discarded: &Path) -> io::Result<()> {
        if !self.path(TABLES).is_dir() {
            return Ok(());
        }
        let known_count = self.state(key).map_or(0, |state| state.runs.len());
        for nth in 0.. {
            let mut was_found = false;
            for table in export::table_names().rev() {
                let partition = self.path(&partition_path(table, RunId { key, nth }));
                let moved = fs::rename(partition, discarded.join(format!("old-{table}-{nth}")));
                was_found |= moved.is_ok();
                ignore_not_found(moved)?;
            }
            if !was_found && nth >= known_count {
                break;
            }
        }
        Ok(())
    }

    fn lock_commits(&self) -> io::Result<File> {
        let file = lock_file(&self.saved.root, COMMIT_LOCK)?;
        file.lock()?;
        Ok(file)
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.saved.root.join(relative)
    }

    /// If no other process is using the folder, any staged results were left by a killed process.
    fn clear_staging_folder(&self) {
        if self.users_lock.try_lock().is_ok() {
            // What remains does no harm, and the next run tries again.
            let _ = fs::remove_dir_all(self.staging_folder());
            let _ = self.users_lock.unlock();
        }
    }

    fn staging_folder(&self) -> PathBuf {
        self.path(WORK).join("drafts")
    }

    fn cannot_write(&self) -> String {
        format!("cannot write in {}", self.saved.root.display())
    }
}

impl Drop for ResultsFolder {
    fn drop(&mut self) {
        let _ = self.users_lock.unlock();
        self.clear_staging_folder();
    }
}

/// Fails if there is a file that lacks the signature. A power cut may leave one of ours empty.
fn ensure_is_ours(path: &Path, signature: &str) -> Result<()> {
    let is_ours = |text: String| text.is_empty() || text.contains(signature);
    ensure!(
        !path.exists() || fs::read_to_string(path).is_ok_and(is_ours),
        "{} was not written by tacho batch: move it, or choose another folder",
        path.display()
    );
    Ok(())
}

fn move_creating_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to).or_else(|_| {
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::rename(from, to)
    })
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
