//! Finding the programs that cannot load the library, whose jobs are therefore not recorded.
//!
//! The command's file is examined before it starts. Its descendants are examined while they run: a
//! process has loaded the library if it has mapped the ring.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, mem};

use super::files::LIBRARY;
use crate::sources::LiveProcess;

/// A process without the ring may still be in the dynamic loader, so it is given this long.
const LOADING_US: i64 = 2_000_000;
/// A process that is still without the ring is examined no more often than this.
const RECHECK_US: i64 = 100_000;

/// Why a program does not load the library.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PreloadObstacle {
    OtherArchitecture,
    Static,
    Privileged,
    /// The program could load it, but has not.
    Environment,
}

impl PreloadObstacle {
    /// The cause and the remedy.
    pub fn explain(self, program: &Path) -> String {
        let explanation = match self {
            Self::OtherArchitecture => {
                "is built for another architecture than this tacho-record. Use the tacho-record \
                 that matches it"
            }
            Self::Static => "is statically linked. If it uses the NPU, link it dynamically",
            Self::Privileged => {
                "is setuid or setgid, so it ignores LD_PRELOAD. If it or its children use the NPU, \
                 run tacho-record as that user instead"
            }
            Self::Environment => {
                "has not loaded the library. If it uses the NPU, let it keep LD_PRELOAD and \
                 TACHO_NPU_RING, and reach the files that they name"
            }
        };
        format!("{} {explanation}", program.display())
    }
}

/// Finds the file that a command names, as `execvp` does, and what keeps the library out of it.
pub fn obstacle_of_command(command: &OsStr) -> Option<(PathBuf, PreloadObstacle)> {
    let is_executable =
        |path: &PathBuf| fs::metadata(path).is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
    let path = if command.as_bytes().contains(&b'/') {
        Some(PathBuf::from(command)).filter(is_executable)
    } else {
        env::split_paths(&env::var_os("PATH")?).map(|it| it.join(command)).find(is_executable)
    }?;
    obstacle_of_file(&path).map(|obstacle| (path, obstacle))
}

fn obstacle_of_file(path: &Path) -> Option<PreloadObstacle> {
    let status = fs::metadata(path).ok()?;
    let (user, group) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    let is_privileged = (status.mode() & 0o4000 != 0 && status.uid() != user)
        || (status.mode() & 0o2000 != 0 && status.gid() != group);
    let mut start = [0; 4096];
    let length = File::open(path).and_then(|file| file.read_at(&mut start, 0)).unwrap_or(0);
    let is_loader = path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"ld-"));
    obstacle_of_elf(&start[..length], LIBRARY)
        .filter(|&obstacle| !(is_loader && obstacle == PreloadObstacle::Static))
        .or(is_privileged.then_some(PreloadObstacle::Privileged))
}

