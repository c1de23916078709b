//! The interface of the process tree, which the session already drives. It reads nothing yet.

#![allow(dead_code)]

use std::path::PathBuf;

use tachograph_schema::Writer;

pub struct Config {
    pub procfs: PathBuf,
    pub interval_us: i64,
    pub threads: bool,
    pub cmdline: bool,
    pub target: Target,
}

pub enum Target {
    Launched { pid: i32, born_us: i64 },
    Pids(Vec<i32>),
}

pub struct Reaped {
    pub pid: i32,
    pub exit: Exit,
    pub usage: Usage,
}

#[derive(Clone, Copy)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

pub struct Usage {
    pub user_us: i64,
    pub system_us: i64,
    pub minor_faults: i64,
    pub major_faults: i64,
    pub read_bytes: i64,
    pub write_bytes: i64,
    pub peak_rss_kib: Option<i64>,
}

pub struct Tree;

impl Tree {
    pub fn new(_: &mut Writer, _: Config, _: i64) -> anyhow::Result<Self> {
        anyhow::bail!("this build cannot read tasks")
    }

    pub fn is_over(&self) -> bool {
        true
    }

    pub fn before_reap(&mut self, _: &mut Writer, _: i32, _: i64) {}

    pub fn reaped(&mut self, _: &mut Writer, _: Reaped, _: i64) {}
}

impl crate::source::Source for Tree {
    fn interval_us(&self) -> i64 {
        1_000_000
    }

    fn sample(&mut self, _: &mut Writer, _: i64) {}
}
