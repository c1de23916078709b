//! Writes trace events as JSON, one on each line.

use std::io::{self, Write};

use serde_json::{Value, json};
use tachograph_schema::{Attributes, Value as Stored};

use super::size::TraceSize;
use crate::format::text::{decode, printable};
use crate::load::{Micros, Span};

/// Distinguishes a generated trace from a file of the user's.
pub const SIGNATURE: &str = r#""otherData":{"generator":"tacho trace""#;

/// Converts attributes to an event's arguments. The items of a list are separated by spaces.
pub fn args(attributes: &Attributes) -> Value {
    let value = |stored: &Stored| match stored {
        Stored::Int(number) => json!(number),
        Stored::Bytes(text) => json!(printable(decode(text).replace('\0', " ").trim_end())),
    };
    attributes.iter().map(|(name, stored)| (printable(name), value(stored))).collect()
}

/// The constant start of a counter's events. It is formatted once, because these make up most of a
/// trace.
pub struct CounterPrefix(String);

impl CounterPrefix {
    /// Viewers show the argument's key after the counter's name, so the unit is used as the key.
    pub fn new(pid: i64, name: &str, unit: &str) -> Self {
        let (name, unit) = (json!(name), json!(unit));
        CounterPrefix(format!(r#"{{"ph":"C","pid":{pid},"name":{name},"args":{{{unit}:"#))
    }
}

/// The ids of a thread's track.
#[derive(Clone, Copy)]
pub struct TrackId {
    pub pid: i64,
    pub tid: i64,
}

/// A track of a process on which async slices nest.
#[derive(Clone, Copy)]
pub struct AsyncTrack {
    pid: i64,
    id: u64,
}

impl AsyncTrack {
    fn id2(self) -> Value {
        json!({"local": format!("{:#x}", self.id)})
    }
}

pub struct EventWriter<'a> {
    out: &'a mut dyn Write,
    line: Vec<u8>,
    pub size: TraceSize,
    span_count: u64,
}

impl<'a> EventWriter<'a> {
    pub fn start(out: &'a mut dyn Write, metadata: &Value) -> io::Result<Self> {
        write!(out, r#"{{"displayTimeUnit":"ms",{SIGNATURE}"#)?;
        for (name, value) in metadata.as_object().into_iter().flatten() {
            write!(out, ",{}:{value}", json!(name))?;
        }
        write!(out, r#"}},"traceEvents":["#)?;
        Ok(EventWriter { out, line: b"\n".to_vec(), size: TraceSize::default(), span_count: 0 })
    }

    pub fn finish(self) -> io::Result<TraceSize> {
        self.out.write_all(b"\n]}\n")?;
        Ok(self.size)
    }

    pub fn counter(&mut self, prefix: &CounterPrefix, time: Micros, value: f64) -> io::Result<()> {
        self.line.extend_from_slice(prefix.0.as_bytes());
        serde_json::to_writer(&mut self.line, &value)?;
        self.line.extend_from_slice(br#"},"ts":"#);
        serde_json::to_writer(&mut self.line, &time)?;
        self.line.push(b'}');
        self.end_line()
    }

    pub fn name_process(&mut self, pid: i64, name: &str) -> io::Result<()> {
        self.write(json!({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": name}}))
    }

    /// Viewers show a label beside the process's name.
    pub fn label_process(&mut self, pid: i64, label: &str) -> io::Result<()> {
        self.write(
            json!({"ph": "M", "pid": pid, "name": "process_labels", "args": {"labels": label}}),
        )
    }

    pub fn name_thread(&mut self, pid: i64, tid: i64, name: &str) -> io::Result<()> {
        self.write(json!({
            "ph": "M", "pid": pid, "tid": tid, "name": "thread_name", "args": {"name": name},
        }))
    }

    /// Writes a slice on a thread's track, where it must not partly overlap another slice.
    pub fn slice(
        &mut self,
        pid: i64,
        tid: i64,
        name: &str,
        span: Span,
        args: &Value,
    ) -> io::Result<()> {
        self.write(json!({
            "ph": "X", "pid": pid, "tid": tid, "name": name, "ts": span.from, "dur": span.length(),
            "args": args,
        }))
    }

    /// Like [`slice`](Self::slice), with a category.
    pub fn slice_in(
        &mut self,
        track: TrackId,
        category: &str,
        name: &str,
        span: Span,
        args: &Value,
    ) -> io::Result<()> {
        self.write(json!({
            "ph": "X", "pid": track.pid, "tid": track.tid, "name": name, "cat": category,
            "ts": span.from, "dur": span.length(), "args": args,
        }))
    }

    /// Draws an arrow from one slice to another that starts no earlier. Each end of an arrow binds
    /// to the slice that encloses its time, so those times are just inside the slices.
    pub fn flow(&mut self, from: (TrackId, Span), to: (TrackId, Span)) -> io::Result<()> {
        self.span_count += 1;
        let start = (from.1.from + 1).min(from.1.from.midpoint(from.1.to));
        let end = to.1.from.midpoint(to.1.to).max(start);
        for (phase, track, time) in [("s", from.0, start), ("f", to.0, end)] {
            self.write(json!({
                "ph": phase, "pid": track.pid, "tid": track.tid, "name": "submit", "cat": "flow",
                "id": self.span_count, "ts": time, "bp": "e",
            }))?;
        }
        Ok(())
    }

    /// Writes a slice on the process's track of that name. It uses async events, because Perfetto
    /// drops an ordinary slice that partly overlaps another.
    pub fn span(&mut self, pid: i64, name: &str, span: Span, args: &Value) -> io::Result<()> {
        let track = self.open_track(pid, name, span.from, args)?;
        self.close_span(track, name, span.to)
    }

    /// Starts a slice in which others can be nested. [`close_span`](Self::close_span) ends it.
    pub fn open_track(
        &mut self,
        pid: i64,
        name: &str,
        from: Micros,
        args: &Value,
    ) -> io::Result<AsyncTrack> {
        self.span_count += 1;
        let track = AsyncTrack { pid, id: self.span_count };
        self.open_span(track, name, from, args).map(|()| track)
    }

    pub fn nested_span(
        &mut self,
        track: AsyncTrack,
        name: &str,
        span: Span,
        args: &Value,
    ) -> io::Result<()> {
        self.open_span(track, name, span.from, args)?;
        self.close_span(track, name, span.to)
    }

    pub fn close_span(&mut self, track: AsyncTrack, name: &str, to: Micros) -> io::Result<()> {
        self.write(json!({
            "ph": "e", "pid": track.pid, "name": name, "cat": "span", "id2": track.id2(), "ts": to,
        }))
    }

    fn open_span(
        &mut self,
        track: AsyncTrack,
        name: &str,
        from: Micros,
        args: &Value,
    ) -> io::Result<()> {
        self.write(json!({
            "ph": "b", "pid": track.pid, "name": name, "cat": "span", "id2": track.id2(), "ts": from,
            "args": args,
        }))
    }

    pub fn instant(&mut self, pid: i64, name: &str, time: Micros, args: &Value) -> io::Result<()> {
        self.write(json!({"ph": "i", "s": "p", "pid": pid, "name": name, "ts": time, "args": args}))
    }

    fn write(&mut self, event: Value) -> io::Result<()> {
        serde_json::to_writer(&mut self.line, &event)?;
        self.end_line()
    }

    fn end_line(&mut self) -> io::Result<()> {
        self.out.write_all(&self.line)?;
        self.size.bytes += self.line.len() as u64;
        self.line.clear();
        self.line.extend_from_slice(b",\n");
        Ok(())
    }
}
