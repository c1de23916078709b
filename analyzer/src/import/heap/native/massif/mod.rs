//! massif's output: snapshots of the heap's size, some with a tree of the stacks that hold it.

mod tree;

use std::io::BufRead;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use self::tree::{Sites, Tree};
use super::{Profile, Wrappers, command};
use crate::format::text::decode;
use crate::import::heap::histogram::{Histogram, MAX_HEAP_BYTES, largest_first};
use crate::import::heap::lines::for_each_line;

/// Which snapshot a histogram shows.
#[derive(Clone, Serialize)]
pub struct Snapshot {
    pub number: u64,
    /// The allocator's headers and padding, which are not in the histogram.
    pub overhead_bytes: u64,
    /// Where the sites are from: this snapshot if it has a tree, or else the last one that had.
    pub sites_from: Option<u64>,
}

pub fn begins(head: &[u8]) -> bool {
    head.starts_with(b"desc:") || head.starts_with(b"cmd:")
}

pub fn read(input: impl BufRead, wrappers: Wrappers) -> Result<Profile> {
    let is_time_unit =
        |line: &[u8]| matches!(line.strip_prefix(b"time_unit: "), Some(b"i" | b"ms" | b"B"));
    let (command, input) = command::find(input, b"cmd:", is_time_unit)?;
    let mut parser = Parser { wrappers, ..Parser::default() };
    let last_line = for_each_line(input, |number, line| {
        if command::has_line(command.as_ref(), number) {
            Ok(())
        } else {
            parser.line(&decode(line))
        }
    })?;
    if let Some(open) = parser.open {
        bail!("it is cut short at line {last_line}, inside snapshot {}", open.number);
    }
    let (Some(last), Some(highest)) = (parser.last, parser.highest) else {
        bail!("it is cut short at line {last_line}, before its first snapshot");
    };
    // massif marks a peak only when memory is freed, and only if it is 1% above the last mark.
    let marked = parser.marked.filter(|marked| marked.bytes() * 101 >= highest.bytes() * 100);
    Ok(Profile {
        command: command.map(|command| command.text),
        allocations: None,
        peak: marked.unwrap_or(highest).histogram(),
        at_exit: last.histogram(),
    })
}

#[derive(Default)]
struct Parser<'a> {
    wrappers: Wrappers<'a>,
    /// The snapshot that is being read, and its tree once that has begun.
    open: Option<Reading>,
    tree: Option<Tree>,
    last: Option<Reading>,
    highest: Option<Reading>,
    /// The one that massif calls the peak.
    marked: Option<Reading>,
}

/// One snapshot, as the file gives it.
#[derive(Clone, Default)]
struct Reading {
    number: u64,
    heap_bytes: Option<u64>,
    overhead_bytes: u64,
    stack_bytes: u64,
    is_marked_peak: bool,
    /// From the latest tree so far.
    detail: Option<Rc<Detail>>,
}

struct Detail {
    snapshot: u64,
    sites: Sites,
}

impl Parser<'_> {
    fn line(&mut self, line: &str) -> Result<()> {
        if line.starts_with('#') {
            return Ok(());
        }
        if let Some(tree) = &mut self.tree {
            tree.node(line, self.wrappers)?;
            if tree.is_whole() {
                self.close_snapshot();
            }
            return Ok(());
        }
        match (&mut self.open, line.split_once('=')) {
            (None, Some(("snapshot", number))) => {
                self.open = Some(Reading { number: parse_number(number)?, ..Reading::default() });
            }
            // The header.
            (None, _) if self.last.is_none() => {}
            (Some(open), Some(("mem_heap_B", n))) => open.heap_bytes = Some(parse_number(n)?),
            (Some(open), Some(("mem_heap_extra_B", n))) => open.overhead_bytes = parse_number(n)?,
            (Some(open), Some(("mem_stacks_B", n))) => open.stack_bytes = parse_number(n)?,
            (Some(_), Some(("time", _))) => {}
            (Some(open), Some(("heap_tree", kind @ ("empty" | "detailed" | "peak")))) => {
                let bytes = open.heap_bytes.context("this snapshot has no mem_heap_B")?;
                open.is_marked_peak = kind == "peak";
                if kind == "empty" {
                    self.close_snapshot();
                } else {
                    self.tree = Some(Tree::new(bytes));
                }
            }
            _ => bail!("a massif file has no such line here: it is cut short or damaged"),
        }
        Ok(())
    }

    fn close_snapshot(&mut self) {
        let Some(mut reading) = self.open.take() else { return };
        reading.detail = match self.tree.take() {
            Some(tree) => Some(Rc::new(Detail { snapshot: reading.number, sites: tree.finish() })),
            None => self.last.take().and_then(|last| last.detail),
        };
        if reading.is_marked_peak {
            self.marked = Some(reading.clone());
        }
        if self.highest.as_ref().is_none_or(|highest| reading.bytes() > highest.bytes()) {
            self.highest = Some(reading.clone());
        }
        self.last = Some(reading);
    }
}

