//! Adds up the dma-bufs that a process has descriptors for.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;

use rustix::fs::{AtFlags, Mode, OFlags, RawDir, openat, readlinkat_raw, statat};

use super::ProcReadError;
use crate::os::kernel_file::{count_after, reread};

/// Returns the total size in bytes for the process or thread whose `fd` folder is open. `text` is a reusable buffer.
///
/// Only the `fdinfo` of a dma-buf is read, because that of other files, such as an epoll instance,
/// takes a lock that the target needs.
pub fn total_bytes(fd_folder: BorrowedFd, text: &mut Vec<u8>) -> Result<i64, ProcReadError> {
    let mut sizes_by_inode = BTreeMap::new();
    let mut buffer = [MaybeUninit::uninit(); 8192];
    let mut entries = RawDir::new(fd_folder, &mut buffer);
    while let Some(entry) = entries.next() {
        let entry = entry.map_err(io::Error::from)?;
        if entry.file_name().to_bytes().starts_with(b".") {
            continue;
        }
        match read_buffer(fd_folder, entry.file_name(), text) {
            Ok(buffer) => sizes_by_inode.extend(buffer),
            // The descriptor was closed after it was listed.
            Err(ProcReadError::Absent) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(sizes_by_inode.into_values().fold(0, i64::saturating_add))
}

/// Returns the inode and size of a descriptor's file, if that is a dma-buf.
fn read_buffer(
    fd_folder: BorrowedFd,
    fd: &CStr,
    text: &mut Vec<u8>,
) -> Result<Option<(u64, i64)>, ProcReadError> {
    let mut target = [0; 20];
    let length = match readlinkat_raw(fd_folder, fd, &mut target[..]) {
        // The path is longer than a page, or in a simulated /proc the entry is not a link.
        Err(rustix::io::Errno::NAMETOOLONG | rustix::io::Errno::INVAL) => return Ok(None),
        length => length.map_err(io::Error::from)?,
    };
    match &target[..length] {
        // Before Linux 5.3, all dma-bufs share one inode and `fdinfo` has no size.
        b"anon_inode:dmabuf" => return Err(ProcReadError::KernelTooOld),
        target if !target.starts_with(b"/dmabuf:") => return Ok(None),
        _ => {}
    }
    let path = [b"../fdinfo/", fd.to_bytes()].concat();
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let file = openat(fd_folder, path, flags, Mode::empty()).map_err(io::Error::from)?;
    let info = reread(&File::from(file), text)?;
    // Without a size, the descriptor has been reused for another file.
    let Some(size) = count_after(info, b"size:") else { return Ok(None) };
    let inode = match count_after(info, b"ino:") {
        Some(inode) => inode as u64,
        // Linux gives `ino` from 5.14.
        None => statat(fd_folder, fd, AtFlags::empty()).map_err(io::Error::from)?.st_ino,
    };
    Ok(Some((inode, size)))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::fd::AsFd;
    use std::os::unix::fs::symlink;

    use super::*;

    /// Reads a process whose descriptors have these link targets and `fdinfo` texts.
    fn usage(descriptors: &[(&str, &str)]) -> Result<i64, ProcReadError> {
        let process = tempfile::tempdir().unwrap();
        let [links, infos] = ["fd", "fdinfo"].map(|name| process.path().join(name));
        [&links, &infos].iter().for_each(|folder| fs::create_dir(folder).unwrap());
        for (fd, (target, info)) in descriptors.iter().enumerate() {
            symlink(target, links.join(fd.to_string())).unwrap();
            fs::write(infos.join(fd.to_string()), info).unwrap();
        }
        total_bytes(File::open(links).unwrap().as_fd(), &mut Vec::new())
    }

    #[test]
    fn a_buffer_counts_once_and_other_files_do_not_count() {
        let usage = usage(&[
            ("/dmabuf:", "pos:\t0\nino:\t7\nsize:\t4096\ncount:\t2\nexp_name:\tsystem\n"),
            ("/dmabuf:", "pos:\t0\nino:\t7\nsize:\t4096\ncount:\t2\nexp_name:\tsystem\n"),
            ("/dmabuf:a-long-name-for-a-buffer", "ino:\t8\nsize:\t5000000000\n"),
            ("/home/dmabuf:", "ino:\t9\nsize:\t1\n"),
            ("socket:[5]", "ino:\t5\n"),
        ]);
        assert_eq!(usage, Ok(5_000_004_096));
    }

    #[test]
    fn a_kernel_that_gives_no_sizes_is_not_read_as_zero() {
        assert_eq!(usage(&[("anon_inode:dmabuf", "pos:\t0\n")]), Err(ProcReadError::KernelTooOld));
    }

    #[test]
    fn a_real_process_without_buffers_has_none() {
        let own = File::open("/proc/self/fd").unwrap();
        assert_eq!(total_bytes(own.as_fd(), &mut Vec::new()), Ok(0));
    }
}
