//! Tests of `tacho-record probe`.

use serde_json::{Value, json};

use crate::harness::{Scratch, expect_exit};
use crate::simulated_board::{ROOT_OPTIONS, SimulatedBoard, latest};

fn probe(board: &SimulatedBoard, options: &str) -> String {
    let output = expect_exit(&mut board.0.recorder(&format!("probe {ROOT_OPTIONS} {options}")), 0);
    assert_eq!(output.stderr, b"");
    assert_eq!(board.0.list("."), ["root"], "nothing is recorded");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn text_gives_each_value_or_its_remedy() {
    let board = SimulatedBoard::new("rk3576");
    board.replace("sys/class/thermal/thermal_zone1/type", "red\x1b[31m");
    let report = probe(&board, "");
    let lines: Vec<_> =
        report.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for expected in [
        "board Simulated RK3576 board",
        "NPU load npu0 93%, npu1 0%",
        "27700000.npu cap 950 MHz",
        "soc-thermal (zone 0) 48.0 °C",
        "red\\u{1b}[31m (zone 1) 48.9 °C",
        "cpu pressure MISSING: the kernel needs CONFIG_PSI, and perhaps psi=1 at boot",
    ] {
        assert!(lines.iter().any(|line| line == expected), "no {expected} in\n{report}");
    }
}

#[test]
fn json_names_each_file() {
    let board = SimulatedBoard::new("rv1106");
    for option in ["--json", "--format json"] {
        let report: Value = serde_json::from_str(&probe(&board, option)).unwrap();
        assert_eq!(
            (&report["host"]["soc"], &report["simulated"]),
            (&json!("rv1106"), &json!(true))
        );
        let values = json!([{ "name": "npu0", "metric": "load", "value": 64, "unit": "percent" }]);
        assert_eq!(
            report["sources"][0],
            json!({
                "section": "board",
                "source": "NPU load",
                "path": "root/proc/rknpu/load",
                "values": values,
                "missing": null,
                "note": null,
            })
        );
        assert!(report["cost"]["system_sample_us"].as_i64().unwrap() > 0);
    }
}

#[test]
fn cgroups_are_found_alone_or_beside_version_1() {
    let (switch, memcg) =
        (Some("this system uses version 1"), Some("the kernel needs CONFIG_MEMCG"));
    for (files, expected) in [
        (&[][..], &[Some("--cgroup needs it")][..]),
        (&[("memory/tasks", "")], &[switch]),
        (&[("memory/tasks", ""), ("unified/cgroup.controllers", "\n")], &[None, switch, switch]),
        (&[("cgroup.controllers", "cpuset cpu io\n")], &[None, None, memcg]),
    ] {
        let board = SimulatedBoard::new("rv1106");
        for (file, text) in files {
            board.replace(&format!("sys/fs/cgroup/{file}"), text);
        }
        let report: Value = serde_json::from_str(&probe(&board, "--json")).unwrap();
        let sources = report["sources"].as_array().unwrap().iter();
        let reasons: Vec<_> = sources
            .filter(|it| it["source"].as_str().unwrap().starts_with("cgroup"))
            .map(|it| it["missing"].as_str().and_then(|why| why.split([':', ',']).next()))
            .collect();
        assert_eq!(reasons, expected, "{files:?}");
    }
}

fn source(board: &SimulatedBoard, name: &str) -> Value {
    let report: Value = serde_json::from_str(&probe(board, "--json")).unwrap();
    report["sources"].as_array().unwrap().iter().find(|it| it["source"] == name).unwrap().clone()
}

#[test]
fn an_impossible_value_is_missing_but_is_recorded_raw() {
    let board = SimulatedBoard::new("rk3588");
    board.replace("sys/class/thermal/thermal_zone0/temp", "-256000");
    board.replace("sys/class/thermal/thermal_zone1/mode", "disabled");
    board.replace("sys/kernel/debug/rknpu/load", "NPU load: Core0: 429496%, Core1: 12%,");
    let zone = source(&board, "soc-thermal (zone 0)");
    assert_eq!(zone["missing"], "it gives an impossible value (-256000 millicelsius)");
    assert_eq!(zone["values"], json!([]));
    let text = probe(&board, "");
    for part in ["npu1 12%", "MISSING: it gives an impossible value (429496", "it is disabled"] {
        assert!(text.contains(part), "no {part} in\n{text}");
    }
    let load = text.lines().find(|line| line.contains("npu1 12%")).unwrap();
    assert!(!load.contains("npu0") && !text.contains("-256.0"), "{text}");
    let stored = latest(&board.once(""), "thermal soc-thermal");
    assert_eq!(stored, ["temperature millicelsius -256000"]);
}

#[test]
fn the_reason_for_a_missing_source_fits_its_cause() {
    let module = ("sys/module/rknpu/version", "0.9.8");
    let driver = ("sys/bus/platform/drivers/RKNPU/uevent", "");
    let device = ("sys/bus/platform/drivers/RKNPU/fdab0000.npu/uevent", "");
    let debugfs = ("sys/kernel/debug/sleep_time", "");
    for (files, name, reason) in [
        (&[module, driver][..], "NPU load", "no NPU is bound"),
        (&[module, debugfs], "NPU load", "no NPU is bound"),
        (&[module, driver, device], "NPU load", "mount -t debugfs"),
        (&[module, driver, device, debugfs], "NPU load", "CONFIG_ROCKCHIP_RKNPU_DEBUG_FS"),
        (&[debugfs], "NPU load", "no RKNPU driver"),
        (&[("sys/class/hwmon/hwmon0/name", "nvme")], "temperatures", "keep the drive awake"),
    ] {
        let missing = source(&SimulatedBoard::with_files(files), name)["missing"].to_string();
        assert!(missing.contains(reason), "{files:?}: {missing}");
    }
}

/// What `command`, which ends with a recorder, says is missing for each source of stacks.
fn missing_stacks(scratch: &Scratch, command: &str) -> Vec<(String, String)> {
    let output = expect_exit(&mut scratch.bash(&format!("{command} probe --json --procfs .")), 0);
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let sources = report["sources"].as_array().unwrap().iter();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let sources = sources.filter(|source| source["section"] == "stacks");
    sources.map(|source| (text(&source["source"]), text(&source["missing"]))).collect()
}

#[test]
fn stacks_are_available_or_have_a_remedy() {
    let scratch = Scratch::new();
    let available = ["tacho-stacks", "native stacks", "Python stacks"];
    assert_eq!(missing_stacks(&scratch, "$RECORDER"), available.map(|it| (it.into(), "".into())));

    let absent = missing_stacks(&scratch, "cp $RECORDER .; PATH= ./tacho-record");
    assert!(matches!(&absent[..], [(_, reason)] if reason.contains("not found")), "{absent:?}");

    scratch.compile("deny_perf", "deny_perf");
    let yama = "mkdir -p sys/kernel/yama; echo 3 >sys/kernel/yama/ptrace_scope";
    let refused = missing_stacks(&scratch, &format!("{yama}; ./deny_perf $RECORDER"));
    assert!(refused[1].1.contains("seccomp") && refused[2].1.contains("scope is 3"), "{refused:?}");
}
