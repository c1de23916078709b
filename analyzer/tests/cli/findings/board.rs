//! A scripted board that is healthy until a test changes something.

use crate::scripted::{Script, about};

/// A value as a function of the time in seconds.
type ValueAtTime = fn(f64) -> f64;

/// Core 0 is little and core 1 is big. One thread feeds three NPU cores.
#[derive(Clone, Copy)]
pub struct Board {
    pub duration_s: f64,
    pub name: &'static str,
    /// The share of a core that the thread uses, and which core.
    pub work: ValueAtTime,
    pub core: ValueAtTime,
    /// The share of the big core that other programs use.
    pub others: ValueAtTime,
    pub npu: fn(f64) -> [f64; 3],
    pub celsius: ValueAtTime,
    /// A clock runs at the lower of its governor's choice and its cap. The top frequencies are
    /// 1000 MHz for the NPU and 2400 MHz for the big core.
    pub npu_mhz: ValueAtTime,
    pub npu_cap_mhz: ValueAtTime,
    pub big_mhz: ValueAtTime,
    pub big_cap_mhz: ValueAtTime,
    /// A cooling device's type and state.
    pub cooling: (&'static str, ValueAtTime),
}

impl Board {
    pub fn healthy() -> Self {
        Board {
            duration_s: 10.0,
            name: "feeder",
            work: |_| 0.4,
            core: |_| 1.0,
            others: |_| 0.0,
            npu: |_| [80.0; 3],
            celsius: |_| 55.0,
            npu_mhz: |_| 1000.0,
            npu_cap_mhz: |_| 1000.0,
            big_mhz: |_| 2400.0,
            big_cap_mhz: |_| 2400.0,
            cooling: ("pwm-fan", |_| 2.0),
        }
    }
}

/// Integrates a share of the time into a counter of microseconds. The share must change only on
/// whole seconds.
pub fn integral_us(share: impl Fn(f64) -> f64) -> impl Fn(f64) -> f64 {
    move |t| {
        1e6 * ((0..t as u32).map(|s| share(s.into())).sum::<f64>() + t.fract() * share(t.floor()))
    }
}

impl From<Board> for Script {
    fn from(board: Board) -> Script {
        let mut script = Script::new(board.duration_s);
        script.add("tree", about!()).counter("cpu", "us", integral_us(board.work));
        let process = script.add("process", about!(pid = 7, name = "server", root = 1)).id();
        script
            .add("thread", about!(tid = 8, name = board.name))
            .child_of(process)
            .counter("cpu", "us", integral_us(board.work))
            .gauge("core", "count", board.core);
        for (index, capacity) in [(0, 414), (1, 1024)] {
            let busy = move |t| {
                let own = if (board.core)(t) == index as f64 { (board.work)(t) } else { 0.0 };
                own + index as f64 * (board.others)(t)
            };
            script
                .add("cpu", about!(index = index, capacity = capacity))
                .counter("busy", "us", integral_us(busy))
                .counter("idle", "us", integral_us(move |t| 1.0 - busy(t)));
        }
        for (index, name) in ["npu0", "npu1", "npu2"].into_iter().enumerate() {
            let core = script.add("npu_core", about!(index = index as i64, name = name));
            core.gauge("load", "percent", move |t| (board.npu)(t)[index]);
        }
        let zone = about!(name = "soc-thermal")
            .with("trip.0.type", "active")
            .with("trip.0.millicelsius", 50_000);
        let zone = zone.with("trip.1.type", "passive").with("trip.1.millicelsius", 75_000);
        script
            .add("thermal", zone)
            .gauge("temperature", "millicelsius", move |t| 1e3 * (board.celsius)(t));
        script.add("cooling", about!(name = board.cooling.0)).gauge(
            "state",
            "count",
            board.cooling.1,
        );
        let npu = about!(name = "fdab0000.npu", class = "npu", governor = "rknpu_ondemand");
        let big = about!(name = "policy1", class = "cpu", cpus = "1", governor = "ondemand");
        for (about, top_mhz, chosen, cap) in [
            (npu, 1000_i64, board.npu_mhz, board.npu_cap_mhz),
            (big, 2400, board.big_mhz, board.big_cap_mhz),
        ] {
            script
                .add("clock", about.with("top_hz", top_mhz * 1_000_000))
                .gauge("frequency", "khz", move |t| 1e3 * chosen(t).min(cap(t)))
                .gauge("cap", "khz", move |t| 1e3 * cap(t));
        }
        script
    }
}