impl Reading {
    /// The size by which massif finds its peak.
    fn bytes(&self) -> u64 {
        self.heap_bytes.unwrap_or(0) + self.overhead_bytes + self.stack_bytes
    }

    fn histogram(self) -> Histogram {
        let Reading { number, overhead_bytes, .. } = self;
        let total_bytes = self.heap_bytes.unwrap_or(0);
        // An empty heap needs no tree, and an earlier one would show leaks that are not there.
        let (sites_from, types) = match self.detail {
            _ if total_bytes == 0 => (Some(number), Vec::new()),
            Some(detail) => {
                let rows = detail.sites.iter().map(|(site, &bytes)| site.row(None, bytes));
                (Some(detail.snapshot), largest_first(rows))
            }
            None => (None, Vec::new()),
        };
        Histogram {
            total_bytes,
            types,
            snapshot: Some(Snapshot { number, overhead_bytes, sites_from }),
            ..Histogram::default()
        }
    }
}

fn parse_number(text: &str) -> Result<u64> {
    let number = text.parse().ok().filter(|&number| number <= MAX_HEAP_BYTES);
    number.context("a whole number no larger than 2^48 is expected")
}

#[cfg(test)]
mod tests {
    use super::*;

    const TREE: &str = "\nn3: 1000 (heap allocation functions) malloc/new/new[]
 n2: 700 0x1: allocate (new_allocator.h:137)
  n1: 600 0x1: load(void (*)(int)) (a.cpp:7)
   n0: 600 0x2: main (a.cpp:20)
  n0: 100 in 2 places, all below massif's threshold (1.00%)
 n2: 250 0x3: ??? (in /lib/libm.so)
  n0: 200 0x4: main (a.cpp:21)
  n0: 50 0x5: sin (in /lib/libm.so)
 n0: 50 in 1 place, below massif's threshold (1.00%)";

    fn file(snapshots: &[(u64, &str, &str)]) -> String {
        let snapshots = snapshots.iter().enumerate().map(|(number, (bytes, kind, tree))| {
            format!(
                "#---\nsnapshot={number}\n#---\ntime=9\nmem_heap_B={bytes}\nmem_heap_extra_B=8\n\
                 mem_stacks_B=0\nheap_tree={kind}{tree}\n"
            )
        });
        format!("desc: (none)\ncmd: ./app a=b\ntime_unit: i\n{}", snapshots.collect::<String>())
    }

    fn parse(text: &str) -> Result<Profile> {
        read(text.as_bytes(), Wrappers::default())
    }

    fn shown(histogram: &Histogram) -> (u64, u64, Option<u64>) {
        let snapshot = histogram.snapshot.as_ref().unwrap();
        (histogram.total_bytes, snapshot.number, snapshot.sites_from)
    }

    #[test]
    fn every_byte_of_a_tree_has_one_site() {
        let profile = parse(&file(&[(1000, "peak", TREE)])).unwrap();
        let rows = profile.peak.types.iter();
        assert_eq!(
            rows.map(|row| (&*row.name, row.location.as_deref(), row.bytes)).collect::<Vec<_>>(),
            [
                ("load(void (*)(int))", Some("a.cpp:7"), 600),
                ("<unnamed in libm.so>", Some("/lib/libm.so"), 200),
                ("<below massif's threshold>", None, 150),
                ("sin", Some("/lib/libm.so"), 50),
            ]
        );
        assert_eq!(profile.command.as_deref(), Some("./app a=b"));
    }

    #[test]
    fn a_snapshot_without_a_tree_says_where_its_sites_are_from() {
        for (last, peak, at_exit) in [
            (1005, (1000, 0, Some(0)), (1005, 1, Some(0))),
            (2000, (2000, 1, Some(0)), (2000, 1, Some(0))),
            (0, (1000, 0, Some(0)), (0, 1, Some(1))),
        ] {
            let profile = parse(&file(&[(1000, "peak", TREE), (last, "empty", "")]));
            let profile = profile.unwrap();
            assert_eq!((shown(&profile.peak), shown(&profile.at_exit)), (peak, at_exit));
            assert_eq!(profile.at_exit.types.is_empty(), last == 0);
        }
    }

    #[test]
    fn impossible_trees_are_named() {
        for (from, to, words) in [
            ("n3:", "n4000000000:", "cut short at line 20, inside snapshot 0"),
            ("n2: 250", "n2: 350", "line 17: the parts of the tree are larger"),
            ("n2: 250", "n2: -1", "line 17: a whole number"),
            ("n3:", "n2:", "line 20: a massif file has no such line"),
        ] {
            let damaged = file(&[(1000, "peak", &TREE.replace(from, to))]);
            let error = format!("{:#}", parse(&damaged).err().unwrap());
            assert!(error.contains(words), "{error}");
        }
    }
}
