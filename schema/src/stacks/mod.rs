//! Sampled call stacks, as `tacho-stacks` sends them to the recorder and as a capture stores them.
//!
//! Samples refer to stacks, stacks to frames, and frames to modules and function names. Each is
//! stored once, and referred to by its index in a [`StackBlock`].

#[cfg(feature = "internal-writer")]
mod builder;
pub(crate) mod decode;
#[cfg(feature = "internal-writer")]
pub(crate) mod encode;
#[cfg(feature = "internal-writer")]
pub mod protocol;

#[cfg(feature = "internal-writer")]
pub use self::builder::StackBlockBuilder;

/// The maximum number of frames in a stack, including a [`FrameKind::Truncated`] frame.
pub const MAX_STACK_DEPTH: usize = 1024;
/// The maximum length of a path, a build id, a function name or a thread name.
pub const MAX_NAME_BYTES: usize = 4096;

/// The `source` of a `missing` entity while no stacks at all are sampled.
pub const SOURCE_STACKS: &str = "stacks";
/// The `source` of a `missing` entity that concerns only native stacks.
pub const SOURCE_NATIVE_STACKS: &str = "native_stacks";
/// The `source` of a `missing` entity that concerns only Python stacks.
pub const SOURCE_PYTHON_STACKS: &str = "python_stacks";

/// The stack samples of one segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SegmentStacks {
    /// The settings at the end of the segment.
    pub settings: StackSettings,
    /// The samples and their tables. The indexes mean nothing in another segment.
    pub block: StackBlock,
}

/// How stacks are sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StackSettings {
    /// Native samples per second of CPU time, or 0 if native stacks are not sampled.
    pub native_hz: u32,
    /// Python samples per second of wall time, or 0 if Python stacks are not sampled.
    pub python_hz: u32,
    /// Whether native samples are also taken while a thread runs in the kernel.
    pub samples_kernel: bool,
}

/// Samples, with the tables that they refer to. In a decoded block every index is valid.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StackBlock {
    /// Executables, libraries and Python files.
    pub modules: Vec<Module>,
    /// Function names, not demangled. An address in no symbol has the empty name.
    pub functions: Vec<Box<[u8]>>,
    /// Places in code.
    pub frames: Vec<Frame>,
    /// Call stacks. A stack's parent always comes before it.
    pub stacks: Vec<Stack>,
    /// The samples in the order they were written, which need not be the order of their times.
    pub samples: Vec<StackSample>,
    /// The names that Python gives its threads. A later name replaces an earlier one.
    pub thread_names: Vec<PythonThreadName>,
    /// Samples that were due but were not stored.
    pub losses: Vec<LostSamples>,
}

impl StackBlock {
    /// The indexes of a stack's frames, from the innermost to the outermost.
    pub fn frames_of(&self, stack: u32) -> impl Iterator<Item = u32> {
        let at = |index: u32| self.stacks[index as usize];
        std::iter::successors(Some(at(stack)), move |stack| stack.parent.map(at))
            .map(|stack| stack.frame)
    }
}

/// A file that holds code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Module {
    /// The path as the target sees it. It is empty for frames that belong to no file.
    pub path: Box<[u8]>,
    /// The raw bytes of the GNU build id. It is empty if the file has none.
    pub build_id: Box<[u8]>,
}

/// A place in code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// What kind of code it is.
    pub kind: FrameKind,
    /// An index into [`StackBlock::modules`].
    pub module: u32,
    /// An index into [`StackBlock::functions`].
    pub function: u32,
    /// For native code, a virtual address of the ELF file that lies within the instruction. In a
    /// caller that is the return address minus one. For Python it is the line, and otherwise 0.
    pub location: u64,
}

/// The kinds of frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameKind {
    /// Machine code in a module.
    Native,
    /// A Python function.
    Python,
    /// The kernel, as the innermost frame of a thread that was running in it.
    Kernel,
    /// Machine code in no module, such as the output of a JIT compiler.
    Unknown,
    /// The outermost frame of a stack whose real outer frames are not known.
    Truncated,
}

/// A frame, and the stack that called it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stack {
    /// An index into [`StackBlock::stacks`], or `None` for the outermost frame.
    pub parent: Option<u32>,
    /// An index into [`StackBlock::frames`].
    pub frame: u32,
}

/// The stack of one thread at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackSample {
    /// The time on the monotonic clock.
    pub time_us: i64,
    /// The process.
    pub pid: i32,
    /// The thread. If Python does not give the kernel's id, this is 0, or a negative number
    /// that identifies the thread within its process.
    pub tid: i32,
    /// An index into [`StackBlock::stacks`].
    pub stack: u32,
    /// The time that the sample stands for: CPU time if it is native, and wall time for Python.
    pub weight_us: u32,
    /// Which sampler took it.
    pub kind: SampleKind,
    /// What the thread was doing for that time. A native sample is always running.
    pub state: ThreadState,
    /// Whether the thread held Python's global interpreter lock.
    pub holds_gil: bool,
}

/// What a sampled thread was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ThreadState {
    /// It was using a core.
    Running,
    /// It was ready to run, but used no CPU time. That is mostly time on a run queue.
    Runnable,
    /// It was waiting for something other than a core.
    Blocked,
}

/// The two samplers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SampleKind {
    /// Perf events, unwound through machine code.
    Native,
    /// The frames of a Python interpreter.
    Python,
}

/// The name that Python's `threading` module gives a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PythonThreadName {
    /// The process.
    pub pid: i32,
    /// The thread, as in [`StackSample::tid`].
    pub tid: i32,
    /// The name.
    pub name: Box<[u8]>,
}

/// A number of samples that were lost at about one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LostSamples {
    /// The time on the monotonic clock.
    pub time_us: i64,
    /// Which sampler lost them.
    pub kind: SampleKind,
    /// How many were lost.
    pub count: u32,
}
