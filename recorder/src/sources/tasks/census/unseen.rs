//! Signs that a process may belong to the target although the recorder cannot follow it.

use super::rule::Rule;
use crate::sources::tasks::Pid;
use crate::sources::tasks::kernel::{Stat, View};
use crate::sources::tasks::round::Round;
use crate::sources::tasks::table::Table;

/// A new process is found within this many samples.
const DISCOVERY_SAMPLES: u64 = 2;

/// Whether processes that belong could be hidden by `hidepid` without leaving any sign.
pub fn may_hide_unnoticed(round: &Round, rule: &Rule) -> bool {
    round.facts.hides_processes
        && match rule {
            Rule::All | Rule::Named(_) | Rule::Matching(_) => true,
            // A hidden process shows only through its CPU clock, so its pid must be known.
            Rule::Cgroup(_) => round.facts.view != View::Own,
            Rule::Launched { .. } | Rule::Pids(_) => !round.facts.has_last_pid,
        }
}

/// Whether a process that `hidepid` hides may belong. Its parent cannot be read, but its session can.
pub fn hidden_process_may_belong(
    round: &mut Round,
    table: &Table,
    rule: &Rule,
    pid: Pid,
    is_new: bool,
) -> bool {
    match rule {
        Rule::Launched { pid: command, .. } if pid == *command => true,
        Rule::Launched { helpers, .. } if helpers.contains(&pid) => false,
        Rule::Launched { .. } | Rule::Pids(_) => {
            let session = round.kernel.session(pid).filter(|_| is_new);
            session.is_some_and(|session| table.iter().any(|it| it.stat().session == session))
        }
        _ => true,
    }
}

/// Whether a new process that does not belong by its parent or its session may be an orphan of the
/// target: it was adopted, and it shares a process group with a member that has just reaped a child.
pub fn may_be_orphan_of_target(round: &mut Round, table: &Table, rule: &Rule, stat: &Stat) -> bool {
    // The recorder adopts a launched command's orphans, and the other rules ignore ancestry.
    let goes_by_ancestry = matches!(rule, Rule::Pids(_) | Rule::Named(_) | Rule::Matching(_));
    if !goes_by_ancestry || round.facts.view == View::Folder {
        return false;
    }
    let has_relative = table.iter().any(|member| {
        member.reaped_child_in > 0
            && member.reaped_child_in + DISCOVERY_SAMPLES >= round.number
            && (member.stat().group, member.stat().session) == (stat.group, stat.session)
            && member.stat().parent != stat.parent
    });
    let mut has_foreign_parent =
        || round.kernel.glance(stat.parent).is_ok_and(|parent| parent.session != stat.session);
    has_relative && (stat.parent == 1 || has_foreign_parent())
}
