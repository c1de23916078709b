//! One recording: when each source is sampled, and when chunks are flushed.

use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::Result;
use tachograph_schema::{Attributes, Writer};

use crate::os;
use crate::os::clock::{ClockAnchor, TimeSource};
use crate::os::signals::{ReceivedSignal, SignalFd};
use crate::sink::ChunkSink;
use crate::sources::schedule::IntervalTimer;
use crate::sources::{HelperKind, LiveProcess, Source};

/// The kernel's CPU clocks advance a tick at a time, so samples closer than this show only noise.
const MIN_SAMPLE_GAP_US: i64 = 5_000;
/// The descriptors are polled from an array of this size, so that waiting allocates nothing.
const MAX_SOURCES: usize = 15;

struct ScheduledSource {
    source: Box<dyn Source>,
    /// `None` if the source has no interval.
    timer: Option<IntervalTimer>,
}

pub struct ActiveRecording<C> {
    capture: Writer,
    clock: C,
    start_us: i64,
    anchor: ClockAnchor,
    /// In the order of sampling.
    sources: Vec<ScheduledSource>,
    target_sampled_us: i64,
    /// A buffer that is reused after each sample of the target.
    live_processes: Vec<LiveProcess>,
    sink: ChunkSink,
    flush_us: i64,
    flush_timer: IntervalTimer,
    has_unflushed_data: bool,
}

impl<C: TimeSource> ActiveRecording<C> {
    pub fn new(clock: C, metadata: Attributes, sink: ChunkSink, flush_us: i64) -> Result<Self> {
        let start = clock.read_all();
        let start_us = start.now_us;
        let mut capture = Writer::new(os::random_u64(), start_us, metadata)?;
        Ok(ActiveRecording {
            anchor: ClockAnchor::write(&mut capture, start),
            capture,
            clock,
            start_us,
            sources: Vec::new(),
            target_sampled_us: start_us,
            live_processes: Vec::new(),
            sink,
            flush_us,
            flush_timer: IntervalTimer::new(start_us),
            has_unflushed_data: true,
        })
    }

    pub fn start_us(&self) -> i64 {
        self.start_us
    }

