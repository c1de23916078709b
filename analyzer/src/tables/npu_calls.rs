//! The `npu_jobs` table, with a row for each job, and the `npu_calls` table of the other calls.

use anyhow::Result;
use tachograph_schema::npu::CallKind;

use super::builder::TableBuilder;
use super::table::Table;
use crate::load::{Call, seconds};

pub fn jobs(calls: &[Call], simulated: bool) -> Result<Table> {
    let jobs = Vec::from_iter(calls.iter().filter(|call| call.kind == CallKind::Submit));
    common_columns(&jobs)
        .float("busy_s", |call| call.hardware().map(seconds))
        .float("queued_s", |call| call.queued().map(seconds))
        .int("context", |call| i64::from(call.job.context))
        .int("core_mask", |call| Some(i64::from(call.job.cores)).filter(|&mask| mask != 0))
        .int("requested_core_mask", |call| i64::from(call.job.requested_cores))
        .flag("nonblocking", |call| call.job.is_nonblocking)
        .finish(|_| simulated)
}

pub fn other_calls(calls: &[Call], simulated: bool) -> Result<Table> {
    let others = Vec::from_iter(calls.iter().filter(|call| call.kind != CallKind::Submit));
    common_columns(&others).text("name", |call| Some(call.kind.name())).finish(|_| simulated)
}

fn common_columns<'a, 'b>(calls: &'a [&'b Call]) -> TableBuilder<'a, &'b Call> {
    TableBuilder::of(calls)
        .float("from_s", |call| seconds(call.span.from))
        .float("to_s", |call| seconds(call.span.to))
        .float("duration_s", |call| seconds(call.span.length()))
        .int("pid", |call| i64::from(call.pid))
        .int("tid", |call| i64::from(call.tid))
        .int("error", |call| i64::from(call.error))
}
