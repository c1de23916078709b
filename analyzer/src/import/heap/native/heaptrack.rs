//! Parses heaptrack's data files. Each line is a letter followed by hexadecimal numbers or text.
//!
//! | Line | Meaning |
//! |---|---|
//! | `X COMMAND` | The command, which may run over several lines |
//! | `I PAGE_BYTES PAGES` | The machine's memory. It follows the command |
//! | `s LENGTH TEXT` | A string. Before version 3 there is no length |
//! | `i ADDRESS MODULE (FUNCTION FILE LINE)...` | A code address with its frames, innermost first |
//! | `t CODE CALLER` | A stack: a code address on top of an earlier stack |
//! | `a BYTES STACK` | An allocation class: the blocks of one size from one stack |
//! | `+ CLASS`, `- CLASS` | One block of that class is allocated or freed |
//!
//! Allocation classes are numbered from 0. Everything else is numbered from 1, and 0 means none.

use std::io::BufRead;

use anyhow::{Context, Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};

use super::site::{AllocationSite, FrameProperties};
use super::wrappers::{AllocatorWrappers, is_library_file};
use super::{NativeHeapProfile, command};
use crate::format::symbol;
use crate::format::text::decode;
use crate::import::heap::histogram::{
    CountAndBytes, HeapHistogram, MAX_HEAP_BYTES, SizeClassCounter,
};
use crate::import::heap::lines::for_each_line;

const MAX_FILE_VERSION: u64 = 3;
/// The first line of the footer when heaptrack has recorded nothing.
const EMPTY_FOOTER: &[u8] = b"# strings: 0";

pub fn has_signature(head: &[u8]) -> bool {
    let line = head.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    line == EMPTY_FOOTER
        || line.starts_with(b"v ") && numbers(&line[2..]).all(|number| number.is_ok())
}

pub fn read(input: impl BufRead, wrappers: AllocatorWrappers) -> Result<NativeHeapProfile> {
    let (command, input) = command::find(input, b"X ", follows_command)?;
    let mut replay = HeaptrackReplay {
        stacks: HeaptrackStackTable::new(wrappers),
        ..HeaptrackReplay::default()
    };
    let last_line = for_each_line(input, |number, line| {
        if command::has_line(command.as_ref(), number) { Ok(()) } else { replay.parse_line(line) }
    })?;
    ensure!(
        replay.has_footer,
        "the file is cut short at line {last_line}: the closing `# ips:` line is missing"
    );
    ensure!(
        replay.version > 0,
        "heaptrack recorded nothing: the program did not start, or heaptrack could not load into \
         it, as happens with a statically linked program"
    );
    ensure!(
        replay.has_memory_record || replay.allocations > 0,
        "heaptrack stopped recording at the command line. This happens when a newline in an \
         argument is followed by text that looks like a record: pass that text in a file instead"
    );
    Ok(NativeHeapProfile {
        peak: replay.histogram(|class| class.live_at(replay.peaks))?,
        at_exit: replay.histogram(|class| class.live)?,
        allocations: Some(replay.allocations),
        command: command.map(|command| command.text),
    })
}

fn follows_command(line: &[u8]) -> bool {
    let Some(fields) = line.strip_prefix(b"I ") else { return line == EMPTY_FOOTER };
    let fields: Result<Vec<_>> = numbers(fields).collect();
    matches!(fields.as_deref(), Ok(&[page, _]) if page >= 4096 && page.is_power_of_two())
}

/// Replays the allocations and frees of a file, and holds the resulting state of the heap.
#[derive(Default)]
struct HeaptrackReplay<'a> {
    version: u64,
    has_memory_record: bool,
    has_footer: bool,
    stacks: HeaptrackStackTable<'a>,
    classes: Vec<AllocationClass>,
    allocations: u64,
    live_bytes: u64,
    peak_bytes: u64,
    /// The number of times that `peak_bytes` has risen.
    peaks: u64,
}

