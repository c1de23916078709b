//! Scripts a recording of `--all`, in which the tree is the sum of the processes.

use std::rc::Rc;

use super::{Script, ScriptedEntity, about};

pub const MIB: f64 = 1_048_576.0;

/// A gauge's value or a counter's total, as a function of the time in seconds.
type Curve = Rc<dyn Fn(f64) -> f64>;

/// The total of a counter that rises at `rate` between two times.
pub fn burst(from_s: f64, to_s: f64, rate: f64) -> impl Fn(f64) -> f64 + Copy {
    move |t| rate * (t.clamp(from_s, to_s) - from_s)
}

/// The total of a counter whose rate in each second is given.
pub fn by_second(rates: impl Iterator<Item = f64>) -> impl Fn(f64) -> f64 {
    let with_totals = rates.scan(0.0, |total, rate| {
        *total += rate;
        Some((*total - rate, rate))
    });
    let seconds = Vec::from_iter(with_totals);
    move |t| seconds[t as usize].0 + seconds[t as usize].1 * t.fract()
}

/// Each metric of a process, its unit, and how many of those make a second, a byte or a fault.
const METRICS: [(&str, &str, f64); 5] = [
    ("cpu", "us", 1e6),
    ("minor_faults", "count", 1.0),
    ("read", "bytes", 1.0),
    ("write", "bytes", 1.0),
    ("rss", "kib", 1.0 / 1024.0),
];

/// A process, or the reaped children of one. Counters are in seconds, bytes or faults.
pub struct Task {
    /// This is `None` for reaped children.
    identity: Option<(i64, &'static str)>,
    parent: Option<i64>,
    life: Option<(f64, f64)>,
    curves: Vec<(&'static str, Curve)>,
}

impl Task {
    pub fn lives(&mut self, from_s: f64, to_s: f64) -> &mut Self {
        self.life = Some((from_s, to_s));
        self
    }

    pub fn child_of(&mut self, pid: i64) -> &mut Self {
        self.parent = Some(pid);
        self
    }

    pub fn uses(
        &mut self,
        metric: &'static str,
        curve: impl Fn(f64) -> f64 + 'static,
    ) -> &mut Self {
        self.curves.push((metric, Rc::new(curve)));
        self
    }
}

#[derive(Default)]
pub struct Machine {
    tasks: Vec<Task>,
    /// Leaves out what recorders did not always store: reaped children, other than in the tree.
    pub is_from_old_recorder: bool,
}

impl Machine {
    /// A machine with `init` as pid 1, and a database as pid 10 that always uses two cores, 1 GiB of
    /// memory and 2 MiB of writes a second.
    pub fn with_database() -> Self {
        let mut machine = Machine::default();
        machine.process(1, "init").uses("cpu", |_| 0.0).uses("rss", |_| 8.0 * MIB);
        (machine.process(10, "python").child_of(1))
            .uses("cpu", |t| 2.0 * t)
            .uses("rss", |_| 1024.0 * MIB)
            .uses("write", |t| 2.0 * MIB * t);
        machine
    }

    pub fn process(&mut self, pid: i64, name: &'static str) -> &mut Task {
        self.add(Some((pid, name)))
    }

    pub fn reaped_children_of(&mut self, pid: i64) -> &mut Task {
        self.add(None).child_of(pid)
    }

    fn add(&mut self, identity: Option<(i64, &'static str)>) -> &mut Task {
        self.tasks.push(Task { identity, parent: None, life: None, curves: Vec::new() });
        self.tasks.last_mut().unwrap()
    }

    pub fn script(&self, duration_s: f64) -> Script {
        let mut script = Script::new(duration_s);
        script.metadata.set("mode", "all");
        let about = if self.is_from_old_recorder { about!() } else { about!(reaped_children = 1) };
        let tree = script.add("tree", about);
        for (metric, ..) in METRICS {
            let curves = self.tasks.iter().flat_map(|task| {
                let curves = task.curves.iter().filter(|(name, _)| *name == metric);
                curves.map(|(_, curve)| (task.life, Rc::clone(curve)))
            });
            let curves = Vec::from_iter(curves);
            let share = move |t: f64, (life, curve): &(Option<(f64, f64)>, Curve)| match *life {
                Some((from, to)) if metric == "rss" && !(from..to).contains(&t) => 0.0,
                Some((from, to)) => curve(t.clamp(from, to)),
                None => curve(t),
            };
            add_series(tree, metric, Rc::new(move |t| curves.iter().map(|it| share(t, it)).sum()));
        }
        let mut indexes = std::collections::HashMap::new();
        for task in &self.tasks {
            let entity = match task.identity {
                Some((pid, name)) => script.add("process", about!(pid = pid, name = name)),
                None if self.is_from_old_recorder => continue,
                None => script.add("reaped_children", about!()),
            };
            task.parent.inspect(|parent| _ = entity.child_of(indexes[parent]));
            task.life.inspect(|&(from_s, to_s)| _ = entity.lives(from_s, to_s));
            task.curves.iter().for_each(|(metric, it)| add_series(entity, metric, Rc::clone(it)));
            indexes.extend(task.identity.map(|(pid, _)| (pid, entity.id())));
        }
        script
    }
}

fn add_series(entity: &mut ScriptedEntity, metric: &str, curve: Curve) {
    let (metric, unit, scale) = METRICS.into_iter().find(|it| it.0 == metric).unwrap();
    match metric {
        "rss" => entity.gauge(metric, unit, move |t| scale * curve(t)),
        _ => entity.counter(metric, unit, move |t| scale * curve(t)),
    };
}
