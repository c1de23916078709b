//! Makes `--json` short for `--format json`, in every command that accepts the latter.

use clap::{Arg, ArgAction, Command};

/// Adds the flag if the command has a `--format` that accepts `json`. The flag changes the default
/// of that option, so the command's own code sees only the format.
pub fn add(command: Command) -> Command {
    let accepts_json = |arg: &&Arg| {
        arg.get_id() == "format"
            && arg.get_possible_values().iter().any(|value| value.matches("json", false))
    };
    let Some(format) = command.get_arguments().find(accepts_json) else { return command };
    let flag = Arg::new("json")
        .long("json")
        .action(ArgAction::SetTrue)
        .conflicts_with("format")
        .help("Short for --format json")
        .help_heading(None)
        .display_order(format.get_display_order());
    let follow_flag = |arg: Arg| {
        if arg.get_id() == "format" { arg.default_value_if("json", "true", "json") } else { arg }
    };
    command.mut_args(follow_flag).arg(flag)
}
