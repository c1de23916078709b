//! Writes each NPU job as a slice on its core's track, with an arrow from the call that submitted it.

use std::collections::HashMap;
use std::io;

use serde_json::{Value, json};
use tachograph_schema::npu::CallKind;

use super::events::{EventWriter, TrackId};
use super::ids::IdAllocator;
use super::thread_tracks::ThreadTracks;
use crate::load::{Call, MAX_CORES, Span, seconds};
use crate::render::lanes::Lanes;

pub struct NpuTracks {
    /// The synthetic process that holds the cores' tracks.
    pid: i64,
    /// A job's place in time is partly inferred, so two may overlap. The second gets another lane.
    cores: [(Lanes, Vec<i64>); MAX_CORES],
    /// If threads' own tracks hold stack samples, this has a second track for each thread's calls.
    call_tracks: Option<HashMap<i64, i64>>,
}

impl NpuTracks {
    pub fn new(pid: i64, has_stacks: bool) -> Self {
        let cores = std::array::from_fn(|_| (Lanes::new(), Vec::new()));
        NpuTracks { pid, cores, call_tracks: has_stacks.then(HashMap::new) }
    }

    pub fn write(
        &mut self,
        mut calls: Vec<Call>,
        threads: &mut ThreadTracks,
        ids: &mut IdAllocator,
        events: &mut EventWriter,
    ) -> io::Result<()> {
        // A call is written before those within it.
        calls.sort_by_key(|call| (call.span.from, -call.span.to, std::cmp::Reverse(call.kind)));
        let mut jobs = Vec::new();
        for call in &calls {
            let thread = threads.find(call.pid, call.tid, call.time, ids, events)?;
            let (mut caller, lifetime) = (thread.track, thread.lifetime);
            if let Some(call_tracks) = &mut self.call_tracks {
                let own_tid = caller.tid;
                caller.tid = call_tracks.get(&own_tid).copied().unwrap_or_else(|| ids.synthetic());
                if call_tracks.insert(own_tid, caller.tid).is_none() {
                    events.name_thread(
                        caller.pid,
                        caller.tid,
                        &format!("NPU calls of {own_tid}"),
                    )?;
                }
            }
            let Some(span) = call.span.intersect(lifetime) else { continue };
            let name = if call.kind == CallKind::Submit { "NPU submit" } else { call.kind.name() };
            events.slice_in(caller, "npu_call", name, span, &arguments(call))?;
            jobs.extend(call.on_cores.map(|on_cores| (on_cores.from, call, (caller, span))));
        }
        jobs.sort_by_key(|&(start, ..)| start);
        jobs.into_iter().try_for_each(|(_, call, caller)| self.write_job(call, caller, ids, events))
    }

    fn write_job(
        &mut self,
        call: &Call,
        caller: (TrackId, Span),
        ids: &mut IdAllocator,
        events: &mut EventWriter,
    ) -> io::Result<()> {
        let Some(span) = call.on_cores else { return Ok(()) };
        let name = if call.error == 0 { "job" } else { "failed job" };
        for core in call.cores() {
            let (lanes, tids) = &mut self.cores[core];
            let lane = lanes.take(span.from + 1, span.to);
            if lane > tids.len() {
                tids.push(ids.synthetic());
                events.name_thread(self.pid, tids[lane - 1], &format!("NPU core {core}"))?;
            }
            let track = TrackId { pid: self.pid, tid: tids[lane - 1] };
            events.slice_in(track, "npu_job", name, span, &arguments(call))?;
            events.flow(caller, (track, span))?;
        }
        Ok(())
    }
}

fn arguments(call: &Call) -> Value {
    let mut arguments = json!({});
    if call.kind == CallKind::Submit {
        arguments = json!({"pid": call.pid, "tid": call.tid, "context": call.job.context});
        match call.hardware().zip(call.queued()) {
            Some((busy, queued)) => {
                arguments["busy_s"] = seconds(busy).into();
                arguments["queued_s"] = seconds(queued).into();
            }
            None if call.job.is_nonblocking => arguments["nonblocking"] = true.into(),
            None => arguments["busy_s"] = "unknown".into(),
        }
    }
    if call.error != 0 {
        arguments["error"] = call.error.into();
    }
    arguments
}
