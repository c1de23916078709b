//! Letting go of code that only start-up needed.

use std::ffi::c_void;
use std::fs;
use std::ops::Range;

/// Unmaps every page of the recorder's code, so that only what sampling uses comes back, from the
/// page cache. The option parser and the loader are then the first things that a board short of
/// memory reclaims.
pub fn release() {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    for code in maps.split(|&byte| byte == b'\n').filter_map(code_of_a_file) {
        // SAFETY: these pages are read-only copies of a file, so each is read again as it was.
        unsafe { libc::madvise(code.start as *mut c_void, code.len(), libc::MADV_DONTNEED) };
    }
}

/// Code that has no file behind it, as after unpacking by UPX, would come back as zeros.
fn code_of_a_file(line: &[u8]) -> Option<Range<usize>> {
    let mut fields = str::from_utf8(line).ok()?.split_ascii_whitespace();
    let (from, to) = fields.next()?.split_once('-')?;
    let (access, inode) = (fields.next()?, fields.nth(2)?);
    let address = |hex| usize::from_str_radix(hex, 16).ok();
    Some(address(from)?..address(to)?).filter(|_| access == "r-xp" && inode != "0")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_that_a_file_can_restore_is_released() {
        let lines = [
            "1000-3000 r-xp 00001000 fe:00 42 /bin/tacho-record",
            "3000-4000 r--p 00003000 fe:00 42 /bin/tacho-record",
            "5000-6000 r-xp 00000000 00:00 0",
        ];
        assert_eq!(
            lines.map(|line| code_of_a_file(line.as_bytes())),
            [Some(0x1000..0x3000), None, None]
        );
    }
}