/// All blocks of one size that were allocated from one stack.
struct AllocationClass {
    bytes: u64,
    site: usize,
    live: u64,
    /// The value of `live` at peak number `saved_peak`. It is saved on the first change after a
    /// peak, so a new peak costs no work and one pass over the file is enough.
    saved_live: u64,
    saved_peak: u64,
}

impl AllocationClass {
    fn live_at(&self, latest_peak: u64) -> u64 {
        if self.saved_peak == latest_peak { self.saved_live } else { self.live }
    }
}

impl HeaptrackReplay<'_> {
    fn parse_line(&mut self, line: &[u8]) -> Result<()> {
        let (letter, rest) = match line {
            [letter] => (letter, &[][..]),
            [letter, b' ', rest @ ..] => (letter, rest),
            _ => bail!("this is not a line of a heaptrack file"),
        };
        let mut fields = numbers(rest);
        let mut next = || fields.next().context("a number is missing")?;
        match letter {
            b'+' => self.allocate(next()?)?,
            b'-' => self.free(next()?)?,
            b'a' => self.define_class(next()?, next()?)?,
            b't' => self.stacks.define_stack(next()?, next()?)?,
            b'i' => self.stacks.define_code(&fields.collect::<Result<Vec<_>>>()?)?,
            b's' => self.stacks.define_string(self.without_length(rest))?,
            b'v' => {
                ensure!(self.version == 0, "a second heaptrack file begins here");
                let _release = next()?;
                self.version = next()?;
                ensure!(
                    (1..=MAX_FILE_VERSION).contains(&self.version),
                    "heaptrack's file version is {}, and tacho reads 1 to {MAX_FILE_VERSION}",
                    self.version
                );
            }
            b'I' => self.has_memory_record = true,
            b'x' | b'm' => bail!("this is a raw recording: run heaptrack_interpret on it first"),
            b'#' => self.has_footer |= rest.starts_with(b"ips:"),
            // Timestamps, resident sizes, suppressions and unknown record types are ignored.
            _ => {}
        }
        Ok(())
    }

    fn without_length<'a>(&self, string: &'a [u8]) -> &'a [u8] {
        match self.version {
            ..3 => string,
            _ => string.splitn(2, |&byte| byte == b' ').nth(1).unwrap_or_default(),
        }
    }

    fn define_class(&mut self, bytes: u64, stack: u64) -> Result<()> {
        let site = self.stacks.site_of(stack)?;
        self.classes.push(AllocationClass {
            bytes,
            site,
            live: 0,
            saved_live: 0,
            saved_peak: self.peaks,
        });
        Ok(())
    }

    fn allocate(&mut self, class: u64) -> Result<()> {
        let free_bytes = MAX_HEAP_BYTES - self.live_bytes;
        let class = self.class_for_update(class)?;
        ensure!(class.bytes <= free_bytes, "no heap has room for a block of {} bytes", class.bytes);
        class.live += 1;
        self.live_bytes += class.bytes;
        self.allocations += 1;
        if self.live_bytes > self.peak_bytes {
            self.peak_bytes = self.live_bytes;
            self.peaks += 1;
        }
        Ok(())
    }

    fn free(&mut self, class: u64) -> Result<()> {
        let class = self.class_for_update(class)?;
        class.live =
            class.live.checked_sub(1).context("this frees a block that is not allocated")?;
        self.live_bytes -= class.bytes;
        Ok(())
    }

    fn class_for_update(&mut self, number: u64) -> Result<&mut AllocationClass> {
        let class = (usize::try_from(number).ok().and_then(|number| self.classes.get_mut(number)))
            .with_context(|| format!("allocation {number:#x} has not been defined"))?;
        class.saved_live = class.live_at(self.peaks);
        class.saved_peak = self.peaks;
        Ok(class)
    }

    fn histogram(&self, live: impl Fn(&AllocationClass) -> u64) -> Result<HeapHistogram> {
        let mut by_site = vec![CountAndBytes::default(); self.stacks.site_count()];
        let mut sizes = SizeClassCounter::default();
        for class in &self.classes {
            by_site[class.site].add(live(class), class.bytes);
            sizes.add(live(class), class.bytes);
        }
        let (mut rows, mut name_bytes) = (Vec::new(), 0);
        for (site, totals) in by_site.iter().enumerate().filter(|(_, totals)| totals.count > 0) {
            // The file gives a name once, but each row has its own copy.
            let frame = self.stacks.frame(site);
            name_bytes += frame.function.len() + frame.location.as_ref().map_or(0, String::len);
            ensure!(name_bytes <= MAX_NAME_BYTES, "the names of its sites take more than 256 MiB");
            rows.push(frame.row(Some(totals.count), totals.bytes));
        }
        Ok(HeapHistogram::from_counts(rows, &sizes))
    }
}

