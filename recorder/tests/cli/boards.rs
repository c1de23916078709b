//! Tests that record each simulated board and check the capture.

use std::fs;

use tachograph_schema::Attributes;

use crate::harness::{Capture, Running, Scratch, expect_exit, stderr};
use crate::simulated_board::{ROOT_OPTIONS, SimulatedBoard, latest, missing, text};

const PRESSURE: [&str; 3] = ["cpu pressure", "io pressure", "memory pressure"];

fn attributes_of<'a>(capture: &'a Capture, kind: &str, name: &str) -> &'a Attributes {
    &capture
        .entities(kind)
        .into_iter()
        .find(|entity| text(entity, "name") == name)
        .unwrap()
        .attributes
}

#[test]
fn rk3588() {
    let board = SimulatedBoard::new("rk3588");
    let capture = board.once("--ddr-load");
    let metadata = capture.metadata();
    assert_eq!(metadata.bytes("board").unwrap(), b"Simulated RK3588 board");
    assert_eq!(metadata.bytes("soc").unwrap(), b"rk3588");
    assert_eq!(metadata.bytes("npu_driver").unwrap(), b"0.9.8");
    assert_eq!(metadata.int("simulated"), Some(1));
    assert_eq!((missing(&capture), board.messages()), (vec![], vec![]));

    assert_eq!(
        latest(&capture, "npu_core"),
        ["npu0 load percent 72", "npu1 load percent 55", "npu2 load percent 8"]
    );
    assert_eq!(
        latest(&capture, "npu_interrupt"),
        ["npu0 interrupts count 91240", "npu1 interrupts count 5120", "npu2 interrupts count 0"]
    );
    assert_eq!(latest(&capture, "clock policy6"), ["cap khz 1608000", "frequency khz 1608000"]);
    assert_eq!(latest(&capture, "clock dmc"), ["cap hz 2400000000", "frequency hz 2400000000"]);
    assert_eq!(
        latest(&capture, "clock fb000000.gpu"),
        ["cap hz 1000000000", "frequency hz 300000000"]
    );
    assert_eq!(latest(&capture, "thermal npu-thermal"), ["temperature millicelsius 66538"]);
    assert_eq!(latest(&capture, "cooling cpufreq-cpu6"), ["state count 3"]);
    assert_eq!(
        latest(&capture, "engine"),
        [
            "ddr load percent 41",
            "fdbd0000.rkvenc-core load centipercent 6405",
            "fdc38100.rkvdec-core load centipercent 0",
            "gpu load percent 17",
            "rga0 load percent 12",
            "rga1 load percent 0",
            "rga2 load percent 45",
        ]
    );
    assert_eq!(
        latest(&capture, "sensor"),
        [
            "cma-total value kib 131072",
            "cma-used value kib 4096",
            "dma-buf value kib 20480",
            "ina226-power1 value microwatts 7250000",
            "pwmfan-fan1 value rpm 3100",
        ]
    );
    let counts =
        ["cpu", "system", "clock", "thermal", "cooling"].map(|kind| capture.entities(kind).len());
    assert_eq!(counts, [8, 1, 6, 7, 5]);
}

#[test]
fn devices_are_described() {
    let capture = SimulatedBoard::new("rk3588").once("");
    let named = |name: &str| Attributes::new().with("name", name);
    let cluster = named("policy6").with("class", "cpu").with("cpus", "6 7");
    let cluster = cluster.with("top_hz", 2_256_000_000).with("governor", "schedutil");
    assert_eq!(attributes_of(&capture, "clock", "policy6"), &cluster);
    let npu = named("fdab0000.npu").with("class", "npu").with("top_hz", 1_000_000_000);
    assert_eq!(
        attributes_of(&capture, "clock", "fdab0000.npu"),
        &npu.with("governor", "rknpu_ondemand")
    );
    let zone = attributes_of(&capture, "thermal", "soc-thermal");
    assert_eq!(zone.int("trip.1.millicelsius"), Some(85_000));
    assert_eq!(zone.bytes("trip.2.type").unwrap(), b"critical");
    assert_eq!(attributes_of(&capture, "thermal", "npu-thermal").int("index"), Some(6));
    assert_eq!(attributes_of(&capture, "cooling", "pwm-fan").int("max_state"), Some(4));
    assert_eq!(
        ["cpu3", "cpu4"].map(|core| attributes_of(&capture, "cpu", core).int("capacity")),
        [Some(414), Some(1024)]
    );
}

