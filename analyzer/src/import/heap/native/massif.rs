//! Parses massif's output, which is a series of snapshots of the heap's size. Some snapshots also
//! have a tree of the stacks that allocated the memory.

use std::io::BufRead;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};

use super::site::{AllocationSite, FrameProperties};
use super::wrappers::{AllocatorWrappers, is_inlined_rust_library, is_library_file};
use super::{NativeHeapProfile, command};
use crate::format::symbol;
use crate::format::text::decode;
use crate::import::heap::histogram::{
    HeapHistogram, MAX_HEAP_BYTES, MassifSnapshotInfo, largest_first,
};
use crate::import::heap::lines::for_each_line;

pub fn has_signature(head: &[u8]) -> bool {
    head.starts_with(b"desc:") || head.starts_with(b"cmd:")
}

pub fn read(input: impl BufRead, wrappers: AllocatorWrappers) -> Result<NativeHeapProfile> {
    let is_time_unit =
        |line: &[u8]| matches!(line.strip_prefix(b"time_unit: "), Some(b"i" | b"ms" | b"B"));
    let (command, input) = command::find(input, b"cmd:", is_time_unit)?;
    let mut parser = MassifParser { wrappers, ..MassifParser::default() };
    let last_line = for_each_line(input, |number, line| {
        if command::has_line(command.as_ref(), number) {
            Ok(())
        } else {
            parser.parse_line(&decode(line))
        }
    })?;
    if let Some(open) = parser.open {
        bail!("the file is cut short at line {last_line}, inside snapshot {}", open.number);
    }
    let (Some(last), Some(highest)) = (parser.last, parser.highest) else {
        bail!("the file is cut short at line {last_line}, before its first snapshot");
    };
    // massif marks a peak only when memory is freed, and only if it is 1% above the last mark.
    let marked_peak =
        parser.marked_peak.filter(|marked_peak| marked_peak.bytes() * 101 >= highest.bytes() * 100);
    Ok(NativeHeapProfile {
        command: command.map(|command| command.text),
        allocations: None,
        peak: marked_peak.unwrap_or(highest).histogram(),
        at_exit: last.histogram(),
    })
}

#[derive(Default)]
struct MassifParser<'a> {
    wrappers: AllocatorWrappers<'a>,
    /// The snapshot that is being read. `tree` is its tree, once that has begun.
    open: Option<MassifSnapshot>,
    tree: Option<MassifTreeParser>,
    last: Option<MassifSnapshot>,
    highest: Option<MassifSnapshot>,
    /// The snapshot that massif marks as the peak.
    marked_peak: Option<MassifSnapshot>,
}

/// One snapshot as it appears in the file.
#[derive(Clone, Default)]
struct MassifSnapshot {
    number: u64,
    heap_bytes: Option<u64>,
    overhead_bytes: u64,
    stack_bytes: u64,
    is_marked_peak: bool,
    /// The sites from this snapshot's tree, or else from the latest earlier tree.
    latest_sites: Option<Rc<MassifSnapshotSites>>,
}

struct MassifSnapshotSites {
    snapshot: u64,
    sites: BytesBySite,
}

impl MassifParser<'_> {
    fn parse_line(&mut self, line: &str) -> Result<()> {
        if line.starts_with('#') {
            return Ok(());
        }
        if let Some(tree) = &mut self.tree {
            tree.add_node(line, self.wrappers)?;
            if tree.is_complete() {
                self.close_snapshot();
            }
            return Ok(());
        }
        match (&mut self.open, line.split_once('=')) {
            (None, Some(("snapshot", number))) => {
                self.open = Some(MassifSnapshot {
                    number: parse_number(number)?,
                    ..MassifSnapshot::default()
                });
            }
            // Lines before the first snapshot are the header.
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
                    self.tree = Some(MassifTreeParser::new(bytes));
                }
            }
            _ => bail!(
                "this line is not valid here in a massif file: the file is cut short or damaged"
            ),
        }
        Ok(())
    }

    fn close_snapshot(&mut self) {
        let Some(mut snapshot) = self.open.take() else { return };
        snapshot.latest_sites = match self.tree.take() {
            Some(tree) => Some(Rc::new(MassifSnapshotSites {
                snapshot: snapshot.number,
                sites: tree.finish(),
            })),
            None => self.last.take().and_then(|last| last.latest_sites),
        };
        if snapshot.is_marked_peak {
            self.marked_peak = Some(snapshot.clone());
        }
        if self.highest.as_ref().is_none_or(|highest| snapshot.bytes() > highest.bytes()) {
            self.highest = Some(snapshot.clone());
        }
        self.last = Some(snapshot);
    }
}

