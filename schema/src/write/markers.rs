//! Encodes markers by column, with many in each event.

use std::collections::BTreeMap;

use crate::markers::{COLUMNS, HAS_CPU, HAS_ID, HAS_TID, STAMP_SHIFT};
use crate::wire::varint;
use crate::{Attributes, Marker, Verb};

/// Collects markers for one event.
#[derive(Default)]
pub struct MarkerBatch {
    columns: [Vec<u8>; COLUMNS.len()],
    /// There are usually few distinct strings, so comparing is faster than hashing.
    string_indexes: BTreeMap<Box<[u8]>, u64>,
    time_us: i64,
    cpu_us: i64,
}

impl MarkerBatch {
    /// Adds a marker.
    pub fn push(&mut self, marker: Marker) {
        self.push_with_tid(marker, None);
    }

    /// Adds a marker, with the id of the thread that it names.
    pub fn push_with_tid(&mut self, marker: Marker, tid: Option<u32>) {
        let [strings, flags, names, ids, times, cpu, amounts, tids] = &mut self.columns;
        let mut put_string = |column: &mut Vec<u8>, string: &[u8]| {
            let index = self.string_indexes.get(string).copied().unwrap_or_else(|| {
                let index = self.string_indexes.len() as u64;
                self.string_indexes.insert(string.into(), index);
                strings.extend(string.iter().filter(|&&byte| byte != 0).chain(&[0]));
                index
            });
            varint::put(column, index);
        };
        let put_delta = |column: &mut Vec<u8>, last: &mut i64, value: i64| {
            varint::put_signed(column, value.wrapping_sub(std::mem::replace(last, value)));
        };
        let mut bits = match marker.verb {
            Verb::Begin => 0,
            Verb::End => 1,
            Verb::Mark => 2,
            Verb::Count(amount) => {
                varint::put(amounts, amount);
                3
            }
        };
        put_string(names, marker.name);
        put_delta(times, &mut self.time_us, marker.time_us);
        if let Some(id) = marker.id {
            put_string(ids, id);
            bits |= HAS_ID;
        }
        if let Some(cpu_us) = marker.cpu_us {
            put_delta(cpu, &mut self.cpu_us, cpu_us);
            bits |= HAS_CPU;
        }
        if let Some(tid) = tid {
            varint::put(tids, tid.into());
            bits |= HAS_TID;
        }
        flags.push(bits | (marker.stamp as u8) << STAMP_SHIFT);
    }

    /// The encoded size of the batch.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(Vec::len).sum()
    }

    /// Returns the attributes of the event, and empties the batch.
    pub fn take(&mut self) -> Attributes {
        let mut event = Attributes::new();
        for (name, column) in COLUMNS.iter().zip(&mut self.columns) {
            if !column.is_empty() {
                event.set(name, column.as_slice());
                column.clear();
            }
        }
        self.string_indexes.clear();
        (self.time_us, self.cpu_us) = (0, 0);
        event
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stamp;

    fn documented() -> (Attributes, [(Marker<'static>, Option<u32>); 3]) {
        let columns: [&[u8]; 8] = [
            b"run\0w1\0frames\0",
            &[48, 71, 57],
            &[0, 2, 0],
            &[1, 1],
            &[0xac, 2, 20, 1],
            &[14, 4],
            &[5],
            &[0x81, 1],
        ];
        let event = COLUMNS
            .iter()
            .zip(columns)
            .fold(Attributes::new(), |all, (name, it)| all.with(name, it));
        let begin = Marker {
            verb: Verb::Begin,
            name: b"run",
            id: Some(b"w1"),
            time_us: 150,
            stamp: Stamp::Writer,
            cpu_us: Some(7),
        };
        let count = Marker {
            verb: Verb::Count(5),
            name: b"frames",
            id: None,
            time_us: 160,
            stamp: Stamp::Woken,
            cpu_us: None,
        };
        let end = Marker {
            verb: Verb::End,
            time_us: 159,
            stamp: Stamp::Polled,
            cpu_us: Some(9),
            ..begin
        };
        (event, [(begin, None), (count, Some(129)), (end, None)])
    }

    #[test]
    fn markers_have_their_documented_bytes_in_each_batch() {
        let (event, markers) = documented();
        assert_eq!(Marker::decode_with_tids(&event).unwrap(), markers);
        assert_eq!(Marker::decode(&event).unwrap(), markers.map(|(marker, _)| marker));
        let mut batch = MarkerBatch::default();
        for _ in 0..2 {
            markers.into_iter().for_each(|(marker, tid)| batch.push_with_tid(marker, tid));
            assert_eq!(batch.take(), event);
        }
    }

    #[test]
    fn a_short_column_is_refused() {
        for column in COLUMNS.into_iter().filter(|&column| column != "flags") {
            assert!(Marker::decode(&documented().0.with(column, "")).is_err(), "{column}");
        }
    }
}
