//! Decides whether a process belongs to the tree, for each way of selecting a target.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use memchr::memmem;

use crate::sources::tasks::cgroup::CgroupProcessLister;
use crate::sources::tasks::cmdline::CmdlineReader;
use crate::sources::tasks::context::SampleContext;
use crate::sources::tasks::kernel::{Kernel, ProcReadError, ProcfsKind, TaskStat};
use crate::sources::tasks::table::ProcessTable;
use crate::sources::tasks::{HIDDEN_REASON, Pid, ProcessSelection, ProcessTreeConfig};

/// A [`ProcessSelection`], with the state that is needed to apply it.
pub enum MembershipRule {
    Launched {
        pid: Pid,
        born_us: i64,
        helpers: Vec<Pid>,
    },
    /// Each pid comes with its start time, so that a reused pid does not match.
    Pids(Vec<(Pid, i64)>),
    Named(Vec<u8>),
    Matching(CmdlineMatcher),
    Cgroup(CgroupProcessLister),
    All,
}

/// Whether a process belongs to the tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TreeMembership {
    /// The process is the target, or one of several targets.
    Root,
    Member,
    NonMember,
    /// The process must be checked again.
    Undecided,
}

/// The state of `--match`.
pub struct CmdlineMatcher {
    text: Vec<u8>,
    cmdlines: CmdlineReader,
    /// The recorder's ancestors. A `sudo` or a script among them has the text in its command line
    /// only because it passes the text on to the recorder.
    ancestors: Vec<Pid>,
    matched: Vec<Pid>,
}

impl MembershipRule {
    pub fn new(config: &ProcessTreeConfig, kernel: &mut dyn Kernel) -> Result<Self> {
        Ok(match &config.scope {
            &ProcessSelection::Launched { pid, born_us, ref helpers } => {
                MembershipRule::Launched { pid, born_us, helpers: helpers.clone() }
            }
            ProcessSelection::Pids(pids) => {
                let identify = |&pid| Ok((pid, start_ticks(config, kernel, pid)?));
                MembershipRule::Pids(pids.iter().map(identify).collect::<Result<_>>()?)
            }
            ProcessSelection::Named(name) => MembershipRule::Named(name.clone()),
            ProcessSelection::Matching(text) => {
                let recorder = kernel.procfs_info().recorder;
                let parent = |&pid: &Pid| Some(kernel.read_stat_once(pid).ok()?.parent);
                MembershipRule::Matching(CmdlineMatcher {
                    text: text.clone(),
                    cmdlines: CmdlineReader::start(config.procfs.clone())
                        .context("cannot start a thread")?,
                    ancestors: std::iter::successors(recorder, parent).collect(),
                    matched: Vec::new(),
                })
            }
            ProcessSelection::Cgroup(folder) => {
                MembershipRule::Cgroup(CgroupProcessLister::new(folder.clone()))
            }
            ProcessSelection::All => MembershipRule::All,
        })
    }

    /// Returns whether a non-member can become a member later.
    pub fn membership_can_change(&self) -> bool {
        matches!(
            self,
            MembershipRule::Named(_) | MembershipRule::Matching(_) | MembershipRule::Cgroup(_)
        )
    }

    /// Returns the pids that the user gave, or the launched command's pid if it is valid in this
    /// /proc.
    pub fn named_pids(&self, kind: ProcfsKind) -> impl Iterator<Item = Pid> {
        let roots = if let MembershipRule::Pids(roots) = self { &roots[..] } else { &[] };
        let command = match *self {
            MembershipRule::Launched { pid, .. } if kind == ProcfsKind::OwnNamespace => Some(pid),
            _ => None,
        };
        roots.iter().map(|&(pid, _)| pid).chain(command)
    }

    /// Replaces `pids` with the processes whose command line has arrived and matches.
    pub fn collect_matches(&mut self, timeout: Duration, pids: &mut Vec<Pid>) {
        pids.clear();
        if let MembershipRule::Matching(CmdlineMatcher { text, cmdlines, matched, .. }) = self {
            cmdlines.collect(timeout, |pid, cmdline| {
                pids.extend(has_text(cmdline, text).then_some(pid));
            });
            matched.clone_from(pids);
        }
    }