impl MassifSnapshot {
    /// Returns the total size, which is what massif uses to find the peak.
    fn bytes(&self) -> u64 {
        self.heap_bytes.unwrap_or(0) + self.overhead_bytes + self.stack_bytes
    }

    fn histogram(self) -> HeapHistogram {
        let MassifSnapshot { number, overhead_bytes, .. } = self;
        let total_bytes = self.heap_bytes.unwrap_or(0);
        // An empty heap has no sites. Those of an earlier tree would look like leaks.
        let (sites_from, types) = match self.latest_sites {
            _ if total_bytes == 0 => (Some(number), Vec::new()),
            Some(latest_sites) => {
                let rows = latest_sites.sites.iter().map(|(site, &bytes)| site.row(None, bytes));
                (Some(latest_sites.snapshot), largest_first(rows))
            }
            None => (None, Vec::new()),
        };
        HeapHistogram {
            total_bytes,
            types,
            snapshot: Some(MassifSnapshotInfo { number, overhead_bytes, sites_from }),
            ..HeapHistogram::default()
        }
    }
}

fn parse_number(text: &str) -> Result<u64> {
    let number = text.parse().ok().filter(|&number| number <= MAX_HEAP_BYTES);
    number.context("a whole number no larger than 2^48 is expected")
}

/// Valgrind records at most 500 frames per stack, but inlined calls add more levels.
const MAX_TREE_DEPTH: usize = 10_000;

/// The number of bytes that each allocation site holds.
type BytesBySite = IndexMap<AllocationSite, u64>;

/// Parses the tree of one snapshot, and attributes each byte to the first allocation site on its
/// path.
///
/// Each line has the form `nCHILDREN: BYTES FRAME`. The root is the whole heap, its children are
/// the frames that called an allocator, and each deeper level holds the callers of the one above.
struct MassifTreeParser {
    sites: BytesBySite,
    modules: IndexSet<String>,
    /// The path to the latest node. The first entry is a placeholder above the root.
    open: Vec<OpenMassifNode>,
}

struct OpenMassifNode {
    children_left: u64,
    /// The node's bytes that none of its children has accounted for yet.
    bytes_left: u64,
    candidate: CandidateAllocationSite,
}

/// The best allocation site found so far for the bytes below a node. Children inherit it without
/// examining its name again, because that name may be far longer than their own lines.
#[derive(Clone, Copy)]
struct CandidateAllocationSite {
    /// An index into `sites`.
    site: usize,
    properties: FrameProperties,
    /// Whether the search has ended, so that no caller can replace this site.
    is_final: bool,
}

impl MassifTreeParser {
    fn new(bytes: u64) -> Self {
        let candidate = CandidateAllocationSite {
            site: 0,
            properties: FrameProperties::NO_STACK,
            is_final: false,
        };
        MassifTreeParser {
            sites: BytesBySite::from([(AllocationSite::no_stack(), 0)]),
            modules: IndexSet::new(),
            open: vec![OpenMassifNode { children_left: 1, bytes_left: bytes, candidate }],
        }
    }

    fn is_complete(&self) -> bool {
        self.open.is_empty()
    }

    fn finish(mut self) -> BytesBySite {
        self.sites.retain(|_, bytes| *bytes > 0);
        self.sites
    }

    fn add_node(&mut self, line: &str, wrappers: AllocatorWrappers) -> Result<()> {
        let [children, bytes, frame] =
            split_node(line).context("the tree of this snapshot is cut short or damaged")?;
        let (children_left, bytes) = (parse_number(children)?, parse_number(bytes)?);
        let is_root = self.open.len() == 1;
        ensure!(self.open.len() <= MAX_TREE_DEPTH, "the tree is more than {MAX_TREE_DEPTH} deep");
        let parent = self.open.last_mut().context("the tree has already ended")?;
        parent.children_left -= 1;
        parent.bytes_left = (parent.bytes_left.checked_sub(bytes))
            .context("the parts of the tree are larger than the whole")?;

        let mut candidate = parent.candidate;
        if !is_root && !candidate.is_final {
            candidate = self.consider_caller(frame, candidate, wrappers);
        }
        self.open.push(OpenMassifNode { children_left, bytes_left: bytes, candidate });
        while let Some(done) = self.open.pop_if(|node| node.children_left == 0) {
            self.sites[done.candidate.site] += done.bytes_left;
        }
        Ok(())
    }

