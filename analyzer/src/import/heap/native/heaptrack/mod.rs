//! heaptrack's data files: a letter and hexadecimal numbers on each line.
//!
//! | Line | Defines or does |
//! |---|---|
//! | `X COMMAND` | The command, which may run over several lines |
//! | `I PAGE_BYTES PAGES` | The machine's memory. It follows the command |
//! | `s LENGTH TEXT` | A string. Before version 3 there is no length |
//! | `i ADDRESS MODULE (FUNCTION FILE LINE)...` | A code address with its frames, innermost first |
//! | `t CODE CALLER` | A stack: a code address on top of an earlier stack |
//! | `a BYTES STACK` | A kind of block |
//! | `+ KIND`, `- KIND` | Allocates or frees one |
//!
//! Kinds are numbered from 0. The others are numbered from 1, and 0 means none.

mod stacks;

use std::io::BufRead;

use anyhow::{Context, Result, bail, ensure};

use self::stacks::{MAX_NAME_BYTES, Stacks};
use super::{Profile, Wrappers, command};
use crate::import::heap::histogram::{Histogram, MAX_HEAP_BYTES, Sizes, Tally};
use crate::import::heap::lines::for_each_line;

const NEWEST_VERSION: u64 = 3;
/// The first of the closing lines, if heaptrack has recorded nothing.
const NO_STRINGS: &[u8] = b"# strings: 0";

pub fn begins(head: &[u8]) -> bool {
    let line = head.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    line == NO_STRINGS
        || line.starts_with(b"v ") && numbers(&line[2..]).all(|number| number.is_ok())
}

pub fn read(input: impl BufRead, wrappers: Wrappers) -> Result<Profile> {
    let (command, input) = command::find(input, b"X ", follows_command)?;
    let mut replay = Replay { stacks: Stacks::new(wrappers), ..Replay::default() };
    let last_line = for_each_line(input, |number, line| {
        if command::has_line(command.as_ref(), number) { Ok(()) } else { replay.line(line) }
    })?;
    ensure!(
        replay.ended,
        "it is cut short at line {last_line}: the closing `# ips:` line is missing"
    );
    ensure!(
        replay.version > 0,
        "heaptrack recorded nothing: the program did not start, or heaptrack could not load into \
         it, as happens with a statically linked program"
    );
    ensure!(
        replay.has_memory_record || replay.allocations > 0,
        "heaptrack stopped recording at the command line. It does so when a newline in an argument \
         is followed by text that it takes for a record: pass that text in a file instead"
    );
    Ok(Profile {
        peak: replay.histogram(|kind| kind.live_at(replay.peaks))?,
        at_exit: replay.histogram(|kind| kind.live)?,
        allocations: Some(replay.allocations),
        command: command.map(|command| command.text),
    })
}

fn follows_command(line: &[u8]) -> bool {
    let Some(fields) = line.strip_prefix(b"I ") else { return line == NO_STRINGS };
    let fields: Result<Vec<_>> = numbers(fields).collect();
    matches!(fields.as_deref(), Ok(&[page, _]) if page >= 4096 && page.is_power_of_two())
}

/// The heap, as the lines so far have left it.
#[derive(Default)]
struct Replay<'a> {
    version: u64,
    has_memory_record: bool,
    ended: bool,
    stacks: Stacks<'a>,
    kinds: Vec<Kind>,
    allocations: u64,
    live_bytes: u64,
    peak_bytes: u64,
    /// How often the peak has risen.
    peaks: u64,
}

/// The blocks of one size from one stack.
struct Kind {
    bytes: u64,
    site: usize,
    live: u64,
    /// `live` as it was at peak number `saved_peak`. It is saved at the first change after a peak,
    /// so that a new peak costs nothing and one pass is enough.
    saved_live: u64,
    saved_peak: u64,
}

impl Kind {
    fn live_at(&self, latest_peak: u64) -> u64 {
        if self.saved_peak == latest_peak { self.saved_live } else { self.live }
    }
}

