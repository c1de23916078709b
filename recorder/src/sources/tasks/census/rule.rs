//! Whether one process belongs, for each kind of target.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::pattern;
use crate::sources::tasks::cgroup::Members;
use crate::sources::tasks::cmdline::Cmdlines;
use crate::sources::tasks::kernel::{Kernel, Stat, Unread, View};
use crate::sources::tasks::round::Round;
use crate::sources::tasks::table::Table;
use crate::sources::tasks::{HIDDEN_REASON, Pid, ProcessSelection, ProcessTreeConfig};

pub enum Rule {
    Launched {
        pid: Pid,
        born_us: i64,
        helpers: Vec<Pid>,
    },
    /// Each with its start time.
    Pids(Vec<(Pid, i64)>),
    Named(Vec<u8>),
    Matching(Matcher),
    Cgroup(Members),
    All,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// It is the target, or one of them.
    Root,
    Member,
    Stranger,
    /// It must be judged again.
    Undecided,
}

pub struct Matcher {
    text: Vec<u8>,
    cmdlines: Cmdlines,
    /// The recorder's ancestors, such as `sudo` or a script, which hold the text only to pass it on.
    ancestors: Vec<Pid>,
    matched: Vec<Pid>,
}

impl Rule {
    pub fn new(config: &ProcessTreeConfig, kernel: &mut dyn Kernel) -> Result<Self> {
        Ok(match &config.scope {
            &ProcessSelection::Launched { pid, born_us, ref helpers } => {
                Rule::Launched { pid, born_us, helpers: helpers.clone() }
            }
            ProcessSelection::Pids(pids) => {
                let identify = |&pid| Ok((pid, start_ticks(config, kernel, pid)?));
                Rule::Pids(pids.iter().map(identify).collect::<Result<_>>()?)
            }
            ProcessSelection::Named(name) => Rule::Named(name.clone()),
            ProcessSelection::Matching(text) => {
                let recorder = kernel.facts().recorder;
                let parent = |&pid: &Pid| Some(kernel.glance(pid).ok()?.parent);
                Rule::Matching(Matcher {
                    text: text.clone(),
                    cmdlines: Cmdlines::start(config.procfs.clone())
                        .context("cannot start a thread")?,
                    ancestors: std::iter::successors(recorder, parent).collect(),
                    matched: Vec::new(),
                })
            }
            ProcessSelection::Cgroup(folder) => Rule::Cgroup(Members::new(folder.clone())),
            ProcessSelection::All => Rule::All,
        })
    }

    /// Whether a process that doesn't belong may come to.
    pub fn admits_strangers(&self) -> bool {
        matches!(self, Rule::Named(_) | Rule::Matching(_) | Rule::Cgroup(_))
    }

    /// The pids that the user gave, or that of the command if /proc knows it by the same one.
    pub fn named_pids(&self, view: View) -> impl Iterator<Item = Pid> {
        let roots = if let Rule::Pids(roots) = self { &roots[..] } else { &[] };
        let command = match *self {
            Rule::Launched { pid, .. } if view == View::Own => Some(pid),
            _ => None,
        };
        roots.iter().map(|&(pid, _)| pid).chain(command)
    }

    /// Replaces `pids` with those whose command line has turned out to match.
    pub fn matches(&mut self, patience: Duration, pids: &mut Vec<Pid>) {
        pids.clear();
        if let Rule::Matching(Matcher { text, cmdlines, matched, .. }) = self {
            cmdlines.collect(patience, |pid, cmdline| {
                pids.extend(pattern::has_text(cmdline, text).then_some(pid));
            });
            matched.clone_from(pids);
        }
    }

    pub fn judge(
        &mut self,
        round: &mut Round,
        table: &Table,
        pid: Pid,
        stat: &Stat,
        is_old: bool,
    ) -> Verdict {
        let (recorder, is_folder) = (round.facts.recorder, round.facts.view == View::Folder);
        // A session is only ever inherited, so it gives away an orphan that we never saw in place.
        let is_descendant =
            table.has(stat.parent) || !is_old && !is_folder && table.has(stat.session);
        match self {
            Rule::All => Verdict::Member,
            _ if Some(pid) == recorder => Verdict::Stranger,
            Rule::Cgroup(_) => Verdict::Member,
            Rule::Launched { pid: command, helpers, .. } if Some(stat.parent) == recorder => {
                match round.kernel.own_pid(pid) {
                    Some(child) if child == *command => Verdict::Root,
                    Some(child) if helpers.contains(&child) => Verdict::Stranger,
                    _ => Verdict::Member,
                }
            }
            Rule::Pids(roots) if roots.contains(&(pid, stat.start_ticks)) => Verdict::Root,
            Rule::Launched { pid: command, .. } if is_folder && pid == *command => Verdict::Root,
            _ if is_descendant => Verdict::Member,
            _ if stat.is_zombie() && is_old => Verdict::Stranger,
            // A zombie keeps its name and its totals, but has no command line.
            Rule::Named(name) if pattern::has_name(&stat.name, name) => Verdict::Root,
            _ if stat.is_zombie() => Verdict::Stranger,
            Rule::Matching(matcher) if !stat.is_kernel_thread => matcher.judge(pid),
            _ => Verdict::Stranger,
        }
    }
}

impl Matcher {
    fn judge(&mut self, pid: Pid) -> Verdict {
        if self.matched.contains(&pid) {
            Verdict::Root
        } else if self.ancestors.contains(&pid) || self.cmdlines.ask(pid, pid) {
            Verdict::Stranger
        } else {
            Verdict::Undecided
        }
    }
}

fn start_ticks(config: &ProcessTreeConfig, kernel: &mut dyn Kernel, pid: Pid) -> Result<i64> {
    let procfs = config.procfs.display();
    let stat = match kernel.glance(pid) {
        Ok(stat) => stat,
        Err(fault) if kernel.hidden_cpu_ns(pid, fault).is_some() => {
            bail!("process {pid} is hidden: {HIDDEN_REASON}")
        }
        Err(Unread::Absent) => bail!("no process {pid} in {procfs}"),
        Err(fault) => bail!("cannot read {procfs}/{pid}/stat: {}", fault.reason()),
    };
    let is_real = kernel.facts().view != View::Folder;
    if let Some(process) = kernel.status_id(pid, b"Tgid:").filter(|&of| is_real && of != pid) {
        bail!("{pid} is a thread of process {process}: use --pid {process}");
    }
    Ok(stat.start_ticks)
}
