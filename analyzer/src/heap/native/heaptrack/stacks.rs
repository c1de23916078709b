//! The strings, code addresses and stacks of a heaptrack file, each stack reduced to its site.
//!
//! A line of a few bytes can refer to a string of megabytes. So a string is judged once, where it
//! is defined, and goes by its number from then on.

use anyhow::{Result, bail, ensure};
use indexmap::IndexSet;

use crate::heap::native::site::{Frame, is_allocator, is_library_file};
use crate::words::text::decode;

/// Of all strings, and of the rows of a histogram.
pub const MAX_NAME_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Stacks {
    names: Vec<Name>,
    name_bytes: usize,
    sites: IndexSet<Site>,
    code: Vec<Blame>,
    stacks: Vec<Blame>,
}

/// A function, a file or a module: the line that defines it does not say which.
struct Name {
    text: String,
    is_allocator: bool,
    is_library_file: bool,
}

/// A [`Frame`], with places in `names` for its text.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Site {
    NoStack,
    InModule { function: Option<usize>, module: Option<usize> },
    AtLine { function: usize, file: usize, line: u64 },
}

/// The site of a code address or a stack, as a place in `sites`.
#[derive(Clone, Copy)]
struct Blame {
    site: usize,
    /// It has only allocators and library frames, so a caller would be the better site.
    for_caller: bool,
}

impl Stacks {
    pub fn define_string(&mut self, bytes: &[u8]) -> Result<()> {
        let text = decode(bytes);
        self.name_bytes += text.len();
        ensure!(self.name_bytes <= MAX_NAME_BYTES, "its strings take more than 256 MiB");
        self.names.push(Name {
            is_allocator: is_allocator(&text),
            is_library_file: is_library_file(&text),
            text,
        });
        Ok(())
    }

    pub fn define_code(&mut self, fields: &[u64]) -> Result<()> {
        let [_address, module, frames @ ..] = fields else { bail!("a number is missing") };
        let module = place_in(&self.names, *module, "string")?;
        let mut site = Site::InModule { function: None, module };
        for frame in frames.chunks(3) {
            site = self.read_frame(frame, module)?;
            if !self.allocates_for_its_caller(site) {
                break;
            }
        }
        let blame = self.blame(site);
        self.code.push(blame);
        Ok(())
    }

    pub fn define_stack(&mut self, code: u64, caller: u64) -> Result<()> {
        let own = place_in(&self.code, code, "code address")?.map(|at| self.code[at]);
        let caller = place_in(&self.stacks, caller, "stack")?.map(|at| self.stacks[at]);
        let blame = match (own, caller) {
            (Some(own), Some(caller)) if self.gives_way(own, caller) => caller,
            _ => own.or(caller).unwrap_or_else(|| self.blame(Site::NoStack)),
        };
        self.stacks.push(blame);
        Ok(())
    }

    /// A number below [`site_count`](Self::site_count).
    pub fn site_of(&mut self, stack: u64) -> Result<usize> {
        Ok(match place_in(&self.stacks, stack, "stack")? {
            Some(at) => self.stacks[at].site,
            None => self.blame(Site::NoStack).site,
        })
    }

    pub fn site_count(&self) -> usize {
        self.sites.len()
    }

    pub fn frame(&self, site: usize) -> Frame {
        let text = |name: usize| self.names[name].text.as_str();
        match self.sites[site] {
            Site::NoStack => Frame::no_stack(),
            Site::InModule { function: None, module } => Frame::unnamed(module.map(text)),
            Site::InModule { function: Some(function), module } => {
                Frame::named(text(function), module.map(text))
            }
            Site::AtLine { function, file, line } => {
                Frame::named(text(function), Some(&format!("{}:{line}", text(file))))
            }
        }
    }

    /// A function, a file and a line, of which the last two may be absent.
    fn read_frame(&self, fields: &[u64], module: Option<usize>) -> Result<Site> {
        let name = |field| place_in(&self.names, *fields.get(field).unwrap_or(&0), "string");
        Ok(match (name(0)?, name(1)?, fields.get(2)) {
            (Some(function), Some(file), Some(&line)) => Site::AtLine { function, file, line },
            (function, ..) => Site::InModule { function, module },
        })
    }

    fn blame(&mut self, site: Site) -> Blame {
        let for_caller = self.allocates_for_its_caller(site);
        Blame { site: self.sites.insert_full(site).0, for_caller }
    }

    fn allocates_for_its_caller(&self, site: Site) -> bool {
        match site {
            Site::NoStack => true,
            Site::InModule { function, .. } => {
                function.is_some_and(|function| self.names[function].is_allocator)
            }
            Site::AtLine { function, file, .. } => {
                self.names[function].is_allocator || self.names[file].is_library_file
            }
        }
    }

    /// The rule of [`Frame::gives_way_to`], after that for allocators.
    fn gives_way(&self, own: Blame, caller: Blame) -> bool {
        match (self.sites[own.site], self.sites[caller.site]) {
            (
                Site::InModule { function: None, module: Some(module) },
                Site::InModule { module: Some(callers), .. },
            ) => module == callers,
            _ => own.for_caller,
        }
    }
}

/// Where item `number` is in a list that counts from 1. Number 0 is no item.
fn place_in<T>(items: &[T], number: u64, what: &str) -> Result<Option<usize>> {
    ensure!(number <= items.len() as u64, "{what} {number:#x} has not been defined");
    Ok((number as usize).checked_sub(1))
}
