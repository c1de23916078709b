//! One sample of the whole tree, in the order that makes its totals add up.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tachograph_schema::{Attributes, GroupId, Writer};

use super::census::{Census, Rule};
use super::cgroup::{self, Cgroup, Quotas};
use super::cmdline::{Cmdlines, PATIENCE};
use super::kernel::{Facts, Kernel, Mounted, View};
use super::ledger::{Counter, Counts};
use super::process::{Life, WaitResult};
use super::round::Round;
use super::table::Table;
use super::totals::Totals;
use super::{LiveProcess, Pid, ProcessSelection, ProcessTreeConfig, ReapedChild};
use crate::sources::Source;

pub struct ProcessTree {
    kernel: Box<dyn Kernel>,
    interval_us: i64,
    group: GroupId,
    table: Table,
    census: Census,
    totals: Totals,
    cmdlines: Option<Cmdlines>,
    cgroup: Option<Cgroup>,
    quotas: Option<Quotas>,
    rounds: u64,
    previous_us: i64,
    ids: Vec<Pid>,
}

impl ProcessTree {
    pub fn new(capture: &mut Writer, mut config: ProcessTreeConfig, now_us: i64) -> Result<Self> {
        let kernel = Mounted::open(&config.procfs)
            .with_context(|| format!("cannot read {}", config.procfs.display()))?;
        if let ProcessSelection::Cgroup(path) = &mut config.scope {
            ensure!(
                kernel.facts().view != View::Foreign,
                "--cgroup needs this pid namespace's own /proc, and {} is another's",
                config.procfs.display()
            );
            *path = cgroup::locate(path)?;
        }
        let quotas = Quotas::new(&config.procfs, config.interval_us);
        Ok(ProcessTree { quotas, ..ProcessTree::on(Box::new(kernel), capture, config, now_us)? })
    }

    pub(super) fn on(
        mut kernel: Box<dyn Kernel>,
        capture: &mut Writer,
        config: ProcessTreeConfig,
        now_us: i64,
    ) -> Result<Self> {
        let rule = Rule::new(&config, &mut *kernel)?;
        let cmdlines = config.cmdline.then(|| Cmdlines::start(config.procfs));
        let group = capture.group("tasks", Some(config.interval_us));
        let began_us = match config.scope {
            ProcessSelection::Launched { born_us, .. } => born_us,
            _ => now_us,
        };
        Ok(ProcessTree {
            interval_us: config.interval_us,
            group,
            table: Table::default(),
            census: Census::new(rule, config.threads, began_us),
            totals: Totals::new(capture, group, kernel.facts(), config.threads, began_us),
            cmdlines: cmdlines.transpose().context("cannot start a thread")?,
            cgroup: match config.scope {
                ProcessSelection::Cgroup(folder) => Some(Cgroup::new(capture, group, folder)),
                _ => None,
            },
            quotas: None,
            rounds: 0,
            previous_us: began_us,
            ids: Vec::new(),
            kernel,
        })
    }

