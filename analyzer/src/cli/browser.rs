//! Opens a page in the user's browser.

use std::env;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{self, Path};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

const SYSTEM_OPENER: &str = cfg_select! {
    target_os = "macos" => { "open" }
    windows => { "rundll32 url.dll,FileProtocolHandler" }
    _ => { "xdg-open" }
};

/// Runs the first program of `$BROWSER` that exists, or the system's opener if that variable is
/// empty. This waits for the program, because a text browser needs the terminal.
pub fn open(page: &Path) -> Result<()> {
    run_opener(page).with_context(|| format!("cannot open {}", page.display()))
}

fn run_opener(page: &Path) -> Result<()> {
    // An absolute path cannot be mistaken for an option or for a host's name.
    let page = path::absolute(page)?;
    let openers = env::var_os("BROWSER").filter(|list| !list.is_empty());
    let openers = openers.unwrap_or(SYSTEM_OPENER.into());
    for opener in env::split_paths(&openers) {
        let Some(mut command) = command(&opener, &page) else { continue };
        match command.status() {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            status => {
                let status = status.with_context(|| format!("cannot run {}", opener.display()))?;
                ensure!(status.success(), "{} failed ({status})", opener.display());
                return Ok(());
            }
        }
    }
    bail!("{} was not found: set BROWSER to the program that opens pages", openers.display())
}

/// An opener is a program's path, or a program and its arguments, of which `%s` stands for the
/// page. No shell is involved, so the page's name is only ever one argument.
fn command(opener: &Path, page: &Path) -> Option<Command> {
    let words = match opener.to_str().filter(|_| !opener.is_file()) {
        Some(line) => Vec::from_iter(line.split_whitespace().map(OsStr::new)),
        None => vec![opener.as_os_str()],
    };
    let (program, arguments) = words.split_first()?;
    let mut command = Command::new(program);
    command.args(arguments.iter().map(|&word| if word == "%s" { page.as_os_str() } else { word }));
    command.args((!arguments.contains(&OsStr::new("%s"))).then_some(page));
    Some(command)
}