    fn consider_caller(
        &mut self,
        caller: &str,
        current: CandidateAllocationSite,
        wrappers: AllocatorWrappers,
    ) -> CandidateAllocationSite {
        let (function, location) = split_frame(caller);
        let function = function.map(symbol::normalize);
        let properties = self.properties(function.as_deref(), location, wrappers);
        if !current.properties.defers_to(properties) {
            return CandidateAllocationSite { is_final: true, ..current };
        }
        let location =
            location.map(|(FrameLocation::Module(text) | FrameLocation::Line(text))| text);
        let entry = self.sites.entry(match function {
            Some(function) => AllocationSite::named(&function, location),
            None => AllocationSite::unnamed(location),
        });
        let site = entry.index();
        entry.or_default();
        CandidateAllocationSite { site, properties, is_final: false }
    }

    fn properties(
        &mut self,
        function: Option<&str>,
        location: Option<FrameLocation>,
        wrappers: AllocatorWrappers,
    ) -> FrameProperties {
        let (file, module) = match location {
            Some(FrameLocation::Line(line)) => (line.rsplit_once(':').map(|(file, _)| file), None),
            Some(FrameLocation::Module(path)) => {
                (None, Some(self.modules.insert_full(path.to_owned()).0))
            }
            None => (None, None),
        };
        let is_wrapper = function.is_some_and(|function| {
            let is_library =
                |file| is_library_file(file) || is_inlined_rust_library(function, file);
            wrappers.contains(function) || file.is_some_and(is_library)
        });
        FrameProperties { is_wrapper, is_unnamed: function.is_none(), module }
    }
}

#[derive(Clone, Copy)]
enum FrameLocation<'a> {
    /// The path of a library or program.
    Module(&'a str),
    /// `file:line`
    Line(&'a str),
}

fn split_node(line: &str) -> Option<[&str; 3]> {
    let (children, rest) = line.strip_prefix('n')?.split_once(": ")?;
    let (bytes, frame) = rest.split_once(' ')?;
    Some([children, bytes, frame])
}

/// Splits a frame into its function and location. A frame has one of the forms `0x10A: load()
/// (a.cpp:7)`, `0x10A: ??? (in /lib/libm.so)` and `in 3 places, all below…`.
fn split_frame(text: &str) -> (Option<&str>, Option<FrameLocation<'_>>) {
    if text.starts_with("in ") {
        return (Some("<below massif's threshold>"), None);
    }
    let text = text.split_once(": ").map_or(text, |(_address, text)| text);
    let with_location = text.strip_suffix(')').and_then(|text| {
        if let Some((function, module)) = text.rsplit_once(" (in ") {
            return Some((function, Some(FrameLocation::Module(module))));
        }
        let (function, line) =
            text.rsplit_once(" (").filter(|(_, location)| location.contains(':'))?;
        Some((function, Some(FrameLocation::Line(line))))
    });
    let (function, location) = with_location.unwrap_or((text, None));
    (Some(function).filter(|&function| function != "???"), location)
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

    fn parse(text: &str) -> Result<NativeHeapProfile> {
        read(text.as_bytes(), AllocatorWrappers::default())
    }

    fn size_and_snapshot_numbers(histogram: &HeapHistogram) -> (u64, u64, Option<u64>) {
        let snapshot = histogram.snapshot.as_ref().unwrap();
        (histogram.total_bytes, snapshot.number, snapshot.sites_from)
    }

    #[test]
    fn every_byte_of_a_tree_is_attributed_to_one_site() {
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
    fn a_snapshot_without_a_tree_reports_the_source_of_its_sites() {
        for (last, peak, at_exit) in [
            (1005, (1000, 0, Some(0)), (1005, 1, Some(0))),
            (2000, (2000, 1, Some(0)), (2000, 1, Some(0))),
            (0, (1000, 0, Some(0)), (0, 1, Some(1))),
        ] {
            let profile = parse(&file(&[(1000, "peak", TREE), (last, "empty", "")]));
            let profile = profile.unwrap();
            assert_eq!(
                (
                    size_and_snapshot_numbers(&profile.peak),
                    size_and_snapshot_numbers(&profile.at_exit)
                ),
                (peak, at_exit)
            );
            assert_eq!(profile.at_exit.types.is_empty(), last == 0);
        }
    }

    #[test]
    fn invalid_trees_are_rejected_with_a_line_number() {
        for (from, to, expected) in [
            ("n3:", "n4000000000:", "cut short at line 20, inside snapshot 0"),
            ("n2: 250", "n2: 350", "line 17: the parts of the tree are larger"),
            ("n2: 250", "n2: -1", "line 17: a whole number"),
            ("n3:", "n2:", "line 20: this line is not valid here"),
        ] {
            let damaged = file(&[(1000, "peak", &TREE.replace(from, to))]);
            let error = format!("{:#}", parse(&damaged).err().unwrap());
            assert!(error.contains(expected), "{error}");
        }
    }
}
