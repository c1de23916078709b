//! How the target of a run ended. All of the recording counts, whatever part is being judged.

use tachograph_schema::catalogue::{Metric, entity};

use crate::analysis::findings;
use crate::analysis::summary::run::ExitSummary;
use crate::format::units;
use crate::load::{Entity, Measurements};

pub enum Ending {
    /// It exited with status 0, or was not meant to end while it was recorded.
    Sound,
    /// How, in words that follow "the target".
    Failed(String),
    /// It ended, and its status could not be read.
    Unknown,
    /// The recording ended before the command that it launched.
    Outlived,
    NeverSeen,
}

impl Ending {
    /// The only tracks that [`of_watched`](Self::of_watched) looks at.
    pub const METRICS: [Metric; 4] = findings::KILLED_METRICS;

    pub fn of_launched(exit: &ExitSummary) -> Ending {
        Ending::of_status(exit.code, exit.signal).unwrap_or(Ending::Outlived)
    }

    /// Only a parent is told an exit status. Others must catch the zombie, or find other traces.
    pub fn of_watched(whole: &Measurements) -> Ending {
        if whole.entity(entity::TREE).is_some() && whole.entity(entity::PROCESS).is_none() {
            return Ending::NeverSeen;
        }
        let is_ended_target = |it: &&Entity| it.ended && it.is_root();
        let mut ending = Ending::Sound;
        for Entity { attributes, .. } in whole.entities_of(entity::PROCESS).filter(is_ended_target)
        {
            match Ending::of_status(attributes.int("exit_code"), attributes.int("signal")) {
                Some(failed @ Ending::Failed(_)) => return failed,
                Some(_) => {}
                None => ending = Ending::Unknown,
            }
        }
        findings::killed(whole).map_or(ending, |_| Ending::Failed("was killed".to_owned()))
    }

    fn of_status(code: Option<i64>, signal: Option<i64>) -> Option<Ending> {
        Some(match (code, signal) {
            (_, Some(signal)) => Ending::Failed(format!("was killed by {}", units::signal(signal))),
            (Some(0), None) => Ending::Sound,
            (code, None) => Ending::Failed(format!("exited with status {}", code?)),
        })
    }

    /// What is wrong with it, where the run's figures are good all the same.
    pub fn trouble(&self) -> Option<String> {
        match self {
            Ending::Failed(how) => Some(format!("the target {how}")),
            Ending::Unknown => Some(UNKNOWN.to_owned()),
            _ => None,
        }
    }

    /// Why the run's figures are not those of all that the target did.
    pub fn doubt(&self) -> Option<&'static str> {
        match self {
            Ending::Outlived => {
                Some("the recording ended before the command did, which may have failed")
            }
            Ending::NeverSeen => Some("no process of the target was ever seen"),
            _ => None,
        }
    }
}

const UNKNOWN: &str = "the target ended with a status that could not be read, so it may have \
                       crashed (launch it with tacho-record, or stop recording before it ends)";
