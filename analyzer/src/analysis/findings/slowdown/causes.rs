//! Finds what else changed when the work became slower.
//!
//! Times per item would be misleading here: when items take twice as long, so does every idle
//! thread's wait for each of them. So this compares shares of the wall time, which stay the same for
//! a bystander. Only if none rose, because the work was already all in one place, are the times per
//! item of the busiest thread compared.

use indexmap::IndexMap;
use tachograph_schema::catalogue::{entity, metric};

use super::change_point::{ChangePoint, Pace};
use crate::analysis::findings::wording::{function, name, task};
use crate::analysis::names::{clock_label, named};
use crate::analysis::profile::{FunctionTime, TimeChange, top_functions};
use crate::format::units::{self, hertz, percent};
use crate::load::{Entity, Recording, Track, WaitReason, Window, seconds};

/// A share of the wall time must rise by this much to be mentioned.
const MIN_RISE: f64 = 0.1;
/// A clock's mean frequency must fall by this share to be mentioned.
const MIN_CLOCK_DROP: f64 = 0.1;
/// The CPU time per item must grow by this factor to show that the work itself became harder.
const MIN_CPU_FACTOR: f64 = 1.15;
/// A thread that receives the input wakes at least this often before the change, and its rate of
/// wake-ups then falls to this share or less.
const MIN_WAKES: f64 = 10.0;
const MAX_WAKE_RATIO: f64 = 0.9;

/// The two sides of a change point, within the selected time.
pub struct Sides<'a> {
    recording: &'a Recording,
    paces: [Pace; 2],
    windows: [Window; 2],
}

/// What a thread spent its time on.
#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Running,
    RunQueue,
    Blocked(WaitReason),
}

/// The seconds that one thread spent on one activity, before and after the change.
struct ThreadActivity<'a> {
    thread: &'a Entity,
    activity: Activity,
    times_s: [f64; 2],
}

impl<'a> Sides<'a> {
    pub fn new(recording: &'a Recording, change: &ChangePoint) -> Self {
        let paces = [change.before, change.after];
        Sides { recording, paces, windows: paces.map(|pace| recording.window.within(pace.span)) }
    }

    /// Whether the program only had less to do: its threads waited longer for input, and nothing
    /// else got worse.
    pub fn is_lack_of_input(&self) -> bool {
        let activities = self.activities();
        let per_item = |is_included: &dyn Fn(Activity) -> bool| {
            let included = || activities.iter().filter(|it| is_included(it.activity));
            self.per_item([0, 1].map(|side| included().map(|it| it.times_s[side]).sum()))
        };
        let [cpu_before, cpu_after] = per_item(&|it| it == Activity::Running);
        let is_listening = |it: &ThreadActivity| {
            self.is_wait_for_input(it)
                && self.shares(it.times_s)[1] >= 0.5
                && (self.rise(it.times_s) >= MIN_RISE || self.wakes_with_the_work(it.thread))
        };
        // Workers wait on a lock for what the listening thread passes on.
        let is_worse = |it: &ThreadActivity| {
            let is_idle =
                self.is_wait_for_input(it) || it.activity == Activity::Blocked(WaitReason::Lock);
            !is_idle && self.rise(it.times_s) >= MIN_RISE
        };
        let extra_s = self.paces[1].seconds_per_item() - self.paces[0].seconds_per_item();
        let is_harder =
            cpu_after > MIN_CPU_FACTOR * cpu_before && cpu_after - cpu_before > extra_s / 2.0;
        activities.iter().any(is_listening) && !activities.iter().any(is_worse) && !is_harder
    }

    fn is_wait_for_input(&self, it: &ThreadActivity) -> bool {
        match it.activity {
            Activity::Blocked(WaitReason::Poll | WaitReason::Socket) => true,
            Activity::Blocked(WaitReason::Pipe) => {
                let reads = it.thread.blocked.pipe_reads.as_deref();
                reads.is_some_and(|reads| 2.0 * self.sums(reads)[1] >= it.times_s[1])
            }
            _ => false,
        }
    }

    /// Whether a thread woke less often as the work slowed, unlike one that serves a health check.
    fn wakes_with_the_work(&self, thread: &Entity) -> bool {
        thread.track(metric::SWITCHES).is_none_or(|switches| {
            let wakes = self.sums(switches);
            let [before, after] = self.shares(wakes);
            wakes[0] >= MIN_WAKES && after <= MAX_WAKE_RATIO * before
        })
    }

    fn sums(&self, counter: &Track) -> [f64; 2] {
        self.windows.each_ref().map(|it| counter.within(it).map_or(0.0, |stats| stats.integral))
    }

    /// Describes each change in a clause, starting with the likeliest causes.
    pub fn describe_changes(&self) -> Vec<String> {
        let mut activities = self.activities();
        activities.sort_by(|a, b| self.rise(b.times_s).total_cmp(&self.rise(a.times_s)));
        let risen = || activities.iter().take_while(|it| self.rise(it.times_s) >= MIN_RISE);
        let largest = |matches: fn(Activity) -> bool| {
            risen().find(|it| matches(it.activity)).map(|it| self.describe_share(it))
        };
        let hotter_function = self.hotter_function();
        let changes = [
            self.slower_clock(),
            hotter_function.clone().or_else(|| largest(|it| it == Activity::Running)),
            // A wait on a lock is often the effect of another wait, so the two are listed apart.
            largest(|it| !matches!(it, Activity::Running | Activity::Blocked(WaitReason::Lock))),
            largest(|it| it == Activity::Blocked(WaitReason::Lock)),
        ];
        let changes = Vec::from_iter(changes.into_iter().flatten());
        if changes.is_empty() { Vec::from_iter(self.longer_per_item(&activities)) } else { changes }
    }

