//! What a rule has to say.

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use crate::analysis::derived::round_decimals;
use crate::load::{Span, seconds};

/// In the order in which findings are listed: what ended the run, then what slowed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Killed,
    Throttled,
    ClockLow,
    CpuStarved,
    Paging,
    CpuBound,
    LittleCore,
    NpuOneCore,
    MemoryGrowth,
    DataLoss,
}

impl Kind {
    pub const ALL: [Kind; 10] = [
        Kind::Killed,
        Kind::Throttled,
        Kind::ClockLow,
        Kind::CpuStarved,
        Kind::Paging,
        Kind::CpuBound,
        Kind::LittleCore,
        Kind::NpuOneCore,
        Kind::MemoryGrowth,
        Kind::DataLoss,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Kind::Killed => "killed",
            Kind::Throttled => "throttled",
            Kind::ClockLow => "clock_low",
            Kind::CpuStarved => "cpu_starved",
            Kind::Paging => "paging",
            Kind::CpuBound => "cpu_bound",
            Kind::LittleCore => "little_core",
            Kind::NpuOneCore => "npu_one_core",
            Kind::MemoryGrowth => "memory_growth",
            Kind::DataLoss => "data_loss",
        }
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct Finding {
    #[schemars(with = "String")]
    pub kind: Kind,
    /// From the first sign of it to the last. It need not have lasted all the time between.
    pub from_s: f64,
    pub to_s: f64,
    /// What happened. It holds names from the capture, so it must be escaped like them.
    pub text: String,
    /// What to try next.
    pub advice: String,
    /// The clock, thread, process or class of memory that the numbers are about.
    pub subject: Option<String>,
    /// With units in the keys. One that is not known is left out.
    pub numbers: IndexMap<&'static str, f64>,
}

impl Finding {
    pub(super) fn new(kind: Kind, span: Span, text: String, advice: impl Into<String>) -> Self {
        let (from_s, to_s) = (seconds(span.from), seconds(span.to));
        let (advice, numbers) = (advice.into(), IndexMap::new());
        Finding { kind, from_s, to_s, text, advice, subject: None, numbers }
    }

    pub(super) fn about(self, subject: impl Into<Option<String>>) -> Self {
        Finding { subject: subject.into(), ..self }
    }

    pub(super) fn with(mut self, key: &'static str, number: impl Into<Option<f64>>) -> Self {
        let number = number.into().filter(|number| number.is_finite());
        self.numbers.extend(number.map(|number| (key, round_decimals(number))));
        self
    }
}
