//! Tests on real interpreters. `TACHO_TEST_PYTHON` names one to use instead of `python3`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use tachograph_schema::stacks::{FrameKind, StackSample, ThreadState};

use super::*;

const RATE_HZ: u32 = 100;
/// Each program gets these helpers on its first line, so that its own lines are easy to count.
const PRELUDE: &str = "import os, sys, threading, time; \
    tell = lambda *words: os.write(1, (' '.join(map(str, words)) + '\\n').encode()); \
    tid = threading.get_native_id";

struct Sample {
    raw: StackSample,
    /// `function:line`, from the innermost frame outwards.
    frames: Vec<String>,
    file: String,
    thread_name: String,
}

impl Sample {
    fn is_in(&self, function: &str) -> bool {
        self.frames[0].rsplit_once(':').is_some_and(|(name, _)| name == function)
    }
}

/// A Python program, and everything that a sampler has said about it.
struct Sampled {
    child: Child,
    stdout: BufReader<ChildStdout>,
    script: tempfile::NamedTempFile,
    sampler: PythonSampler,
    samples: Vec<Sample>,
    missing: Vec<String>,
    lost: u32,
}

fn python() -> String {
    let name = env::var("TACHO_TEST_PYTHON").unwrap_or("python3".into());
    let found = Command::new(name).args(["-c", "import sys; print(sys.executable)"]).output();
    String::from_utf8(found.unwrap().stdout).unwrap().trim_end().into()
}

impl Sampled {
    fn start(program: &str) -> Self {
        Self::start_with(Command::new(python()), program)
    }

