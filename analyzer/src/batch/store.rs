//! The output folder, which several processes may share and any of them may die in.
//!
//! Results are made in a folder of drafts, and renamed into place under a lock. Each piece of
//! work has files of its own, named by its key, so copying one output folder over another
//! merges them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::entry::Entry;
use super::shard::Key;
use crate::temporary::{Temporary, uninterrupted};

const RUNS: &str = "runs";
const CAPTURES: &str = "captures";
const STATE: &str = "state";
const INDEX: &str = "index.html";
/// Hidden, so that neither table readers nor CI uploads pick it up.
const WORK: &str = ".work";

pub struct Store {
    root: PathBuf,
    /// Every process holds a shared lock on this for as long as it may have drafts.
    users: File,
}

/// Results that are not yet in place. They are deleted if it is dropped.
pub struct Draft {
    key: Key,
    folder: Temporary,
}

impl Draft {
    pub fn write_rows(&self, parquet: &[u8]) -> Result<()> {
        let path = self.rows();
        fs::write(&path, parquet).with_context(|| format!("cannot write {}", path.display()))
    }

    fn rows(&self) -> PathBuf {
        self.folder.path().join(RUNS)
    }

    /// The folder for the further outputs of its nth recording, from 0: where that is now, and
    /// where it will be in the output folder.
    pub fn extras(&self, nth: usize) -> (PathBuf, String) {
        let (now, later) = (self.folder.path().join(CAPTURES), extras_path(self.key));
        match nth + 1 {
            1 => (now, later),
            number => (now.join(number.to_string()), format!("{later}/{number}")),
        }
    }
}

fn rows_path(key: Key) -> String {
    format!("{RUNS}/{key}.parquet")
}

fn extras_path(key: Key) -> String {
    format!("{CAPTURES}/{key}")
}

fn entry_path(key: Key) -> String {
    format!("{STATE}/{key}.json")
}

impl Store {
    pub fn holds_results(root: &Path) -> bool {
        root.join(STATE).is_dir()
    }

    pub fn open(root: &Path) -> Result<Self> {
        ensure!(
            !root.join(INDEX).exists() || is_our_index(&root.join(INDEX)),
            "{} was not written by tacho batch: move it, or choose another folder",
            root.join(INDEX).display()
        );
        let open = || -> io::Result<Store> {
            [STATE, RUNS, WORK].iter().try_for_each(|it| fs::create_dir_all(root.join(it)))?;
            let store = Store { root: root.to_owned(), users: lock_file(root, "users.lock")? };
            store.clear_drafts();
            store.users.lock_shared()?;
            fs::create_dir_all(store.drafts())?;
            Ok(store)
        };
        open().with_context(|| format!("cannot write in {}", root.display()))
    }

    /// Of all the work that has an entry, in order.
    pub fn keys(&self) -> Result<Vec<Key>> {
        let folder = self.root.join(STATE);
        let key =
            |file: &fs::DirEntry| Key::parse(file.file_name().to_str()?.strip_suffix(".json")?);
        let files = fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let files = files.with_context(|| format!("cannot read {}", folder.display()))?;
        let mut keys: Vec<Key> = files.iter().filter_map(key).collect();
        keys.sort_unstable();
        Ok(keys)
    }

    /// One that is damaged, or from a release that wrote them otherwise, is as good as none.
    pub fn entry(&self, key: Key) -> Option<Entry> {
        serde_json::from_slice(&fs::read(self.root.join(entry_path(key))).ok()?).ok()
    }

    /// Whether all of its outputs are there. Nothing is synced, so a power cut may empty some.
    pub fn is_whole(&self, entry: &Entry) -> bool {
        let size = |path| fs::metadata(self.root.join(path)).ok().map(|file| file.len());
        entry.outputs.iter().all(|(path, &bytes)| size(path) == Some(bytes))
    }

    pub fn draft(&self, key: Key) -> Result<Draft> {
        let folder = Temporary::folder_in(&self.drafts()).with_context(|| self.cannot_write())?;
        Ok(Draft { key, folder })
    }

