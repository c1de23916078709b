//! Findings explain why a run was slow, or why it ended.
//!
//! To add one, write a file that defines a [`Rule`] named `RULE` (`npu_one_core.rs` is the smallest
//! example), and add a row to `rules!` below. The summary, `diff`, `check --forbid` and
//! `docs/reference/findings.md` all follow from that table.
//!
//! Most rules collect the times at which their symptom was present, and report it only if it was
//! [sustained](evidence::TimeSteps::is_sustained). A rule gives at most one finding, however many
//! clocks or threads show the symptom.

mod evidence;
#[cfg(test)]
mod reference;
mod rule;
mod wording;

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use self::evidence::Evidence;
pub use self::killed::{METRICS as KILLED_METRICS, was_killed};
use self::rule::{Detection, Outcome};
pub use self::rule::{Requirement, Rule};
use crate::load::{DataLoss, Recording, Span, micros, seconds};

macro_rules! rules {
    ($($variant:ident($module:ident),)*) => {
        $(mod $module;)*

        /// A kind of finding. Its name is that of its rule's file.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum FindingKind {
            $($variant,)*
        }

        impl FindingKind {
            pub const ALL: [FindingKind; [$(stringify!($module)),*].len()] = [$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($module),)*
                }
            }

            pub fn rule(self) -> &'static Rule {
                match self {
                    $(Self::$variant => &$module::RULE,)*
                }
            }
        }
    };
}

// Findings are listed in this order: what ended the run, and then what slowed it.
rules! {
    Killed(killed),
    NpuErrors(npu_errors),
    Throttled(throttled),
    ClockLow(clock_low),
    CpuStarved(cpu_starved),
    Paging(paging),
    IoBound(io_bound),
    CpuBound(cpu_bound),
    LittleCore(little_core),
    NpuSerial(npu_serial),
    NpuQueueing(npu_queueing),
    NpuOneCore(npu_one_core),
    Slowdown(slowdown),
    MemoryGrowth(memory_growth),
    DmaBufGrowth(dma_buf_growth),
    FdGrowth(fd_growth),
    DataLoss(data_loss),
}

impl Serialize for FindingKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// A problem that was detected in a run.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct Finding {
    #[schemars(with = "String")]
    pub kind: FindingKind,
    /// When the symptom was first and last seen. It may have been absent in between.
    pub from_s: f64,
    pub to_s: f64,
    /// What happened. The text contains names from the capture, so it must be escaped like them.
    pub text: String,
    /// What to try next.
    pub advice: String,
    /// The clock, thread, process, phase, count or class of memory that the numbers are about.
    pub subject: Option<String>,
    /// The keys include the units. An unknown number is left out.
    pub numbers: IndexMap<&'static str, f64>,
}

impl Finding {
    fn new(kind: FindingKind, detection: Detection) -> Self {
        let Detection { span, text, advice, subject, numbers } = detection;
        let (from_s, to_s) = (seconds(span.from), seconds(span.to));
        Finding { kind, from_s, to_s, text, advice, subject, numbers }
    }

    pub fn span(&self) -> Span {
        Span::new(micros(self.from_s), micros(self.to_s))
    }
}

/// The results of all rules, in the order of the table.
#[derive(Default)]
pub struct RuleResults {
    pub findings: Vec<Finding>,
    /// The kinds that could not be ruled out. Each reason completes a sentence that starts with the
    /// run's name.
    pub not_evaluated: IndexMap<FindingKind, String>,
}

pub fn evaluate_rules(recording: &Recording, losses: &[DataLoss]) -> RuleResults {
    let evidence = Evidence::new(recording, losses);
    let mut results = RuleResults::default();
    for kind in FindingKind::ALL {
        match kind.rule().apply(&evidence) {
            Outcome::Found(detection) => results.findings.push(Finding::new(kind, detection)),
            Outcome::Clear => {}
            Outcome::NotEvaluated(reason) => drop(results.not_evaluated.insert(kind, reason)),
        }
    }
    results
}
