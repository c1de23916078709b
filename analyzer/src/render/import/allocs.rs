//! Displays an allocation profile as a table of its modules or as a Chrome trace.

use std::io::Write;

use anyhow::Result;
use indexmap::IndexSet;

use crate::format::text::shorten;
use crate::format::units;
use crate::import::allocs::{
    AllocationField, AllocationProfileReader, ModuleAllocationRanking, ModuleAllocationTotals,
    ModuleCallAllocations,
};
use crate::render::lanes::Lanes;
use crate::render::table::{Align, Table};

const MAX_LABEL_COLUMNS: usize = 80;
const TRACE_HEADER: &str = r#"{"traceEvents":[
{"name":"program start","ph":"i","ts":0,"pid":1,"tid":1}"#;
const TRACE_FOOTER: &str = "\n]}\n";
const FLUSH_BYTES: usize = 1 << 17;

/// Formats a table of the first `top` modules, one row for all the others, and a total.
pub fn ranking_text(ranking: &ModuleAllocationRanking, top: usize) -> String {
    let sum = |group: &[(String, ModuleAllocationTotals)]| {
        group.iter().map(|(_, each)| *each).reduce(ModuleAllocationTotals::merge)
    };
    let Some(total) = sum(&ranking.modules) else {
        return "The profile has no measurements.\n".to_owned();
    };
    let numbers = ["Calls"].into_iter().chain(AllocationField::ALL.map(AllocationField::key));
    let mut table = Table::new(
        [("Module", Align::Left)].into_iter().chain(numbers.map(|name| (name, Align::Right))),
    );
    let (shown, others) = ranking.modules.split_at(top.min(ranking.modules.len()));
    for (label, totals) in shown {
        table.row(ranking_row(totals, shorten(label, MAX_LABEL_COLUMNS)));
    }
    if let Some(totals) = sum(others) {
        table.row(ranking_row(&totals, format!("({} more)", units::count(others.len() as u64))));
    }
    table.row(ranking_row(&total, "Total".to_owned()));
    format!(
        "Modules by {}\n\n{}\nadded, nAlloc and nDealloc are sums; the others are the extreme \
             of any one call.\n",
        ranking.field.key(),
        table.to_text()
    )
}

fn ranking_row(totals: &ModuleAllocationTotals, name: String) -> impl Iterator<Item = String> {
    let cells = AllocationField::ALL.map(|field| {
        units::known(totals.values[field as usize], |value| match field {
            AllocationField::NAlloc | AllocationField::NDealloc => {
                u64::try_from(value).map_or_else(|_| value.to_string(), units::count)
            }
            _ => units::bytes(value as f64),
        })
    });
    [name, units::count(totals.calls)].into_iter().chain(cells)
}

/// Writes the profile as a Chrome trace. Under each call there is one nested slice for each decimal
/// digit of its value, so the height of the stack shows the order of magnitude.
///
/// Writes each measurement as soon as it is read. With `pack`, or if the profile is in the grouped
/// form, the measurements are first collected and sorted by start time.
pub fn write_trace(
    mut profile: AllocationProfileReader,
    pack: bool,
    out: &mut dyn Write,
) -> Result<()> {
    let mut writer = AllocationTraceWriter::new(profile.field(), out);
    let mut names = TraceEventNames::default();
    let mut unsorted = Vec::new();
    let mut interned_names = IndexSet::new();
    while let Some(measurement) = profile.next_measurement()? {
        names.set(measurement)?;
        let ModuleCallAllocations { start_us, end_us, value, .. } = *measurement;
        let call = TraceSliceWithValue { start_us, end_us, value };
        if pack || measurement.is_grouped {
            let known = interned_names.get_index_of(&names);
            let index = known.unwrap_or_else(|| interned_names.insert_full(names.clone()).0);
            unsorted.push((call, index));
        } else {
            writer.write(&names, call)?;
        }
    }
    unsorted.sort_by_key(|(call, _)| call.start_us);
    for (call, index) in unsorted {
        writer.write(&interned_names[index], call)?;
    }
    writer.finish()
}

struct TraceSliceWithValue {
    start_us: i64,
    end_us: i64,
    value: i64,
}

/// The `name` and `cat` of a trace event, already encoded as JSON strings.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct TraceEventNames {
    name: Vec<u8>,
    category: Vec<u8>,
}

impl TraceEventNames {
    fn set(&mut self, measurement: &ModuleCallAllocations) -> Result<()> {
        self.name.clear();
        serde_json::to_writer(&mut self.name, &measurement.label)?;
        self.category.clear();
        let category = format_args!(
            "{},{},{}",
            measurement.label, measurement.activity, measurement.transition
        );
        Ok(serde_json::to_writer(&mut self.category, &category)?)
    }
}

struct AllocationTraceWriter<'a> {
    out: &'a mut dyn Write,
    field: AllocationField,
    lanes: Lanes,
    /// Output that has not been flushed. An error early in the input therefore produces no output.
    pending: Vec<u8>,
}

impl<'a> AllocationTraceWriter<'a> {
    fn new(field: AllocationField, out: &'a mut dyn Write) -> Self {
        let mut lanes = Lanes::new();
        // The `program start` event occupies lane 1 at time 0.
        lanes.take(0, 0);
        AllocationTraceWriter { out, field, lanes, pending: TRACE_HEADER.into() }
    }

    fn write(
        &mut self,
        names: &TraceEventNames,
        TraceSliceWithValue { start_us, end_us, value }: TraceSliceWithValue,
    ) -> Result<()> {
        let text = &mut self.pending;
        text.extend(b",\n{\"name\":");
        text.extend(&names.name);

        // The events of one call differ only in name, so their other fields are formatted once and
        // then copied.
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
        let shared_fields = from..text.len();

        let digits = value.unsigned_abs().checked_ilog10().map_or(0, |power| power + 1);
        for _ in 0..digits {
            text.extend(if value < 0 { b",\n{\"name\":\"neg\"" } else { b",\n{\"name\":\"pos\"" });
            text.extend_from_within(shared_fields.clone());
        }
        if text.len() >= FLUSH_BYTES {
            self.out.write_all(text)?;
            text.clear();
        }
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        self.pending.extend(TRACE_FOOTER.as_bytes());
        Ok(self.out.write_all(&self.pending)?)
    }
}