impl Replay<'_> {
    fn line(&mut self, line: &[u8]) -> Result<()> {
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
            b'a' => self.define_kind(next()?, next()?)?,
            b't' => self.stacks.define_stack(next()?, next()?)?,
            b'i' => self.stacks.define_code(&fields.collect::<Result<Vec<_>>>()?)?,
            b's' => self.stacks.define_string(self.without_length(rest))?,
            b'v' => {
                ensure!(self.version == 0, "a second heaptrack file begins here");
                let _release = next()?;
                self.version = next()?;
                ensure!(
                    (1..=NEWEST_VERSION).contains(&self.version),
                    "heaptrack's file version is {}, and tacho reads 1 to {NEWEST_VERSION}",
                    self.version
                );
            }
            b'I' => self.has_memory_record = true,
            b'x' | b'm' => bail!("this is a raw recording: run heaptrack_interpret on it first"),
            b'#' => self.ended |= rest.starts_with(b"ips:"),
            // Times, resident sizes, suppressions and whatever later releases add.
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

    fn define_kind(&mut self, bytes: u64, stack: u64) -> Result<()> {
        let site = self.stacks.site_of(stack)?;
        self.kinds.push(Kind { bytes, site, live: 0, saved_live: 0, saved_peak: self.peaks });
        Ok(())
    }

    fn allocate(&mut self, kind: u64) -> Result<()> {
        let room = MAX_HEAP_BYTES - self.live_bytes;
        let kind = self.about_to_change(kind)?;
        ensure!(kind.bytes <= room, "no heap has room for a block of {} bytes", kind.bytes);
        kind.live += 1;
        self.live_bytes += kind.bytes;
        self.allocations += 1;
        if self.live_bytes > self.peak_bytes {
            self.peak_bytes = self.live_bytes;
            self.peaks += 1;
        }
        Ok(())
    }

    fn free(&mut self, kind: u64) -> Result<()> {
        let kind = self.about_to_change(kind)?;
        kind.live = kind.live.checked_sub(1).context("this frees a block that is not allocated")?;
        self.live_bytes -= kind.bytes;
        Ok(())
    }

    fn about_to_change(&mut self, number: u64) -> Result<&mut Kind> {
        let kind = (usize::try_from(number).ok().and_then(|number| self.kinds.get_mut(number)))
            .with_context(|| format!("allocation {number:#x} has not been defined"))?;
        kind.saved_live = kind.live_at(self.peaks);
        kind.saved_peak = self.peaks;
        Ok(kind)
    }

    fn histogram(&self, live: impl Fn(&Kind) -> u64) -> Result<Histogram> {
        let mut by_site = vec![Tally::default(); self.stacks.site_count()];
        let mut sizes = Sizes::default();
        for kind in &self.kinds {
            by_site[kind.site].add(live(kind), kind.bytes);
            sizes.add(live(kind), kind.bytes);
        }
        let (mut rows, mut name_bytes) = (Vec::new(), 0);
        for (site, tally) in by_site.iter().enumerate().filter(|(_, tally)| tally.count > 0) {
            // Each row has its own copy of a name that the file gives once.
            let frame = self.stacks.frame(site);
            name_bytes += frame.function.len() + frame.location.as_ref().map_or(0, String::len);
            ensure!(name_bytes <= MAX_NAME_BYTES, "the names of its sites take more than 256 MiB");
            rows.push(frame.row(Some(tally.count), tally.bytes));
        }
        Ok(Histogram::counted(rows, &sizes))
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

#[cfg(test)]
mod tests {
    use super::*;

    /// `load` has 16-byte blocks, through an inlined container. `main` has 256-byte blocks.
    const HEAD: &str = "v 10400 3\nX ./app -v\n\
        s 3 app\ns 4 main\ns 6 load()\ns 12 std::vector::grow()\ns 5 a.cpp\n\
        s 1b operator new(unsigned long)\n\
        i 10 1 2\ni 20 1 4 0 0 3 5 c\ni 30 1 6\n\
        t 1 0\nt 2 1\nt 3 2\nt 3 1\na 10 3\na 100 4\n";

    fn replay(events: &str) -> Result<Profile> {
        read(
            format!("{HEAD}{}\n# ips: 3\n", events.replace(", ", "\n")).as_bytes(),
            Wrappers::default(),
        )
    }

    fn rows(histogram: &Histogram) -> Vec<(&str, &str, u64, u64)> {
        let rows = histogram.types.iter();
        rows.map(|r| (&*r.name, r.location.as_deref().unwrap(), r.count.unwrap(), r.bytes))
            .collect()
    }

    #[test]
    fn the_peak_is_one_moment_and_not_each_sites_own() {
        let profile = replay("+ 0, + 0, + 0, - 0, - 0, + 1, + 1, - 1, + 0, + 0, + 0, - 1").unwrap();
        assert_eq!(rows(&profile.peak), [("main", "app", 2, 512), ("load()", "a.cpp:12", 1, 16)]);
        assert_eq!(rows(&profile.at_exit), [("load()", "a.cpp:12", 4, 64)]);
        assert_eq!((profile.peak.total_bytes, profile.allocations), (528, Some(8)));
        assert_eq!(profile.command.as_deref(), Some("./app -v"));
    }

    #[test]
    fn an_unnamed_frame_gives_way_only_within_its_module() {
        let in_app_and_lib = "s 3 lib, i 40 1, i 50 7, t 4 1, t 5 1, a 2 5, a 1 6, + 2, + 3";
        assert_eq!(
            rows(&replay(in_app_and_lib).unwrap().peak),
            [("main", "app", 1, 2), ("<unnamed in lib>", "lib", 1, 1)]
        );
    }

    #[test]
    fn an_unnamed_helper_of_a_wrapper_is_passed_over_with_it() {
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
        let profile = read(file.as_bytes(), Wrappers::default()).unwrap();
        assert_eq!(rows(&profile.peak), [("f(int, int)", "app", 1, 8)]);
    }

    #[test]
    fn impossible_lines_are_named() {
        for (events, words) in [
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
            assert!(error.contains(words), "{error}");
        }
    }
}