#[test]
fn rk3576() {
    let board = SimulatedBoard::new("rk3576");
    let capture = board.once("");
    assert_eq!(latest(&capture, "npu_core"), ["npu0 load percent 93", "npu1 load percent 0"]);
    assert_eq!(
        latest(&capture, "clock 27700000.npu"),
        ["cap hz 950000000", "frequency hz 300000000"]
    );
    assert_eq!(attributes_of(&capture, "thermal", "npu-thermal").int("index"), Some(4));
    assert_eq!(
        latest(&capture, "engine"),
        ["gpu load percent gap", "rga0 load percent 5", "rga1 load percent 0"]
    );
    assert_eq!(
        missing(&capture),
        ["GPU load", "cpu pressure", "io pressure", "memory pressure", "video codec load"]
    );
    assert!(
        board
            .messages()
            .iter()
            .any(|line| line.ends_with("echo 1000 > /proc/mpp_service/load_interval"))
    );
}

#[test]
fn rk3566() {
    let capture = SimulatedBoard::new("rk3566").once("");
    assert_eq!(capture.metadata().bytes("npu_driver").unwrap(), b"0.9.6");
    assert_eq!(latest(&capture, "npu_core"), ["npu0 load percent 37"]);
    assert_eq!(
        latest(&capture, "clock fde40000.npu"),
        ["cap hz 900000000", "frequency hz 900000000"]
    );
    assert_eq!(latest(&capture, "thermal gpu-thermal"), ["temperature millicelsius 52923"]);
    assert_eq!(missing(&capture), PRESSURE);
}

#[test]
fn rv1106() {
    let board = SimulatedBoard::new("rv1106");
    let capture = board.once("");
    assert_eq!(latest(&capture, "npu_core"), ["npu0 load percent 64"]);
    assert_eq!(
        latest(&capture, "clock"),
        ["policy0 cap khz 1104000", "policy0 frequency khz 1104000"]
    );
    assert_eq!(latest(&capture, "thermal"), ["soc-thermal temperature millicelsius 43000"]);
    assert_eq!(latest(&capture, "system total_memory"), ["kib 56000"]);
    assert_eq!(missing(&capture), PRESSURE);
    assert_eq!(board.messages().len(), 1, "three files, one reason");
}

#[test]
fn mainline() {
    let board = SimulatedBoard::new("mainline");
    let capture = board.once("");
    assert_eq!(
        latest(&capture, "engine"),
        ["npu0-powered active ms 5200", "npu1-powered active ms 310", "npu2-powered active ms 0"]
    );
    assert_eq!(latest(&capture, "sensor cma-used"), ["value kib 5536"]);
    assert!(capture.entities("npu_core").is_empty());
    assert_eq!(missing(&capture), ["NPU load"]);
    assert!(board.messages()[0].contains("rocket"));
}

#[test]
fn a_machine_without_board_sensors_is_told_so_in_one_line() {
    let scratch = Scratch::new();
    let output = expect_exit(&mut scratch.recorder("-o run.tacho --sysroot . -i 10ms -d 0.2"), 0);
    let messages = stderr(&output);
    let messages = messages
        .lines()
        .filter(|line| line.contains("not recording") && !line.contains("pressure"));
    assert_eq!(
        messages.collect::<Vec<_>>(),
        ["tacho-record: not recording NPU load, CPU clocks, temperatures: none found"]
    );
    let missing = missing(&scratch.capture("run.tacho"));
    assert!(["NPU load", "temperatures"].iter().all(|&name| missing.contains(&name.to_owned())));
    assert!(!scratch.capture("run.tacho").entities("cpu").is_empty());
}

#[test]
fn harmful_files_are_never_opened_and_nothing_is_written() {
    for (name, harmful_files) in
        [("rk3588", 8), ("rk3576", 2), ("rk3566", 2), ("rv1106", 2), ("mainline", 0)]
    {
        let board = SimulatedBoard::new(name);
        let found =
            board.0.command("grep").args(["-rl", "must never open", "root"]).output().unwrap();
        let found = String::from_utf8(found.stdout).unwrap();
        assert_eq!(found.lines().count(), harmful_files);

        let script = format!(
            "$RECORDER probe {ROOT_OPTIONS} && $RECORDER -o a.tacho {ROOT_OPTIONS} -i 5ms -d 0.1 && \
             $RECORDER -o b.tacho -- sleep 0.1"
        );
        let strace =
            ["-f", "-o", "calls", "-e", "trace=/^(open|creat|truncate)", "sh", "-c", &script];
        expect_exit(board.0.command("strace").args(strace), 0);
        let calls = board.0.text("calls");
        assert!(
            calls.contains("root/sys/class/thermal/thermal_zone0/temp")
                && calls.contains("\"/proc/stat")
        );
        // The DDR load must not be read without --ddr-load, and the NPU's devfreq load always shows
        // 100.
        for never in found.lines().chain(["dmc/load", ".npu/load"]) {
            assert!(!calls.contains(&format!("{never}\"")), "{never} was opened");
        }
        for call in calls.lines().filter(|call| call.contains("proc/") || call.contains("sys/")) {
            assert!(call.contains("O_RDONLY") && !call.contains("O_TRUNC"), "{call}");
        }
    }
}

