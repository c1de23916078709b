//! The strings, code addresses and stacks of a heaptrack file, each stack reduced to its site.
//!
//! A line of a few bytes can refer to a string of megabytes. So a string is judged once, where it
//! is defined, and goes by its number from then on.

use anyhow::{Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};

use crate::format::text::decode;
use crate::import::heap::native::site::{Frame, Role};
use crate::import::heap::native::symbol;
use crate::import::heap::native::wrappers::{Wrappers, is_library_file};

/// Of all strings, and of the rows of a histogram.
pub const MAX_NAME_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Stacks<'a> {
    wrappers: Wrappers<'a>,
    /// The place in `names` of each string. The instances of a generic function share one.
    strings: Vec<usize>,
    names: IndexMap<String, Name>,
    name_bytes: usize,
    sites: IndexSet<Site>,
    code: Vec<Blame>,
    stacks: Vec<Blame>,
}

/// A function, a file or a module: the line that defines it does not say which.
struct Name {
    is_wrapper: bool,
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
    /// The role of the innermost frame, which need not be the site.
    innermost: Role,
}

impl<'a> Stacks<'a> {
    pub fn new(wrappers: Wrappers<'a>) -> Self {
        Stacks { wrappers, ..Stacks::default() }
    }

    pub fn define_string(&mut self, bytes: &[u8]) -> Result<()> {
        let text = symbol::normalize(&decode(bytes));
        self.name_bytes += text.len();
        ensure!(self.name_bytes <= MAX_NAME_BYTES, "its strings take more than 256 MiB");
        let name = Name {
            is_wrapper: self.wrappers.include(&text),
            is_library_file: is_library_file(&text),
        };
        self.strings.push(self.names.insert_full(text, name).0);
        Ok(())
    }

    pub fn define_code(&mut self, fields: &[u64]) -> Result<()> {
        let [_address, module, frames @ ..] = fields else { bail!("a number is missing") };
        let module = self.name(*module)?;
        let mut site = Site::InModule { function: None, module };
        for frame in frames.chunks(3) {
            site = self.read_frame(frame, module)?;
            if !self.role(site).is_wrapper {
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
            (Some(own), Some(caller)) if own.innermost.gives_way_to(caller.innermost) => {
                Blame { site: caller.site, ..own }
            }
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
        let text = |name: usize| self.names.get_index(name).map_or("", |(text, _)| text.as_str());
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
        let name = |field| self.name(*fields.get(field).unwrap_or(&0));
        Ok(match (name(0)?, name(1)?, fields.get(2)) {
            (Some(function), Some(file), Some(&line)) => Site::AtLine { function, file, line },
            (function, ..) => Site::InModule { function, module },
        })
    }

    /// The place in `names` of the string with this number.
    fn name(&self, number: u64) -> Result<Option<usize>> {
        Ok(place_in(&self.strings, number, "string")?.map(|at| self.strings[at]))
    }

    fn blame(&mut self, site: Site) -> Blame {
        Blame { innermost: self.role(site), site: self.sites.insert_full(site).0 }
    }

    fn role(&self, site: Site) -> Role {
        match site {
            Site::NoStack => Role::NO_STACK,
            Site::InModule { function, module } => Role {
                is_wrapper: function.is_some_and(|function| self.names[function].is_wrapper),
                is_unnamed: function.is_none(),
                module,
            },
            Site::AtLine { function, file, .. } => Role {
                is_wrapper: self.names[function].is_wrapper || self.names[file].is_library_file,
                is_unnamed: false,
                module: None,
            },
        }
    }
}

/// Where item `number` is in a list that counts from 1. Number 0 is no item.
fn place_in<T>(items: &[T], number: u64, what: &str) -> Result<Option<usize>> {
    ensure!(number <= items.len() as u64, "{what} {number:#x} has not been defined");
    Ok((number as usize).checked_sub(1))
}
