//! The definition of a rule, and its possible outcomes.

use indexmap::IndexMap;
use tachograph_schema::catalogue::{EntityKind, Metric, entity, metric};

use super::evidence::{Evidence, complete_jobs};
use super::wording::duration;
use crate::analysis::derived::round_decimals;
use crate::load::{Micros, Recording, Span};

/// Everything about one kind of finding.
pub struct Rule {
    /// What the finding means, in one line.
    pub summary: &'static str,
    /// The rule's section of `docs/reference/findings.md`, in Markdown. It states every threshold.
    pub description: &'static str,
    /// The keys that a finding's `numbers` may have.
    pub numbers: &'static [&'static str],
    /// The data that it takes to rule the problem out.
    pub requires: &'static [Requirement],
    /// The length of window that it takes to rule the problem out.
    pub min_duration: Micros,
    pub(super) evaluate: fn(&Evidence) -> Outcome,
}

impl Rule {
    /// The requirements are checked last, because partial data can prove that a problem is present
    /// even though it cannot prove that it is absent.
    pub(super) fn apply(&self, evidence: &Evidence) -> Outcome {
        let (recording, outcome) = (evidence.recording, (self.evaluate)(evidence));
        if let Outcome::Found(detection) = &outcome {
            let unlisted = detection.numbers.keys().find(|key| !self.numbers.contains(key));
            debug_assert_eq!(unlisted, None, "the rule's `numbers` must list every key");
            outcome
        } else if let Some(unmet) = self.requires.iter().find(|it| !it.is_met(recording)) {
            Outcome::NotEvaluated(format!("has no {}", unmet.name()))
        } else if recording.window.length() < self.min_duration {
            Outcome::too_short(self.min_duration)
        } else {
            outcome
        }
    }
}

/// Data that a rule needs. The text names that data, and completes "the run has no".
pub enum Requirement {
    /// At least one of these metrics was read.
    AnyMetric(&'static str, &'static [(EntityKind, Metric)]),
    /// The function returns true.
    Condition(&'static str, fn(&Recording) -> bool),
}

impl Requirement {
    pub const PROCESSES: Self =
        Self::Condition("processes", |recording| recording.entity(entity::PROCESS).is_some());
    pub const NPU_LOAD: Self = Self::Condition("NPU load", |recording| {
        let mut cores = recording.entities_of(entity::NPU_CORE);
        complete_jobs(recording).is_some() || cores.any(|core| core.stats(metric::LOAD).is_some())
    });
    pub const NPU_JOB_TIMES: Self =
        Self::Condition("times of NPU jobs", |recording| complete_jobs(recording).is_some());

    pub fn name(&self) -> &'static str {
        let (Self::AnyMetric(name, _) | Self::Condition(name, _)) = self;
        name
    }

    fn is_met(&self, recording: &Recording) -> bool {
        match self {
            Self::AnyMetric(_, metrics) => metrics.iter().any(|&(kind, metric)| {
                recording.entities_of(kind).any(|entity| entity.stats(metric).is_some())
            }),
            Self::Condition(_, is_met) => is_met(recording),
        }
    }
}

/// The result of applying a rule to a recording.
pub(super) enum Outcome {
    Found(Detection),
    Clear,
    /// The reason completes a sentence that starts with the run's name.
    NotEvaluated(String),
}

impl Outcome {
    pub fn too_short(min_duration: Micros) -> Self {
        let min_duration = duration(min_duration);
        Outcome::NotEvaluated(format!(
            "has less than the {min_duration} of data that the rule needs"
        ))
    }
}

impl From<Option<Detection>> for Outcome {
    fn from(detection: Option<Detection>) -> Self {
        detection.map_or(Outcome::Clear, Outcome::Found)
    }
}

/// What a rule found. The table adds the kind, which makes it a [`Finding`](super::Finding).
pub(super) struct Detection {
    pub span: Span,
    pub text: String,
    pub advice: String,
    pub subject: Option<String>,
    pub numbers: IndexMap<&'static str, f64>,
}

impl Detection {
    pub fn new(span: Span, text: String, advice: impl Into<String>) -> Self {
        Detection { span, text, advice: advice.into(), subject: None, numbers: IndexMap::new() }
    }

    pub fn subject(self, subject: impl Into<Option<String>>) -> Self {
        Detection { subject: subject.into(), ..self }
    }

    /// Adds a number, unless it is unknown or not finite.
    pub fn number(mut self, key: &'static str, number: impl Into<Option<f64>>) -> Self {
        let number = number.into().filter(|number| number.is_finite());
        self.numbers.extend(number.map(|number| (key, round_decimals(number))));
        self
    }
}