#[test]
fn a_custom_sensor_is_sampled_with_its_unit() {
    let board = SimulatedBoard::new("rv1106");
    fs::write(board.0.path("depth"), "\u{feff} -12\r\n\r\n").unwrap();
    fs::write(board.0.path("rail"), "5100").unwrap();
    fs::write(board.0.path("words"), "5.1 V").unwrap();
    let capture =
        board.once("--sensor x-depth=depth --sensor x-rail:millivolts=rail --sensor x-bad=words");
    assert_eq!(
        latest(&capture, "sensor x-"),
        ["bad value count gap", "depth value count -12", "rail value millivolts 5100"]
    );
}

#[test]
fn a_harmful_or_repeated_sensor_is_refused() {
    let board = SimulatedBoard::new("rv1106");
    std::os::unix::fs::symlink("root/proc/rknpu/volt", board.0.path("link")).unwrap();
    let output = expect_exit(&mut board.0.recorder("--once --sensor v=link"), 2);
    assert!(stderr(&output).contains("can crash the kernel"));
    let output = expect_exit(&mut board.0.recorder("--once --sensor v=a --sensor v=b"), 2);
    assert!(stderr(&output).contains("--sensor v is given twice"));
}

#[test]
fn repeated_runs_warn_about_a_missing_source_once() {
    let board = SimulatedBoard::new("rv1106");
    let output = expect_exit(
        &mut board.0.launcher(&format!("--repeat 3 -o runs {ROOT_OPTIONS}"), "true"),
        0,
    );
    assert_eq!(stderr(&output).matches("CONFIG_PSI").count(), 1);
    assert!(missing(&board.0.capture("runs/run-003.tacho")).contains(&"io pressure".to_owned()));
}

#[test]
fn the_reader_threads_exit_when_the_recording_ends() {
    let script = "while grep -q board /proc/$PPID/task/*/comm; do sleep 0.05; done";
    let scratch = Scratch::new();
    assert!(Running::start(&mut scratch.launcher("-o run.tacho -d 1", script)).wait().success());
    assert_eq!(
        scratch.capture("run.tacho").events("end")[0].attributes.bytes("reason").unwrap(),
        b"duration"
    );
}

#[test]
fn hwmon_is_read_in_each_of_its_layouts() {
    let files = [
        ("hwmon0/name", "meter"),
        ("hwmon0/power1_average", "9000000"),
        ("hwmon0/power1_average_interval", "1000"),
        ("hwmon0/power2_average", "1"),
        ("hwmon0/power2_input", "2"),
        ("hwmon1/device/name", "superio"),
        ("hwmon1/device/fan1_input", "1500"),
        ("hwmon1/device/temp3_input", "112000"),
        ("hwmon2/name", "k10temp"),
        ("hwmon2/temp1_input", "55000"),
        ("hwmon3/name", "nvme"),
        ("hwmon3/temp1_input", "1"),
        ("hwmon4/name", "drivetemp"),
        ("hwmon4/temp1_input", "1"),
        ("hwmon5/name", "ina3221"),
        ("hwmon5/in3_input", "12000"),
        ("hwmon5/in4_input", "8000"),
    ];
    let record = |has_zone: bool| {
        let board = SimulatedBoard::with_files(&[]);
        for (file, text) in files {
            board.replace(&format!("sys/class/hwmon/{file}"), text);
        }
        if has_zone {
            board.replace("sys/class/thermal/thermal_zone0/type", "soc");
            board.replace("sys/class/thermal/thermal_zone0/temp", "40000");
        }
        let capture = board.once("");
        (latest(&capture, "thermal"), latest(&capture, "sensor"))
    };
    let expected = [
        "ina3221-in3 value millivolts 12000",
        "ina3221-in4 value microvolts 8000",
        "meter-power1 value microwatts 9000000",
        "meter-power2 value microwatts 2",
        "superio-fan1 value rpm 1500",
        "superio-temp3 value millicelsius 112000",
    ];
    let (zones, sensors) = record(false);
    assert_eq!(zones, ["k10temp-temp1 temperature millicelsius 55000"]);
    assert_eq!(sensors, expected);
    let (zones, sensors) = record(true);
    assert_eq!(zones, ["soc temperature millicelsius 40000"]);
    assert_eq!(sensors, expected[..5]);
}
