//! Tests that the catalogue is consistent, documented, and the only place that spells its names.

mod reference;
mod sources;

use std::collections::HashSet;

use tachograph_schema::SeriesKind;
use tachograph_schema::catalogue::metric::Limit;
use tachograph_schema::catalogue::{Invalid, MaxRate, entity, metric, unit};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[test]
fn no_entity_kind_has_two_metrics_of_one_name() {
    let mut seen = HashSet::new();
    for row in metric::ALL {
        for kind in row.entities {
            assert!(seen.insert((kind, row.metric.name())), "{kind} has {} twice", row.metric);
        }
    }
}

#[test]
fn gauges_have_ranges_and_counters_have_rates() {
    for row in metric::ALL {
        for limit in row.units.iter().filter_map(|&(_, limit)| limit) {
            let is_rate = matches!(limit, Limit::Rate(_));
            assert_eq!(is_rate, row.metric.kind() == SeriesKind::Counter, "{}", row.metric);
        }
    }
}

#[test]
fn a_limit_depends_on_the_entity_kind_and_the_unit() {
    let check_zero =
        |unit| metric::FREQUENCY.with_unit(unit).valid_values(entity::CLOCK, b"").unwrap().check(0);
    assert_eq!([unit::HZ, unit::KHZ].map(check_zero), [Ok(()), Err(Invalid::OutOfRange)]);
    assert!(MaxRate::of("disk", "read", "bytes").is_some());
    assert!(MaxRate::of("process", "read", "bytes").is_none());
}
