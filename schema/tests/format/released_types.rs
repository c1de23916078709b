//! Other programs may construct the released marker types or match them exhaustively, so those can
//! gain no field or variant. If this test does not compile, add an accessor instead.

use tachograph_schema::{Marker, MarkerBatch, Stamp, Verb};

#[test]
fn a_marker_with_a_tid_is_decoded_to_the_released_fields() {
    let (verb, stamp) = (Verb::Mark, Stamp::Writer);
    let marker = Marker { verb, name: b"tick", id: None, time_us: 5, stamp, cpu_us: None };
    let mut batch = MarkerBatch::default();
    batch.push_with_tid(marker, Some(7));
    let event = batch.take();
    assert_eq!(Marker::decode(&event).unwrap(), [marker]);

    let (Verb::Begin | Verb::End | Verb::Mark | Verb::Count(_)) = verb;
    let (Stamp::Writer | Stamp::Woken | Stamp::Polled) = stamp;
}
