//! `tacho memory`, and memory classes in the summary.

mod fake_procfs;
mod live;
mod models;
mod over_time;

use serde_json::Value;

use crate::harness::Scratch;

const MIB: i64 = 1 << 20;

impl Scratch {
    #[track_caller]
    fn memory(&self, format: &str, options: &[&str]) -> Value {
        self.tacho(&[&["memory", "run.tacho", "--format", format], options].concat()).json()
    }
}
