//! Parses the mount table in `/proc/self/mountinfo`, and detects `hidepid` from it.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::os::kernel_file::{MAX_BYTES, count, line_after, lines, words};

const CAP_SYS_PTRACE: u32 = 19;

/// One line of `mountinfo`.
pub struct MountEntry<'a> {
    /// The device number, as `major:minor`.
    device: &'a [u8],
    root: &'a [u8],
    point: &'a [u8],
    pub file_system: &'a [u8],
    /// The file system's own options, which for cgroup v1 name the controllers.
    options: &'a [u8],
}

impl MountEntry<'_> {
    /// Returns the folder of the file system that is mounted, which in a container may not be its
    /// root.
    pub fn root(&self) -> PathBuf {
        unescape(self.root)
    }

    pub fn point(&self) -> PathBuf {
        unescape(self.point)
    }

    pub fn options(&self) -> impl Iterator<Item = &[u8]> {
        self.options.split(|&byte| byte == b',')
    }

    fn option(&self, prefix: &[u8]) -> Option<&[u8]> {
        self.options().find_map(|option| option.strip_prefix(prefix))
    }
}

/// Reads the recorder's own `mountinfo`. The result is empty if the file cannot be read.
pub fn read_mountinfo(procfs: &Path) -> Vec<u8> {
    read(&procfs.join("self/mountinfo"))
}

pub fn mounts(mountinfo: &[u8]) -> impl Iterator<Item = MountEntry<'_>> {
    lines(mountinfo).filter_map(|line| {
        let mut fields = line.split(|&byte| byte == b' ');
        let (device, root, point) = (fields.nth(2)?, fields.next()?, fields.next()?);
        // Any number of optional fields come before the hyphen.
        fields.find(|field| *field == b"-")?;
        Some(MountEntry {
            device,
            root,
            point,
            file_system: fields.next()?,
            options: fields.nth(1)?,
        })
    })
}

/// Returns whether this /proc is mounted with `hidepid` and the recorder is not exempt.
pub fn hides_processes(procfs: &Path) -> bool {
    let Ok(stat) = rustix::fs::stat(procfs) else { return false };
    let device = format!("{}:{}", rustix::fs::major(stat.st_dev), rustix::fs::minor(stat.st_dev));
    let mountinfo = read_mountinfo(procfs);
    let mut found = mounts(&mountinfo).filter(|mount| mount.device == device.as_bytes());
    // The kernel leaves the option out when it is off.
    found.find(|mount| mount.option(b"hidepid=").is_some()).is_some_and(|mount| {
        // A capability in a user namespace does not apply to processes outside that namespace.
        !is_exempt(&mount, &read(&procfs.join("self/status"))) || !procfs.join("1/stat").exists()
    })
}

/// Returns whether a process with this `status` may trace any other, or is in the mount's exempt
/// group.
fn is_exempt(mount: &MountEntry, status: &[u8]) -> bool {
    let numbers = |key| words(line_after(status, key).unwrap_or_default());
    let mask = |hex: &[u8]| u64::from_str_radix(str::from_utf8(hex).ok()?, 16).ok();
    let capabilities = numbers(b"CapEff:").next().and_then(mask).unwrap_or(0);
    let exempt_group = mount.option(b"gid=").map_or(Some(0), count::<u32>);
    let mut groups = numbers(b"Gid:").last().into_iter().chain(numbers(b"Groups:"));
    capabilities >> CAP_SYS_PTRACE & 1 == 1
        || mount.option(b"hidepid=") != Some(b"ptraceable")
            && groups.any(|group| count(group) == exempt_group)
}

fn read(path: &Path) -> Vec<u8> {
    let mut text = Vec::new();
    // A simulated file may be a FIFO. Whatever was read before an error is still useful.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
    let _ = file.and_then(|file| file.take(MAX_BYTES as u64).read_to_end(&mut text));
    text
}

/// Decodes a path. The kernel writes a space, a tab, a newline or a backslash as a backslash and
/// three octal digits.
fn unescape(mut text: &[u8]) -> PathBuf {
    let mut path = Vec::new();
    loop {
        let (byte, rest) = match text {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), rest)
            }
            [byte, rest @ ..] => (*byte, rest),
            [] => return OsString::from_vec(path).into(),
        };
        path.push(byte);
        text = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn optional_fields_and_escapes_do_not_shift_a_mount() {
        let text =
            b"cut short\n37 36 0:33 /docker/a /my\\040cpu rw shared:1 master:2 - cgroup x rw,cpu\n";
        let [mount] = &mounts(text).collect::<Vec<_>>()[..] else { panic!("not one mount") };
        assert_eq!([mount.root(), mount.point()], [Path::new("/docker/a"), Path::new("/my cpu")]);
        assert_eq!((mount.file_system, mount.options), (&b"cgroup"[..], &b"rw,cpu"[..]));
    }

    #[test]
    fn the_capability_or_the_mounts_group_exempts_from_hidepid() {
        for (options, gid, groups, capabilities, expected) in [
            ("hidepid=2", 1000, "", "0000000000000000", false),
            ("hidepid=2", 1000, "", "0000000000080000", true),
            ("hidepid=invisible", 0, "", "0000000000000000", true),
            ("gid=26,hidepid=invisible", 0, "4", "00000000a80425fb", false),
            ("gid=26,hidepid=noaccess", 1000, "4 26", "0000000000000000", true),
            ("gid=26,hidepid=ptraceable", 1000, "4 26", "0000000000000000", false),
        ] {
            let line = format!("26 32 0:24 / /proc rw - proc proc rw,{options}");
            let status =
                format!("Gid:\t9\t9\t9\t{gid}\nGroups:\t{groups}\nCapEff:\t{capabilities}\n");
            let mount = mounts(line.as_bytes()).next().unwrap();
            assert_eq!(is_exempt(&mount, status.as_bytes()), expected, "{options} {status}");
        }
    }
}