    pub fn classify(
        &mut self,
        context: &mut SampleContext,
        table: &ProcessTable,
        pid: Pid,
        stat: &TaskStat,
        is_preexisting: bool,
    ) -> TreeMembership {
        let (recorder, is_simulated) =
            (context.procfs.recorder, context.procfs.kind == ProcfsKind::Simulated);
        // A session can only be inherited, so it identifies an orphan that was never seen under its
        // original parent.
        let is_descendant =
            table.has(stat.parent) || !is_preexisting && !is_simulated && table.has(stat.session);
        match self {
            MembershipRule::All => TreeMembership::Member,
            _ if Some(pid) == recorder => TreeMembership::NonMember,
            MembershipRule::Cgroup(_) => TreeMembership::Member,
            MembershipRule::Launched { pid: command, helpers, .. }
                if Some(stat.parent) == recorder =>
            {
                match context.kernel.own_pid(pid) {
                    Some(child) if child == *command => TreeMembership::Root,
                    Some(child) if helpers.contains(&child) => TreeMembership::NonMember,
                    _ => TreeMembership::Member,
                }
            }
            MembershipRule::Pids(roots) if roots.contains(&(pid, stat.start_ticks)) => {
                TreeMembership::Root
            }
            MembershipRule::Launched { pid: command, .. } if is_simulated && pid == *command => {
                TreeMembership::Root
            }
            _ if is_descendant => TreeMembership::Member,
            _ if stat.is_zombie() && is_preexisting => TreeMembership::NonMember,
            // A zombie keeps its name and its totals, but has no command line.
            MembershipRule::Named(name) if has_name(&stat.name, name) => TreeMembership::Root,
            _ if stat.is_zombie() => TreeMembership::NonMember,
            MembershipRule::Matching(matcher) if !stat.is_kernel_thread => matcher.classify(pid),
            _ => TreeMembership::NonMember,
        }
    }
}

impl CmdlineMatcher {
    fn classify(&mut self, pid: Pid) -> TreeMembership {
        if self.matched.contains(&pid) {
            TreeMembership::Root
        } else if self.ancestors.contains(&pid) || self.cmdlines.request(pid, pid) {
            TreeMembership::NonMember
        } else {
            TreeMembership::Undecided
        }
    }
}

fn start_ticks(config: &ProcessTreeConfig, kernel: &mut dyn Kernel, pid: Pid) -> Result<i64> {
    let procfs = config.procfs.display();
    let stat = match kernel.read_stat_once(pid) {
        Ok(stat) => stat,
        Err(error) if kernel.hidden_cpu_ns(pid, error).is_some() => {
            bail!("process {pid} is hidden: {HIDDEN_REASON}")
        }
        Err(ProcReadError::Absent) => bail!("no process {pid} in {procfs}"),
        Err(error) => bail!("cannot read {procfs}/{pid}/stat: {}", error.reason()),
    };
    let is_real = kernel.procfs_info().kind != ProcfsKind::Simulated;
    if let Some(process) = kernel.status_id(pid, b"Tgid:").filter(|&of| is_real && of != pid) {
        bail!("{pid} is a thread of process {process}: use --pid {process}");
    }
    Ok(stat.start_ticks)
}

/// The kernel truncates a program's name to this length.
const MAX_NAME_BYTES: usize = 15;

fn has_name(name: &[u8], wanted: &[u8]) -> bool {
    name == wanted || Some(name) == wanted.get(..MAX_NAME_BYTES)
}

/// Searches for `text` in a command line whose arguments are joined by spaces.
fn has_text(cmdline: &[u8], text: &[u8]) -> bool {
    let line: Vec<u8> = cmdline.iter().map(|&byte| if byte == 0 { b' ' } else { byte }).collect();
    let has = |part: &[u8]| memmem::find(&line, part).is_some();
    // A recorder, or a shell that starts one, contains the text only as the value of `--match`.
    has(text) && !(has(b"tacho-record") && has(b"--match"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_matches_its_truncated_form() {
        assert!(has_name(b"rknn_yolov5_dem", b"rknn_yolov5_demo"));
        assert!(has_name(b"infer", b"infer"));
        assert!(!has_name(b"infer", b"inference"));
        assert!(!has_name(b"inference", b"infer"));
    }

    #[test]
    fn text_may_span_arguments_but_never_matches_a_recorder() {
        assert!(has_text(b"python3\0serve.py\0", b"3 serve"));
        assert!(!has_text(b"python3\0serve.py\0", b"Serve"));
        assert!(!has_text(b"sh\0-c\0./tacho-record --match serve.py\0", b"serve.py"));
    }
}
