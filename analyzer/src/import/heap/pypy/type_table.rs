//! Parses `typeids.txt`, which maps the type indexes in a dump to names.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;

use super::records::TYPE_INDEX_LIMIT;
use crate::format::text::decode;
use crate::import::heap::lines::for_each_line;
use crate::input::{self, Input};

/// A real table is about 0.4 MiB, and its longest line is about 2 KiB.
const MAX_TABLE_BYTES: usize = 16 << 20;
/// A name needs its own limit, because every step of every holder's path has a copy of one.
const MAX_TYPE_BYTES: usize = 64 << 10;

#[derive(Default, PartialEq)]
pub struct PypyTypeTable(FxHashMap<u32, String>);

impl PypyTypeTable {
    /// Finds the table that PyPy wrote in the same folder as a dump, compressed or not.
    pub fn beside(dump: &Path) -> Option<PathBuf> {
        ["typeids.txt", "typeids.txt.zst", "typeids.txt.gz"]
            .into_iter()
            .map(|name| dump.with_file_name(name))
            .find(|path| !input::is_stdin(dump) && path.is_file())
    }

    pub fn read(input: Input) -> Result<Self> {
        let mut names = FxHashMap::default();
        let mut bytes = 0;
        for_each_line(input.into_text(), |number, line| {
            ensure!(
                !line.contains(&0),
                "the file is not text, so it is not a type table. To compare two dumps, \
                 use --baseline"
            );
            ensure!(line.len() <= MAX_TYPE_BYTES, "the limit for a type's description is 64 KiB");
            bytes += line.len();
            ensure!(bytes <= MAX_TABLE_BYTES, "a type table cannot be larger than 16 MiB");
            let (label, name) = parse_line(&decode(line));
            // The `memberN` label is preferred to the line number, which changes if an editor adds
            // blank lines.
            let index = label.unwrap_or(number - 1);
            let index = (u32::try_from(index).ok().filter(|&index| index < TYPE_INDEX_LIMIT))
                .with_context(|| format!("no type has an index of {index}"))?;
            if !name.is_empty() {
                ensure!(names.insert(index, name).is_none(), "type {index} is described twice");
            }
            Ok(())
        })?;
        Ok(PypyTypeTable(names))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns whether the table names this type. PyPy writes `?` for indexes that no object uses.
    pub fn describes(&self, index: u32) -> bool {
        index == 0 || self.0.get(&index).is_some_and(|name| name != "?")
    }

    pub fn name(&self, index: u32) -> String {
        match (index, self.0.get(&index)) {
            (0, _) => "<GCROOT>".to_owned(),
            (_, Some(name)) => name.clone(),
            (_, None) => format!("<typenum {index}>"),
        }
    }
}

/// Returns the N of a leading `memberN`, if there is one, and the type's name.
fn parse_line(line: &str) -> (Option<u64>, String) {
    let mut words = line.split_whitespace().peekable();
    let label = words.peek().and_then(|word| word.strip_prefix("member")?.parse().ok());
    words.next_if(|_| label.is_some());
    words.next_if_eq(&"GcStruct");
    (label, words.collect::<Vec<_>>().join(" "))
}

/// Shortens a name for a table by removing module paths, lists of field names and `{'hints'}`.
pub fn short_name(name: &str) -> String {
    let short: String = name.split_inclusive('}').map(without_last_list).collect();
    let words = short.split(' ').filter(|word| *word != "GcStruct");
    words.map(|word| word.rsplit('.').next().unwrap_or(word)).collect::<Vec<_>>().join(" ")
}

/// Removes the hints or bare field names at the end of `part`. Fields that have types are kept.
fn without_last_list(part: &str) -> &str {
    let Some(open) = part.strip_suffix('}') else { return part };
    let hints = open.split_once(" {'");
    let bare_fields = || open.rsplit_once(" {").filter(|(_, fields)| !fields.contains([':', '{']));
    hints.or_else(bare_fields).map_or(part, |(before, _)| before)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &'static str) -> [String; 4] {
        let table = PypyTypeTable::read(Input::new(text.as_bytes()).unwrap()).unwrap();
        [0, 1, 2, 3].map(|index| table.name(index))
    }

    #[test]
    fn line_endings_and_spacing_do_not_change_a_table() {
        for text in [
            "member0 ?\nmember1    GcStruct a  { b }\nmember2 GcArray of * GcStruct c\n",
            "\u{feff}\r\nmember0 ?\r\n\r\nmember1 GcStruct a { b }\r\nmember2\tGcArray of * GcStruct c",
            "\nGcStruct a { b }\nGcArray of * GcStruct c\nmember3\n",
        ] {
            assert_eq!(
                names(text),
                ["<GCROOT>", "a { b }", "GcArray of * GcStruct c", "<typenum 3>"]
            );
        }
    }

    #[test]
    fn tables_over_a_limit_are_rejected() {
        for (text, words) in [
            ("member1048576 a".to_owned(), "line 1: no type has an index of 1048576"),
            ("member1 a\nb".to_owned(), "line 2: type 1 is described twice"),
            ("a".repeat(65_537), "line 1: the limit for a type's description is 64 KiB"),
            (("a".repeat(65_536) + "\n").repeat(257), "line 257: a type table cannot be larger"),
        ] {
            let table = PypyTypeTable::read(Input::new(std::io::Cursor::new(text)).unwrap());
            let error = format!("{:#}", table.err().unwrap());
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn short_names_keep_the_distinguishing_parts() {
        assert_eq!(short_name("pypy.objspace.W_IntObject { super, inst_intval }"), "W_IntObject");
        assert_eq!(
            short_name(
                "GcArray of entry { key: * GcStruct a.Text { hash }, value: Signed } {'a': 1}"
            ),
            "GcArray of entry { key: * Text, value: Signed }"
        );
    }
}
