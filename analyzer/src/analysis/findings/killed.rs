//! The target died of a signal.

use super::{Finding, Kind};
use crate::load::{Recording, Span};
use crate::render::units;

pub fn find(recording: &Recording) -> Option<Finding> {
    let exit = recording.events("exit").next()?;
    let signal = exit.attributes.int("signal")?;
    let text = format!("The command died of {}.", units::signal(signal));
    let advice = "See what the kernel logged at that time, with dmesg.";
    let finding = Finding::new(Kind::Killed, Span::new(exit.time_us, exit.time_us), text, advice);
    Some(finding.about(recording.root().map(|root| root.name())).with("signal", signal as f64))
}
