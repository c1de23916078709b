//! Loads the stacks of a recording as a profile, or says why there are none.

use anyhow::{Result, anyhow, bail, ensure};

use crate::analysis::profile::{Profile, ProfileOptions, Scope, TaskFilter, missing_stacks};
use crate::load::{Activity, Recording, StackOptions};
use crate::selection::SelectedRecording;

/// What to take from a recording.
#[derive(Clone, Copy)]
pub struct ProfileRequest<'a> {
    pub stacks: StackOptions<'a>,
    pub tasks: &'a TaskFilter,
    pub options: ProfileOptions,
}

/// Also returns a warning if a folder of symbols was of no use.
pub fn load(
    selected: &SelectedRecording,
    request: ProfileRequest,
) -> Result<(Profile, Option<String>)> {
    let name = &selected.capture.name;
    let recording = selected.capture.load_with_stacks(&selected.window, request.stacks)?;
    let Some(stacks) = recording.stacks.as_ref().filter(|stacks| stacks.were_sampled()) else {
        let advice = "record it with `tacho-record --stacks`";
        bail!("{name} has no stacks: {}", why_missing(&recording).unwrap_or(advice.into()));
    };
    if request.stacks.native && stacks.settings.native_hz == 0 && stacks.totals.is_empty() {
        let reason = why_missing(&recording).unwrap_or("they were not sampled".into());
        bail!("{name} has no native stacks: {reason}");
    }
    ensure!(
        !request.stacks.wall || stacks.totals.iter().any(|it| it.activity != Activity::Native),
        "{name} has no Python stacks in the selected time, and --wall needs them: {}",
        why_missing(&recording)
            .unwrap_or("`tacho summary` shows what native threads were blocked on".into())
    );
    let scope =
        Scope::new(&recording, stacks, request.tasks).map_err(|error| anyhow!("{name} {error}"))?;
    let warning = (request.stacks.symbols.is_some() && stacks.matched_binaries == 0)
        .then(|| format!("no file under --symbols has the build id of a binary in {name}"));
    Ok((Profile::new(&scope, request.options), warning))
}

fn why_missing(recording: &Recording) -> Option<String> {
    let reasons = missing_stacks(recording).into_iter().map(|missing| missing.reason);
    reasons.reduce(|first, second| format!("{first}; {second}"))
}
