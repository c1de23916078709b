//! Helpers that build the simulated NPU in fixtures/npu, and read its calls from a capture.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;
use tachograph_schema::npu::{CallKind, METADATA_KEY, NpuCall, SOURCE_NPU_JOBS};
use tachograph_schema::{Item, Reader};

use crate::harness::{Capture, Scratch, expect_exit};

pub const NPU_SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/npu");
pub const NPU_OPTIONS: &str = "--sysroot . --npu-jobs -o run.tacho --force --flush 50ms";

impl Scratch {
    /// A folder that is the simulated NPU's sysroot, with `npu_pipeline` and `requests` in it.
    pub fn with_npu() -> Self {
        let scratch = Scratch::new();
        fs::set_permissions(scratch.path("."), Permissions::from_mode(0o755)).unwrap();
        scratch.set_up("$NPU/build .; cc -o requests $NPU/requests.c $LINK -lnpu_driver");
        scratch
    }

    /// Runs a script in which `$NPU` is the fixture's sources, and `$LINK` finds its libraries.
    #[track_caller]
    pub fn set_up(&self, script: &str) {
        let mut shell = self.bash(&format!("set -e; umask 022; {script}"));
        expect_exit(shell.env("NPU", NPU_SOURCES).env("LINK", "-L. -Wl,-rpath,$ORIGIN"), 0);
    }

    /// The recorder, launching a command that is split at spaces.
    pub fn npu_recorder(&self, options: &str, command: &str) -> Command {
        let mut recorder = self.recorder(&format!("{options} -- {command}"));
        recorder.env("SIMULATED_NPU", "dev/rknpu");
        recorder
    }

    /// Records a command that must succeed. Returns its calls, and the JSON that it printed.
    #[track_caller]
    pub fn record_npu(&self, command: &str) -> (RecordedCalls, Vec<Value>) {
        let output = expect_exit(&mut self.npu_recorder(NPU_OPTIONS, command), 0);
        let recorded = self.npu_calls();
        recorded.assert_whole();
        (recorded, figures(&output.stdout))
    }

    pub fn npu_calls(&self) -> RecordedCalls {
        RecordedCalls::parse(&fs::read(self.path("run.tacho")).unwrap_or_default())
    }
}

pub fn figures(output: &[u8]) -> Vec<Value> {
    let lines = output.split(|&byte| byte == b'\n');
    lines.filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

pub struct RecordedCalls {
    pub capture: Capture,
    pub calls: Vec<NpuCall>,
    pub lost: usize,
}

impl RecordedCalls {
    pub fn parse(bytes: &[u8]) -> Self {
        let mut recorded =
            RecordedCalls { capture: Capture::parse(bytes), calls: Vec::new(), lost: 0 };
        for item in Reader::new(bytes).flatten() {
            let Item::Segment(stored) = item else { continue };
            let segment = stored.npu_calls().unwrap();
            recorded.calls.extend(segment.calls);
            recorded.lost += segment.losses.iter().map(|it| it.count as usize).sum::<usize>();
        }
        recorded
    }

    pub fn of_kind(&self, kind: CallKind) -> Vec<NpuCall> {
        self.calls.iter().copied().filter(|call| call.kind == kind).collect()
    }

    pub fn jobs(&self) -> Vec<NpuCall> {
        self.of_kind(CallKind::Submit)
    }

    /// The numbers of jobs, cache flushes, and calls to init, inputs_set, run and outputs_get.
    pub fn counts(&self) -> [usize; 6] {
        CallKind::ALL.map(|kind| self.of_kind(kind).len())
    }

    /// The reasons why jobs are missing.
    pub fn missing(&self) -> Vec<String> {
        let all = self.capture.entities("missing").into_iter().map(|entity| &entity.attributes);
        all.filter(|it| it.bytes("source") == Some(SOURCE_NPU_JOBS.as_bytes()))
            .map(|it| String::from_utf8_lossy(it.bytes("reason").unwrap()).into_owned())
            .collect()
    }

    #[track_caller]
    pub fn assert_whole(&self) {
        assert!(self.capture.is_complete());
        assert_eq!(self.capture.metadata().int(METADATA_KEY), Some(1));
        assert_eq!((self.lost, self.missing()), (0, vec![]));
    }

    #[track_caller]
    pub fn assert_missing(&self, text: &str) {
        let missing = self.missing();
        assert!(matches!(&missing[..], [only] if only.contains(text)), "{missing:?}");
    }
}
