//! heaptrack's data files: a letter and hexadecimal numbers on each line.
//!
//! | Line | Defines or does |
//! |---|---|
//! | `s LENGTH TEXT` | A string. Before version 3 there is no length |
//! | `i ADDRESS MODULE (FUNCTION FILE LINE)...` | A code address with its frames, innermost first |
//! | `t CODE CALLER` | A stack: a code address on top of an earlier stack |
//! | `a BYTES STACK` | A kind of block |
//! | `+ KIND`, `- KIND` | Allocates or frees one |
//!
//! Kinds are numbered from 0. The others are numbered from 1, and 0 means none.

use std::io::BufRead;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;

use super::Profile;
use super::site::Frame;
use crate::heap::histogram::{Histogram, MAX_HEAP_BYTES, Sizes, Tally};
use crate::heap::lines::for_each_line;
use crate::words::text::decode;

const NEWEST_VERSION: u64 = 3;

pub fn begins(head: &[u8]) -> bool {
    let line = head.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    line.starts_with(b"v ") && numbers(&line[2..]).all(|number| number.is_ok())
}

pub fn read(input: impl BufRead) -> Result<Profile> {
    let mut replay = Replay::default();
    let last_line = for_each_line(input, |_, line| replay.line(line))?;
    ensure!(
        replay.ended,
        "it is cut short at line {last_line}: the closing `# ips:` line is missing"
    );
    Ok(Profile {
        peak: replay.histogram(|kind| kind.live_at(replay.peaks)),
        at_exit: replay.histogram(|kind| kind.live),
        allocations: Some(replay.allocations),
        command: replay.command,
    })
}

#[derive(Default)]
struct Replay {
    version: u64,
    command: Option<String>,
    ended: bool,
    strings: Vec<String>,
    sites: IndexSet<Frame>,
    code: Vec<Blame>,
    stacks: Vec<Blame>,
    kinds: Vec<Kind>,
    allocations: u64,
    live_bytes: u64,
    peak_bytes: u64,
    /// How often the peak has risen.
    peaks: u64,
}

/// The site of a code address or a stack, as a place in `sites`.
#[derive(Clone, Copy)]
struct Blame {
    site: usize,
    /// It has only allocators and library frames, so a caller would be the better site.
    for_caller: bool,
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

impl Replay {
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
            b't' => self.define_stack(next()?, next()?)?,
            b'i' => self.define_code(&fields.collect::<Result<Vec<_>>>()?)?,
            b's' => self.define_string(rest),
            b'v' => {
                ensure!(self.version == 0, "a second heaptrack file begins here");
                self.version = next().and_then(|_release| next())?;
                ensure!(
                    (1..=NEWEST_VERSION).contains(&self.version),
                    "heaptrack's file version is {}, and tacho reads 1 to {NEWEST_VERSION}",
                    self.version
                );
            }
            b'X' => self.command = Some(decode(rest)),
            b'x' | b'm' => bail!("this is a raw recording: run heaptrack_interpret on it first"),
            b'#' => self.ended |= rest.starts_with(b"ips:"),
            // Times, resident sizes, suppressions and whatever later releases add.
            _ => {}
        }
        Ok(())
    }

    fn define_string(&mut self, rest: &[u8]) {
        let parts = if self.version >= 3 { 2 } else { 1 };
        let text = rest.splitn(parts, |&byte| byte == b' ').nth(parts - 1);
        self.strings.push(decode(text.unwrap_or_default()));
    }

    fn define_code(&mut self, fields: &[u64]) -> Result<()> {
        let [_address, module, frames @ ..] = fields else { bail!("a number is missing") };
        let string = |number: Option<&u64>| {
            let string = numbered(&self.strings, *number.unwrap_or(&0), "string")?;
            anyhow::Ok(string.map(String::as_str))
        };
        let module = string(Some(module))?;
        let frame = |fields: &[u64]| {
            let Some(function) = string(fields.first())? else { return Ok(Frame::unnamed(module)) };
            let location = match (string(fields.get(1))?, fields.get(2)) {
                (Some(file), Some(line)) => Some(format!("{file}:{line}")),
                _ => module.map(str::to_owned),
            };
            anyhow::Ok(Frame { function: function.to_owned(), location })
        };
        let mut frames = frames.chunks(3).map(frame);
        let mut site = frames.next().unwrap_or_else(|| Ok(Frame::unnamed(module)))?;
        while site.allocates_for_its_caller()
            && let Some(caller) = frames.next()
        {
            site = caller?;
        }
        let for_caller = site.allocates_for_its_caller();
        self.code.push(Blame { site: self.sites.insert_full(site).0, for_caller });
        Ok(())
    }

    fn define_stack(&mut self, code: u64, caller: u64) -> Result<()> {
        let own = numbered(&self.code, code, "code address")?.copied();
        let caller = numbered(&self.stacks, caller, "stack")?.copied();
        let blame = match (own, caller) {
            (Some(own), Some(caller))
                if own.for_caller
                    || self.sites[own.site].gives_way_to(&self.sites[caller.site]) =>
            {
                caller
            }
            _ => own.or(caller).unwrap_or_else(|| self.no_stack()),
        };
        self.stacks.push(blame);
        Ok(())
    }

    fn define_kind(&mut self, bytes: u64, stack: u64) -> Result<()> {
        let blame = numbered(&self.stacks, stack, "stack")?.copied();
        let site = blame.unwrap_or_else(|| self.no_stack()).site;
        self.kinds.push(Kind { bytes, site, live: 0, saved_live: 0, saved_peak: self.peaks });
        Ok(())
    }

    fn no_stack(&mut self) -> Blame {
        Blame { site: self.sites.insert_full(Frame::placeholder("<no stack>")).0, for_caller: true }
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

    fn histogram(&self, live: impl Fn(&Kind) -> u64) -> Histogram {
        let mut by_site = vec![Tally::default(); self.sites.len()];
        let mut sizes = Sizes::default();
        for kind in &self.kinds {
            by_site[kind.site].add(live(kind), kind.bytes);
            sizes.add(live(kind), kind.bytes);
        }
        let in_use = self.sites.iter().zip(by_site).filter(|(_, tally)| tally.count > 0);
        Histogram::counted(in_use.map(|(site, t)| site.row(Some(t.count), t.bytes)), &sizes)
    }
}

/// Item `number` of a list that counts from 1.
fn numbered<'a, T>(items: &'a [T], number: u64, what: &str) -> Result<Option<&'a T>> {
    let Some(place) = number.checked_sub(1) else { return Ok(None) };
    let item = usize::try_from(place).ok().and_then(|place| items.get(place));
    item.map(Some).with_context(|| format!("{what} {number:#x} has not been defined"))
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
        read(format!("{HEAD}{}\n# ips: 3\n", events.replace(", ", "\n")).as_bytes())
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
    fn strings_had_no_length_before_version_3() {
        let file = "v 10100 2\ns app\ns f(int, int)\ni 10 1 2\nt 1 0\na 8 1\n+ 0\n# ips: 1\n";
        assert_eq!(rows(&read(file.as_bytes()).unwrap().peak), [("f(int, int)", "app", 1, 8)]);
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
