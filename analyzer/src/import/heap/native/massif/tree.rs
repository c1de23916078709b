//! The tree of one snapshot. Each byte goes to the first frame on its path that is a site.
//!
//! A line is `nCHILDREN: BYTES FRAME`. The root is the whole heap, its children are the frames
//! that called an allocator, and each deeper level is their callers.

use anyhow::{Context, Result, ensure};
use indexmap::{IndexMap, IndexSet};

use super::parse_number;
use crate::import::heap::native::site::{Frame, Role};
use crate::import::heap::native::symbol;
use crate::import::heap::native::wrappers::{Wrappers, is_inlined_rust_library, is_library_file};

/// Valgrind's stacks have at most 500 frames, to which inlined calls add.
const MAX_DEPTH: usize = 10_000;

/// The bytes of each site.
pub type Sites = IndexMap<Frame, u64>;

pub struct Tree {
    sites: Sites,
    modules: IndexSet<String>,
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
    role: Role,
    /// No caller can be a better one.
    is_settled: bool,
}

impl Tree {
    pub fn new(bytes: u64) -> Self {
        let blame = Blame { site: 0, role: Role::NO_STACK, is_settled: false };
        Tree {
            sites: Sites::from([(Frame::no_stack(), 0)]),
            modules: IndexSet::new(),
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

    pub fn node(&mut self, line: &str, wrappers: Wrappers) -> Result<()> {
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
            blame = self.consider(frame, blame, wrappers);
        }
        self.open.push(OpenNode { children_left, bytes_left: bytes, blame });
        while let Some(done) = self.open.pop_if(|node| node.children_left == 0) {
            self.sites[done.blame.site] += done.bytes_left;
        }
        Ok(())
    }

    fn consider(&mut self, caller: &str, so_far: Blame, wrappers: Wrappers) -> Blame {
        let (function, place) = split_frame(caller);
        let function = function.map(symbol::normalize);
        let role = self.role(function.as_deref(), place, wrappers);
        if !so_far.role.gives_way_to(role) {
            return Blame { is_settled: true, ..so_far };
        }
        let location = place.map(|(Place::Module(text) | Place::Line(text))| text);
        let entry = self.sites.entry(match function {
            Some(function) => Frame::named(&function, location),
            None => Frame::unnamed(location),
        });
        let site = entry.index();
        entry.or_default();
        Blame { site, role, is_settled: false }
    }

    fn role(&mut self, function: Option<&str>, place: Option<Place>, wrappers: Wrappers) -> Role {
        let (file, module) = match place {
            Some(Place::Line(line)) => (line.rsplit_once(':').map(|(file, _)| file), None),
            Some(Place::Module(path)) => (None, Some(self.modules.insert_full(path.to_owned()).0)),
            None => (None, None),
        };
        let is_wrapper = function.is_some_and(|function| {
            let is_library =
                |file| is_library_file(file) || is_inlined_rust_library(function, file);
            wrappers.include(function) || file.is_some_and(is_library)
        });
        Role { is_wrapper, is_unnamed: function.is_none(), module }
    }
}

#[derive(Clone, Copy)]
enum Place<'a> {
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

/// The function and the place in `0x10A: load() (a.cpp:7)`, `0x10A: ??? (in /lib/libm.so)`, or
/// `in 3 places, all below…`.
fn split_frame(text: &str) -> (Option<&str>, Option<Place<'_>>) {
    if text.starts_with("in ") {
        return (Some("<below massif's threshold>"), None);
    }
    let text = text.split_once(": ").map_or(text, |(_address, text)| text);
    let placed = text.strip_suffix(')').and_then(|text| {
        if let Some((function, module)) = text.rsplit_once(" (in ") {
            return Some((function, Some(Place::Module(module))));
        }
        let (function, line) = text.rsplit_once(" (").filter(|(_, place)| place.contains(':'))?;
        Some((function, Some(Place::Line(line))))
    });
    let (function, place) = placed.unwrap_or((text, None));
    (Some(function).filter(|&function| function != "???"), place)
}
