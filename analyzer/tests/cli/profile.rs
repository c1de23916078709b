//! Tests `tacho profile`, and the stacks in other commands, mostly on scripted samples.

mod live;
mod other_outputs;
mod wall;

use serde_json::{Value, json};
use tachograph_schema::Verb;

use crate::harness::{Run, Scratch, fixture};
use crate::scripted::stacks::{ScriptedSample, native, python};
use crate::scripted::threads::{Doing, program, tenth};
use crate::scripted::{Script, about};
use crate::trace::mark;

/// Scripts two busy threads for 10 s. In each second, `decoder` spends 0.6 s in `parse`, 0.3 s in a
/// recursive `walk` and 0.1 s in an unnamed function. `scorer` is in `app::score`, or during the
/// phase `rerank`, from 6 s on, in `app::rerank`.
fn busy() -> Script {
    let threads = [("decoder", (|_| Doing::Running) as fn(_) -> _), ("scorer", |_| Doing::Running)];
    let mut script = program(10.0, &threads);
    script.sample_stacks(|t| {
        let decoder = match tenth(t) % 10 {
            0..6 => "main;decode;parse",
            6..9 => "main;decode;walk;walk;walk",
            _ => "main;0x4d2",
        };
        let scorer = if t > 6.0 { "run;_ZN3app6rerankEv" } else { "run;_ZN3app5scoreEv" };
        vec![native(7, 7, decoder), native(7, 8, scorer)]
    });
    mark(&mut script, 6.05, Verb::Begin, b"rerank", None);
    mark(&mut script, 10.0, Verb::End, b"rerank", None);
    script
}

/// Scripts one busy thread, with a stack for each tenth of a second.
fn one_thread(duration_s: f64, sample: fn(u32) -> ScriptedSample) -> Script {
    let mut script = program(duration_s, &[("python", |_| Doing::Running)]);
    script.sample_stacks(move |t| vec![sample(tenth(t))]);
    script
}

fn saved(script: Script) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("run.tacho", script.bytes());
    scratch
}

impl Scratch {
    /// Runs `tacho profile run.tacho`. The arguments are split at spaces.
    fn profile(&self, args: &str) -> Run {
        let args = ["profile", "run.tacho"].into_iter().chain(args.split_whitespace());
        self.tacho(&args.collect::<Vec<_>>())
    }

    /// The name and the self time of each function that has any.
    #[track_caller]
    fn self_times(&self, args: &str) -> Value {
        let profile = self.profile(&format!("--format json {args}")).json();
        let functions = profile["functions"].as_array().unwrap().iter();
        functions
            .filter(|it| it["self_s"] != 0.0)
            .map(|it| json!([it["name"], it["self_s"]]))
            .collect()
    }
}

#[test]
fn functions_are_ranked_by_self_time_and_recursion_counts_once() {
    let profile = saved(busy()).profile("--format json").json();
    let functions = profile["functions"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(functions.map(|it| json!([it["name"], it["self_s"], it["total_s"]]))),
        json!([
            ["app::score", 6.0, 6.0],
            ["parse", 6.0, 6.0],
            ["app::rerank", 4.0, 4.0],
            ["walk", 3.0, 3.0],
            ["app+0x4d2", 1.0, 1.0],
            ["main", 0.0, 10.0],
            ["run", 0.0, 10.0],
            ["decode", 0.0, 9.0],
        ])
    );
    assert_eq!(profile["functions"][0]["module"], "/bin/app");
    assert_eq!([&profile["samples"], &profile["lost_samples"]], [200, 0]);
    assert_eq!(profile["unsampled_s"], 0.0);
}

#[test]
fn the_text_gives_shares_with_their_sample_counts_and_says_that_they_are_simulated() {
    (saved(busy()).profile("").exits(0))
        .prints("SIMULATED")
        .prints("20.0 s of CPU time in 10.0 s. 200 samples")
        .prints("15% 3.00 s 30 15% walk app")
        .prints("45% 9.00 s")
        .prints("give --symbols");
}

#[test]
fn filters_select_a_thread_a_phase_or_a_span() {
    let scratch = saved(busy());
    assert_eq!(
        scratch.self_times("--thread scorer"),
        json!([["app::score", 6.0], ["app::rerank", 4.0]])
    );
    assert_eq!(scratch.self_times("--thread 8 --phase rerank"), json!([["app::rerank", 4.0]]));
    assert_eq!(scratch.self_times("--thread 7 --from 1.05 --to 1.65"), json!([["parse", 0.6]]));
    scratch
        .profile("--thread encoder")
        .fails_with(&["run.tacho has no thread encoder", "decoder, scorer"]);
    scratch.profile("--process 99").fails_with(&["no process 99", "python app.py"]);
}

#[test]
fn a_process_filter_includes_descendants() {
    let mut script = Script::new(2.0);
    let mut add = |pid: i64, name: &str, parent: Option<usize>| {
        let process = script.add("process", about!(pid = pid, name = name));
        parent.inspect(|&parent| _ = process.child_of(parent));
        process.counter("cpu", "us", |t| 1e6 * t).id()
    };
    let root = add(1, "shell", None);
    let server = add(2, "server", Some(root));
    add(3, "worker", Some(server));
    script.sample_stacks(|_| vec![native(1, 1, "a"), native(2, 2, "b"), native(3, 3, "c")]);
    let scratch = saved(script);
    assert_eq!(scratch.self_times("--process server"), json!([["b", 2.0], ["c", 2.0]]));
    assert_eq!(scratch.self_times("--process 3"), json!([["c", 2.0]]));
    let folded = scratch.profile("--process server --format folded").exits(0).stdout;
    assert_eq!(folded, "server;b (app) 2000000\nworker;c (app) 2000000\n");
}

