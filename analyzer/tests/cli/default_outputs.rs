//! Where `report`, `trace` and `export` write without `-o`, and `report --open`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::harness::{Run, Scratch};
use crate::scripted::{Script, about};

fn with_capture(name: &str) -> Scratch {
    let scratch = Scratch::new();
    let mut script = Script::new(2.0);
    script.add("tree", about!()).counter("cpu", "us", |t| 1e6 * t);
    scratch.write(name, script.bytes());
    scratch
}

#[test]
fn the_output_is_named_after_the_capture_and_can_be_written_again() {
    let scratch = with_capture("runs/v1.2.tacho");
    for (args, output, file) in [
        (&["report", "runs/v1.2.tacho"][..], "v1.2.html", "v1.2.html"),
        (&["report", "runs/"], "runs.html", "runs.html"),
        (&["report", "runs", "runs/v1.2.tacho"], "report.html", "report.html"),
        (&["trace", "runs/v1.2.tacho"], "v1.2.trace.json.gz", "v1.2.trace.json.gz"),
        (&["export", "runs/v1.2.tacho"], "v1.2-tables", "v1.2-tables/samples.parquet"),
        (&["export", "runs/v1.2.tacho", "--format=csv"], "v1.2-tables", "v1.2-tables/run.csv"),
    ] {
        for _ in 0..2 {
            assert_eq!(scratch.tacho(args).exits(0).stdout, format!("{output}\n"));
            assert!(fs::metadata(scratch.path(file)).unwrap().len() > 100, "{file}");
        }
    }
    for command in ["report", "trace", "export"] {
        assert_eq!(scratch.tacho(&[command, "runs", "-o", command]).exits(0).stdout, "");
    }
    fs::rename(scratch.path("runs"), scratch.path(".hidden")).unwrap();
    assert_eq!(scratch.tacho(&["report", ".hidden"]).exits(0).stdout, "hidden.html\n");
}

#[test]
fn a_file_that_tacho_did_not_write_is_kept() {
    let scratch = with_capture("run.tacho");
    for (command, file) in [
        ("report", "run.html"),
        ("trace", "run.trace.json.gz"),
        ("export", "run-tables/tasks.parquet"),
    ] {
        scratch.write(file, "mine");
        scratch.tacho(&[command, "run.tacho"]).fails_with(&[file, "already exists", "-o"]);
        assert_eq!(scratch.read(file), "mine");
    }
    // Tables of another format do not make the user's file `tacho`'s.
    scratch.tacho(&["export", "run.tacho", "--format=csv"]).exits(0);
    scratch.tacho(&["export", "run.tacho"]).fails_with(&["tasks.parquet"]);

    fs::remove_file(scratch.path("run.html")).unwrap();
    symlink("elsewhere", scratch.path("run.html")).unwrap();
    scratch.tacho(&["report", "run.tacho"]).fails_with(&["run.html already exists"]);
    scratch.tacho(&["export", "absent.tacho"]).fails_with(&["absent.tacho"]);
    assert!(!scratch.path("absent-tables").exists());
}

fn open_with(scratch: &Scratch, browser: &str, args: &[&str]) -> Run {
    let mut tacho = scratch.command(env!("CARGO_BIN_EXE_tacho"));
    // With this search path, no real browser can be found.
    tacho.env("BROWSER", browser).env("PATH", scratch.path("bin"));
    tacho.args(["report", "--open"]).args(args).output().unwrap().into()
}

fn install(scratch: &Scratch, name: &str, script: &str) {
    let path = scratch.write(name, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn the_browser_gets_the_finished_page_as_one_argument() {
    let name = "a $(b) 'c'";
    let capture = format!("{name}.tacho");
    let scratch = with_capture(&capture);
    let script = r#"for word do [ -s "$word" ] && echo "page $word" || echo "$word"; done >opened"#;
    for program in ["bin/fake", "bin/xdg-open", "bin/open", "my browser"] {
        install(&scratch, program, script);
    }
    let page = scratch.path("").canonicalize().unwrap().join(format!("{name}.html"));
    let page = format!("page {}\n", page.display());
    for (browser, expected) in [
        ("fake", page.clone()),
        ("", page.clone()),
        ("./my browser", page.clone()),
        ("absent:fake --new-tab", format!("--new-tab\n{page}")),
        ("fake %s --quiet", format!("{page}--quiet\n")),
    ] {
        open_with(&scratch, browser, &[&capture]).exits(0);
        assert_eq!(scratch.read("opened"), expected, "{browser}");
        fs::remove_file(scratch.path("opened")).unwrap();
    }
}

#[test]
fn a_page_that_cannot_be_opened_is_still_written() {
    let scratch = with_capture("run.tacho");
    install(&scratch, "bin/broken", "exit 4");
    open_with(&scratch, "broken", &["run.tacho"])
        .fails_with(&["cannot open run.html", "broken failed"]);
    assert!(scratch.read("run.html").contains("</html>"));
    open_with(&scratch, "", &["run.tacho"]).fails_with(&["was not found", "BROWSER"]);
    open_with(&scratch, "broken", &["run.tacho", "-o", "-"]).fails_with(&["--open needs a file"]);
}
