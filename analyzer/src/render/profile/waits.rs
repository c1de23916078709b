//! The text that `--wall` adds: where threads were blocked, and how each one spent its time.

use indexmap::IndexSet;

use crate::analysis::profile::{Profile, ThreadTime, WaitSite};
use crate::format::demangle::abbreviate;
use crate::format::source::place;
use crate::format::text::shorten;
use crate::format::units;
use crate::load::WaitReason;
use crate::render::table::Align::{Left, Right};
use crate::render::table::Table;

const NAME_COLUMNS: usize = 30;
/// A wait is explained only if it took this share of the window.
const MIN_EXPLAINED_SHARE: f64 = 0.02;

pub fn sites_table(profile: &Profile, rows: usize) -> Table {
    let mut table = Table::new([
        ("Blocked", Right),
        ("Samples", Right),
        ("On", Left),
        ("Function", Left),
        ("Place", Left),
        ("Threads", Left),
    ]);
    for site in profile.waits.iter().take(rows) {
        let reason = match &site.call {
            Some(call) => format!("{} in {}", site.reason, abbreviate(call, NAME_COLUMNS)),
            None => site.reason.to_string(),
        };
        table.row([
            units::seconds(site.blocked_s),
            units::count(site.samples),
            reason,
            abbreviate(&site.name, NAME_COLUMNS),
            site_place(site),
            thread_names(site),
        ]);
    }
    table
}

/// Two sentences for each long wait on a lock that has a probable holder.
pub fn contention_notes(profile: &Profile) -> impl Iterator<Item = String> {
    let is_long = |site: &&WaitSite| site.blocked_s >= MIN_EXPLAINED_SHARE * profile.duration_s;
    profile.waits.iter().filter(is_long).filter_map(|site| {
        let holder = site.probable_holder.as_ref()?;
        let (activity, held) = match holder.reason {
            Some(WaitReason::Sleep) => ("sleeping in".to_owned(), "the lock"),
            Some(reason) => (format!("blocked ({reason}) in"), "the lock"),
            None => ("running".to_owned(), "the lock or the GIL"),
        };
        Some(format!(
            "{} waited {} at {}. For {} of that time another thread was {activity} {} ({}), which \
             probably held {held}.",
            abbreviate(&site.name, NAME_COLUMNS),
            units::seconds(site.blocked_s),
            site_place(site),
            units::percent((100.0 * holder.fraction).round()),
            abbreviate(&holder.name, NAME_COLUMNS),
            place(&holder.module, holder.line),
        ))
    })
}

pub fn threads_table(profile: &Profile, rows: usize) -> Table {
    let mut table = Table::new([
        ("Thread", Left),
        ("TID", Right),
        ("Running", Right),
        ("Run queue", Right),
        ("Blocked", Right),
        ("Samples", Right),
    ]);
    let mut threads: Vec<&ThreadTime> = profile.threads.iter().collect();
    threads.sort_by_key(|thread| thread.blocked_s.is_none());
    for thread in threads.into_iter().take(rows) {
        table.row([
            shorten(&thread.name, NAME_COLUMNS),
            units::known(thread.tid, |tid| tid.to_string()),
            units::seconds(thread.running_s),
            units::known(thread.runnable_s, units::seconds),
            units::known(thread.blocked_s, units::seconds),
            units::count(thread.samples),
        ]);
    }
    table
}

fn site_place(site: &WaitSite) -> String {
    place(&site.module, site.line)
}

fn thread_names(site: &WaitSite) -> String {
    let names: IndexSet<&str> = site.threads.iter().map(String::as_str).collect();
    let all = Vec::from_iter(names).join(", ");
    match site.threads.len() {
        1 => shorten(&all, NAME_COLUMNS),
        count => shorten(&format!("{count}: {all}"), NAME_COLUMNS),
    }
}
