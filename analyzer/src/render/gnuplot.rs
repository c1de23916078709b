//! Quotes text for gnuplot scripts, and runs the scripts.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use crate::format::text::printable;
use crate::progress::{Progress, Total};
use crate::temporary::TemporaryPath;

/// The file names of a script and of the image that it draws.
#[derive(Clone, Copy)]
pub struct ScriptFiles {
    pub script: &'static str,
    pub image: &'static str,
}

/// Returns a string literal that displays `text` unchanged, on a terminal set to `noenhanced`.
///
/// Backticks run commands and `@` expands macros. Octal escapes are decoded after both, so
/// everything but a few harmless characters is written as one.
pub fn quote(text: &str) -> String {
    let mut literal = String::from('"');
    for c in printable(text).chars() {
        if !c.is_ascii() || c.is_ascii_alphanumeric() || " .,:/()%+-=_".contains(c) {
            literal.push(c);
        } else {
            // After a leading zero gnuplot takes three more digits, so `\043` would absorb a
            // following `2`.
            let digits = if c < '@' { 4 } else { 3 };
            literal += &format!("\\{:0digits$o}", c as u32);
        }
    }
    literal + "\""
}

pub fn is_installed() -> bool {
    Command::new("gnuplot").arg("--version").output().is_ok()
}

/// Runs each script in `folder`. Returns a warning if gnuplot is not installed.
pub fn draw(folder: &Path, files: &[ScriptFiles]) -> Result<Option<String>> {
    // If gnuplot is absent or fails, an earlier run's image must not be mistaken for a new one.
    for image in files.iter().map(|files| folder.join(files.image)) {
        match fs::remove_file(&image) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            removed => removed.with_context(|| format!("cannot replace {}", image.display()))?,
        }
    }
    let scripts: Vec<&str> = files.iter().map(|files| files.script).collect();
    let _progress = Progress::start("Drawing plots", Total::Unknown);
    for ScriptFiles { script, image } in files {
        // gnuplot creates the image when it starts, and leaves it unfinished if it is stopped.
        let image = TemporaryPath::file_at(folder.join(image));
        let run =
            Command::new("gnuplot").arg(script).current_dir(folder).stdin(Stdio::null()).output();
        match run {
            Ok(run) if run.status.success() => {
                let path = image.path();
                ensure_complete(path)
                    .with_context(|| format!("cannot write {}", path.display()))?;
                image.keep();
            }
            Ok(run) => bail!(
                "gnuplot failed on {}: {}",
                folder.join(script).display(),
                String::from_utf8_lossy(&run.stderr).lines().last().unwrap_or_default().trim()
            ),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Some(format!(
                    "gnuplot is not installed, so there are data and scripts but no images. \
                     Install it (Debian: apt install gnuplot-nox), then run `gnuplot {}` in {}",
                    scripts.join(" "),
                    folder.display()
                )));
            }
            Err(error) => return Err(error).context("cannot run gnuplot"),
        }
    }
    Ok(None)
}

/// gnuplot ignores write errors, and exits with 0 when a full disk has truncated its image.
fn ensure_complete(image: &Path) -> Result<()> {
    const PNG_END: &[u8] = b"IEND\xae\x42\x60\x82";
    if fs::read(image)?.ends_with(PNG_END) {
        return Ok(());
    }
    // Another write will probably fail in the same way, and so reveal the cause.
    File::options().append(true).open(image)?.write_all(&[0])?;
    bail!("gnuplot wrote an incomplete image. Is the disk full?")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_literal_is_special_to_gnuplot() {
        assert_eq!(quote("a`id`\"@\n°"), r#""a\140id\140\0042\100\134n°""#);
    }

    #[test]
    fn gnuplot_reads_back_every_character_before_a_digit() {
        let text: String = (' '..='~').flat_map(|c| [c, '1']).collect();
        let script = format!("set print '-'; print {}", quote(&text));
        let run = Command::new("gnuplot").args(["-e", &script]).output().unwrap();
        assert_eq!(String::from_utf8(run.stdout).unwrap(), text + "\n");
    }
}
