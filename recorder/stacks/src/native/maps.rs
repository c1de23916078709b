//! Parses `/proc/PID/maps`.

use crate::perf::record::MappedRange;

pub fn executable_ranges(maps: &[u8]) -> impl Iterator<Item = MappedRange<'_>> {
    maps.split(|byte| *byte == b'\n').filter_map(parse_executable_line)
}

fn parse_executable_line(line: &[u8]) -> Option<MappedRange<'_>> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut next_text = || str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();

    let (start, end) = next_text()?.split_once('-')?;
    next_text().filter(|permissions| permissions.contains('x'))?;
    let file_offset = hex(next_text()?)?;
    let (major, minor) = next_text()?.split_once(':')?;
    let inode = next_text()?.parse().ok()?;
    Some(MappedRange {
        start: hex(start)?,
        end: hex(end)?,
        file_offset,
        device: (hex(major)? as u32, hex(minor)? as u32),
        inode,
        path: fields.next().unwrap_or_default().trim_ascii_start(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_executable_ranges_are_kept_with_their_whole_paths() {
        let maps = b"1000-2000 r--p 00000000 fe:01 77      /bin/a\n\
                     2000-5000 r-xp 00001000 fe:01 77      /opt/my lib\xff.so (deleted)\n\
                     7000-8000 rwxp 00000000 00:00 0 \n\
                     nonsense\n";
        let library = MappedRange {
            start: 0x2000,
            end: 0x5000,
            file_offset: 0x1000,
            device: (254, 1),
            inode: 77,
            path: b"/opt/my lib\xff.so (deleted)",
        };
        let anonymous = MappedRange {
            start: 0x7000,
            end: 0x8000,
            file_offset: 0,
            device: (0, 0),
            inode: 0,
            path: b"",
        };
        assert_eq!(Vec::from_iter(executable_ranges(maps)), [library, anonymous]);
    }
}
