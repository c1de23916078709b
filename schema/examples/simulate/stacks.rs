//! Native stack samples of the server, one for each period of a thread's CPU time. The programs
//! and their functions are made up.

use tachograph_schema::Writer;
use tachograph_schema::stacks::{
    self, Frame, FrameKind, SampleKind, StackBlockBuilder, StackSample, StackSettings,
};

use super::noise::NoiseGenerator;
use super::server::PID;
use super::simulation::{Simulation, Stage, TICK_US};

const HZ: u32 = 99;
const PERIOD_US: u32 = 1_000_000 / HZ;
const SERVER: &str = "/opt/simulated/bin/infer-server";
/// This library holds the functions whose names start with `npu_`.
const RUNTIME: &str = "/opt/simulated/lib/libsimnpu.so";

/// Stacks from the outermost frame inwards, with their percentages of a thread's CPU time. The
/// kernel has 16%, like the threads' system time.
type Profile = &'static [(u32, &'static str)];

const LOADING: Profile = &[
    (16, "main;load_model;read_model_file;[kernel]"),
    (21, "main;load_model;verify_checksum"),
    (12, "main;load_model;npu_init;npu_parse_graph"),
    (46, "main;load_model;npu_init;npu_repack_weights"),
    (5, "main;load_labels"),
];
const SERVING: Profile = &[
    (9, "main;serve;read_request;[kernel]"),
    (5, "main;serve;read_request;parse_headers"),
    (27, "main;serve;decode_frame;decode_huffman"),
    (31, "main;serve;decode_frame;inverse_dct"),
    (13, "main;serve;decode_frame;yuv_to_rgb"),
    (8, "main;serve;send_reply;format_json"),
    (7, "main;serve;send_reply;[kernel]"),
];
const DETECTING: Profile = &[
    (2, "worker_main;next_frame"),
    (34, "worker_main;detect;preprocess;resize_bilinear"),
    (11, "worker_main;detect;preprocess;normalize"),
    (7, "worker_main;detect;infer;npu_set_input;npu_convert_layout"),
    (16, "worker_main;detect;infer;npu_run;[kernel]"),
    (6, "worker_main;detect;infer;npu_get_output;npu_dequantize"),
    (10, "worker_main;detect;postprocess;decode_boxes"),
    (5, "worker_main;detect;postprocess;suppress_overlaps"),
    (9, "worker_main;detect;postprocess;suppress_overlaps;box_overlap"),
];

#[derive(Default)]
pub struct SimulatedStacks {
    builder: StackBlockBuilder,
    /// How many samples each working thread has had.
    counts: [i64; 4],
    noise: NoiseGenerator,
}

impl SimulatedStacks {
    pub fn new(writer: &mut Writer, noise: NoiseGenerator) -> Self {
        writer.stack_settings(StackSettings { native_hz: HZ, python_hz: 0, samples_kernel: true });
        SimulatedStacks { noise, ..Self::default() }
    }

    /// Samples the tick that has just ended, which the server spent in `stage`.
    pub fn sample(&mut self, writer: &mut Writer, simulation: &Simulation, stage: Stage) {
        for (index, thread) in simulation.threads.iter().enumerate() {
            let profile = match (index, stage) {
                (0, Stage::Load) => LOADING,
                (0, _) => SERVING,
                _ => DETECTING,
            };
            let due = (thread.cpu_s * 1e6) as i64 / i64::from(PERIOD_US) - self.counts[index];
            self.counts[index] += due;
            for left in (0..due).rev() {
                let stack = self.random_stack(profile);
                self.builder.sample(StackSample {
                    time_us: simulation.now_us - (2 * left + 1) * TICK_US / (2 * due),
                    pid: PID as i32,
                    tid: PID as i32 + index as i32,
                    stack,
                    weight_us: PERIOD_US,
                    kind: SampleKind::Native,
                    state: stacks::ThreadState::Running,
                    holds_gil: false,
                });
            }
        }
        writer.stacks(&self.builder.take());
    }

    fn random_stack(&mut self, profile: Profile) -> u32 {
        let mut percentiles =
            profile.iter().flat_map(|&(share, stack)| std::iter::repeat_n(stack, share as usize));
        let stack = percentiles.nth((self.noise.uniform() * 100.0) as usize);
        let names = stack.expect("the shares add up to 100").rsplit(';');
        let frames = Vec::from_iter(names.map(|name| self.frame(name)));
        self.builder.stack(&frames, true)
    }

    fn frame(&mut self, name: &str) -> u32 {
        if name == "[kernel]" {
            return self.builder.special_frame(FrameKind::Kernel);
        }
        let path = if name.starts_with("npu_") { RUNTIME } else { SERVER };
        let module = self.builder.module(path.as_bytes(), b"");
        let function = self.builder.function(name.as_bytes());
        // Each function has one address, which is derived from its name.
        let location = u64::from(crc32fast::hash(name.as_bytes()) & 0xf_fffc);
        self.builder.frame(Frame { kind: FrameKind::Native, module, function, location })
    }
}
