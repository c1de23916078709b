//! A profile as text: the functions that took the time, how they were reached, and what is missing.

use indexmap::IndexMap;

use super::{call_paths, signed_seconds, waits};
use crate::analysis::profile::{FunctionChange, FunctionTime, Profile};
use crate::format::demangle::abbreviate;
use crate::format::source::place;
use crate::format::text::shorten;
use crate::format::units::{self, counted};
use crate::load::{FunctionKind, WaitReason};
use crate::render::page::{Block, Page, SIMULATED};
use crate::render::style::Style;
use crate::render::table::Align::{Left, Right};
use crate::render::table::Table;

const MAX_LISTED_COLUMNS: usize = 26;
const MIN_NAME_COLUMNS: usize = 24;
/// A problem that affects a smaller share of the time than this gets no note.
const MIN_NOTED_SHARE: f64 = 0.05;
/// With fewer samples than this, the text warns that shares are rough.
const FEW_SAMPLES: u64 = 100;

/// What to show of a profile, and in how much room.
#[derive(Clone, Copy)]
pub struct TextOptions {
    pub rows: usize,
    pub columns: usize,
    pub by_line: bool,
    pub wall: bool,
}

type Notes = Vec<(String, String)>;

pub fn page(title: String, profile: &Profile, options: TextOptions) -> Page {
    let mut blocks = Vec::from_iter(profile.simulated.then(|| Block::Warning(SIMULATED.into())));
    blocks.push(Block::Paragraph(overview(profile, options.wall)));
    let mut notes = Notes::new();
    let tables = if options.wall {
        notes.extend(waits::contention_notes(profile).map(|note| ("Lock".to_owned(), note)));
        vec![
            waits::sites_table(profile, options.rows),
            waits::threads_table(profile, options.rows),
            functions_table(profile, TextOptions { rows: options.rows.div_ceil(3), ..options }),
        ]
    } else {
        notes.extend(breakdowns(profile));
        let paths = call_paths::table(&profile.tree, profile.whole_s(), options.columns);
        vec![functions_table(profile, options), paths]
    };
    blocks.extend(tables.into_iter().filter(|table| !table.is_empty()).map(Block::Table));
    notes.extend(caveats(profile, options));
    blocks.extend((!notes.is_empty()).then_some(Block::Notes(notes)));
    Page { title, blocks }
}

/// One sentence on how much time a profile covers.
pub fn overview(profile: &Profile, wall: bool) -> String {
    let samples = counted(profile.samples as usize, "sample", "samples");
    let duration = units::seconds(profile.duration_s);
    let cpu = units::seconds(profile.cpu_s.unwrap_or(profile.sampled_s));
    if wall {
        let threads = counted(profile.threads.len(), "thread", "threads");
        return format!("{threads} in {duration}, with {cpu} of CPU time. {samples}.");
    }
    let sampled = units::seconds(profile.sampled_s);
    format!("{cpu} of CPU time in {duration}. {samples} covered {sampled}.")
}

fn share(profile: &Profile, time_s: f64) -> String {
    units::percent(100.0 * time_s / profile.whole_s())
}

/// The functions that ran themselves, as opposed to waiting or only calling others.
fn running(profile: &Profile) -> impl Iterator<Item = &FunctionTime> {
    profile.functions.iter().filter(|it| it.self_s > 0.0 && it.kind != FunctionKind::Wait)
}