    /// Puts a draft in the place of earlier results. The entry goes in before its outputs, so that
    /// no output is ever unaccounted for, and the row goes last, so that what it names is there.
    pub fn commit(&self, draft: Draft, entry: &mut Entry) -> Result<()> {
        let (key, (extras, extras_path)) = (draft.key, draft.extras(0));
        let has_extras = extras.exists();
        let mut moves = vec![(extras, extras_path), (draft.rows(), rows_path(key))];
        moves.retain(|(from, _)| from.exists());
        let mut commit = || -> io::Result<()> {
            for (from, to) in &moves {
                list_files(from, to, &mut entry.outputs)?;
            }
            let entry_draft = draft.folder.path().join(STATE);
            fs::write(&entry_draft, serde_json::to_vec(entry)?)?;
            let _lock = self.lock()?;
            // A signal must not delete the draft's files while they are being moved into place.
            uninterrupted(|| {
                self.withdraw(&draft)?;
                fs::rename(entry_draft, self.root.join(entry_path(key)))?;
                if has_extras {
                    fs::create_dir_all(self.root.join(CAPTURES))?;
                }
                moves.iter().try_for_each(|(from, to)| fs::rename(from, self.root.join(to)))
            })
        };
        commit().with_context(|| self.cannot_write())
    }

    pub fn remove(&self, key: Key) -> Result<()> {
        let draft = self.draft(key)?;
        let remove = || {
            let _lock = self.lock()?;
            self.withdraw(&draft)?;
            unless_absent(fs::remove_file(self.root.join(entry_path(key))))
        };
        remove().with_context(|| self.cannot_write())
    }

    /// Rewrites the index from every entry. The last process to finish sees the work of all.
    pub fn write_index(&self, page: impl FnOnce(&[Entry]) -> Result<String>) -> Result<PathBuf> {
        let _lock = self.lock().with_context(|| self.cannot_write())?;
        // No rayon here: a thread that waits takes on other work, which may want the lock.
        let entries: Vec<Entry> =
            self.keys()?.into_iter().filter_map(|it| self.entry(it)).collect();
        let (page, index) = (page(&entries)?, self.root.join(INDEX));
        if fs::read(&index).ok().as_deref() != Some(page.as_bytes()) {
            let write = || {
                let (mut file, draft) = Temporary::file_in(&self.drafts())?;
                file.write_all(page.as_bytes())?;
                draft.rename_to(&index)
            };
            write().with_context(|| self.cannot_write())?;
        }
        Ok(index)
    }

    /// Takes a key's outputs away. Its folder goes in one step, to be deleted with the draft.
    fn withdraw(&self, Draft { key, folder }: &Draft) -> io::Result<()> {
        unless_absent(fs::remove_file(self.root.join(rows_path(*key))))?;
        unless_absent(fs::rename(self.root.join(extras_path(*key)), folder.path().join("old")))
    }

    fn lock(&self) -> io::Result<File> {
        let file = lock_file(&self.root, "commit.lock")?;
        file.lock()?;
        Ok(file)
    }

    /// With no other process here, whatever drafts there are were left by one that was killed.
    fn clear_drafts(&self) {
        if self.users.try_lock().is_ok() {
            // What stays does no harm, and the next run tries again.
            let _ = fs::remove_dir_all(self.drafts());
            let _ = self.users.unlock();
        }
    }

    fn drafts(&self) -> PathBuf {
        self.root.join(WORK).join("drafts")
    }

    fn cannot_write(&self) -> String {
        format!("cannot write in {}", self.root.display())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let _ = self.users.unlock();
        self.clear_drafts();
    }
}

fn is_our_index(path: &Path) -> bool {
    let is_ours = |page: String| page.contains(crate::render::index::SIGNATURE);
    fs::read_to_string(path).is_ok_and(|page| page.is_empty() || is_ours(page))
}

fn lock_file(root: &Path, name: &str) -> io::Result<File> {
    // NFS gives a shared lock only to a reader, and an exclusive one only to a writer.
    File::options().read(true).append(true).create(true).open(root.join(WORK).join(name))
}

/// Notes the size of the file at `from`, or of each in that folder, by its path once it is at `to`.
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

fn unless_absent(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
