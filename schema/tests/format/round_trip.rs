//! The reader returns what the writer was given.

use proptest::prelude::*;
use serde_json::{Value as Json, json};
use tachograph_schema::{Attributes, EntityId, Error, Writer};

use crate::dump::dump;
use crate::program::{programs, run};

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn any_program_reads_back_as_the_model_says(program in programs(300)) {
        let run = run(&program);
        let mut read = dump(&run.capture).unwrap();
        for series in read.iter_mut().filter_map(|item| item.get_mut("series")?.as_array_mut()) {
            series.sort_by_key(|series| (series["entity"].as_u64(), series["metric"].to_string()));
        }
        prop_assert_eq!(read, run.expected);
    }
}

fn writer() -> Writer {
    Writer::new(1, 0, Attributes::new()).unwrap()
}

fn sequences(capture: &[u8]) -> Json {
    dump(capture).unwrap().iter().map(|item| item["sequence"].clone()).collect()
}

#[test]
fn a_reset_survives_a_gap_in_its_row() {
    let (mut writer, mut capture) = (writer(), Vec::new());
    let group = writer.group("tasks", None);
    let task = writer.entity("thread", None, None, Attributes::new());
    let cpu = writer.counter(group, task, "cpu", "us");
    writer.sample(group, 10);
    writer.set(cpu, 500);
    writer.sample(group, 20);
    writer.set(cpu, 530);
    writer.reset(cpu, 7);
    writer.gap(cpu, "denied");
    writer.seal(20, &mut capture).unwrap();
    writer.end_segment();
    writer.finish(30, &mut capture).unwrap();

    let read = dump(&capture).unwrap();
    assert_eq!(read[0]["groups"][0]["times_us"], json!([10, 20, 20, 20]));
    let points =
        json!([[0, "value", 500], [1, "value", 530], [2, "reset", 7], [3, "gap", "denied"]]);
    assert_eq!(read[0]["series"][0]["points"], points);
    assert_eq!(read[1]["series"][0]["latest"], json!([20, 7]));
    assert_eq!(read[1]["series"][0]["baseline"], json!([10, 7 - 30]));
}

#[test]
fn out_of_range_times_and_parents_do_not_invalidate_the_segment() {
    let (mut writer, mut capture) =
        (Writer::new(1, i64::MIN, Attributes::new()).unwrap(), Vec::new());
    let group = writer.group("tasks", Some(i64::MAX));
    let task = writer.entity("thread", Some(EntityId(1)), Some(i64::MIN), Attributes::new());
    writer.sample(group, i64::MIN);
    writer.sample(group, i64::MAX);
    writer.event(i64::MAX, "mark", None, Attributes::new());
    writer.end(task, i64::MAX);
    writer.finish(i64::MAX, &mut capture).unwrap();

    let read = &dump(&capture).unwrap()[0];
    assert_eq!(read["groups"][0]["times_us"], json!([-1_i64 << 56, 1_i64 << 56]));
    assert_eq!(read["events"][0]["time_us"], 1_i64 << 56);
    assert_eq!(read["entities"][0]["parent"], Json::Null);
}

#[test]
fn a_segment_ends_after_a_minute() {
    let (mut writer, mut capture) = (writer(), Vec::new());
    for flush in 1..=65 {
        writer.seal(flush * 2_000_000, &mut capture).unwrap();
    }
    assert_eq!(sequences(&capture), json!([[0, 29], [30, 59], [60, 64]]));
}

#[test]
fn a_segment_ends_a_mebibyte_after_its_first_chunk() {
    let (mut writer, mut capture) = (writer(), Vec::new());
    for _ in 0..7 {
        writer.event(0, "mark", None, Attributes::new().with("text", &[b'x'; 300_000][..]));
        assert!(writer.is_full());
        writer.seal(0, &mut capture).unwrap();
        assert!(!writer.is_full());
    }
    assert_eq!(sequences(&capture), json!([[0, 4], [5, 6]]));
}

#[test]
fn an_oversized_chunk_is_refused_and_its_loss_shows() {
    let (mut writer, mut capture) = (writer(), Vec::new());
    writer.seal(1, &mut capture).unwrap();
    writer.event(2, "mark", None, Attributes::new().with("text", &vec![0; 32 << 20][..]));
    assert!(matches!(writer.seal(2, &mut capture), Err(Error::ChunkTooLarge(_))));
    writer.finish(3, &mut capture).unwrap();
    assert_eq!(sequences(&capture), json!([[0, 0], [2, 2]]));
}
