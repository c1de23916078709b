//! Generates man pages and shell completions from the definition of the command line.
//!
//! The recorder's `manuals.rs` is a link to this file, so it uses nothing else of either crate.

use std::path::Path;
use std::{env, fs, io};

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::Shell;

/// Writes the man pages and completions if `$TACHO_WRITE_MANUALS` names a folder.
pub fn write_if_asked<Cli: CommandFactory>() -> Option<Result<()>> {
    let share = env::var_os("TACHO_WRITE_MANUALS").filter(|folder| !folder.is_empty())?;
    let written = write(Cli::command(), share.as_ref());
    Some(written.with_context(|| format!("cannot write manuals in {}", share.display())))
}

/// The layout is that of `/usr/share`, where `man` and the shells look.
fn write(command: Command, share: &Path) -> io::Result<()> {
    let folder = |name| {
        let folder = share.join(name);
        fs::create_dir_all(&folder).map(|()| folder)
    };
    let name = command.get_name();
    for (shell, file) in [
        (Shell::Bash, folder("bash-completion/completions")?.join(name)),
        (Shell::Zsh, folder("zsh/site-functions")?.join(format!("_{name}"))),
        (Shell::Fish, folder("fish/vendor_completions.d")?.join(format!("{name}.fish"))),
    ] {
        fs::write(file, completions(shell, &command))?;
    }
    clap_mangen::generate_to(command, folder("man/man1")?)
}

fn completions(shell: Shell, command: &Command) -> String {
    let name = command.get_name();
    // The generator would offer hidden options too.
    let mut visible = Command::new(&*name.to_owned().leak())
        .version(env!("CARGO_PKG_VERSION"))
        .disable_help_subcommand(command.is_disable_help_subcommand_set())
        .args(command.get_arguments().filter(|arg| !arg.is_hide_set()))
        .subcommands(command.get_subcommands());
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut visible, name, &mut script);
    // The bash generator spells a hyphenated name in two ways, so no subcommand would match.
    String::from_utf8_lossy(&script)
        .replace(&name.replace('-', "__subcmd__"), &name.replace('-', "__"))
}
