//! Parses `/proc/PID/smaps` a line at a time, because a process can have 65,000 mappings.

use std::io::{self, BufRead, Read};
use std::ops::{AddAssign, Index};

use crate::os::kernel_file;

/// A path of 4,096 newlines, each written as `\012`, is well within this.
const MAX_LINE_BYTES: u64 = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SmapsField {
    Size,
    Rss,
    Pss,
    SharedClean,
    SharedDirty,
    PrivateClean,
    PrivateDirty,
    Swap,
    /// How many mappings have been added up. The other fields are in KiB.
    Mappings,
}

impl SmapsField {
    fn of_key(key: &[u8]) -> Option<SmapsField> {
        Some(match key {
            b"Size" => SmapsField::Size,
            b"Rss" => SmapsField::Rss,
            b"Pss" => SmapsField::Pss,
            b"Shared_Clean" => SmapsField::SharedClean,
            b"Shared_Dirty" => SmapsField::SharedDirty,
            b"Private_Clean" => SmapsField::PrivateClean,
            b"Private_Dirty" => SmapsField::PrivateDirty,
            b"Swap" => SmapsField::Swap,
            _ => return None,
        })
    }
}

/// The fields of one mapping, or their sums over several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MappingTotals([i64; SmapsField::Mappings as usize + 1]);

impl Index<SmapsField> for MappingTotals {
    type Output = i64;

    fn index(&self, field: SmapsField) -> &i64 {
        &self.0[field as usize]
    }
}

impl AddAssign<&MappingTotals> for MappingTotals {
    fn add_assign(&mut self, more: &MappingTotals) {
        for (sum, more) in self.0.iter_mut().zip(more.0) {
            *sum = sum.saturating_add(more);
        }
    }
}

/// Calls `each` with every mapping's name, which is empty if it has none, and its fields.
pub fn parse(
    mut text: impl BufRead,
    mut each: impl FnMut(&[u8], &MappingTotals),
) -> io::Result<()> {
    let (mut line, mut name) = (Vec::new(), Vec::new());
    let mut mapping: Option<MappingTotals> = None;
    loop {
        line.clear();
        match text.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64 {
            0 => break,
            MAX_LINE_BYTES => {
                return Err(io::Error::other("the file has a line that does not end"));
            }
            _ => {}
        }
        match (SmapsLine::of(&line), &mut mapping) {
            (SmapsLine::Heading(next_name), _) => {
                mapping.inspect(|totals| each(&name, totals));
                mapping.insert(MappingTotals::default()).0[SmapsField::Mappings as usize] = 1;
                next_name.clone_into(&mut name);
            }
            (SmapsLine::Field(field, kib), Some(totals)) => totals.0[field as usize] = kib,
            _ => {}
        }
    }
    mapping.inspect(|totals| each(&name, totals));
    Ok(())
}

enum SmapsLine<'a> {
    Heading(&'a [u8]),
    Field(SmapsField, i64),
    Other,
}

impl<'a> SmapsLine<'a> {
    fn of(line: &'a [u8]) -> Self {
        // A key ends at a colon, and the first address of a heading at a dash.
        match memchr::memchr3(b':', b'-', b' ', line).map(|end| line.split_at(end)) {
            Some((key, [b':', value @ ..])) => Self::field(key, value).unwrap_or(SmapsLine::Other),
            Some(([.., last], [b'-', ..])) if last.is_ascii_hexdigit() => Self::heading(line),
            _ => SmapsLine::Other,
        }
    }

    fn field(key: &[u8], value: &[u8]) -> Option<Self> {
        let field = SmapsField::of_key(key)?;
        let kib = kernel_file::integer(kernel_file::words(value).next()?)?;
        Some(SmapsLine::Field(field, kib.max(0)))
    }

    /// The name is all that follows the addresses, permissions, offset, device and inode.
    fn heading(mut line: &'a [u8]) -> Self {
        for _ in 0..5 {
            let end = line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len());
            line = line[end..].trim_ascii_start();
        }
        let name = line.strip_suffix(b"\n").unwrap_or(line);
        SmapsLine::Heading(name.strip_suffix(b"\r").unwrap_or(name))
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use procfs::FromRead;
    use procfs::process::MemoryMaps;

    use super::*;

    fn mappings(text: &[u8]) -> Vec<(Vec<u8>, MappingTotals)> {
        let mut found = Vec::new();
        let in_small_pieces = BufReader::with_capacity(7, text);
        parse(in_small_pieces, |name, totals| found.push((name.to_vec(), *totals))).unwrap();
        found
    }

    #[test]
    fn our_own_mappings_agree_with_the_procfs_crate() {
        let text = std::fs::read("/proc/self/smaps").unwrap();
        let keys = "Size Rss Pss Shared_Clean Shared_Dirty Private_Clean Private_Dirty Swap";
        let expected = MemoryMaps::from_read(&text[..]).unwrap().0;
        let found = mappings(&text);
        assert_eq!(found.len(), expected.len());
        for ((_, totals), expected) in found.iter().zip(expected) {
            let kib = keys.split(' ').map(|key| expected.extension.map[key] as i64 / 1024);
            assert_eq!(totals.0[..8], kib.collect::<Vec<_>>());
        }
    }

    #[test]
    fn odd_names_and_keys_shift_nothing() {
        let text =
            b"00400000-00452000 r-xp 00000000 08:02 173521    /opt/my app/a-b: \xff (deleted)\n\
            Size: 328 kB\nRss:  12 kB\nPss: 6 kB\nPss_Dirty: 5 kB\nSwapPss: 9 kB\nVmFlags:\n\
            New-Key: 3 kB\nFade: 4 kB\n\n\
            7f0000000000-7f0000021000 rw-p 00000000 00:00 0 \r\nSize: 132 kB\r\nSwap:\t8 kB\r\n\
            ffff0000-ffff1000 r-xp 00000000 00:00 0 [vectors]\nRss: 4 kB";
        let expected = [
            (
                b"/opt/my app/a-b: \xff (deleted)".to_vec(),
                MappingTotals([328, 12, 6, 0, 0, 0, 0, 0, 1]),
            ),
            (Vec::new(), MappingTotals([132, 0, 0, 0, 0, 0, 0, 8, 1])),
            (b"[vectors]".to_vec(), MappingTotals([0, 4, 0, 0, 0, 0, 0, 0, 1])),
        ];
        assert_eq!(mappings(text), expected);
    }

    #[test]
    fn an_endless_line_is_refused() {
        assert!(parse(BufReader::new(io::repeat(0)), |_, _| {}).is_err());
    }
}
