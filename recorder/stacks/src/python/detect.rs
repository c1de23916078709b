//! Recognises a Python process from its mapped files, and says why one cannot be sampled.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::ffi::OsStrExt;

use object::{Object, ObjectSection, ReadCache};

/// py-spy may copy the executable's whole `.bss` section to search it.
const MAX_BSS_BYTES: u64 = 64 << 20;

/// A reason why Python stacks are missing. Each is reported once, for the first process it affects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Problem {
    PermissionDenied,
    PyPy,
    FreeThreaded,
    OtherWordSize,
    LargeExecutable,
    UnsupportedVersion,
    NoInterpreter,
    TooDeep,
    Unreadable,
    Panicked,
}

impl Problem {
    /// Gives the reason and the remedy.
    pub fn describe(self, pid: i32) -> String {
        let (reason, remedy) = match self {
            Problem::PermissionDenied => (
                "may not be read by this user",
                "record as root, or launch the command with tacho-record as its own user",
            ),
            Problem::PyPy => ("is PyPy", "use CPython, or look at its native stacks"),
            Problem::FreeThreaded => (
                "is a free-threaded Python",
                "use a build with the GIL, or look at its native stacks",
            ),
            Problem::OtherWordSize => (
                "and tacho-stacks are not both 32-bit or both 64-bit",
                "use the tacho-stacks of the program's architecture",
            ),
            Problem::LargeExecutable => (
                "has over 64 MiB of static variables to search for its interpreter",
                "look at its native stacks",
            ),
            Problem::UnsupportedVersion => {
                ("runs an unsupported version of Python", "use CPython 3.8 to 3.15")
            }
            Problem::NoInterpreter => (
                "has loaded Python, but no running interpreter was found in it",
                "if it runs Python code, use a standard build of CPython 3.8 to 3.15",
            ),
            Problem::TooDeep => (
                "has over 4,096 Python threads, or frames in one thread",
                "lower its recursion limit or its number of threads",
            ),
            Problem::Unreadable => (
                "has an interpreter whose stacks could not be read",
                "use a standard build of CPython 3.8 to 3.15",
            ),
            Problem::Panicked => {
                ("made the Python sampler fail", "report this as a bug, with the version of Python")
            }
        };
        format!("process {pid} {reason}; {remedy}")
    }
}

/// Returns whether a process has CPython loaded, or the problem that prevents reading it.
pub fn has_cpython(pid: i32) -> Result<bool, Problem> {
    match inspect(pid) {
        Ok(result) => result,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            // Anyone may read a process's name.
            let name = fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
            if name.starts_with(b"python") { Err(Problem::PermissionDenied) } else { Ok(false) }
        }
        // The process has ended.
        Err(_) => Ok(false),
    }
}

fn inspect(pid: i32) -> io::Result<Result<bool, Problem>> {
    let executable = format!("/proc/{pid}/exe");
    let mut found =
        classify_executable(file_name(fs::read_link(&executable)?.as_os_str().as_bytes()));
    for line in BufReader::new(File::open(format!("/proc/{pid}/maps"))?).split(b'\n') {
        found = found.max(classify_library(file_name(&line?)));
    }
    Ok(match found {
        None => Ok(false),
        Some(Implementation::PyPy) => Err(Problem::PyPy),
        Some(Implementation::FreeThreaded) => Err(Problem::FreeThreaded),
        // Opening this file takes the same permission as reading the process's memory.
        Some(Implementation::CPython) => match File::open(format!("/proc/{pid}/mem")) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                // The file is also closed to us once the process has begun to exit.
                fs::read_link(executable).map(|_| Err(Problem::PermissionDenied))?
            }
            _ => check_executable(File::open(executable)?).map(|()| true),
        },
    })
}

fn check_executable(file: File) -> Result<(), Problem> {
    let file = ReadCache::new(file);
    let Ok(elf) = object::File::parse(&file) else { return Ok(()) };
    if elf.is_64() != cfg!(target_pointer_width = "64") {
        return Err(Problem::OtherWordSize);
    }
    match elf.section_by_name(".bss") {
        Some(bss) if bss.size() > MAX_BSS_BYTES => Err(Problem::LargeExecutable),
        _ => Ok(()),
    }
}

/// Where a process's files disagree, the later variant wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Implementation {
    CPython,
    FreeThreaded,
    PyPy,
}

fn file_name(path: &[u8]) -> &str {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    str::from_utf8(name).unwrap_or_default().trim_end_matches(" (deleted)")
}

fn classify_executable(name: &str) -> Option<Implementation> {
    match name.strip_prefix("pypy") {
        Some(version) => {
            classify_version(version.trim_end_matches("-c")).and(Some(Implementation::PyPy))
        }
        None => classify_version(name.strip_prefix("python")?),
    }
}

/// An extension module reveals an interpreter that is linked into a program of another name.
fn classify_library(name: &str) -> Option<Implementation> {
    let (stem, _) = name.split_once(".so")?;
    if stem.starts_with("libpypy") {
        return Some(Implementation::PyPy);
    }
    let extension_tag = || stem.split_once(".cpython-")?.1.split('-').next();
    classify_version(stem.strip_prefix("libpython").or_else(extension_tag)?)
}

/// Classifies a version with its ABI flags, such as `3.14t`.
fn classify_version(version: &str) -> Option<Implementation> {
    match version.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.') {
        "" | "d" | "m" | "dm" => Some(Implementation::CPython),
        "t" | "td" => Some(Implementation::FreeThreaded),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::Implementation::*;
    use super::*;

    #[test]
    fn executables_are_recognised_by_name() {
        for (path, expected) in [
            ("/usr/bin/python3.11", Some(CPython)),
            ("/home/a/venv/bin/python (deleted)", Some(CPython)),
            ("/opt/bin/python3.14t", Some(FreeThreaded)),
            ("/usr/bin/pypy3-c", Some(PyPy)),
            ("/opt/python3/server", None),
            ("/usr/bin/python-lint", None),
        ] {
            assert_eq!(classify_executable(file_name(path.as_bytes())), expected, "{path}");
        }
    }

    #[test]
    fn libraries_are_recognised_by_name() {
        for (path, expected) in [
            ("/usr/lib/libpython3.8.so.1.0", Some(CPython)),
            ("/lib/_json.cpython-311-aarch64-linux-gnu.so", Some(CPython)),
            ("/lib/_json.cpython-314t-x86_64-linux-gnu.so", Some(FreeThreaded)),
            ("/usr/lib/libpypy3.9-c.so", Some(PyPy)),
            ("/usr/lib/libpython_helper.so", None),
            ("/src/__pycache__/a.cpython-311.pyc", None),
            ("[heap]", None),
        ] {
            let line = format!("7f00-7f10 r-xp 00000000 fe:00 12    {path}");
            assert_eq!(classify_library(file_name(line.as_bytes())), expected, "{path}");
        }
    }
}
