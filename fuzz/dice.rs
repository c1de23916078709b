//! The choices of one case, which follow from its seed and from the mutants kept so far.

use std::collections::HashMap;
use std::ops::Range;

/// Text that parsers and renderers tend to trip on, between bars.
const TOKENS: &str = "\n|\r\n|\0| |\t|\u{feff}|é|語|\u{1b}[2J|-|+|.|,|:|=|%|@|#|(|)|[|]|{|}|<|>|\"|'|\\|/|\
    \\u0000|\\ud800|null|true|nan|inf|1e308|1e-320|-0|0.5|0x|max|340282366920938463463374607431768211456";

/// A mutant is not bred from if it is this much longer than the file that it came from.
const MAX_GROWTH_BYTES: usize = 16 << 10;

type Bytes = Vec<u8>;

#[derive(Default)]
pub struct Dice {
    state: u64,
    /// For each valid file, its mutants that reached new code.
    kept: HashMap<Bytes, Vec<Bytes>>,
    /// The valid files that this case has mutated, and what they became.
    tried: Vec<(Bytes, Bytes)>,
}

impl Dice {
    pub fn start_case(&mut self, seed: u64) {
        self.state = seed;
        self.tried.clear();
    }

    /// Lets later cases go on from this one's mutants.
    pub fn keep_case(&mut self) {
        for (valid, mutant) in self.tried.drain(..) {
            if mutant.len() <= valid.len() + MAX_GROWTH_BYTES {
                self.kept.entry(valid).or_default().push(mutant);
            }
        }
    }

    /// SplitMix64, which is spelled out so that no update of a library changes what a seed means.
    pub fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) % bound.max(1) as u64) as usize
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }

    /// At or beside a power of two, and most often one where an integer type ends.
    pub fn extreme(&mut self) -> i128 {
        let any = self.below(65);
        let power = 1_i128 << self.pick(&[0, 0, 31, 32, 62, 63, 63, 64, any, any, any]);
        (power + self.pick(&[-1, -1, 0, 1])) * self.pick(&[1, 1, 1, -1])
    }

    /// A few edits of a valid file, or of one of its kept mutants.
    pub fn mutate(&mut self, valid: &[u8]) -> Vec<u8> {
        let kept = self.kept.get(valid).map_or(0, Vec::len);
        let mut bytes = if kept == 0 || self.one_in(3) {
            valid.to_vec()
        } else {
            let choice = self.below(kept);
            self.kept[valid][choice].clone()
        };
        let is_text = str::from_utf8(valid).is_ok();
        for _ in 0..*self.pick(&[1, 1, 1, 2, 2, 4, 12]) {
            let (place, with) = self.edit(&bytes, is_text);
            bytes.splice(place, with);
        }
        self.tried.push((valid.to_vec(), bytes.clone()));
        bytes
    }

    fn edit(&mut self, bytes: &[u8], is_text: bool) -> (Range<usize>, Vec<u8>) {
        // Binary files keep their structure at the front.
        let reach = if is_text { bytes.len() } else { *self.pick(&[128, 1024, bytes.len()]) };
        let at = self.below(reach.min(bytes.len()));
        let span = |length: usize| at..bytes.len().min(at + length);
        let (length, elsewhere) = (1 + self.below(16), self.below(bytes.len()));
        match self.below(if is_text { 24 } else { 14 }) {
            0 => (span(1), vec![self.below(256) as u8]),
            1 => (span(length), Vec::new()),
            2 if self.one_in(3) => (span(bytes.len()), Vec::new()),
            2 => (span(0), bytes[span(length)].repeat(*self.pick(&[1, 20, 300]))),
            3 => (span(length), bytes[elsewhere..].iter().take(length).copied().collect()),
            4 | 5 => {
                let token = *self.pick(&TOKENS.split('|').collect::<Vec<_>>());
                (span(self.below(2)), token.repeat(*self.pick(&[1, 1, 1, 300])).into())
            }
            6 => (line_at(bytes, at), Vec::new()),
            7 => {
                let start = line_at(bytes, at).start;
                (start..start, bytes[line_at(bytes, elsewhere)].to_vec())
            }
            8 | 9 if !is_text => (span(1), vec![self.below(20) as u8]),
            10 if !is_text => (span(1), varint(self.extreme() as u64)),
            11 | 12 if !is_text => {
                let width = *self.pick(&[4, 8]);
                let start = if self.one_in(2) { at } else { at - at % width };
                let word = self.extreme().to_le_bytes()[..width].to_vec();
                (start..bytes.len().min(start + width), word)
            }
            _ => {
                let number = match self.below(8) {
                    0 => format!("{:x}", self.extreme().unsigned_abs()),
                    1 | 2 => self.below(12).to_string(),
                    _ => self.extreme().to_string(),
                };
                (digits_from(bytes, at), number.into())
            }
        }
    }
}

fn line_at(bytes: &[u8], at: usize) -> Range<usize> {
    let start = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |end| end + 1);
    start..memchr::memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |end| at + end + 1)
}

/// The number that `at` is in, or else the next one.
fn digits_from(bytes: &[u8], at: usize) -> Range<usize> {
    let within = at + bytes[at..].iter().position(u8::is_ascii_digit).unwrap_or(0);
    let before = bytes[..within].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let after = bytes[within..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    within - before..within + after
}

fn varint(number: u64) -> Vec<u8> {
    match number {
        0..128 => vec![number as u8],
        _ => [vec![number as u8 | 128], varint(number >> 7)].concat(),
    }
}
