//! The tables that have a row for each task, entity, phase, function or finding.

use anyhow::Result;
use serde_json::{Map, Value};
use tachograph_schema::{self as schema, Attributes, EntityId};

use super::builder::TableBuilder;
use super::table::Table;
use crate::analysis::summary::Summary;
use crate::analysis::summary::tasks::ProcessSummary;
use crate::analysis::summary::threads::ThreadSummary;
use crate::format::text::decode;
use crate::load::{AttributeText, Entity, Recording, seconds};

/// A process, or one of its threads.
struct TaskRow<'a> {
    process: &'a ProcessSummary,
    thread: Option<&'a ThreadSummary>,
}

impl TaskRow<'_> {
    /// Returns `None` for a thread's row, so that a sum counts the process's values only once.
    fn process_totals(&self) -> Option<&ProcessSummary> {
        self.thread.is_none().then_some(self.process)
    }
}

pub fn tasks(summary: &Summary) -> Result<Table> {
    let mut tasks = Vec::new();
    for process in &summary.processes {
        tasks.push(TaskRow { process, thread: None });
        tasks
            .extend(process.threads.iter().map(|thread| TaskRow { process, thread: Some(thread) }));
    }
    TableBuilder::of(&tasks)
        .int("entity_id", |task| id(task.thread.map_or(task.process.id, |thread| thread.id)))
        .text("kind", |task| Some(task.thread.map_or("process", |_| "thread")))
        .int("process_id", |task| id(task.process.id))
        .int("pid", |task| task.process.pid)
        .int("tid", |task| task.thread?.tid)
        .text("name", |task| Some(task.thread.map_or(&task.process.name, |thread| &thread.name)))
        .text("command", |task| {
            Some(Value::from(task.process_totals()?.command.clone()?).to_string())
        })
        .flag("root", |task| task.process.root)
        .float("from_s", |task| task.thread.map_or(task.process.from_s, |thread| thread.from_s))
        .float("to_s", |task| task.thread.map_or(task.process.to_s, |thread| thread.to_s))
        .float("cpu_s", |task| task.thread.map_or(task.process.cpu_s, |thread| thread.cpu_s))
        .float("wait_s", |task| task.thread?.wait_s)
        .float("user_s", |task| task.process_totals()?.user_s)
        .float("system_s", |task| task.process_totals()?.system_s)
        .float("exited_threads_cpu_s", |task| task.process_totals()?.exited_threads_cpu_s)
        .int("peak_rss_bytes", |task| task.process_totals()?.peak_rss_bytes)
        .int("minor_faults", |task| task.process_totals()?.minor_faults)
        .int("major_faults", |task| task.process_totals()?.major_faults)
        .int("read_bytes", |task| task.process_totals()?.read_bytes)
        .int("write_bytes", |task| task.process_totals()?.write_bytes)
        .text("label", |task| Some(task.thread.map_or(&task.process.label, |it| &it.label)))
        .int("ppid", |task| task.process.ppid)
        .int("peak_open_files", |task| task.process_totals()?.peak_open_files)
        .int("open_files_limit", |task| task.process_totals()?.open_files_limit)
        .int("peak_dma_buf_bytes", |task| task.process_totals()?.peak_dma_buf_bytes)
        .float("blocked_s", |task| task.thread?.blocked_s)
        .int("switches", |task| task.thread?.switches)
        .text("blocked_on", |task| serde_json::to_string(task.thread?.blocked_on.as_ref()?).ok())
        .int("blocked_samples", |task| i64::try_from(task.thread?.blocked_samples?).ok())
        .finish(|_| summary.capture.simulated)
}

pub fn functions(summary: &Summary) -> Result<Table> {
    TableBuilder::of(summary.profile.as_ref().map_or(&[][..], |profile| &profile.functions))
        .text("name", |function| Some(&function.name))
        .text("module", |function| Some(&function.module))
        .int("line", |function| function.line.map(i64::from))
        .float("self_s", |function| function.self_s)
        .float("total_s", |function| function.total_s)
        .int("samples", |function| function.samples.cast_signed())
        .int("total_samples", |function| function.total_samples.cast_signed())
        .finish(|_| summary.capture.simulated)
}

pub fn entities(recording: &Recording) -> Result<Table> {
    let entities: Vec<&Entity> = recording.entities.values().collect();
    let simulated = recording.is_simulated();
    TableBuilder::of(&entities)
        .int("entity_id", |entity| id(entity.id))
        .text("kind", |entity| Some(&entity.kind))
        .text("name", |entity| entity.attributes.text("name"))
        .int("parent_id", |entity| entity.parent.map(id))
        .float("from_s", |entity| seconds(entity.lifetime.from))
        .float("to_s", |entity| seconds(entity.lifetime.to))
        .text("attributes", |entity| Some(json(&entity.attributes)))
        .finish(|_| simulated)
}

pub fn phases(summary: &Summary) -> Result<Table> {
    TableBuilder::of(&Vec::from_iter(&summary.phases))
        .text("name", |(name, _)| Some(name))
        .int("count", |(_, phase)| phase.count as i64)
        .int("left_open", |(_, phase)| phase.left_open as i64)
        .float("from_s", |(_, phase)| phase.from_s)
        .float("to_s", |(_, phase)| phase.to_s)
        .float("duration_s", |(_, phase)| phase.duration_s)
        .float("wall_s", |(_, phase)| phase.wall_s)
        .float("p50_s", |(_, phase)| phase.p50_s)
        .float("p95_s", |(_, phase)| phase.p95_s)
        .float("p99_s", |(_, phase)| phase.p99_s)
        .float("max_s", |(_, phase)| phase.max_s)
        .float("cpu_s", |(_, phase)| phase.cpu_s)
        .float("tree_cpu_s", |(_, phase)| phase.tree_cpu_s)
        .int("peak_rss_bytes", |(_, phase)| phase.peak_rss_bytes)
        .float("energy_j", |(_, phase)| phase.energy_j)
        .text("counts", |(_, phase)| serde_json::to_string(&phase.counts).ok())
        .int("npu_jobs", |(_, phase)| Some(phase.npu_jobs.as_ref()?.count.cast_signed()))
        .float("npu_busy_s", |(_, phase)| phase.npu_jobs.as_ref()?.busy_s)
        .finish(|_| summary.capture.simulated)
}

pub fn findings(summary: &Summary) -> Result<Table> {
    TableBuilder::of(&summary.findings)
        .text("kind", |finding| Some(finding.kind.name()))
        .float("from_s", |finding| finding.from_s)
        .float("to_s", |finding| finding.to_s)
        .text("subject", |finding| finding.subject.as_ref())
        .text("text", |finding| Some(&finding.text))
        .text("advice", |finding| Some(&finding.advice))
        .text("numbers", |finding| serde_json::to_string(&finding.numbers).ok())
        .finish(|_| summary.capture.simulated)
}

fn id(entity: EntityId) -> i64 {
    entity.0.cast_signed()
}

fn json(attributes: &Attributes) -> String {
    let value = |name, value: &schema::Value| match value {
        schema::Value::Int(number) => Value::from(*number),
        schema::Value::Bytes(bytes) if bytes.ends_with(b"\0") => attributes.list(name).into(),
        schema::Value::Bytes(bytes) => decode(bytes).into(),
    };
    let members = attributes.iter().map(|(name, it)| (name.to_owned(), value(name, it)));
    Value::from(members.collect::<Map<_, _>>()).to_string()
}
