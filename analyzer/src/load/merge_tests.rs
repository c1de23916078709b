//! Tests that the fast path for steady counters gives the same track as the general one.

use proptest::prelude::*;
use tachograph_schema::SeriesKind;

use super::track::Track;
use super::track_sum::increase;
use crate::format::units::Unit;

proptest! {
    #[test]
    fn a_steady_counter_is_merged_like_any_other(
        steps in prop::collection::vec((1..4_i64, 0..3_u8), 0..100),
        resolution in 0..20_i64,
    ) {
        let mut general = Track::new("cpu", Unit::Seconds, SeriesKind::Counter);
        general.downsample(resolution);
        let (mut steady, mut time) = (general.clone(), 0);
        let mut merger = steady.steady_counter_merger();
        for (length, amount) in steps {
            let interval = increase(time, time + length, f64::from(amount) / 10.0);
            general.push(interval);
            merger.push(interval);
            time += length;
        }
        merger.finish();
        prop_assert_eq!(steady.intervals(), general.intervals());
    }
}
