//! The syntax of a marker: `VERB NAME [N] [t=NS] [cpu=NS] [id=ID]`.

use tachograph_schema::{Marker, Stamp, Verb};

/// This bounds what the recorder has to remember of each open phase.
const MAX_WORD_BYTES: usize = 200;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// `None` for a blank line. Without `t=`, the time is left for the caller to fill in.
pub fn parse(line: &[u8]) -> Result<Option<Marker<'_>>, &'static str> {
    let line = line.strip_prefix(BOM).unwrap_or(line);
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let Some(verb) = words.next() else { return Ok(None) };
    let name = words.next().filter(|name| field(name).is_none());
    let verb = match verb {
        _ if verb.eq_ignore_ascii_case(b"begin") => Verb::Begin,
        _ if verb.eq_ignore_ascii_case(b"end") => Verb::End,
        _ if verb.eq_ignore_ascii_case(b"mark") => Verb::Mark,
        _ if verb.eq_ignore_ascii_case(b"count") => Verb::Count(
            words.next().and_then(number).ok_or("a count needs a name and a whole number")?,
        ),
        _ if verb.contains(&0) => return Err("it holds a NUL: write UTF-8, not UTF-16"),
        _ => return Err("a marker starts with begin, end, mark or count"),
    };
    let name = storable(name.ok_or("it has no name")?)?;
    let mut marker =
        Marker { verb, name, id: None, time_us: 0, stamp: Stamp::Polled, cpu_us: None };
    let micros =
        |ns| number(ns).map(|ns| (ns / 1000) as i64).ok_or("t= and cpu= are whole nanoseconds");
    for word in words {
        match field(word).ok_or("a name is one word, and only t=, cpu= and id= may follow it")? {
            Field::Time(ns) => (marker.time_us, marker.stamp) = (micros(ns)?, Stamp::Writer),
            Field::Cpu(ns) => marker.cpu_us = Some(micros(ns)?),
            Field::Id(id) => marker.id = Some(storable(id)?).filter(|id| !id.is_empty()),
        }
    }
    Ok(Some(marker))
}

enum Field<'a> {
    Time(&'a [u8]),
    Cpu(&'a [u8]),
    Id(&'a [u8]),
}

fn field(word: &[u8]) -> Option<Field<'_>> {
    match word {
        [b't' | b'T', b'=', ns @ ..] => Some(Field::Time(ns)),
        [b'c' | b'C', b'p' | b'P', b'u' | b'U', b'=', ns @ ..] => Some(Field::Cpu(ns)),
        [b'i' | b'I', b'd' | b'D', b'=', id @ ..] => Some(Field::Id(id)),
        _ => None,
    }
}

fn number(digits: &[u8]) -> Option<u64> {
    let step = |number: u64, digit: &u8| {
        number.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into())
    };
    digits.iter().try_fold(0, step).filter(|_| !digits.is_empty())
}

fn storable(word: &[u8]) -> Result<&[u8], &'static str> {
    match word {
        _ if word.len() > MAX_WORD_BYTES => Err("a name or an id is at most 200 bytes"),
        _ if word.contains(&0) => Err("it holds a NUL"),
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
            "count Tokens 12 t=5000001999 cpu=7000 id=W1",
            "\u{feff} COUNT\tTokens  12 ID=W1 Cpu=7000 T=5000001000 \r",
        ] {
            assert_eq!(parse(line.as_bytes()), Ok(Some(expected)), "{line}");
        }
    }

    #[test]
    fn a_blank_line_is_no_fault() {
        for line in ["", " \t\r", "\u{feff}"] {
            assert_eq!(parse(line.as_bytes()), Ok(None));
        }
    }

    #[test]
    fn what_is_unclear_is_refused() {
        let long = format!("mark {}", "x".repeat(201));
        for line in [
            "start load",
            "begin",
            "begin t=5",
            "begin two words",
            "begin load tid=3",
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
