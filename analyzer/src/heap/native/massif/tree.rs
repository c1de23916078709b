//! The tree of one snapshot. Each byte goes to the first frame on its path that is a site.
//!
//! A line is `nCHILDREN: BYTES FRAME`. The root is the whole heap, its children are the frames
//! that called an allocator, and each deeper level is their callers.

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;

use super::parse_number;
use crate::heap::native::site::Frame;

/// Valgrind's stacks have at most 500 frames, to which inlined calls add.
const MAX_DEPTH: usize = 10_000;

/// The bytes of each site.
pub type Sites = IndexMap<Frame, u64>;

pub struct Tree {
    sites: Sites,
    /// The path to the latest node, below a node that stands for the snapshot.
    open: Vec<OpenNode>,
}

struct OpenNode {
    children_left: u64,
    /// Those that no child has yet accounted for.
    bytes_left: u64,
    blame: Blame,
}

/// The best site so far for the bytes below a node. Its children take this over without looking at
/// its name again, since that may be far longer than their own lines.
#[derive(Clone, Copy)]
struct Blame {
    /// A place in `sites`.
    site: usize,
    /// Any caller would be a better site.
    for_caller: bool,
    /// No caller can be a better one.
    is_settled: bool,
}

impl Tree {
    pub fn new(bytes: u64) -> Self {
        let blame = Blame { site: 0, for_caller: true, is_settled: false };
        Tree {
            sites: Sites::from([(Frame::no_stack(), 0)]),
            open: vec![OpenNode { children_left: 1, bytes_left: bytes, blame }],
        }
    }

    pub fn is_whole(&self) -> bool {
        self.open.is_empty()
    }

    pub fn finish(mut self) -> Sites {
        self.sites.retain(|_, bytes| *bytes > 0);
        self.sites
    }

    pub fn node(&mut self, line: &str) -> Result<()> {
        let [children, bytes, frame] =
            split_node(line).context("the tree of this snapshot is cut short or damaged")?;
        let (children_left, bytes) = (parse_number(children)?, parse_number(bytes)?);
        let is_root = self.open.len() == 1;
        ensure!(self.open.len() <= MAX_DEPTH, "the tree is more than {MAX_DEPTH} deep");
        let parent = self.open.last_mut().context("the tree has already ended")?;
        parent.children_left -= 1;
        parent.bytes_left = (parent.bytes_left.checked_sub(bytes))
            .context("the parts of the tree are larger than the whole")?;

        let mut blame = parent.blame;
        if !is_root && !blame.is_settled {
            blame = self.consider(parse_frame(frame), blame);
        }
        self.open.push(OpenNode { children_left, bytes_left: bytes, blame });
        while let Some(done) = self.open.pop_if(|node| node.children_left == 0) {
            self.sites[done.blame.site] += done.bytes_left;
        }
        Ok(())
    }

    fn consider(&mut self, caller: Frame, so_far: Blame) -> Blame {
        let gives_way = |(site, _): (&Frame, _)| site.gives_way_to(&caller);
        if !so_far.for_caller && !self.sites.get_index(so_far.site).is_some_and(gives_way) {
            return Blame { is_settled: true, ..so_far };
        }
        let for_caller = caller.allocates_for_its_caller();
        let entry = self.sites.entry(caller);
        let site = entry.index();
        entry.or_default();
        Blame { site, for_caller, is_settled: false }
    }
}

fn split_node(line: &str) -> Option<[&str; 3]> {
    let (children, rest) = line.strip_prefix('n')?.split_once(": ")?;
    let (bytes, frame) = rest.split_once(' ')?;
    Some([children, bytes, frame])
}

/// `0x10A: load() (a.cpp:7)`, `0x10A: ??? (in /lib/libm.so)`, or `in 3 places, all below…`.
fn parse_frame(text: &str) -> Frame {
    if text.starts_with("in ") {
        return Frame::named("<below massif's threshold>", None);
    }
    let text = text.split_once(": ").map_or(text, |(_address, text)| text);
    let placed = text.strip_suffix(')').and_then(|text| {
        let in_file = || text.rsplit_once(" (").filter(|(_, place)| place.contains(':'));
        text.rsplit_once(" (in ").or_else(in_file)
    });
    match placed.map_or((text, None), |(function, place)| (function, Some(place))) {
        ("???", module) => Frame::unnamed(module),
        (function, place) => Frame::named(function, place),
    }
}