    fn start_with(mut command: Command, program: &str) -> Self {
        let mut script = tempfile::Builder::new().suffix(" é.py").tempfile().unwrap();
        write!(script, "{PRELUDE}{program}").unwrap();
        command.arg(script.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let mut sampler = PythonSampler::start(RATE_HZ);
        sampler.add_process(child.id() as i32);
        Sampled { child, stdout, script, sampler, samples: vec![], missing: vec![], lost: 0 }
    }

    fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    fn read_numbers<const N: usize>(&mut self) -> [i32; N] {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        Vec::from_iter(line.split_whitespace().map(|it| it.parse().unwrap())).try_into().unwrap()
    }

    fn send_line(&mut self) {
        writeln!(self.child.stdin.as_mut().unwrap()).unwrap();
    }

    #[track_caller]
    fn wait_until(&mut self, what: &str, condition: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(180);
        while !condition(self) {
            let last = self.samples.last().map(|it| (it.raw, &it.thread_name, it.frames.first()));
            assert!(Instant::now() < deadline, "no {what}: {:?}, last {last:?}", self.missing);
            thread::sleep(Duration::from_millis(50));
            self.sampler.take().into_iter().for_each(|report| self.add(report));
        }
    }

    #[track_caller]
    fn wait_for_sample(&mut self, what: &str, matches: impl Fn(&Sample) -> bool) -> &Sample {
        self.wait_until(what, |it| it.samples.iter().any(&matches));
        self.samples.iter().rfind(|it| matches(it)).unwrap()
    }

    fn add(&mut self, report: Report) {
        let block = match report {
            Report::Block(block) => block,
            Report::Missing { reason, .. } => return self.missing.push(reason),
            _ => return,
        };
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        self.lost += block.losses.iter().map(|lost| lost.count).sum::<u32>();
        for &raw in &block.samples {
            let frames =
                Vec::from_iter(block.frames_of(raw.stack).map(|it| block.frames[it as usize]));
            let name = block.thread_names.iter().rfind(|name| name.tid == raw.tid);
            self.samples.push(Sample {
                raw,
                file: text(&block.modules[frames[0].module as usize].path),
                thread_name: name.map(|it| text(&it.name)).unwrap_or_default(),
                frames: Vec::from_iter(frames.iter().map(|it| match it.kind {
                    FrameKind::Truncated => "truncated".into(),
                    _ => {
                        format!("{}:{}", text(&block.functions[it.function as usize]), it.location)
                    }
                })),
            });
        }
    }

    fn weight_us(&self, matches: impl Fn(&Sample) -> bool) -> i64 {
        self.samples.iter().filter(|it| matches(it)).map(|it| i64::from(it.raw.weight_us)).sum()
    }
}

impl Drop for Sampled {
    fn drop(&mut self) {
        self.sampler.remove_process(self.pid());
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_sample_has_the_functions_file_lines_thread_and_state() {
    let mut run = Sampled::start(
        "
class Model:
    def spin(self):
        while True: pass
def work():
    tell(tid(), sys.version_info.minor)
    Model().spin()
threading.Thread(target=work, name='décodeur', daemon=True).start()
sys.stdin.readline()
threading.current_thread().name = 'renamed'
sys.stdin.readline()",
    );
    let ([tid, minor], pid) = (run.read_numbers(), run.pid());
    let path = run.script.path().to_str().unwrap().to_owned();
    let spin = if minor >= 11 { "Model.spin:4" } else { "spin:4" };
    let busy = run.wait_for_sample("busy thread", |it| {
        it.frames[0] == spin && it.raw.holds_gil && it.raw.state == ThreadState::Running
    });
    assert_eq!((busy.raw.pid, busy.raw.tid, &busy.file), (pid, tid, &path));
    assert_eq!(busy.frames[1], "work:7");
    run.wait_for_sample("name", |it| it.raw.tid == tid && it.thread_name == "décodeur");

    let idle = run.wait_for_sample("idle thread", |it| {
        it.frames == ["<module>:9"] && it.raw.state == ThreadState::Blocked
    });
    assert_eq!((idle.raw.tid, idle.raw.holds_gil), (pid, false));
    run.send_line();
    run.wait_for_sample("new name", |it| {
        it.frames == ["<module>:11"] && it.thread_name == "renamed"
    });
    assert_eq!(run.missing, [""; 0]);
}

#[test]
fn an_idle_process_repeats_its_stack_for_all_of_its_wall_time() {
    let mut run = Sampled::start("\nsys.stdin.readline()");
    let is_idle = |it: &Sample| it.frames == ["<module>:2"] && it.raw.state == ThreadState::Blocked;
    run.wait_until("idle samples", |run| run.samples.iter().filter(|it| is_idle(it)).count() > 50);
    let idle = &run.samples[run.samples.iter().position(is_idle).unwrap()..];
    assert!(idle.iter().all(is_idle));
    let weight_us: i64 = idle[1..].iter().map(|it| i64::from(it.raw.weight_us)).sum();
    let elapsed_us = idle.last().unwrap().raw.time_us - idle[0].raw.time_us;
    assert!((weight_us - elapsed_us).abs() <= 10_000, "{weight_us} in {elapsed_us}");
}

#[test]
fn running_samples_add_up_to_the_cpu_time_of_a_thread_that_shares_its_core() {
    // Hashing releases the GIL, so all three threads are always runnable.
    let mut run = Sampled::start(
        "
import hashlib
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
def work(data=bytes(1 << 22)):
    while time.thread_time() < 0.5: hashlib.sha256(data)
    if tid() == os.getpid(): finish()
def finish():
    tell(time.thread_time_ns() // 1000)
    sys.stdin.readline()
sys.stdin.readline()
for _ in range(2): threading.Thread(target=work).start()
tell(time.thread_time_ns() // 1000)
work()",
    );
    let pid = run.pid();
    run.wait_for_sample("start", |it| it.frames == ["<module>:10"]);
    run.send_line();
    let ([before_us], [after_us]) = (run.read_numbers(), run.read_numbers());
    run.wait_for_sample("end", |it| it.is_in("finish"));

    let weight_us = |state| {
        run.weight_us(|it| it.raw.tid == pid && it.is_in("work") && it.raw.state == state) as i32
    };
    let (running_us, runnable_us) =
        (weight_us(ThreadState::Running), weight_us(ThreadState::Runnable));
    assert!(running_us <= after_us, "{running_us} of {after_us}");
    assert!(running_us > (after_us - before_us) / 2, "{running_us} from {before_us} to {after_us}");
    assert!(runnable_us > running_us, "{runnable_us} and {running_us}");
}

#[test]
fn a_forked_worker_has_its_own_thread_id() {
    let mut run = Sampled::start(
        "
def worker():
    tell(os.getpid())
    sys.stdin.readline()
if os.fork(): os.wait()
else: worker()",
    );
    let [pid] = run.read_numbers();
    run.sampler.add_process(pid);
    let sample = run.wait_for_sample("worker", |it| it.frames == ["worker:4", "<module>:6"]);
    assert_eq!((sample.raw.pid, sample.raw.tid), (pid, pid));
}

#[test]
fn a_process_is_followed_through_execs_that_nobody_reports() {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"echo; read line; exec "$0" "$1""#, &python()]);
    let mut run = Sampled::start_with(
        shell,
        "
def first(): sys.stdin.readline()
first()
os.execv(sys.executable, [sys.executable, '-c', 'def second(): input()\\nsecond()'])",
    );
    let [] = run.read_numbers();
    for function in ["first", "second"] {
        run.send_line();
        run.wait_for_sample(function, |it| it.is_in(function));
    }
    assert_eq!(run.missing, [""; 0]);
}

#[test]
fn an_interpreter_that_a_program_loads_late_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let (source, host) = (folder.path().join("host.c"), folder.path().join("host"));
    let code = r#"
        #include <dlfcn.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            char line;
            if (write(1, "\n", 1) + read(0, &line, 1) != 2) return 1;
            void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
            return ((int (*)(int, char **))dlsym(library, "Py_BytesMain"))(argc - 1, argv + 1);
        }"#;
    fs::write(&source, code).unwrap();
    assert!(
        Command::new("cc").arg(source).arg("-o").arg(&host).arg("-ldl").status().unwrap().success()
    );
    let query = "import sysconfig as s; print(end='%s/libpython%s.so.1.0' % (*s.get_config_vars('LIBDIR', 'LDVERSION'),))";
    let library = Command::new(python()).args(["-c", query]).output().unwrap().stdout;
    let library = str::from_utf8(&library).unwrap();
    assert!(fs::exists(library).unwrap(), "this test needs a Python that has {library}");

    let mut command = Command::new(host);
    command.arg(library);
    let mut run = Sampled::start_with(command, "\ndef embedded(): input()\nembedded()");
    let [] = run.read_numbers();
    run.send_line();
    run.wait_for_sample("embedded code", |it| it.frames == ["embedded:2", "<module>:3"]);
}

#[test]
fn deep_recursion_is_cut_short_and_endless_recursion_is_reported() {
    let mut run = Sampled::start(
        "
sys.setrecursionlimit(10_000)
def descend(levels): return descend(levels - 1) if levels else sys.stdin.readline()
for levels in 2000, 5000: descend(levels)
sys.stdin.readline()",
    );
    let deep = run.wait_for_sample("deep stack", |it| it.frames.len() >= 1024);
    assert_eq!([&deep.frames[0], &deep.frames[1023]], ["descend:3", "truncated"]);
    run.send_line();
    run.wait_until("reason", |run| !run.missing.is_empty() && run.lost > 0);
    assert!(run.missing[0].contains("over 4,096"), "{:?}", run.missing);
    run.send_line();
    run.wait_for_sample("recovery", |it| it.frames == ["<module>:5"]);
}

#[test]
fn each_of_a_thousand_threads_is_sampled_and_idle_samples_are_merged() {
    let mut run = Sampled::start(
        "
threading.stack_size(1 << 18)
lock = threading.Lock()
lock.acquire()
def idle(): lock.acquire()
for _ in range(1000): threading.Thread(target=idle, daemon=True).start()
sys.stdin.readline()",
    );
    run.wait_until("merged samples of all threads", |run| {
        // 1,001 threads make 15 groups of 64.
        let merged =
            run.samples.iter().filter(|it| it.is_in("idle") && it.raw.weight_us >= 150_000);
        FxHashSet::from_iter(merged.map(|it| it.raw.tid)).len() == 1000
    });
}

#[test]
fn pypy_is_reported_as_missing() {
    let mut command = Command::new("pypy3");
    command.args(["-c", "input()"]);
    let mut run = Sampled::start_with(command, "");
    run.wait_until("reason", |run| !run.missing.is_empty());
    assert!(run.missing[0].starts_with(&format!("process {} is PyPy; use CPython", run.pid())));
}

#[test]
fn sampling_resumes_after_a_panic_but_leaves_out_a_process_that_causes_two() {
    let mut run = Sampled::start("\nsys.stdin.readline()");
    let pid = run.pid();
    let panic_on = |run: &mut Sampled, pid| {
        run.sampler.shared = spawn_contained(move |shared| {
            shared.current_pid.store(pid, Ordering::Relaxed);
            // In a release build the thread never unwinds, and so keeps its locks.
            std::mem::forget(lock(&shared.output));
            panic!("a torn read");
        });
        run.samples.clear();
    };
    for expected_reports in [0, 1] {
        panic_on(&mut run, i32::MAX);
        run.wait_for_sample("sample", |it| it.raw.pid == pid);
        assert_eq!(run.missing.len(), expected_reports);
    }
    assert!(run.missing[0].starts_with("process 2147483647 made the Python sampler fail"));
}
