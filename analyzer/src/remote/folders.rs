//! Checks that no other user can change what a folder on the board holds.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::shell::{RemoteShell, command};
use crate::format::text;

/// A folder and the folders above it.
pub(super) struct FolderAncestry {
    /// The path has no symbolic links.
    pub path: PathBuf,
    /// The folder itself comes first, and the root folder last.
    folders: Vec<FolderAccess>,
    uid: u32,
}

struct FolderAccess {
    owner: u32,
    /// An access control list that lets anyone else write shows as the group's permission.
    is_writable_by_others: bool,
    is_sticky: bool,
}

impl FolderAncestry {
    pub fn read(shell: &mut RemoteShell, folder: &Path) -> Result<Self> {
        let listing = shell.run(command("tacho_ancestry", [folder]))?;
        Self::parse(&listing, shell.uid)
            .with_context(|| format!("unexpected output from ls: {}", text::decode(&listing)))
    }

    fn parse(listing: &[u8], uid: u32) -> Option<Self> {
        let mut lines = listing.strip_suffix(b"\n")?.split(|&byte| byte == b'\n');
        let path = PathBuf::from(OsStr::from_bytes(lines.next()?));
        let parse_line = |line| {
            let mut fields = std::str::from_utf8(line).ok()?.split_whitespace();
            let mode = fields.next()?.as_bytes().get(..10).filter(|mode| mode[0] == b'd')?;
            Some(FolderAccess {
                owner: fields.nth(1)?.parse().ok()?,
                is_writable_by_others: mode[5] == b'w' || mode[8] == b'w',
                is_sticky: matches!(mode[9], b't' | b'T'),
            })
        };
        let folders: Vec<_> = lines.map(parse_line).collect::<Option<_>>()?;
        (folders.len() == path.ancestors().count()).then_some(FolderAncestry { path, folders, uid })
    }

    /// Fails if another user could rename or remove what this user puts in the folder.
    pub fn ensure_protects_contents(&self) -> Result<()> {
        // Some system images belong to the user who built them. The owner of the root folder can
        // already replace every program, the shell included.
        let Some((root, below_root)) = self.folders.split_last() else { return Ok(()) };
        for (folder, path) in below_root.iter().zip(self.path.ancestors()) {
            let (path, owner) = (path.display(), folder.owner);
            ensure!([0, self.uid, root.owner].contains(&owner), "{path} belongs to user {owner}");
            ensure!(
                folder.is_sticky || !folder.is_writable_by_others,
                "other users can write to {path}"
            );
        }
        Ok(())
    }

    /// Also fails if another user could add a file to the folder.
    pub fn ensure_private(&self) -> Result<()> {
        let is_shared = self.folders[0].is_writable_by_others;
        ensure!(!is_shared, "other users can write to {}", self.path.display());
        self.ensure_protects_contents()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each of `folders` is a mode and an owner, from `/a/b` up to `/`.
    fn objection(uid: u32, folders: [&str; 3]) -> Option<String> {
        let lines =
            folders.map(|folder| folder.replace(' ', "  2 ") + "  0  4096 Jan  1 00:00 .\n");
        let listing = format!("/a/b\n{}", lines.concat());
        let ancestry = FolderAncestry::parse(listing.as_bytes(), uid).unwrap();
        ancestry.ensure_private().err().map(|error| error.to_string())
    }

    #[test]
    fn only_folders_that_nobody_else_can_change_are_private() {
        let (own, tmp, root) = ("drwx------ 0", "drwxrwxrwt 0", "drwxr-xr-x 0");
        for (uid, folders, expected) in [
            (0, [own, tmp, root], None),
            (1000, ["drwxr-xr-x. 1000", tmp, root], None),
            (0, [own, "drwxr-xr-x 1000", "drwxr-xr-x 1000"], None),
            (0, ["drwx------ 1000", tmp, root], Some("/a/b belongs to user 1000")),
            (0, [own, "drwxr-xr-x 1000", root], Some("/a belongs to user 1000")),
            (0, [own, "drwxrwxrwx 0", root], Some("other users can write to /a")),
            (0, [own, "drwxrwxr-x+ 0", root], Some("other users can write to /a")),
            (0, [tmp, root, root], Some("other users can write to /a/b")),
        ] {
            assert_eq!(objection(uid, folders).as_deref(), expected, "{folders:?}");
        }
    }
}
