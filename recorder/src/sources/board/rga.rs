//! The load of each core of the RGA, Rockchip's 2D engine.

use tachograph_schema::catalogue::{entity, metric};

use super::BoardConfig;
use super::provider::{SensorProvider, SensorSearchResult};
use crate::os::kernel_file::{integer, lines};
use crate::sources::sensor::{EntitySpec, ParseResult, ParsedValues, Sensor, UNKNOWN_FORMAT};

const NAME: &str = "RGA load";

pub const PROVIDERS: &[SensorProvider] = &[SensorProvider::optional(NAME, find)];

fn find(BoardConfig { sysroot, .. }: &BoardConfig) -> SensorSearchResult {
    let procfs_path = sysroot.join("proc/rkrga/load");
    let debugfs_path = sysroot.join("sys/kernel/debug/rkrga/load");
    // The device node shows that there is an RGA even when debugfs is unreadable.
    if !procfs_path.exists()
        && !debugfs_path.exists()
        && !sysroot.join("sys/class/misc/rga").exists()
    {
        return Ok(Vec::new());
    }
    let no_file = "the driver's load file is absent. It needs debugfs: \
                   mount -t debugfs none /sys/kernel/debug";
    Ok(vec![
        Sensor::new(NAME, procfs_path, parse)
            .with_fallback_path(debugfs_path)
            .reason_if_absent(no_file),
    ])
}

/// Parses pairs of lines such as `scheduler[0]: rga3` and `load = 3%`. Names repeat, so a core is
/// identified by its number.
fn parse(text: &[u8], values: &mut ParsedValues) -> ParseResult {
    // The cores are followed by the command lines of client processes, which could contain
    // anything.
    let is_client_section =
        |line: &[u8]| line.starts_with(b"<session>") || line.starts_with(b"process ");
    let mut core = None;
    for line in lines(text).map(<[u8]>::trim_ascii).take_while(|line| !is_client_section(line)) {
        if let Some(rest) = line.strip_prefix(b"scheduler[") {
            core = rest.split(|&byte| byte == b']').next().and_then(integer);
        } else if let Some(value) = line.strip_prefix(b"load =")
            && let Some(index) = core.take()
        {
            let load = value.strip_suffix(b"%").and_then(integer).ok_or(UNKNOWN_FORMAT)?;
            values.put(EntitySpec::numbered(entity::ENGINE, "rga", index), metric::LOAD, load);
        }
    }
    if values.is_empty() { Err(UNKNOWN_FORMAT) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::sensor::parsed;

    #[test]
    fn cores_of_one_name_are_kept_apart_and_command_lines_are_not_read() {
        let cores = "num of scheduler = 2\n==== load ====\nscheduler[0]: rga3\n\t load = 14%\n----\n\
                     scheduler[1]: rga3_core1\n\t load = 0%\n----\n";
        let forged = "x\nscheduler[7]: x\n load = 99%\n";
        for users in
            ["====\n<session> <status> <tgid> <process>\n1 active 9 ", "\t process 1: name: "]
        {
            assert_eq!(parsed(parse, &[cores, users, forged].concat()), "rga0.load=14 rga1.load=0");
        }
    }
}
