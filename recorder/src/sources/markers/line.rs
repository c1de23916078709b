//! The syntax of a marker: `VERB NAME [N] [t=NS] [cpu=NS] [id=ID] [tid=TID]`.

use tachograph_schema::{Marker, Stamp, Verb};

use crate::os::kernel_file::{count, words};

/// This bounds what the recorder has to remember of each open phase.
const MAX_WORD_BYTES: usize = 200;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// A marker, and the id of the thread that it names.
pub type MarkerLine<'a> = (Marker<'a>, Option<u32>);

/// Returns `None` for a blank line. Without `t=`, the time is left for the caller to fill in.
pub fn parse(line: &[u8]) -> Result<Option<MarkerLine<'_>>, &'static str> {
    let line = line.strip_prefix(BOM).unwrap_or(line);
    let (verb, rest) = first_word(line);
    if verb.is_empty() {
        return Ok(None);
    }
    let (mut name, fields) = name_and_fields(rest);
    let verb = match verb {
        _ if verb.eq_ignore_ascii_case(b"begin") => Verb::Begin,
        _ if verb.eq_ignore_ascii_case(b"end") => Verb::End,
        _ if verb.eq_ignore_ascii_case(b"mark") => Verb::Mark,
        _ if verb.eq_ignore_ascii_case(b"count") => {
            let amount;
            (name, amount) = last_word(name);
            if matches!(last_word(name), ([_, ..], last) if count::<u64>(last).is_some()) {
                return Err("a count has one number, with no spaces in it");
            }
            Verb::Count(count::<u64>(amount).ok_or("a count needs a name and a whole number")?)
        }
        _ if verb.contains(&0) => return Err("the line contains a NUL: write UTF-8, not UTF-16"),
        _ => return Err("a marker starts with begin, end, mark or count"),
    };
    let name =
        validate_word(Some(name).filter(|name| !name.is_empty()).ok_or("the marker has no name")?)?;
    let mut marker =
        Marker { verb, name, id: None, time_us: 0, stamp: Stamp::Polled, cpu_us: None };
    let micros = |ns| {
        count::<u64>(ns).map(|ns| (ns / 1000) as i64).ok_or("t= and cpu= are whole nanoseconds")
    };
    let mut tid = None;
    for word in words(fields) {
        match field(word).ok_or("only t=, cpu=, id= and tid= may follow the name")? {
            MarkerField::Time(ns) => (marker.time_us, marker.stamp) = (micros(ns)?, Stamp::Writer),
            MarkerField::Cpu(ns) => marker.cpu_us = Some(micros(ns)?),
            MarkerField::Id(id) => marker.id = Some(validate_word(id)?).filter(|id| !id.is_empty()),
            MarkerField::Tid(digits) => tid = Some(thread_id(digits)?),
        }
    }
    Ok(Some((marker, tid)))
}

fn thread_id(digits: &[u8]) -> Result<u32, &'static str> {
    let tid = count::<u64>(digits).and_then(|tid| u32::try_from(tid).ok());
    tid.filter(|&tid| tid > 0).ok_or("tid= is the kernel's id of a thread, as gettid returns it")
}

/// The first word, and what follows it.
fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()))
}

/// What comes before the last word, and that word.
fn last_word(text: &[u8]) -> (&[u8], &[u8]) {
    let start = text.iter().rposition(u8::is_ascii_whitespace).map_or(0, |space| space + 1);
    (text[..start].trim_ascii_end(), &text[start..])
}

/// A name ends at any later word with a `=`, so that a misspelled field does not become part of it.
fn name_and_fields(text: &[u8]) -> (&[u8], &[u8]) {
    let (first, mut fields) = first_word(text);
    if field(first).is_some() {
        return (&[], text);
    }
    // Without this, `--mark-on 'state=begin load=begin load'` could be split at its first `=`.
    let may_continue = !first.contains(&b'=');
    while let (word @ [_, ..], rest) = first_word(fields)
        && may_continue
        && !word.contains(&b'=')
    {
        fields = rest;
    }
    (text[..text.len() - fields.len()].trim_ascii_start(), fields)
}

enum MarkerField<'a> {
    Time(&'a [u8]),
    Cpu(&'a [u8]),
    Id(&'a [u8]),
    Tid(&'a [u8]),
}

fn field(word: &[u8]) -> Option<MarkerField<'_>> {
    match word {
        [b't' | b'T', b'=', ns @ ..] => Some(MarkerField::Time(ns)),
        [b'c' | b'C', b'p' | b'P', b'u' | b'U', b'=', ns @ ..] => Some(MarkerField::Cpu(ns)),
        [b'i' | b'I', b'd' | b'D', b'=', id @ ..] => Some(MarkerField::Id(id)),
        [b't' | b'T', b'i' | b'I', b'd' | b'D', b'=', tid @ ..] => Some(MarkerField::Tid(tid)),
        _ => None,
    }
}

fn validate_word(word: &[u8]) -> Result<&[u8], &'static str> {
    match word {
        _ if word.len() > MAX_WORD_BYTES => Err("a name or an id is at most 200 bytes"),
        _ if word.contains(&0) => Err("a name or an id contains a NUL"),
        _ => Ok(word),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_come_in_any_order_spacing_and_case() {
        let expected = Marker {
            verb: Verb::Count(12),
            name: b"Tokens",
            id: Some(b"W1"),
            time_us: 5_000_001,
            stamp: Stamp::Writer,
            cpu_us: Some(7),
        };
        for line in [
            "count Tokens 12 t=5000001999 cpu=7000 id=W1 tid=42",
            "\u{feff} COUNT\tTokens  12 ID=W1 TID=42 Cpu=7000 T=5000001000 \r",
        ] {
            assert_eq!(parse(line.as_bytes()), Ok(Some((expected, Some(42)))), "{line}");
        }
    }

    #[test]
    fn a_name_may_be_several_words() {
        for (line, verb, name) in [
            ("begin load model", Verb::Begin, "load model"),
            ("end  load model 2 \tt=1000 id=a\r", Verb::End, "load model 2"),
            ("count output tokens 7 id=a", Verb::Count(7), "output tokens"),
            ("count 404 1", Verb::Count(1), "404"),
            ("mark batch=8", Verb::Mark, "batch=8"),
        ] {
            let (marker, _) = parse(line.as_bytes()).unwrap().unwrap();
            assert_eq!((marker.verb, marker.name), (verb, name.as_bytes()), "{line}");
        }
    }

    #[test]
    fn a_blank_line_is_not_an_error() {
        for line in ["", " \t\r", "\u{feff}"] {
            assert_eq!(parse(line.as_bytes()), Ok(None));
        }
    }

    #[test]
    fn malformed_lines_are_rejected() {
        let long = format!("mark {}", "x".repeat(201));
        for line in [
            "start load",
            "begin",
            "begin t=5",
            "begin load t=5 model",
            "count 5",
            "count tokens 1 000",
            "begin load pid=3",
            "begin load tid=0",
            "begin load tid=140737353971520",
            "begin load t=",
            "begin load t=1.5",
            "begin load cpu=-1",
            "begin lo\0ad",
            "count tokens",
            "count tokens -1",
            "count tokens 1,000",
            "count tokens 18446744073709551616",
            &long,
        ] {
            assert!(parse(line.as_bytes()).is_err(), "{line}");
        }
    }
}
