//! One call of one module, and the six things measured of it.

use anyhow::Result;

use super::json::Json;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    Added,
    NAlloc,
    NDealloc,
    Max1Alloc,
    MinTemp,
    MaxTemp,
}

impl Field {
    /// In the order of their discriminants, which index `Measurement::values`.
    pub const ALL: [Field; 6] =
        [Self::Added, Self::NAlloc, Self::NDealloc, Self::Max1Alloc, Self::MinTemp, Self::MaxTemp];

    pub fn key(self) -> &'static str {
        ["added", "nAlloc", "nDealloc", "max1Alloc", "minTemp", "maxTemp"][self as usize]
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Added => "Bytes allocated minus bytes freed",
            Self::NAlloc => "Number of allocations",
            Self::NDealloc => "Number of deallocations",
            Self::Max1Alloc => "Size of the largest single allocation, in bytes",
            Self::MinTemp => "Minimum of the running total of bytes during the call",
            Self::MaxTemp => "Maximum of the running total of bytes during the call",
        }
    }
}

#[derive(Default)]
pub struct Measurement {
    pub label: String,
    pub activity: String,
    pub transition: String,
    pub start_us: i64,
    pub end_us: i64,
    /// Of the field that was asked for, which alone must be present.
    pub value: i64,
    pub values: [Option<i64>; 6],
    /// It comes from a group, so its position in the file says nothing about its time.
    pub is_grouped: bool,
}

impl Measurement {
    /// Becomes the next entry of `json`. One is used for them all, to keep its strings' memory.
    pub fn read(&mut self, json: &mut Json, group: Option<&str>, field: Field) -> Result<()> {
        const KEYS: [&str; 3] = ["label", "activity", "transition"];
        let texts = [&mut self.label, &mut self.activity, &mut self.transition];
        let mut has_text = [group.is_some(), false, false];
        let mut times = None;
        self.values = [None; 6];
        json.open(b'{')?;
        while let Some(key) = json.next_key()? {
            match (key, KEYS.iter().position(|each| each.as_bytes() == key)) {
                (_, Some(index)) => {
                    json.string()?.clone_into(texts[index]);
                    has_text[index] = true;
                }
                (b"timeRange", _) => times = Some(read_times(json)?),
                (b"alloc", _) => self.values = read_values(json)?,
                _ => json.skip_value()?,
            }
        }
        self.is_grouped = group.is_some();
        if let Some(group) = group {
            group.clone_into(&mut self.label);
        }

        let missing = |key: &str| json.error(format_args!("it has no `{key}`"));
        if let Some(index) = has_text.iter().position(|has| !has) {
            return Err(missing(KEYS[index]));
        }
        (self.start_us, self.end_us) = times.ok_or_else(|| missing("timeRange"))?;
        self.value = (self.values[field as usize])
            .ok_or_else(|| missing(&format!("alloc.{}", field.key())))?;
        Ok(())
    }
}

fn read_times(json: &mut Json) -> Result<(i64, i64)> {
    json.open(b'[')?;
    let (mut times, mut count) = ([0; 2], 0);
    while json.next_item()? {
        times[count % 2] = json.whole_number()?;
        count += 1;
    }
    let problem = match (count, times) {
        (2, [start, _]) if start < 0 => format!("it starts at {start}, before the program does"),
        (2, [start, end]) if start <= end => return Ok((start, end)),
        (2, [start, end]) => format!("it ends at {end}, before its start at {start}"),
        _ => "`timeRange` is not a start and an end".to_owned(),
    };
    Err(json.error(problem))
}

fn read_values(json: &mut Json) -> Result<[Option<i64>; 6]> {
    let mut values = [None; 6];
    json.open(b'{')?;
    while let Some(key) = json.next_key()? {
        match Field::ALL.into_iter().find(|field| field.key().as_bytes() == key) {
            Some(field) if json.peek()? != Some(b'n') => {
                values[field as usize] = Some(json.whole_number()?);
            }
            // Another key, or a `null`.
            _ => json.skip_value()?,
        }
    }
    Ok(values)
}
