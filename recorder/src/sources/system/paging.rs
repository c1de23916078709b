//! Swap activity and out-of-memory kills, from /proc/vmstat.

use std::path::Path;

use tachograph_schema::catalogue::metric;

use super::SYSTEM;
use crate::os::kernel_file::{self, integer};
use crate::sources::sensor::{ParseResult, ParsedValues, Sensor, UNKNOWN_FORMAT};

pub fn sensor(procfs: &Path) -> Sensor {
    let page_kib = kernel_file::page_kib();
    Sensor::new("swapping and OOM kills", procfs.join("vmstat"), move |text, values| {
        parse(text, page_kib, values)
    })
}

fn parse(text: &[u8], page_kib: i64, values: &mut ParsedValues) -> ParseResult {
    for (key, metric, scale) in [
        ("pswpin ", metric::SWAP_IN, page_kib),
        ("pswpout ", metric::SWAP_OUT, page_kib),
        ("oom_kill ", metric::OOM_KILLS, 1),
    ] {
        if let Some(count) = number_after(key, text) {
            values.put(SYSTEM, metric, count.saturating_mul(scale));
        }
    }
    if values.is_empty() { Err(UNKNOWN_FORMAT) } else { Ok(()) }
}

/// Searches for a key directly, because only three of about two hundred lines are needed.
fn number_after(key: &str, text: &[u8]) -> Option<i64> {
    let start =
        memchr::memmem::find_iter(text, key).find(|&at| at == 0 || text[at - 1] == b'\n')?;
    integer(text[start + key.len()..].split(|&byte| byte == b'\n').next()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::sensor::parsed;

    #[test]
    fn pages_become_kib_and_only_whole_keys_count() {
        let text = "pswpin 3\nzpswpout 99\npswpout 5\noom_kill 2";
        assert_eq!(
            parsed(|text, values| parse(text, 16, values), text),
            "system.swap_in=48 system.swap_out=80 system.oom_kills=2"
        );
    }
}
