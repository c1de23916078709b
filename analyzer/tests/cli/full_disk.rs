//! When a disk is full, the error message names the file and the cause.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::harness::{Run, Scratch};
use crate::summary::server;

fn with_capture() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("run.tacho", server(60.0).bytes());
    scratch
}

/// In the script, `$0` is `tacho`. A write past `ulimit -f` fails, as it would on a full disk.
fn shell(scratch: &Scratch, script: &str) -> Run {
    let script = format!("trap '' XFSZ\n{script}");
    let args = ["-c", &script, env!("CARGO_BIN_EXE_tacho")];
    scratch.command("sh").args(args).output().unwrap().into()
}

#[test]
fn every_export_format_reports_the_cause() {
    let scratch = with_capture();
    for (format, table) in
        ["parquet", "csv", "jsonl"].into_iter().flat_map(|it| [(it, "run"), (it, "samples")])
    {
        let (folder, file) = (format!("{format}-{table}"), format!("{table}.{format}"));
        fs::create_dir(scratch.path(&folder)).unwrap();
        symlink("/dev/full", scratch.path(&folder).join(&file)).unwrap();
        let run = scratch.tacho(&["export", "run.tacho", "-o", &folder, "--format", format]);
        let message =
            format!("cannot write {folder}/{file}: No space left on device (os error 28)");
        assert_eq!(run.exits(2).stderr, format!("tacho: error: {message}\n"));
    }
}

#[test]
fn a_write_error_on_stdout_names_stdout() {
    for args in ["summary", "summary --format json", "trace -o -"] {
        let run = shell(&with_capture(), &format!("$0 {args} run.tacho >/dev/full"));
        run.fails_with(&["error: cannot write stdout: No space left"]);
    }
}

#[test]
fn an_error_while_copying_stdin_names_the_temporary_folder() {
    let scratch = with_capture();
    for (folder, cause) in [(".", "File too large"), ("absent", "No such file")] {
        for args in ["summary -", "summary - --follow", "diff run.tacho -"] {
            let run =
                shell(&scratch, &format!("ulimit -f 0; TMPDIR={folder} $0 {args} <run.tacho"));
            let message =
                format!("error: cannot write a temporary copy of stdin in {folder}: {cause}");
            run.fails_with(&[&message, "TMPDIR"]);
        }
    }
}

#[test]
fn a_capture_without_an_end_may_have_filled_its_disk() {
    let scratch = Scratch::new();
    scratch.write("run.tacho", &server(4.0).chunks()[0]);
    let verdict = scratch.tacho(&["verify", "run.tacho"]).exits(1).stdout;
    assert!(verdict.contains("ran out of disk space"), "{verdict}");
}

/// gnuplot exits with 0 when its disk fills.
#[test]
fn a_truncated_image_is_an_error() {
    let scratch = with_capture();
    let script = "#!/bin/sh\nPATH=${PATH#*:} gnuplot \"$@\" && truncate -s 4096 cpu.png\n";
    fs::set_permissions(scratch.write("bin/gnuplot", script), Permissions::from_mode(0o755))
        .unwrap();
    let run = shell(&scratch, "PATH=$PWD/bin:$PATH $0 plot run.tacho -o out");
    run.fails_with(&["cannot write out/cpu.png"]);
    assert!(!scratch.path("out/cpu.png").exists());
}

#[test]
fn batch_does_not_report_a_write_error_as_a_damaged_capture() {
    // The row and the index fit in this many blocks of 512 bytes. The report does not.
    let run = shell(&with_capture(), "ulimit -f 100; $0 batch run.tacho -o out --with report");
    let run = run.exits(1);
    assert!(run.stdout.starts_with("1 recording analysed, 1 output not written:"), "{run:?}");
}