fn functions_table(profile: &Profile, options: TextOptions) -> Table {
    // With blocked threads, a total includes waiting and is no share of the CPU time.
    let mut table = Table::new([
        ("Self", Right),
        ("CPU time", Right),
        ("Samples", Right),
        (if options.wall { "Wall time" } else { "Total" }, Right),
        ("Function", Left),
        (if options.by_line { "Line" } else { "Place" }, Left),
    ]);
    let shown: Vec<&FunctionTime> = running(profile).take(options.rows).collect();
    let places = Vec::from_iter(shown.iter().map(|it| it.place()));
    let name_columns = name_columns(options.columns, 36, &places);
    let mut row = |self_s: f64, samples: u64, total: String, name: String, place: String| {
        let samples = units::known(Some(samples).filter(|&it| it > 0), units::count);
        table.row([share(profile, self_s), units::seconds(self_s), samples, total, name, place]);
    };
    for (function, place) in shown.iter().zip(places) {
        let total_s = function.total_s;
        let total = if options.wall { units::seconds(total_s) } else { share(profile, total_s) };
        row(
            function.self_s,
            function.samples,
            total,
            abbreviate(&function.name, name_columns),
            place,
        );
    }
    let rest: Vec<&FunctionTime> = running(profile).skip(options.rows).collect();
    if !rest.is_empty() {
        let (self_s, samples) =
            (rest.iter().map(|it| it.self_s).sum(), rest.iter().map(|it| it.samples).sum());
        let name = format!("({} more)", units::count(rest.len() as u64));
        row(self_s, samples, String::new(), name, String::new());
    }
    if unexplained_s(profile) >= 0.005 * profile.whole_s() {
        row(unexplained_s(profile), 0, String::new(), "(not sampled)".into(), String::new());
    }
    table
}

/// The CPU time that is in no function, not even `[kernel]`.
fn unexplained_s(profile: &Profile) -> f64 {
    profile.unsampled_s.unwrap_or(0.0) - profile.unsampled_kernel_s
}

/// The room that is left for names beside the figures and the places.
fn name_columns(columns: usize, figure_columns: usize, places: &[String]) -> usize {
    let place_columns = places.iter().map(|place| place.chars().count()).max().unwrap_or(0);
    columns.saturating_sub(figure_columns + place_columns).max(MIN_NAME_COLUMNS)
}

/// The largest shares by thread and by module, where there are several.
fn breakdowns(profile: &Profile) -> Notes {
    const MAX_LISTED: usize = 5;
    let largest = |label: &str, times: &mut dyn Iterator<Item = (&str, f64)>| {
        let mut sums = IndexMap::<&str, f64>::new();
        times.for_each(|(name, time_s)| *sums.entry(name).or_default() += time_s);
        sums.sort_by(|_, a, _, b| b.total_cmp(a));
        let entry = |(name, &time_s): (&&str, &f64)| {
            format!("{} {}", shorten(name, MAX_LISTED_COLUMNS), share(profile, time_s))
        };
        let listed: Vec<String> = sums.iter().take(MAX_LISTED).map(entry).collect();
        (listed.len() > 1).then(|| (label.to_owned(), listed.join(" · ")))
    };
    let mut threads = profile.threads.iter().map(|it| (it.name.as_str(), it.running_s));
    let in_modules = running(profile).filter(|it| !it.module.is_empty());
    let mut modules = in_modules.map(|it| (it.file_name(), it.self_s));
    largest("Threads", &mut threads).into_iter().chain(largest("Modules", &mut modules)).collect()
}

/// What the profile lacks, and what to do about it.
fn caveats(profile: &Profile, options: TextOptions) -> Notes {
    let mut notes = Notes::new();
    let mut note = |applies: bool, label: &str, text: String| {
        notes.extend(applies.then(|| (label.to_owned(), text)));
    };
    let is_notable = |time_s: f64| time_s >= MIN_NOTED_SHARE * profile.whole_s();
    let time_of = |kind| running(profile).filter(|it| it.kind == kind).map(|it| it.self_s).sum();
    let has_own_lock =
        profile.waits.iter().any(|site| site.reason == WaitReason::Lock && site.call.is_none());
    note(has_own_lock, "Note", "A wait for the GIL also counts as a wait on a lock.".into());
    note(
        is_notable(profile.unsampled_kernel_s),
        "Kernel",
        "The kernel was not sampled, so [kernel] is the unsampled system time. \
         Record as root to see which calls it belongs to."
            .into(),
    );
    let unnamed = running(profile).filter(|it| it.kind == FunctionKind::Unnamed);
    let unnamed_s: f64 = unnamed.filter(|it| !it.module.is_empty()).map(|it| it.self_s).sum();
    note(
        is_notable(unnamed_s),
        "Symbols",
        format!(
            "{} of the time is in code that has no symbols. To name it, give --symbols a folder \
             with the unstripped binaries or their debug files.",
            share(profile, unnamed_s)
        ),
    );
    note(
        options.by_line && is_notable(time_of(FunctionKind::Native)),
        "Lines",
        "Only Python frames have lines, so native code is listed by function.".into(),
    );
    note(
        profile.truncated_samples as f64 > MIN_NOTED_SHARE * profile.samples as f64,
        "Truncated",
        format!(
            "The outer frames of {} are unknown, so the totals of their callers are too low.",
            counted(profile.truncated_samples as usize, "sample", "samples")
        ),
    );
    let lost = counted(profile.lost_samples as usize, "sample was", "samples were");
    note(profile.lost_samples > 0, "Lost", format!("{lost} lost while recording."));
    for missing in &profile.missing {
        note(true, "Missing", format!("{}: {}", missing.source, missing.reason));
    }
    note(
        profile.samples < FEW_SAMPLES && (profile.samples > 0 || profile.missing.is_empty()),
        "Noise",
        "Shares from so few samples are rough. Record for longer, or raise the rate with \
         --stacks=HZ."
            .into(),
    );
    notes
}

