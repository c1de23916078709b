//! The text of `tacho --help`, which groups the commands by task.

pub const USAGE: &str =
    "tacho <COMMAND>\n       tacho <CAPTURE> [OPTIONS]    short for tacho summary";

pub const EXAMPLES: &str = "\
Examples:
  tacho run -- ./infer model.rknn           record a command, then summarise it
  tacho run.tacho                           summarise a capture
  tacho report run.tacho --open             see its charts in a browser
  tacho diff before.tacho after.tacho       show what changed
  tacho check run.tacho --forbid throttled  pass or fail, for CI

`tacho COMMAND --help` lists a command's options.";

/// The task that a command is listed under.
#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Record,
    Inspect,
    Convert,
    Compare,
    Import,
}

const HEADINGS: [(Group, &str); 5] = [
    (Group::Record, "Record"),
    (Group::Inspect, "Look at a run"),
    (Group::Convert, "Make charts and tables"),
    (Group::Compare, "Compare runs"),
    (Group::Import, "Read other tools' files"),
];

/// Builds clap's template from each command's name, group and description. clap itself can put
/// subcommands under only one heading.
pub fn template(commands: &[(&str, Group, &str)]) -> String {
    let width = commands.iter().map(|(name, ..)| name.len()).max().unwrap_or(0);
    let mut text = "{about-with-newline}\n{usage-heading} {usage}\n".to_owned();
    for (group, heading) in HEADINGS {
        text += &format!("\n{heading}:\n");
        for (name, _, about) in commands.iter().filter(|command| command.1 == group) {
            text += &format!("  {name:width$}  {about}\n");
        }
    }
    text + "\nOptions:\n{options}{after-help}"
}
