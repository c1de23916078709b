//! Tests of the two kinds of record that hold stack samples.

mod malformed;
pub mod round_trip;
pub mod stored;

use tachograph_schema::stacks::SegmentStacks;
use tachograph_schema::{Error, Item, Reader};

/// The stacks of each segment of a capture that has no damage.
fn read_stacks(capture: &[u8]) -> Result<Vec<Option<SegmentStacks>>, Error> {
    let stacks = |item| match item? {
        Item::Segment(stored) => stored.stacks(),
        _ => panic!("the capture is damaged"),
    };
    Reader::new(capture).map(stacks).collect()
}