fn numbers(text: &[u8]) -> impl Iterator<Item = Result<u64>> {
    text.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty()).map(|field| {
        let add_digit = |number: u64, &digit: &u8| {
            Some(number.checked_mul(16)? + u64::from(char::from(digit).to_digit(16)?))
        };
        field.iter().try_fold(0, add_digit).context("a hexadecimal number is expected")
    })
}

/// The limit on the total size of all strings, and on that of the names in one histogram.
const MAX_NAME_BYTES: usize = 256 << 20;

/// The strings, code addresses and stacks of a file. Each stack is reduced to its allocation site.
///
/// A line of a few bytes can refer to a string that is megabytes long. Each string is therefore
/// classified once, where it is defined, and is handled by index from then on.
#[derive(Default)]
struct HeaptrackStackTable<'a> {
    wrappers: AllocatorWrappers<'a>,
    /// The index in `names` of each string. All instances of a generic function share one name.
    strings: Vec<usize>,
    names: IndexMap<String, HeaptrackStringKind>,
    name_bytes: usize,
    sites: IndexSet<InternedAllocationSite>,
    code: Vec<SiteOfStack>,
    stacks: Vec<SiteOfStack>,
}

/// What a string would mean as a function name and as a file name. The line that defines a string
/// does not say whether it names a function, a file or a module.
struct HeaptrackStringKind {
    is_wrapper: bool,
    is_library_file: bool,
}

/// A [`AllocationSite`] whose strings are indexes into `names`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum InternedAllocationSite {
    NoStack,
    InModule { function: Option<usize>, module: Option<usize> },
    AtLine { function: usize, file: usize, line: u64 },
}

/// The allocation site of a code address or a stack, as an index into `sites`.
#[derive(Clone, Copy)]
struct SiteOfStack {
    site: usize,
    /// The properties of the innermost frame, which may not be the site.
    innermost: FrameProperties,
}

impl<'a> HeaptrackStackTable<'a> {
    fn new(wrappers: AllocatorWrappers<'a>) -> Self {
        HeaptrackStackTable { wrappers, ..HeaptrackStackTable::default() }
    }

    fn define_string(&mut self, bytes: &[u8]) -> Result<()> {
        let text = symbol::normalize(&decode(bytes));
        self.name_bytes += text.len();
        ensure!(self.name_bytes <= MAX_NAME_BYTES, "its strings take more than 256 MiB");
        let name = HeaptrackStringKind {
            is_wrapper: self.wrappers.contains(&text),
            is_library_file: is_library_file(&text),
        };
        self.strings.push(self.names.insert_full(text, name).0);
        Ok(())
    }

    fn define_code(&mut self, fields: &[u64]) -> Result<()> {
        let [_address, module, frames @ ..] = fields else { bail!("a number is missing") };
        let module = self.name(*module)?;
        let mut site = InternedAllocationSite::InModule { function: None, module };
        for frame in frames.chunks(3) {
            site = self.read_frame(frame, module)?;
            if !self.properties(site).is_wrapper {
                break;
            }
        }
        let stack_site = self.intern_site(site);
        self.code.push(stack_site);
        Ok(())
    }