    /// The target is sampled first, and the other sources in the order in which they were added.
    pub fn add(&mut self, source: Box<dyn Source>) {
        assert!(self.sources.len() < MAX_SOURCES, "MAX_SOURCES is too small for the registry");
        let helper = source.helper_pid();
        let index = if source.tracks_target() { 0 } else { self.sources.len() };
        let timer = source.interval_us().map(|_| IntervalTimer::new(self.start_us));
        self.sources.insert(index, ScheduledSource { source, timer });
        if let Some(pid) = helper {
            self.announce_helper(pid, HelperKind::Working);
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = &(dyn Source + 'static)> {
        self.sources.iter().map(|scheduled| &*scheduled.source)
    }

    /// Lets each source write between samples.
    pub fn for_each_source(&mut self, mut visit: impl FnMut(&mut dyn Source, &mut Writer)) {
        self.begin_writing();
        self.sources.iter_mut().for_each(|it| visit(&mut *it.source, &mut self.capture));
    }

    /// Gives access to the capture between samples.
    pub fn capture(&mut self) -> &mut Writer {
        self.begin_writing();
        &mut self.capture
    }

    /// The helpers that the sources have started.
    pub fn helper_pids(&self) -> impl Iterator<Item = u32> {
        self.sources().filter_map(Source::helper_pid)
    }

    pub fn announce_helper(&mut self, pid: u32, kind: HelperKind) {
        self.sources.iter_mut().for_each(|it| it.source.on_helper_started(pid, kind));
    }

    /// If a dead child is the helper of a source, has the source reap it and returns true.
    pub fn reap_helper(&mut self, pid: u32) -> bool {
        let owner = self.sources.iter_mut().find(|it| it.source.helper_pid() == Some(pid));
        owner.map(|it| it.source.reap_helper()).is_some()
    }

    /// Does everything that is due, without blocking. Returns the latest time to call it again.
    pub fn tick(&mut self) -> i64 {
        let wants_extra_sample = self.read_due_input();
        let clocks = self.clock.read_all();
        if !self.anchor.is_accurate(clocks) {
            self.anchor = ClockAnchor::write(self.capture(), clocks);
        }
        for index in 0..self.sources.len() {
            self.sample_if_due(index, clocks.now_us, wants_extra_sample);
            self.sample_off_schedule_if_due(index, clocks.now_us);
        }
        if self.has_unflushed_data
            && (self.flush_timer.fire_if_due(clocks.now_us, self.flush_us)
                || self.capture.is_full())
        {
            self.flush();
        }
        let flush_timer = self.has_unflushed_data.then_some(&self.flush_timer);
        let deadlines = self.timers().chain(flush_timer).map(IntervalTimer::due_us);
        let chosen = self.sources().flat_map(|it| [it.input_due_us(), it.off_schedule_due_us()]);
        deadlines.chain(chosen.flatten()).fold(i64::MAX, i64::min)
    }

    /// Sleeps until `deadline_us`, or until `signals` or the descriptor of a source is readable.
    /// Returns the signal, if one came.
    pub fn wait(&mut self, signals: &SignalFd, deadline_us: i64) -> Option<ReceivedSignal> {
        let timeout_us = deadline_us - self.clock.now_us();
        if self.sources().all(|source| source.descriptor().is_none()) {
            return signals.wait(timeout_us);
        }
        let mut descriptors = [None; 1 + MAX_SOURCES];
        descriptors[0] = Some(signals.as_fd());
        for (slot, source) in descriptors[1..].iter_mut().zip(self.sources()) {
            *slot = source.descriptor();
        }
        let [has_signal, readable @ ..] = os::wait_readable(descriptors, timeout_us);
        for (scheduled, is_readable) in self.sources.iter_mut().zip(readable) {
            if is_readable {
                scheduled.source.on_readable(self.clock.now_us());
            }
        }
        has_signal.then(|| signals.read()).flatten()
    }

    /// The source that tracks the target comes first, if there is one.
    pub fn has_target_exited(&self) -> bool {
        self.sources().next().is_some_and(Source::has_target_exited)
    }

    pub fn has_output_failed(&self) -> bool {
        self.sink.has_failed()
    }

    /// Takes the last samples and ends the capture. Returns the sink, which may still be storing
    /// it, and the sources that a launched command still uses.
    pub fn finish(mut self, reason: &str) -> (ChunkSink, Vec<Box<dyn Source>>) {
        self.begin_writing();
        for scheduled in &mut self.sources {
            scheduled.source.close_input(&mut self.capture, self.clock.now_us());
        }
        for index in 0..self.sources.len() {
            let now_us = self.clock.now_us();
            self.sources[index].source.finish(&mut self.capture, now_us);
            if self.sources[index].source.tracks_target() {
                self.share_live_processes(index, now_us, true);
            }
        }
        self.drain_backlogs();
        if self.sink.needs_segment(&self.capture) {
            self.flush();
        }
        self.begin_writing();
        let now_us = self.complete_chunk();
        self.capture.event(now_us, "end", None, Attributes::new().with("reason", reason));
        self.sink.finish(&mut self.capture, now_us);
        let sources = self.sources.into_iter().map(|scheduled| scheduled.source);
        (self.sink, sources.filter(|source| source.is_used_by_command()).collect())
    }

    fn sample_if_due(&mut self, index: usize, wake_us: i64, wants_extra_sample: bool) {
        let ScheduledSource { source, timer } = &mut self.sources[index];
        // Most wake-ups concern one source, so the others' code is not even called.
        let is_relevant =
            |timer: &&mut IntervalTimer| wants_extra_sample || timer.due_us() <= wake_us;
        let Some(timer) = timer.as_mut().filter(is_relevant) else { return };
        let Some(interval_us) = source.interval_us() else { return };
        let is_target = source.tracks_target();
        if is_target && wants_extra_sample {
            source.on_phase_boundary();
        }
        let gap_us = (wake_us - self.target_sampled_us).min(timer.due_us() - wake_us);
        let is_extra = is_target && wants_extra_sample && gap_us >= MIN_SAMPLE_GAP_US;
        if !timer.fire_if_due(wake_us, interval_us) && !is_extra {
            return;
        }
        self.begin_writing();
        let now_us = if is_target { wake_us } else { self.clock.now_us() };
        self.sources[index].source.sample(&mut self.capture, now_us);
        if is_target {
            self.target_sampled_us = now_us;
            self.share_live_processes(index, now_us, false);
        }
    }

    fn sample_off_schedule_if_due(&mut self, index: usize, wake_us: i64) {
        if self.sources[index].source.off_schedule_due_us().is_some_and(|due_us| due_us <= wake_us)
        {
            self.begin_writing();
            self.sources[index].source.sample_off_schedule(&mut self.capture, wake_us);
        }
    }

    /// Shows every source the processes that the source at `index` has just sampled.
    fn share_live_processes(&mut self, index: usize, now_us: i64, is_last: bool) {
        self.live_processes.clear();
        self.sources[index].source.list_live_processes(&mut self.live_processes);
        for ScheduledSource { source, .. } in &mut self.sources {
            source.observe_processes(&mut self.capture, &self.live_processes, now_us, is_last);
        }
    }

    /// Returns whether any source asked for an extra sample of the target.
    fn read_due_input(&mut self) -> bool {
        let mut wants_extra_sample = false;
        for index in 0..self.sources.len() {
            let source = &mut self.sources[index].source;
            let Some(due_us) = source.input_due_us() else { continue };
            let now_us = self.clock.now_us();
            if now_us < due_us || (self.sink.is_backed_up() && source.postpone_input(now_us)) {
                continue;
            }
            self.begin_writing();
            wants_extra_sample |= self.sources[index].source.read_input(&mut self.capture, now_us);
        }
        wants_extra_sample
    }

    fn drain_backlogs(&mut self) {
        while let Some(due_us) =
            self.sources().filter(|it| it.has_backlog()).filter_map(Source::input_due_us).min()
        {
            std::thread::sleep(Duration::from_micros((due_us - self.clock.now_us()).max(0) as u64));
            self.read_due_input();
            if self.capture.is_full() {
                self.flush();
            }
        }
    }

    fn timers(&self) -> impl Iterator<Item = &IntervalTimer> {
        self.sources.iter().filter_map(|scheduled| scheduled.timer.as_ref())
    }

    /// Must be called before any write, because only an empty chunk can start a new segment.
    fn begin_writing(&mut self) {
        if std::mem::replace(&mut self.has_unflushed_data, true) {
            return;
        }
        if self.sink.needs_segment(&self.capture) {
            self.capture.end_segment();
        }
        if self.capture.starts_segment() {
            for scheduled in &mut self.sources {
                scheduled.source.restate(&mut self.capture, self.clock.now_us());
            }
        }
    }

    fn flush(&mut self) {
        let now_us = self.complete_chunk();
        self.sink.flush(&mut self.capture, now_us);
        self.has_unflushed_data = false;
    }

    /// Writes what every chunk ends with, and returns the time at which to seal it.
    fn complete_chunk(&mut self) -> i64 {
        let clocks = self.clock.read_all();
        if self.capture.starts_segment() || !self.anchor.is_accurate(clocks) {
            self.anchor = ClockAnchor::write(&mut self.capture, clocks);
        }
        // The first timer is the target's, or the system's if there is no target.
        let missed_samples = self.timers().next().map_or(0, |timer| timer.missed);
        // The order is reversed so that the recorder's cost, which is added first, is read last.
        for scheduled in self.sources.iter_mut().rev() {
            scheduled.source.before_seal(&mut self.capture, clocks.now_us, missed_samples);
        }
        clocks.now_us
    }
}

#[cfg(test)]
mod tests;
