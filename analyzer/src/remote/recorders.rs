//! Finds the workstation's copy of the recorder for a machine.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use anyhow::{Context, Result, bail, ensure};
use object::elf;

use super::shell::RemoteShell;

pub(super) const RECORDER_NAME: &str = "tacho-record";
pub(super) const HELPER_NAME: &str = "tacho-stacks";
/// This names a folder of `tacho-record-ARCH` files, which replaces the usual ones.
const FOLDER_VARIABLE: &str = "TACHO_RECORDERS";
/// Relative to the folder of `tacho`, these are itself, a release archive's folder of recorders,
/// and the output of `scripts/cross-build` in a checkout.
const USUAL_FOLDERS: [&str; 3] = [".", "../share/tachograph/recorders", "../../dist"];
/// An ELF header's machine ends at this offset.
const HEADER_BYTES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Architecture {
    Aarch64,
    Armv7,
    X86_64,
}

impl Architecture {
    /// The architecture of the board's programs. A 64-bit kernel may run a 32-bit system, so
    /// `uname` does not tell.
    pub fn of_board(shell: &mut RemoteShell) -> Result<Self> {
        let header = shell.run(format!("head -c {HEADER_BYTES} /bin/sh"));
        header
            .and_then(|it| Self::from_header(&it))
            .context("cannot choose a recorder by its /bin/sh")
    }

    fn of_file(path: &Path) -> Result<Self> {
        let mut header = [0; HEADER_BYTES];
        File::open(path)?.read_exact(&mut header)?;
        Self::from_header(&header)
    }

    fn from_header(header: &[u8]) -> Result<Self> {
        let Some(&[class, byte_order, .., low, high]) = header.strip_prefix(&elf::ELFMAG) else {
            bail!("it is not a Linux program");
        };
        ensure!(byte_order == elf::ELFDATA2LSB.0, "there is no recorder for big-endian machines");
        match (elf::FileClass(class), elf::Machine(u16::from_le_bytes([low, high]))) {
            (elf::ELFCLASS64, elf::EM_AARCH64) => Ok(Architecture::Aarch64),
            (elf::ELFCLASS32, elf::EM_ARM) => Ok(Architecture::Armv7),
            (elf::ELFCLASS64, elf::EM_X86_64) => Ok(Architecture::X86_64),
            (_, machine) => bail!(
                "it is for ELF machine {}, and there are recorders only for aarch64, armv7 and x86_64",
                machine.0
            ),
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Architecture::Aarch64 => "aarch64",
            Architecture::Armv7 => "armv7",
            Architecture::X86_64 => "x86_64",
        })
    }
}

pub struct RecorderFiles {
    pub recorder: PathBuf,
    /// `tacho-stacks`, if it is wanted and is beside the recorder.
    pub helper: Option<PathBuf>,
}

impl RecorderFiles {
    /// The workstation's own recorder, which is beside `tacho` or on `PATH`.
    pub fn local(with_helper: bool) -> Result<Self> {
        let search_path = env::var_os("PATH").unwrap_or_default();
        let on_path = env::split_paths(&search_path).filter(|folder| folder.is_absolute());
        let mut folders = own_folder().into_iter().chain(on_path);
        folders.find_map(|folder| Self::in_folder(&folder, "", with_helper)).with_context(|| {
            format!("{RECORDER_NAME} is neither beside tacho nor on PATH: install it from the same release")
        })
    }

    /// The static recorder for an architecture. Without one, the local recorder is used if it is
    /// for that architecture.
    pub fn for_board(architecture: Architecture, with_helper: bool) -> Result<Self> {
        let named = env::var_os(FOLDER_VARIABLE).filter(|it| !it.is_empty()).map(PathBuf::from);
        let folders = match &named {
            Some(folder) => vec![folder.clone()],
            None => Vec::from_iter(
                own_folder().iter().flat_map(|own| USUAL_FOLDERS.map(|it| own.join(it))),
            ),
        };
        let suffix = format!("-{architecture}");
        let local = Self::local(with_helper).ok().filter(|_| named.is_none());
        let found = folders.iter().filter_map(|it| Self::in_folder(it, &suffix, with_helper));
        let suits =
            |files: &Self| Architecture::of_file(&files.recorder).ok() == Some(architecture);
        found.chain(local).find(suits).with_context(|| {
            let place = named.map_or("with tacho".to_owned(), |it| format!("in {}", it.display()));
            format!(
                "there is no {RECORDER_NAME}{suffix} {place}. Use a release archive, or run \
                 `scripts/cross-build {architecture}` in a checkout and set {FOLDER_VARIABLE} to its \
                 dist folder"
            )
        })
    }

    fn in_folder(folder: &Path, suffix: &str, with_helper: bool) -> Option<Self> {
        let find = |name| folder.join(format!("{name}{suffix}")).canonicalize().ok();
        let recorder = find(RECORDER_NAME).filter(|path| path.is_file())?;
        Some(RecorderFiles { recorder, helper: find(HELPER_NAME).filter(|_| with_helper) })
    }
}

fn own_folder() -> Option<PathBuf> {
    Some(env::current_exe().ok()?.canonicalize().ok()?.parent()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_class_and_the_machine_choose_the_recorder() {
        let choose = |class, order, machine| {
            let header = [&b"\x7fELF"[..], &[class, order], &[0; 12], &[machine, 0]].concat();
            Architecture::from_header(&header).ok()
        };
        assert_eq!(choose(2, 1, 183), Some(Architecture::Aarch64));
        assert_eq!(choose(1, 1, 40), Some(Architecture::Armv7));
        assert_eq!(choose(2, 1, 62), Some(Architecture::X86_64));
        // These are x32, i386, RISC-V and a big-endian ARM.
        assert_eq!(
            [choose(1, 1, 62), choose(1, 1, 3), choose(2, 1, 243), choose(1, 2, 40)],
            [None; 4]
        );
        assert!(Architecture::from_header(b"#!/bin/busybox sh\n\n\n").is_err());
    }
}
