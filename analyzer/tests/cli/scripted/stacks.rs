//! Scripts stack samples, of which each thread gets up to ten a second.

use tachograph_schema::stacks::{
    Frame, FrameKind, SampleKind, StackBlock, StackBlockBuilder, StackSample, StackSettings,
    ThreadState,
};

pub const SETTINGS: StackSettings =
    StackSettings { native_hz: 10, python_hz: 10, samples_kernel: true };

/// Where a thread was for the last tenth of a second.
#[derive(Clone, Copy)]
pub struct ScriptedSample {
    pid: i32,
    tid: i32,
    /// The frames, outermost first and separated by `;`. A native frame is a symbol of `/bin/app`,
    /// or an address in it such as `0x10`. A Python frame is `FILE:FUNCTION:LINE`.
    stack: &'static str,
    kind: SampleKind,
    state: ThreadState,
    thread_name: Option<&'static str>,
}

pub fn native(pid: i32, tid: i32, stack: &'static str) -> ScriptedSample {
    let (kind, state) = (SampleKind::Native, ThreadState::Running);
    ScriptedSample { pid, tid, stack, kind, state, thread_name: None }
}

pub fn python(pid: i32, tid: i32, stack: &'static str) -> ScriptedSample {
    ScriptedSample { kind: SampleKind::Python, ..native(pid, tid, stack) }
}

impl ScriptedSample {
    pub fn blocked(self) -> Self {
        ScriptedSample { state: ThreadState::Blocked, ..self }
    }

    pub fn named(self, name: &'static str) -> Self {
        ScriptedSample { thread_name: Some(name), ..self }
    }
}

pub fn block(samples: &[ScriptedSample], time_us: i64) -> StackBlock {
    let mut block = StackBlockBuilder::default();
    for &ScriptedSample { pid, tid, stack, kind, state, thread_name } in samples {
        let frames = Vec::from_iter(stack.rsplit(';').map(|text| frame(&mut block, kind, text)));
        let (stack, weight_us, holds_gil) = (block.stack(&frames, true), 100_000, false);
        block.sample(StackSample { time_us, pid, tid, stack, weight_us, kind, state, holds_gil });
        thread_name.inspect(|name| block.thread_name(pid, tid, name.as_bytes()));
    }
    block.take()
}

fn frame(block: &mut StackBlockBuilder, kind: SampleKind, text: &str) -> u32 {
    let (kind, path, name, location) = match (kind, text.strip_prefix("0x")) {
        (SampleKind::Native, None) => (FrameKind::Native, "/bin/app", text, 0),
        (SampleKind::Native, Some(hex)) => {
            (FrameKind::Native, "/bin/app", "", u64::from_str_radix(hex, 16).unwrap())
        }
        (SampleKind::Python, _) => {
            let [path, name, line] = text.split(':').collect::<Vec<_>>()[..] else {
                panic!("{text} is not a Python frame")
            };
            (FrameKind::Python, path, name, line.parse().unwrap())
        }
    };
    let (module, function) = (block.module(path.as_bytes(), b""), block.function(name.as_bytes()));
    block.frame(Frame { kind, module, function, location })
}