/// `program` is the start of a file, and need not be an ELF file.
fn obstacle_of_elf(program: &[u8], library: &[u8]) -> Option<PreloadObstacle> {
    const PT_INTERP: usize = 3;
    let field = |offset: usize, bytes: usize| {
        let bytes = program.get(offset..)?.get(..bytes)?;
        Some(bytes.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
    };
    // These are the class, the byte order and the machine.
    let architecture = |elf: &[u8]| elf.get(..20).map(|it| [it[4], it[5], it[18], it[19]]);
    if !program.starts_with(b"\x7fELF") {
        return None;
    }
    if architecture(program)? != architecture(library)? {
        return Some(PreloadObstacle::OtherArchitecture);
    }
    let (table, sizes) = if program[4] == 2 { (field(32, 4)?, 54) } else { (field(28, 4)?, 42) };
    for index in 0..field(sizes + 2, 2)? {
        if field(table.checked_add(index * field(sizes, 2)?)?, 4)? == PT_INTERP {
            return None;
        }
    }
    Some(PreloadObstacle::Static)
}

struct WatchedProcess {
    pid: i32,
    /// A process that has run another program has another size, so only then is it looked at.
    size_kib: i64,
    program: Option<PathBuf>,
    /// When the process was first and last seen without the ring, while that is unexplained.
    unloaded_us: Option<(i64, i64)>,
}

/// Watches the command's descendants for those that have not loaded the library.
pub struct DescendantWatcher {
    procfs: PathBuf,
    ring_name: Vec<u8>,
    /// Sorted by pid.
    processes: Vec<WatchedProcess>,
    /// A buffer for the next such list.
    spare: Vec<WatchedProcess>,
}

impl DescendantWatcher {
    pub fn new(procfs: &Path, ring: &Path) -> Self {
        let ring_name = ring.file_name().unwrap_or_default().as_bytes().to_vec();
        let (processes, spare) = (Vec::new(), Vec::new());
        DescendantWatcher { procfs: procfs.to_owned(), ring_name, processes, spare }
    }

    /// Reports each process once for each program that it runs without the library.
    pub fn observe(
        &mut self,
        live: &[LiveProcess],
        now_us: i64,
        report: &mut dyn FnMut(&Path, PreloadObstacle),
    ) {
        let mut previous = mem::replace(&mut self.processes, mem::take(&mut self.spare));
        for &LiveProcess { pid, size_kib, .. } in live {
            let mut process = WatchedProcess { pid, size_kib: 0, program: None, unloaded_us: None };
            if let Ok(index) = previous.binary_search_by_key(&pid, |known| known.pid) {
                mem::swap(&mut process, &mut previous[index]);
            }
            self.examine(&mut process, size_kib, now_us, report);
            let index = self.processes.partition_point(|known| known.pid < pid);
            self.processes.insert(index, process);
        }
        previous.clear();
        self.spare = previous;
    }

    fn examine(
        &self,
        process: &mut WatchedProcess,
        size_kib: i64,
        now_us: i64,
        report: &mut dyn FnMut(&Path, PreloadObstacle),
    ) {
        let has_changed = mem::replace(&mut process.size_kib, size_kib) != size_kib;
        let is_due = process.unloaded_us.is_some_and(|(_, last_us)| now_us - last_us >= RECHECK_US);
        if !has_changed && !is_due {
            return;
        }
        let folder = self.procfs.join(process.pid.to_string());
        let Ok(program) = fs::read_link(folder.join("exe")) else {
            // Only root can look at a process that has gained privileges, but its ids show that.
            let status = fs::read(folder.join("status")).unwrap_or_default();
            if let Some(name) = name_if_privileged(&status) {
                report(Path::new(OsStr::from_bytes(name)), PreloadObstacle::Privileged);
            }
            process.unloaded_us = None;
            return;
        };
        let since_us = match (process.program.as_ref() == Some(&program), process.unloaded_us) {
            (false, _) => now_us,
            (true, Some((since_us, _))) => since_us,
            (true, None) => return,
        };
        process.unloaded_us = None;
        // The maps of a process that has exited are empty.
        let maps = fs::read(folder.join("maps")).unwrap_or_default();
        if !maps.is_empty() && memchr::memmem::find(&maps, &self.ring_name).is_none() {
            match obstacle_of_file(&program) {
                Some(obstacle) => report(&program, obstacle),
                None if now_us - since_us < LOADING_US => {
                    process.unloaded_us = Some((since_us, now_us));
                }
                None => report(&program, PreloadObstacle::Environment),
            }
        }
        process.program = Some(program);
    }
}

/// The name in /proc/PID/status, if the real and effective user or group differ.
fn name_if_privileged(status: &[u8]) -> Option<&[u8]> {
    let value =
        |key: &[u8]| status.split(|&byte| byte == b'\n').find_map(|it| it.strip_prefix(key));
    let differs = |key| {
        let mut ids = value(key).unwrap_or_default().split(|&byte| byte == b'\t');
        ids.next() != ids.next() && value(key).is_some()
    };
    value(b"Name:\t").filter(|_| differs(b"Uid:\t") || differs(b"Gid:\t"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A 32-bit ARM file whose two program headers have these types.
    fn arm_elf(types: [u8; 2]) -> Vec<u8> {
        let mut elf = vec![0; 52 + 2 * 32];
        elf[..6].copy_from_slice(b"\x7fELF\x01\x01");
        (elf[18], elf[28], elf[42], elf[44]) = (40, 52, 32, 2);
        [elf[52], elf[84]] = types;
        elf
    }

    #[test]
    fn a_program_needs_the_same_architecture_and_an_interpreter() {
        let (library, mut x86) = (arm_elf([1, 2]), arm_elf([1, 3]));
        x86[18] = 3;
        let obstacle = |program: &[u8]| obstacle_of_elf(program, &library);
        assert_eq!(obstacle(&arm_elf([1, 3])), None);
        assert_eq!(obstacle(&arm_elf([1, 2])), Some(PreloadObstacle::Static));
        assert_eq!(obstacle(&x86), Some(PreloadObstacle::OtherArchitecture));
        assert_eq!(obstacle(b"#!/bin/sh\n"), None);
        assert!((0..88).all(|length| obstacle(&arm_elf([1, 2])[..length]).is_none()));
    }

    #[test]
    fn a_process_is_privileged_if_its_effective_ids_are_not_its_real_ones() {
        let status =
            |uid, gid| format!("Name:\tsudo\nUid:\t7\t{uid}\t0\t0\nGid:\t8\t{gid}\t8\t8\n");
        assert_eq!(name_if_privileged(status(0, 8).as_bytes()), Some(&b"sudo"[..]));
        assert_eq!(name_if_privileged(status(7, 5).as_bytes()), Some(&b"sudo"[..]));
        assert_eq!(name_if_privileged(status(7, 8).as_bytes()), None);
        assert_eq!(name_if_privileged(b"Name:\tsudo\n"), None);
    }
}
