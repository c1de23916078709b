//! Compiles the library that `--npu-jobs` preloads, for the recorder to embed.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

const SOURCES: [&str; 4] =
    ["preload/wrappers.c", "preload/device.c", "preload/lookup.c", "preload/ring.c"];

/// These follow the user's `CFLAGS`, and undo those that would make the library need a libc.
const FLAGS: &[&str] = &[
    "-std=gnu11",
    "-Os",
    "-g0",
    "-fPIC",
    "-fvisibility=hidden",
    "-ffreestanding",
    "-fno-stack-protector",
    "-fno-sanitize=all",
    "-fno-lto",
    // Exceptions and stack samples must be able to pass through the wrappers.
    "-funwind-tables",
    "-fasynchronous-unwind-tables",
    "-shared",
    "-nostdlib",
    "-s",
    "-Wl,-z,defs",
    "-Wl,-z,noexecstack",
    // Otherwise the file is padded to a page, which on ARM is 64 KiB.
    "-Wl,-z,norelro",
    "-Wl,--hash-style=both",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=preload");
    let library = PathBuf::from(env::var("OUT_DIR")?).join("preload.so");
    if !is_supported(&env::var("TARGET")?) {
        // The recorder takes an empty library to mean that the option cannot work.
        return Ok(fs::write(library, [])?);
    }
    let mut build = cc::Build::new();
    // Outlined atomics call into libc.
    build.inherit_rustflags(false).flag_if_supported("-mno-outline-atomics");
    let mut compiler = build.try_get_compiler()?.to_command();
    let output = compiler.args(FLAGS).args(SOURCES).arg("-o").arg(library).output()?;
    if !output.status.success() {
        eprintln!("{}", String::from_utf8_lossy(&output.stderr));
        return Err("cannot compile the library in preload/".into());
    }
    Ok(())
}

/// The library has its own system calls for these little-endian architectures.
fn is_supported(target: &str) -> bool {
    let architectures = ["x86_64-", "aarch64-", "armv7-", "thumbv7neon-"];
    architectures.iter().any(|prefix| target.starts_with(prefix))
        && !target.ends_with("x32")
        && !target.ends_with("ilp32")
}