/// Lists the functions whose self time changed by more than the noise.
pub fn comparison_page(
    title: String,
    [base, new]: [&Profile; 2],
    changes: &[FunctionChange],
    options: TextOptions,
) -> Page {
    let simulated = (base.simulated || new.simulated).then(|| Block::Warning(SIMULATED.into()));
    let mut blocks = Vec::from_iter(simulated);
    blocks.push(Block::Paragraph(format!("Baseline: {}", overview(base, options.wall))));
    blocks.push(Block::Paragraph(format!("New:      {}", overview(new, options.wall))));

    let mut shown: Vec<&FunctionChange> = changes.iter().collect();
    shown.sort_by(|a, b| {
        let rank = |it: &FunctionChange| (it.change.significant, it.change.change_s.abs());
        rank(b).partial_cmp(&rank(a)).unwrap_or(std::cmp::Ordering::Equal)
    });
    let significant = shown.iter().filter(|it| it.change.significant).count();
    // The largest changes within the noise are shown too, since a longer run may confirm them.
    shown.truncate(options.rows.min(significant + 3));
    shown.sort_by(|a, b| b.change.change_s.total_cmp(&a.change.change_s));
    blocks.extend((!shown.is_empty()).then(|| Block::Table(changes_table(&shown, options))));

    let verdict = match significant {
        0 => "No function's self time changed by more than the noise.".to_owned(),
        count => format!(
            "The self time of {} changed by more than the noise.",
            counted(count, "function", "functions")
        ),
    };
    let scope = "That is the noise of sampling alone. `tacho diff` on repeated runs also allows \
                 for what varies from run to run.";
    let mut notes = vec![("Result".to_owned(), format!("{verdict} {scope}"))];
    for (side, profile) in [("Baseline", base), ("New", new)] {
        let gaps = caveats(profile, options).into_iter();
        let gaps = gaps.filter(|(label, _)| ["Lost", "Missing"].contains(&label.as_str()));
        notes.extend(gaps.map(|(_, text)| (side.to_owned(), text)));
    }
    blocks.push(Block::Notes(notes));
    Page { title, blocks }
}

fn changes_table(changes: &[&FunctionChange], options: TextOptions) -> Table {
    let mut table = Table::new([
        ("", Left),
        ("Change", Right),
        ("Noise", Right),
        ("Baseline", Right),
        ("New", Right),
        ("Function", Left),
        (if options.by_line { "Line" } else { "Place" }, Left),
    ]);
    let places = Vec::from_iter(changes.iter().map(|it| place(&it.module, it.line)));
    let name_columns = name_columns(options.columns, 52, &places);
    for (function, place) in changes.iter().zip(places) {
        let (style, verdict) = match (function.change.significant, function.change.change_s > 0.0) {
            (false, _) => (Style::Plain, "unclear"),
            (true, true) => (Style::Bad, "slower"),
            (true, false) => (Style::Good, "faster"),
        };
        let cells = [
            signed_seconds(function.change.change_s),
            format!("±{}", units::seconds(function.change.noise_s)),
            units::seconds(function.base_self_s),
            units::seconds(function.self_s),
            abbreviate(&function.name, name_columns),
            place,
        ];
        let cells = cells.map(|cell| (Style::Plain, cell));
        table.styled_row([(style, verdict.to_owned())].into_iter().chain(cells));
    }
    table
}