    /// Whether every process that was given by pid has exited.
    pub fn all_roots_exited(&self) -> bool {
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
    /// The command's death takes a whole sample. An orphan's reads only that orphan.
    pub fn before_reap(&mut self, capture: &mut Writer, pid: Pid, now_us: i64) {
        if self.rounds == 0 || self.is_command(pid) {
            self.take_sample(capture, now_us, false);
        } else if let Some(index) = self.position_of_child(pid) {
            self.table[index].read_before_reap(&mut *self.kernel);
        }
    }

    /// Takes what `wait4` said of the child that [`before_reap`](Self::before_reap) was told of.
    pub fn after_reap(&mut self, capture: &mut Writer, reaped: ReapedChild, now_us: i64) {
        let used = Counts::from(reaped.usage);
        self.totals.add_reaped_peak(reaped.usage.peak_rss_kib);
        match self.position_of_child(reaped.pid) {
            Some(index) => {
                let result = WaitResult { exit: reaped.exit, used, time_us: now_us };
                self.table[index].mark_reaped(result);
            }
            // An orphan that was never sampled gets no entity.
            None => self.totals.add(used),
        }
        // The row of the command's last sample is still open, so its total can go there.
        if self.is_command(reaped.pid) {
            let (facts, reaper) = (self.kernel.facts(), self.reaper());
            see_off(capture, &mut self.totals, &mut self.table, facts, reaper, now_us);
            self.totals.write(capture, self.table.live(), now_us);
        }
    }

    fn is_command(&self, own_pid: Pid) -> bool {
        matches!(self.census.rule, Rule::Launched { pid, .. } if pid == own_pid)
    }

    /// The recorder's pid, if it reaps the tree's orphans.
    fn reaper(&self) -> Option<Pid> {
        self.kernel.facts().recorder.filter(|_| matches!(self.census.rule, Rule::Launched { .. }))
    }

    /// Where a child that `wait4` knows as `own_pid` is in the table. An entry that has been
    /// reaped already belongs to an earlier process with the same pid.
    fn position_of_child(&self, own_pid: Pid) -> Option<usize> {
        let is_foreign = self.kernel.facts().view == View::Foreign;
        let pid = if is_foreign { self.table.resolve_alias(own_pid)? } else { own_pid };
        self.table.position(pid).filter(|&index| self.table[index].life != Life::Reaped)
    }

    fn take_sample(&mut self, capture: &mut Writer, now_us: i64, is_last: bool) {
        self.note_cmdlines(capture, Duration::ZERO);
        if self.rounds == 0 || now_us > self.previous_us {
            capture.sample(self.group, now_us);
        }
        self.rounds += 1;
        let (facts, reaper) = (self.kernel.facts(), self.reaper());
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

        // Parents are read before their children. So if a child's time has reached its parent's
        // totals, that child is seen to be gone before the parent's books are settled.
        read_all(round, &mut self.table);
        see_off(round.capture, round.totals, &mut self.table, facts, reaper, now_us);
        self.census.take(round, &mut self.table);
        see_off(round.capture, round.totals, &mut self.table, facts, reaper, now_us);
        settle(round, &mut self.table);

        self.totals.write(capture, self.table.live(), now_us);
        if let Some(cgroup) = &mut self.cgroup {
            cgroup.sample(capture, now_us);
        }
        if let Some(quotas) = &mut self.quotas {
            // A quota that applies to every process is the recorder's too.
            let target = || match self.census.rule {
                Rule::All => facts.recorder,
                _ => (self.table.live().max_by_key(|it| it.ledger.own()[Counter::Cpu]))
                    .map(|busiest| busiest.pid),
            };
            quotas.sample(capture, &mut *self.kernel, target, now_us, is_last);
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

impl Source for ProcessTree {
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
        let is_zombie = table[index].life == Life::Zombie;
        let parent = (any_died || is_zombie).then(|| table.find(table[index].stat().parent));
        // An orphan has a new parent. A zombie keeps its clock for a moment after its time has
        // reached its parent, so the clock cannot say that it has not been reaped.
        let must_read = parent.flatten().is_some_and(|parent| {
            parent.life != Life::Running || is_zombie && parent.reaped_child_in == round.number
        });
        table[index].sample(round, must_read);
        any_died |= table[index].life != Life::Running;
    }
}

/// Ends those that have exited, and hands the books of those that are gone to their parents.
/// Children go first, since a parent that is gone too hands theirs on with its own.
fn see_off(
    capture: &mut Writer,
    totals: &mut Totals,
    table: &mut Table,
    facts: Facts,
    reaper: Option<Pid>,
    now_us: i64,
) {
    let mut any_gone = false;
    for index in (0..table.len()).rev() {
        let process = &mut table[index];
        match process.life {
            Life::Zombie if Some(process.stat().parent) != reaper => {
                process.end(capture, None, now_us);
            }
            Life::Reaped => {
                process.end_reaped(capture, totals, facts.tick_us);
                (process.life, any_gone) = (Life::Gone, true);
            }
            Life::Gone => {
                any_gone = true;
                process.end(capture, None, now_us);
                let (parent, accounted) = (process.stat().parent, process.ledger.accounted());
                let parent = table.find_mut(parent);
                match parent {
                    Some(parent) if parent.stat().ignores_children => {}
                    Some(parent) => parent.ledger.expect(accounted),
                    None => totals.unidentified.subtract_seen(accounted[Counter::Cpu]),
                }
            }
            _ => {}
        }
    }
    if any_gone {
        table.remove_gone();
    }
}

/// Counts the children that came and went unseen. A process with a descendant whose fate is
/// unsure waits for the next sample.
fn settle(round: &mut Round, table: &mut Table) {
    for index in (0..table.len()).rev() {
        let process = &mut table[index];
        let waits = std::mem::take(&mut process.has_unsure_descendant);
        if !waits {
            round.totals.add(process.ledger.settle());
        }
        let parent = process.stat().parent;
        if (waits || process.life == Life::Unsure)
            && let Some(parent) = table.find_mut(parent)
        {
            parent.has_unsure_descendant = true;
        }
    }
}
