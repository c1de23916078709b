//! Quoting for gnuplot scripts, and running them.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use crate::format::text::printable;
use crate::temporary::TemporaryPath;

/// The names of a script, and of the picture that it draws.
#[derive(Clone, Copy)]
pub struct Drawing {
    pub script: &'static str,
    pub picture: &'static str,
}

/// A string literal that shows `text` as it is, on a terminal set to `noenhanced`.
///
/// Backticks run commands and `@` expands macros. Octal escapes are decoded after both, so
/// everything but a few harmless characters is written as one.
pub fn quote(text: &str) -> String {
    let mut literal = String::from('"');
    for c in printable(text).chars() {
        if !c.is_ascii() || c.is_ascii_alphanumeric() || " .,:/()%+-=_".contains(c) {
            literal.push(c);
        } else {
            // After a leading zero gnuplot takes three more digits, so `\043` would eat a `2`.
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
pub fn draw(folder: &Path, drawings: &[Drawing]) -> Result<Option<String>> {
    // If gnuplot is absent or fails, an earlier run's picture must not pass for this one's.
    for picture in drawings.iter().map(|drawing| folder.join(drawing.picture)) {
        match fs::remove_file(&picture) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            removed => removed.with_context(|| format!("cannot replace {}", picture.display()))?,
        }
    }
    let scripts: Vec<&str> = drawings.iter().map(|drawing| drawing.script).collect();
    for Drawing { script, picture } in drawings {
        // gnuplot creates the picture when it starts, and leaves it unfinished if it is stopped.
        let picture = TemporaryPath::file_at(folder.join(picture));
        let run =
            Command::new("gnuplot").arg(script).current_dir(folder).stdin(Stdio::null()).output();
        match run {
            Ok(run) if run.status.success() => {
                let path = picture.path();
                ensure_whole(path).with_context(|| format!("cannot write {}", path.display()))?;
                picture.keep();
            }
            Ok(run) => bail!(
                "gnuplot failed on {}: {}",
                folder.join(script).display(),
                String::from_utf8_lossy(&run.stderr).lines().last().unwrap_or_default().trim()
            ),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Some(format!(
                    "gnuplot is not installed, so there are data and scripts but no pictures. \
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

/// gnuplot ignores write errors, and exits with 0 when a full disk has cut its picture short.
fn ensure_whole(picture: &Path) -> Result<()> {
    const PNG_END: &[u8] = b"IEND\xae\x42\x60\x82";
    if fs::read(picture)?.ends_with(PNG_END) {
        return Ok(());
    }
    // One more write most likely meets the same error.
    File::options().append(true).open(picture)?.write_all(&[0])?;
    bail!("gnuplot left it unfinished. Is the disk full?")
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