#[test]
fn a_python_thread_counts_once_and_has_lines_unless_native_frames_are_asked_for() {
    let mut script = program(4.0, &[("python", |_| Doing::Running), ("pool", |_| Doing::Running)]);
    script.sample_stacks(|t| {
        let line = if tenth(t) % 4 == 3 {
            "a.py:<module>:9;a.py:fit:2"
        } else {
            "a.py:<module>:9;a.py:fit:3"
        };
        vec![
            python(7, 7, line),
            native(7, 7, "main;_PyEval_EvalFrameDefault"),
            native(7, 8, "gemm"),
        ]
    });
    let scratch = saved(script);
    assert_eq!(scratch.self_times(""), json!([["fit", 4.0], ["gemm", 4.0]]));
    assert_eq!(
        scratch.self_times("--native"),
        json!([["_PyEval_EvalFrameDefault", 4.0], ["gemm", 4.0]])
    );
    let lines = scratch.profile("--lines --thread python").exits(0);
    lines.prints("75% 3.00 s 30 75% fit a.py:3").prints("25% 1.00 s 10 25% fit a.py:2");
}

#[test]
fn time_in_the_kernel_that_could_not_be_sampled_is_a_row_and_nothing_is_scaled_up() {
    let mut script = program(10.0, &[("copier", |_| Doing::Running)]);
    for task in [0, 1] {
        script.entity(task).counter("user", "us", |t| 1e5 * t).counter("system", "us", |t| 9e5 * t);
    }
    script
        .sample_stacks(|t| Vec::from_iter((tenth(t) % 10 == 5).then(|| native(7, 7, "main;copy"))));
    script.stack_settings.samples_kernel = false;
    let scratch = saved(script);
    assert_eq!(scratch.self_times(""), json!([["[kernel]", 9.0], ["copy", 1.0]]));
    assert_eq!(scratch.profile("--format json").json()["unsampled_s"], 9.0);
    scratch.profile("").prints("Record as root");
}

#[test]
fn a_comparison_tells_what_got_slower_from_sampling_noise() {
    let scratch = saved(one_thread(30.0, |tenth| match tenth {
        0..103 => native(7, 7, "main;infer"),
        _ => native(7, 7, "main;resize"),
    }));
    let base = one_thread(12.0, |tenth| {
        native(7, 7, if tenth < 100 { "main;infer" } else { "main;resize" })
    });
    scratch.write("base.tacho", base.bytes());
    (scratch.profile("--baseline base.tacho").exits(0))
        .prints("slower +17.7 s")
        .prints("2.00 s 19.7 s resize")
        .prints("unclear +300 ms");
    let folded = scratch.profile("--baseline base.tacho --format folded").exits(0).stdout;
    assert!(folded.contains("main (app);resize (app) 2000000 19700000\n"), "{folded}");
    scratch.profile("--baseline base.tacho -o diff.SVG").exits(0);
    let svg = scratch.read("diff.SVG");
    let fill = |name: &str| {
        let frame =
            svg.lines().find(|line| line.contains(&format!("data-name=\"{name}\""))).unwrap();
        frame.split("fill=\"").nth(1).unwrap()[..6].to_owned()
    };
    assert_eq!(["resize", "infer"].map(fill), ["hsl(4,", "#dfe3e"]);
}

#[test]
fn function_names_stay_text_in_every_format() {
    let scratch = saved(one_thread(2.0, |_| native(7, 7, "]]></script><b>&\"\u{1b}[2J\n\u{ffff}")));
    for args in ["--format text", "--format folded", "--format svg"] {
        let output = scratch.profile(args).exits(0).stdout;
        assert!(output.contains(r"\u{1b}[2J\n") && !output.contains('\x1b'), "{output}");
    }
    let svg = scratch.profile("--format svg").stdout;
    let mut reader = quick_xml::Reader::from_str(&svg);
    let mut elements = Vec::new();
    loop {
        match reader.read_event().unwrap() {
            quick_xml::events::Event::Start(tag) => elements.push(tag.name().0.to_vec()),
            quick_xml::events::Event::Eof => break,
            _ => {}
        }
    }
    assert_eq!(elements.iter().filter(|name| *name == b"script").count(), 1);
    assert!(!elements.contains(&b"b".to_vec()) && !svg.contains('\u{ffff}'));
    let report = scratch.tacho(&["report", "run.tacho", "-o", "-"]).exits(0).stdout;
    assert!(report.contains("&lt;b&gt;") && !report.contains("<b>"));
}

#[test]
fn a_capture_without_stacks_is_refused_with_the_remedy_or_the_recorded_reason() {
    let scratch = Scratch::new();
    let old = fixture("captures/v1.tacho");
    scratch
        .tacho(&["profile", old.to_str().unwrap()])
        .fails_with(&["v1.tacho has no stacks", "--stacks"]);
    assert_eq!(scratch.summary(old.to_str().unwrap(), &[])["functions"], json!([]));

    let mut script = Script::new(1.0);
    script.add("missing", about!(source = "stacks", reason = "tacho-stacks was not found"));
    saved(script).profile("").fails_with(&["run.tacho has no stacks: tacho-stacks was not found"]);
    saved(busy()).profile("--wall").fails_with(&["no Python stacks"]);
    saved(busy()).profile("--symbols absent").fails_with(&["absent"]);
    saved(busy()).profile("-o run.tacho").fails_with(&["run.tacho"]);
}
