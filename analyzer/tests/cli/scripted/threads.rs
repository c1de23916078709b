//! Scripts a process from what each of its threads does in each tenth of a second.

use std::rc::Rc;

use super::{Script, about};

/// What a thread is doing.
#[derive(Clone, Copy, PartialEq)]
pub enum Doing {
    Running,
    RunQueue,
    /// It is blocked in this kernel function.
    BlockedIn(&'static str),
}

pub const LOCK: Doing = Doing::BlockedIn("__futex_wait");
pub const SLEEP: Doing = Doing::BlockedIn("hrtimer_nanosleep");
pub const DISK: Doing = Doing::BlockedIn("folio_wait_bit_common");
pub const POLL: Doing = Doing::BlockedIn("do_epoll_wait");

/// A thread's name, and what it does in each tenth of a second. Those are numbered from 0.
pub type ScriptedThread = (&'static str, fn(u32) -> Doing);

/// The number of the tenth of a second that ends at this time, or contains it.
pub fn tenth(t: f64) -> u32 {
    (10.0 * t - 0.01) as u32
}

/// A counter of the microseconds for which any of the threads did something.
fn time_us(threads: &[ScriptedThread], what: Doing) -> impl Fn(f64) -> f64 + use<> {
    let threads: Rc<[ScriptedThread]> = threads.into();
    move |t| {
        let tenths = 0..(10.0 * t).round() as u32;
        let doing = |tenth| threads.iter().filter(|(_, doing)| doing(tenth) == what).count();
        1e5 * tenths.map(doing).sum::<usize>() as f64
    }
}

/// Scripts `python app.py`, whose pid is 7. The threads get the tids from 7 on.
pub fn program(duration_s: f64, threads: &[ScriptedThread]) -> Script {
    let mut script = Script::new(duration_s);
    let cpu_us = |threads: &[ScriptedThread]| time_us(threads, Doing::Running);
    script.add("tree", about!()).counter("cpu", "us", cpu_us(threads));
    let about = about!(pid = 7, ppid = 1, name = "python", cmdline = "python\0app.py\0", root = 1);
    let process = script.add("process", about).counter("cpu", "us", cpu_us(threads)).id();
    for (tid, &thread @ (name, doing)) in (7_i64..).zip(threads) {
        let switches = move |t: f64| {
            let wakes =
                |tenth: &u32| doing(*tenth) == Doing::Running && doing(tenth - 1) != Doing::Running;
            (1..(10.0 * t).round() as u32).filter(wakes).count() as f64
        };
        script
            .add("thread", about!(tid = tid, name = name))
            .child_of(process)
            .counter("cpu", "us", cpu_us(&[thread]))
            .counter("wait", "us", time_us(&[thread], Doing::RunQueue))
            .counter("switches", "count", switches)
            .wait_channel(move |t| match doing(tenth(t)) {
                Doing::BlockedIn(symbol) => Some(symbol),
                _ => None,
            });
    }
    script
}