    fn define_stack(&mut self, code: u64, caller: u64) -> Result<()> {
        let own = index_in(&self.code, code, "code address")?.map(|index| self.code[index]);
        let caller = index_in(&self.stacks, caller, "stack")?.map(|index| self.stacks[index]);
        let stack_site = match (own, caller) {
            (Some(own), Some(caller)) if own.innermost.defers_to(caller.innermost) => {
                SiteOfStack { site: caller.site, ..own }
            }
            _ => {
                own.or(caller).unwrap_or_else(|| self.intern_site(InternedAllocationSite::NoStack))
            }
        };
        self.stacks.push(stack_site);
        Ok(())
    }

    /// Returns the index of a stack's site, which is less than [`site_count`](Self::site_count).
    fn site_of(&mut self, stack: u64) -> Result<usize> {
        Ok(match index_in(&self.stacks, stack, "stack")? {
            Some(index) => self.stacks[index].site,
            None => self.intern_site(InternedAllocationSite::NoStack).site,
        })
    }

    fn site_count(&self) -> usize {
        self.sites.len()
    }

    fn frame(&self, site: usize) -> AllocationSite {
        let text = |name: usize| self.names.get_index(name).map_or("", |(text, _)| text.as_str());
        match self.sites[site] {
            InternedAllocationSite::NoStack => AllocationSite::no_stack(),
            InternedAllocationSite::InModule { function: None, module } => {
                AllocationSite::unnamed(module.map(text))
            }
            InternedAllocationSite::InModule { function: Some(function), module } => {
                AllocationSite::named(text(function), module.map(text))
            }
            InternedAllocationSite::AtLine { function, file, line } => {
                AllocationSite::named(text(function), Some(&format!("{}:{line}", text(file))))
            }
        }
    }

    /// Reads the fields of one frame: a function, optionally followed by a file and a line.
    fn read_frame(&self, fields: &[u64], module: Option<usize>) -> Result<InternedAllocationSite> {
        let name = |field| self.name(*fields.get(field).unwrap_or(&0));
        Ok(match (name(0)?, name(1)?, fields.get(2)) {
            (Some(function), Some(file), Some(&line)) => {
                InternedAllocationSite::AtLine { function, file, line }
            }
            (function, ..) => InternedAllocationSite::InModule { function, module },
        })
    }

    /// Returns the index in `names` of the string with this number.
    fn name(&self, number: u64) -> Result<Option<usize>> {
        Ok(index_in(&self.strings, number, "string")?.map(|index| self.strings[index]))
    }

    fn intern_site(&mut self, site: InternedAllocationSite) -> SiteOfStack {
        SiteOfStack { innermost: self.properties(site), site: self.sites.insert_full(site).0 }
    }

    fn properties(&self, site: InternedAllocationSite) -> FrameProperties {
        match site {
            InternedAllocationSite::NoStack => FrameProperties::NO_STACK,
            InternedAllocationSite::InModule { function, module } => FrameProperties {
                is_wrapper: function.is_some_and(|function| self.names[function].is_wrapper),
                is_unnamed: function.is_none(),
                module,
            },
            InternedAllocationSite::AtLine { function, file, .. } => FrameProperties {
                is_wrapper: self.names[function].is_wrapper || self.names[file].is_library_file,
                is_unnamed: false,
                module: None,
            },
        }
    }
}

