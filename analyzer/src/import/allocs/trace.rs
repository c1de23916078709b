//! A profile as a Chrome trace: under each call, a slice for every decimal digit of its value,
//! so that the height of the stack shows the order of magnitude.

use std::io::Write;

use anyhow::Result;
use indexmap::IndexSet;

use super::measurement::{Field, Measurement};
use super::profile::Profile;
use crate::render::lanes::Lanes;

const HEAD: &str = r#"{"traceEvents":[
{"name":"program start","ph":"i","ts":0,"pid":1,"tid":1}"#;
const TAIL: &str = "\n]}\n";
const FLUSH_BYTES: usize = 1 << 17;

/// Writes each measurement as it is read, unless it has to wait to be sorted by its start: all
/// do with `pack`, and those of the grouped form always.
pub fn write_trace(mut profile: Profile, pack: bool, out: &mut dyn Write) -> Result<()> {
    let mut events = Events::new(profile.field(), out);
    let mut names = Names::default();
    let mut waiting = Vec::new();
    let mut waiting_names = IndexSet::new();
    while let Some(measurement) = profile.next()? {
        names.set(measurement)?;
        let Measurement { start_us, end_us, value, .. } = *measurement;
        let call = Call { start_us, end_us, value };
        if pack || measurement.is_grouped {
            let known = waiting_names.get_index_of(&names);
            let index = known.unwrap_or_else(|| waiting_names.insert_full(names.clone()).0);
            waiting.push((call, index));
        } else {
            events.write(&names, call)?;
        }
    }
    waiting.sort_by_key(|(call, _)| call.start_us);
    for (call, index) in waiting {
        events.write(&waiting_names[index], call)?;
    }
    events.finish()
}

struct Call {
    start_us: i64,
    end_us: i64,
    value: i64,
}

/// An event's `name` and `cat`, as JSON strings.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Names {
    name: Vec<u8>,
    category: Vec<u8>,
}

impl Names {
    fn set(&mut self, of: &Measurement) -> Result<()> {
        self.name.clear();
        serde_json::to_writer(&mut self.name, &of.label)?;
        self.category.clear();
        let category = format_args!("{},{},{}", of.label, of.activity, of.transition);
        Ok(serde_json::to_writer(&mut self.category, &category)?)
    }
}

struct Events<'a> {
    out: &'a mut dyn Write,
    field: Field,
    lanes: Lanes,
    /// Held back, so that an error early in the input leaves no output at all.
    pending: Vec<u8>,
}

impl<'a> Events<'a> {
    fn new(field: Field, out: &'a mut dyn Write) -> Self {
        let mut lanes = Lanes::new();
        // `program start` has lane 1 at time 0.
        lanes.take(0, 0);
        Events { out, field, lanes, pending: HEAD.into() }
    }

    fn write(&mut self, names: &Names, Call { start_us, end_us, value }: Call) -> Result<()> {
        let text = &mut self.pending;
        text.extend(b",\n{\"name\":");
        text.extend(&names.name);

        // The events of a call differ only in name, so the rest is written once and copied.
        let from = text.len();
        text.extend(br#","cat":"#);
        text.extend(&names.category);
        text.extend(br#","ph":"X","pid":1,"tid":"#);
        serde_json::to_writer(&mut *text, &self.lanes.take(start_us, end_us))?;
        text.extend(br#","ts":"#);
        serde_json::to_writer(&mut *text, &start_us)?;
        text.extend(br#","dur":"#);
        serde_json::to_writer(&mut *text, &(end_us - start_us))?;
        text.extend(br#","args":{""#);
        text.extend(self.field.key().as_bytes());
        text.extend(br#"":"#);
        serde_json::to_writer(&mut *text, &value)?;
        text.extend(b"}}");
        let rest = from..text.len();

        let digits = value.unsigned_abs().checked_ilog10().map_or(0, |power| power + 1);
        for _ in 0..digits {
            text.extend(if value < 0 { b",\n{\"name\":\"neg\"" } else { b",\n{\"name\":\"pos\"" });
            text.extend_from_within(rest.clone());
        }
        if text.len() >= FLUSH_BYTES {
            self.out.write_all(text)?;
            text.clear();
        }
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        self.pending.extend(TAIL.as_bytes());
        Ok(self.out.write_all(&self.pending)?)
    }
}
