//! Waiting for the board to cool, so that every run starts as far from throttling as the first.

use std::path::Path;
use std::thread;
use std::time::Duration;

use crate::board::hottest_millicelsius;
use crate::{clock, messages};

const POLL: Duration = Duration::from_millis(250);

/// Says whether the hottest zone came down to `target_millicelsius` in time.
pub fn wait_to_cool(sysroot: &Path, target_millicelsius: i64, timeout_us: i64) -> bool {
    let celsius = |millicelsius| millicelsius as f64 / 1000.0;
    let target = celsius(target_millicelsius);
    let Some(mut hottest) = hottest_millicelsius(sysroot) else {
        messages::note(format_args!(
            "not waiting to cool: no temperature can be read in {}",
            sysroot.join("sys/class/thermal").display()
        ));
        return false;
    };
    if hottest > target_millicelsius {
        messages::note(format_args!("waiting to cool from {} °C to {target} °C", celsius(hottest)));
    }
    let deadline_us = clock::now_us() + timeout_us;
    while hottest > target_millicelsius {
        if clock::now_us() >= deadline_us {
            messages::note(format_args!(
                "still at {} °C after --cool-timeout: running anyway",
                celsius(hottest)
            ));
            return false;
        }
        thread::sleep(POLL);
        hottest = hottest_millicelsius(sysroot).unwrap_or(hottest);
    }
    true
}