/// Converts heaptrack's 1-based `number` to an index into `items`. Number 0 means no item.
fn index_in<T>(items: &[T], number: u64, what: &str) -> Result<Option<usize>> {
    ensure!(number <= items.len() as u64, "{what} {number:#x} has not been defined");
    Ok((number as usize).checked_sub(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `load` allocates 16-byte blocks through an inlined container, and `main` allocates 256-byte
    /// blocks.
    const DEFINITIONS: &str = "v 10400 3\nX ./app -v\n\
        s 3 app\ns 4 main\ns 6 load()\ns 12 std::vector::grow()\ns 5 a.cpp\n\
        s 1b operator new(unsigned long)\n\
        i 10 1 2\ni 20 1 4 0 0 3 5 c\ni 30 1 6\n\
        t 1 0\nt 2 1\nt 3 2\nt 3 1\na 10 3\na 100 4\n";

    fn replay(events: &str) -> Result<NativeHeapProfile> {
        read(
            format!("{DEFINITIONS}{}\n# ips: 3\n", events.replace(", ", "\n")).as_bytes(),
            AllocatorWrappers::default(),
        )
    }

    fn rows(histogram: &HeapHistogram) -> Vec<(&str, &str, u64, u64)> {
        let rows = histogram.types.iter();
        rows.map(|r| (&*r.name, r.location.as_deref().unwrap(), r.count.unwrap(), r.bytes))
            .collect()
    }

    #[test]
    fn the_peak_shows_all_sites_at_the_same_moment() {
        let profile = replay("+ 0, + 0, + 0, - 0, - 0, + 1, + 1, - 1, + 0, + 0, + 0, - 1").unwrap();
        assert_eq!(rows(&profile.peak), [("main", "app", 2, 512), ("load()", "a.cpp:12", 1, 16)]);
        assert_eq!(rows(&profile.at_exit), [("load()", "a.cpp:12", 4, 64)]);
        assert_eq!((profile.peak.total_bytes, profile.allocations), (528, Some(8)));
        assert_eq!(profile.command.as_deref(), Some("./app -v"));
    }

    #[test]
    fn an_unnamed_frame_is_skipped_only_for_a_caller_in_its_module() {
        let in_app_and_lib = "s 3 lib, i 40 1, i 50 7, t 4 1, t 5 1, a 2 5, a 1 6, + 2, + 3";
        assert_eq!(
            rows(&replay(in_app_and_lib).unwrap().peak),
            [("main", "app", 1, 2), ("<unnamed in lib>", "lib", 1, 1)]
        );
    }

    #[test]
    fn an_unnamed_helper_of_a_wrapper_is_skipped_with_it() {
        let through_glib = "s 3 lib, s d g_slice_alloc, i 40 7 8, i 50 7, t 4 1, t 5 5, a 2 6, + 2";
        assert_eq!(rows(&replay(through_glib).unwrap().peak), [("main", "app", 1, 2)]);
    }

    #[test]
    fn instances_of_a_generic_function_are_one_site() {
        let instances = "s 16 f::h0000000000000001, s 16 f::h0000000000000002, \
            i 40 1 7, i 50 1 8, t 4 1, t 5 1, a 2 5, a 1 6, + 2, + 3";
        assert_eq!(rows(&replay(instances).unwrap().peak), [("f", "app", 2, 3)]);
    }

    #[test]
    fn strings_had_no_length_before_version_3() {
        let file = "v 10100 2\ns app\ns f(int, int)\ni 10 1 2\nt 1 0\na 8 1\n+ 0\n# ips: 1\n";
        let profile = read(file.as_bytes(), AllocatorWrappers::default()).unwrap();
        assert_eq!(rows(&profile.peak), [("f(int, int)", "app", 1, 8)]);
    }

    #[test]
    fn invalid_lines_are_rejected_with_a_line_number() {
        for (events, expected) in [
            ("+ ffffffff", "line 18: allocation 0xffffffff has not been defined"),
            ("- 0", "line 18: this frees a block"),
            ("t 1 5", "line 18: stack 0x5 has not been defined"),
            ("i 40 9", "line 18: string 0x9 has not been defined"),
            ("a ffffffffffffffff 1, + 2", "line 19: no heap has room"),
            ("a 1ffffffffffffffff 1", "line 18: a hexadecimal number"),
            ("+", "line 18: a number is missing"),
            ("m 1 -", "line 18: this is a raw recording"),
        ] {
            let error = format!("{:#}", replay(events).err().unwrap());
            assert!(error.contains(expected), "{error}");
        }
    }
}
