//! One sample of the whole tree, in the order that makes its totals add up.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tachograph_schema::{Attributes, GroupId, Writer};

use super::census::{Census, Rule};
use super::cgroup::{self, Cgroup};
use super::cmdline::{Cmdlines, PATIENCE};
use super::kernel::{Kernel, Mounted, View};
use super::ledger::{Counter, Counts};
use super::process::{Life, NEVER_PASSED_ON};
use super::round::Round;
use super::table::Table;
use super::totals::Totals;
use super::{Config, LiveProcess, Pid, Reaped, Scope};
use crate::source::Source;

pub struct Tree {
    kernel: Box<dyn Kernel>,
    interval_us: i64,
    group: GroupId,
    table: Table,
    census: Census,
    totals: Totals,
    cmdlines: Option<Cmdlines>,
    cgroup: Option<Cgroup>,
    rounds: u64,
    previous_us: i64,
    /// What another namespace's /proc calls the child that the recorder is about to reap.
    alias: Option<Pid>,
    ids: Vec<Pid>,
}

impl Tree {
    pub fn new(capture: &mut Writer, mut config: Config, now_us: i64) -> Result<Self> {
        let kernel = Mounted::open(&config.procfs)
            .with_context(|| format!("cannot read {}", config.procfs.display()))?;
        if let Scope::Cgroup(path) = &mut config.scope {
            ensure!(
                kernel.facts().view != View::Foreign,
                "--cgroup needs this pid namespace's own /proc, and {} is another's",
                config.procfs.display()
            );
            *path = cgroup::locate(path)?;
        }
        Tree::on(Box::new(kernel), capture, config, now_us)
    }

    pub(super) fn on(
        mut kernel: Box<dyn Kernel>,
        capture: &mut Writer,
        config: Config,
        now_us: i64,
    ) -> Result<Self> {
        let rule = Rule::new(&config, &mut *kernel)?;
        let cmdlines = config.cmdline.then(|| Cmdlines::start(config.procfs));
        let group = capture.group("tasks", Some(config.interval_us));
        let began_us = match config.scope {
            Scope::Launched { born_us, .. } => born_us,
            _ => now_us,
        };
        Ok(Tree {
            interval_us: config.interval_us,
            group,
            table: Table::default(),
            census: Census::new(rule, config.threads, began_us),
            totals: Totals::new(capture, group, kernel.facts(), config.threads, began_us),
            cmdlines: cmdlines.transpose().context("cannot start a thread")?,
            cgroup: match config.scope {
                Scope::Cgroup(folder) => Some(Cgroup::new(capture, group, folder)),
                _ => None,
            },
            rounds: 0,
            previous_us: began_us,
            alias: None,
            ids: Vec::new(),
            kernel,
        })
    }

    /// Whether every process that was given by pid has exited.
    pub fn is_over(&self) -> bool {
        matches!(self.census.rule, Rule::Pids(_))
            && self.rounds > 0
            && !self.table.live().any(|process| process.is_root)
    }

    pub fn live_processes(&self) -> impl Iterator<Item = LiveProcess> {
        self.table.live().map(|process| LiveProcess {
            entity: process.entity,
            pid: process.pid,
            rss_kib: process.memory().rss_kib,
            size_kib: process.stat().size_kib,
            faults: process.stat().own.faults(),
        })
    }

    /// Reads the last figures of a dead child of the recorder, while it is still a zombie.
    pub fn before_reap(&mut self, capture: &mut Writer, pid: Pid, now_us: i64) {
        let facts = self.kernel.facts();
        // An orphan that was never sampled needs no row of its own: there may be thousands.
        if self.table.has(pid) || self.rounds == 0 || facts.view == View::Foreign {
            self.take_sample(capture, now_us, false);
        }
        if facts.view == View::Foreign {
            self.alias = (self.table.iter())
                .filter(|process| Some(process.stat().parent) == facts.recorder)
                .map(|child| child.pid)
                .find(|&child| self.kernel.own_pid(child) == Some(pid));
        }
    }

    /// Settles the books of the child that [`before_reap`](Self::before_reap) was told of.
    pub fn reaped(&mut self, capture: &mut Writer, reaped: Reaped, now_us: i64) {
        let used = Counts::from(reaped.usage);
        self.totals.add_reaped_peak(reaped.usage.peak_rss_kib);
        let is_foreign = self.kernel.facts().view == View::Foreign;
        let pid = if is_foreign { self.alias.take() } else { Some(reaped.pid) };
        let Some(index) = pid.and_then(|pid| self.table.position(pid)) else {
            return self.totals.add(used);
        };
        let mut child = self.table.remove(index);
        child.end(capture, Some(reaped.exit), now_us);
        let accounted = child.ledger.accounted();
        self.totals.add(used.above(accounted));
        if accounted.above(used)[Counter::Cpu] > 2 * self.kernel.facts().tick_us {
            self.totals.mark_lower_bound(capture, NEVER_PASSED_ON);
        }
        self.totals.write(capture, self.table.live(), now_us);
    }

