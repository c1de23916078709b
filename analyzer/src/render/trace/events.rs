//! The JSON of trace events, one to a line.

use std::io::{self, Write};

use serde_json::{Value, json};
use tachograph_schema::{Attributes, Value as Stored};

use crate::format::text::{decode, printable};
use crate::load::{Micros, Span};

/// Attributes as an event's arguments. The items of a list are set apart by spaces.
pub fn args(attributes: &Attributes) -> Value {
    let value = |stored: &Stored| match stored {
        Stored::Int(number) => json!(number),
        Stored::Bytes(text) => json!(printable(decode(text).replace('\0', " ").trim_end())),
    };
    attributes.iter().map(|(name, stored)| (printable(name), value(stored))).collect()
}

/// All of a counter's event that is the same each time. Most of a trace is these.
pub struct CounterHead(String);

impl CounterHead {
    /// Viewers show the one argument's key after the name, so that is where the unit goes.
    pub fn new(pid: i64, name: &str, unit: &str) -> Self {
        let (name, unit) = (json!(name), json!(unit));
        CounterHead(format!(r#"{{"ph":"C","pid":{pid},"name":{name},"args":{{{unit}:"#))
    }
}

pub struct Events<'a> {
    out: &'a mut dyn Write,
    line: Vec<u8>,
    bytes: u64,
    spans: u64,
}

impl<'a> Events<'a> {
    pub fn start(out: &'a mut dyn Write, metadata: &Value) -> io::Result<Self> {
        write!(out, r#"{{"displayTimeUnit":"ms","otherData":{metadata},"traceEvents":["#)?;
        Ok(Events { out, line: b"\n".to_vec(), bytes: 0, spans: 0 })
    }

    pub fn finish(self) -> io::Result<u64> {
        self.out.write_all(b"\n]}\n")?;
        Ok(self.bytes)
    }

    pub fn counter(&mut self, head: &CounterHead, time: Micros, value: f64) -> io::Result<()> {
        self.line.extend_from_slice(head.0.as_bytes());
        serde_json::to_writer(&mut self.line, &value)?;
        self.line.extend_from_slice(br#"},"ts":"#);
        serde_json::to_writer(&mut self.line, &time)?;
        self.line.push(b'}');
        self.end_line()
    }

    pub fn name_process(&mut self, pid: i64, name: &str) -> io::Result<()> {
        self.put(json!({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": name}}))
    }

    pub fn name_thread(&mut self, pid: i64, tid: i64, name: &str) -> io::Result<()> {
        self.put(json!({
            "ph": "M", "pid": pid, "tid": tid, "name": "thread_name", "args": {"name": name},
        }))
    }

    /// On a thread's track, where it must not partly overlap another.
    pub fn slice(
        &mut self,
        pid: i64,
        tid: i64,
        name: &str,
        span: Span,
        args: &Value,
    ) -> io::Result<()> {
        self.put(json!({
            "ph": "X", "pid": pid, "tid": tid, "name": name, "ts": span.from, "dur": span.length(),
            "args": args,
        }))
    }

    /// A slice on the track of that name in a process. These are async events, since Perfetto
    /// drops a plain slice that partly overlaps another.
    pub fn span(&mut self, pid: i64, name: &str, span: Span, args: &Value) -> io::Result<()> {
        self.spans += 1;
        let id = json!({"local": format!("{:#x}", self.spans)});
        self.put(json!({
            "ph": "b", "pid": pid, "name": name, "cat": "span", "id2": id, "ts": span.from,
            "args": args,
        }))?;
        self.put(json!({
            "ph": "e", "pid": pid, "name": name, "cat": "span", "id2": id, "ts": span.to,
        }))
    }

    pub fn instant(&mut self, pid: i64, name: &str, time: Micros, args: &Value) -> io::Result<()> {
        self.put(json!({"ph": "i", "s": "p", "pid": pid, "name": name, "ts": time, "args": args}))
    }

    fn put(&mut self, event: Value) -> io::Result<()> {
        serde_json::to_writer(&mut self.line, &event)?;
        self.end_line()
    }

    fn end_line(&mut self) -> io::Result<()> {
        self.out.write_all(&self.line)?;
        self.bytes += self.line.len() as u64;
        self.line.clear();
        self.line.extend_from_slice(b",\n");
        Ok(())
    }
}