    fn activities(&self) -> Vec<ThreadActivity<'a>> {
        let has_threads = self.recording.entity(entity::THREAD).is_some();
        let mut activities = Vec::new();
        for thread in
            self.recording.entities_of(if has_threads { entity::THREAD } else { entity::PROCESS })
        {
            let counters = [(Activity::Running, metric::CPU), (Activity::RunQueue, metric::WAIT)];
            let counters =
                counters.into_iter().filter_map(|(it, metric)| Some((it, thread.track(metric)?)));
            let blocked = thread.blocked.tracks().map(|(it, track)| (Activity::Blocked(it), track));
            // A thread that started after the change had no share of any wait before it.
            let is_new = self.windows[0].overlap(thread.lifetime) < self.windows[0].length() / 2;
            let tracks = counters.chain(blocked.filter(|_| !is_new));
            activities.extend(tracks.map(|(activity, track): (_, &Track)| ThreadActivity {
                thread,
                activity,
                times_s: self.sums(track),
            }));
        }
        activities
    }

    fn shares(&self, times_s: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|side| times_s[side] / seconds(self.windows[side].length().max(1)))
    }

    fn rise(&self, times_s: [f64; 2]) -> f64 {
        let [before, after] = self.shares(times_s);
        after - before
    }

    fn per_item(&self, times_s: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|side| times_s[side] / self.paces[side].items)
    }

    fn describe_share(&self, it: &ThreadActivity) -> String {
        let [before, after] = self.shares(it.times_s).map(whole_percent);
        format!(
            "thread {} {} for {after} of the time, up from {before}",
            task(it.thread),
            it.activity.verb()
        )
    }

    /// Each sampled function, with its self time and samples on each side.
    fn functions(&self, thread: Option<&Entity>) -> Vec<(FunctionTime, [(f64, u64); 2])> {
        let Some(stacks) = &self.recording.stacks else { return Vec::new() };
        let mut functions = IndexMap::new();
        for side in [1, 0] {
            for function in top_functions(stacks, &self.windows[side], thread.map(|it| it.id)) {
                let (key, time) = (
                    (function.name.clone(), function.module.clone()),
                    (function.self_s, function.samples),
                );
                functions.entry(key).or_insert((function, [(0.0, 0); 2])).1[side] = time;
            }
        }
        functions.into_values().collect()
    }

    fn hotter_function(&self) -> Option<String> {
        let risen = self.functions(None).into_iter().filter_map(|(function, [before, after])| {
            let shares = self.shares([before.0, after.0]);
            let change = TimeChange::new((shares[0], before.1), (shares[1], after.1));
            (change.significant && change.change_s >= MIN_RISE).then_some((function, shares))
        });
        let (hottest, shares) =
            risen.max_by(|(_, a), (_, b)| (a[1] - a[0]).total_cmp(&(b[1] - b[0])))?;
        let [before, after] = shares.map(whole_percent);
        Some(format!("{} used {after} of a core, up from {before}", function(&hottest)))
    }

    /// Describes the cap that fell most. A governor lowers the clock of an idle unit, so only a
    /// lower cap counts as a cause.
    pub fn slower_clock(&self) -> Option<String> {
        let drops = named(self.recording, entity::CLOCK).into_iter().filter_map(|(key, clock)| {
            let [before, after] =
                self.windows.each_ref().map(|it| clock.track(metric::CAP)?.within(it));
            Some((
                clock_label(&key, clock),
                before?.max,
                after?.min,
                after?.mean() / before?.mean(),
            ))
        });
        let (label, highest, lowest, ratio) = drops.min_by(|a, b| a.3.total_cmp(&b.3))?;
        (ratio <= 1.0 - MIN_CLOCK_DROP).then(|| {
            format!(
                "the cap on clock {} fell from {} to {}",
                name(&label),
                hertz(highest),
                hertz(lowest)
            )
        })
    }

    /// The activity or function of the busiest thread whose time per item grew most.
    fn longer_per_item(&self, activities: &[ThreadActivity]) -> Option<String> {
        let growth = |times_s| {
            let [before, after] = self.per_item(times_s);
            after - before
        };
        let running = activities.iter().filter(|it| it.activity == Activity::Running);
        let thread = running.max_by(|a, b| a.times_s[1].total_cmp(&b.times_s[1]))?.thread;
        let own = activities.iter().filter(|it| it.thread.id == thread.id);
        let longer = own.max_by(|a, b| growth(a.times_s).total_cmp(&growth(b.times_s)))?;
        let functions =
            (longer.activity == Activity::Running).then(|| self.functions(Some(thread)));
        let functions = functions.into_iter().flatten().map(|(it, [a, b])| (it, [a.0, b.0]));
        let hottest = functions.max_by(|a, b| growth(a.1).total_cmp(&growth(b.1)));
        let (subject, times_s) = match hottest
            .filter(|it| growth(it.1) > growth(longer.times_s) / 2.0)
        {
            Some((hottest, times_s)) => (format!("{} ran", function(&hottest)), times_s),
            None => (format!("thread {} {}", task(thread), longer.activity.verb()), longer.times_s),
        };
        let [before, after] = self.per_item(times_s).map(units::seconds);
        (growth(times_s) > 0.0).then(|| format!("{subject} for {after} per item, up from {before}"))
    }
}

impl Activity {
    fn verb(self) -> String {
        match self {
            Activity::Running => "ran".to_owned(),
            Activity::RunQueue => "waited for a core".to_owned(),
            Activity::Blocked(WaitReason::Unknown | WaitReason::Other) => "was blocked".to_owned(),
            Activity::Blocked(reason) => format!("was blocked ({reason})"),
        }
    }
}

fn whole_percent(share: f64) -> String {
    percent((100.0 * share).round())
}