    fn take_sample(&mut self, capture: &mut Writer, now_us: i64, is_last: bool) {
        self.note_cmdlines(capture, Duration::ZERO);
        if self.rounds == 0 || now_us > self.previous_us {
            capture.sample(self.group, now_us);
        }
        self.rounds += 1;
        let facts = self.kernel.facts();
        let round = &mut Round {
            kernel: &mut *self.kernel,
            facts,
            capture,
            group: self.group,
            totals: &mut self.totals,
            number: self.rounds,
            now_us,
            previous_us: std::mem::replace(&mut self.previous_us, now_us),
            is_full: is_last || facts.view == View::Folder,
            ids: &mut self.ids,
        };
        let reaper = facts.recorder.filter(|_| matches!(self.census.rule, Rule::Launched { .. }));

        // Parents are read before their children. So if a child's time has reached its parent's
        // totals, that child is seen to be gone before the parent's books are settled.
        read_all(round, &mut self.table);
        see_off(round, &mut self.table, reaper);
        self.census.take(round, &mut self.table);
        see_off(round, &mut self.table, reaper);
        settle(round, &mut self.table);

        self.totals.write(capture, self.table.live(), now_us);
        if let Some(cgroup) = &mut self.cgroup {
            cgroup.sample(capture, now_us);
        }
        if let Some(cmdlines) = &mut self.cmdlines {
            for process in self.table.iter_mut().filter(|process| process.wants_cmdline) {
                process.wants_cmdline = !cmdlines.ask(process.pid, process.memory().witness);
            }
        }
    }

    fn note_cmdlines(&mut self, capture: &mut Writer, patience: Duration) {
        let Some(cmdlines) = &mut self.cmdlines else { return };
        cmdlines.collect(patience, |pid, cmdline| {
            if let Some(process) = self.table.find(pid) {
                capture.update(process.entity, Attributes::new().with("cmdline", cmdline));
            }
        });
    }
}

impl Source for Tree {
    fn interval_us(&self) -> i64 {
        self.interval_us
    }

    fn sample(&mut self, capture: &mut Writer, now_us: i64) {
        self.take_sample(capture, now_us, false);
    }

    fn finish(&mut self, capture: &mut Writer, now_us: i64) {
        self.take_sample(capture, now_us, true);
        if self.table.iter().any(|process| process.life == Life::Unsure) {
            self.take_sample(capture, now_us, true);
        }
        self.note_cmdlines(capture, PATIENCE);
    }
}

fn read_all(round: &mut Round, table: &mut Table) {
    let mut any_died = false;
    for index in 0..table.len() {
        let parent = any_died.then(|| table.find(table[index].stat().parent)).flatten();
        let is_orphan = parent.is_some_and(|parent| parent.life != Life::Running);
        table[index].sample(round, is_orphan);
        any_died |= table[index].life != Life::Running;
    }
}

/// Ends those that have exited, and hands the books of those that are gone to their parents.
/// Children go first, since a parent that is gone too hands theirs on with its own.
fn see_off(round: &mut Round, table: &mut Table, reaper: Option<Pid>) {
    for index in (0..table.len()).rev() {
        match table[index].life {
            Life::Zombie if Some(table[index].stat().parent) != reaper => {
                table[index].end(round.capture, None, round.now_us);
            }
            Life::Gone => {
                let mut child = table.remove(index);
                child.end(round.capture, None, round.now_us);
                let parent = table.find_mut(child.stat().parent);
                if let Some(parent) = parent.filter(|parent| !parent.stat().ignores_children) {
                    parent.ledger.expect(child.ledger.accounted());
                }
            }
            _ => {}
        }
    }
}

/// Counts the children that came and went unseen. A process with a descendant whose fate is
/// unsure waits for the next sample.
fn settle(round: &mut Round, table: &mut Table) {
    let waiting = &mut *round.ids;
    waiting.clear();
    for process in table.iter_mut().rev() {
        let waits = waiting.contains(&process.pid);
        if waits || process.life == Life::Unsure {
            waiting.push(process.stat().parent);
        }
        if !waits {
            round.totals.add(process.ledger.settle());
        }
    }
}
