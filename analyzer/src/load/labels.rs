//! Labels that tell apart processes of one name, such as `python embed.py` and
//! `python -m http.server`.

use std::collections::{BTreeMap, BTreeSet};

use tachograph_schema::EntityId;

use crate::format::source::file_name;

/// If more processes than this share a label and differ, they are a batch of jobs, such as the
/// compilers of a build. Those are more useful as one group.
const MAX_VARIANTS: usize = 8;
/// A longer argument is probably a command or a generated name.
const MAX_ARGUMENT_BYTES: usize = 32;

/// How to find the script among an interpreter's arguments.
struct Interpreter {
    /// The names of the program, without a version.
    names: &'static [&'static str],
    /// The letters of the short options that give the code to run on the command line.
    code_options: &'static str,
    /// The options whose value is the next argument.
    value_options: &'static [&'static str],
}

const PYTHON: Interpreter =
    Interpreter { names: &["python", "pypy"], code_options: "c", value_options: &["-W", "-X"] };
const INTERPRETERS: [Interpreter; 4] = [
    PYTHON,
    Interpreter {
        names: &["sh", "bash", "dash", "ash", "zsh"],
        code_options: "c",
        value_options: &["-o", "-O", "-euo", "-euxo"],
    },
    Interpreter {
        names: &["node", "perl", "ruby", "lua", "luajit"],
        code_options: "e",
        value_options: &["-r", "--require", "--import", "-I"],
    },
    Interpreter {
        names: &["java"],
        code_options: "",
        value_options: &["-cp", "-classpath", "--class-path", "-p", "--module-path"],
    },
];

/// A process's name, followed by what it runs if it is an interpreter.
pub fn program_label(name: &str, command: &[String]) -> String {
    let unversioned = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    let interpreter = INTERPRETERS.iter().find(|it| it.names.contains(&unversioned));
    match interpreter.and_then(|it| it.script(command.get(1..)?)) {
        Some(script) => format!("{name} {script}"),
        None => name.to_owned(),
    }
}

impl Interpreter {
    fn script(&self, arguments: &[String]) -> Option<String> {
        let mut arguments = arguments.iter().map(String::as_str);
        while let Some(argument) = arguments.next() {
            let Some(letters) = argument.strip_prefix('-') else {
                return Some(file_name(argument).to_owned());
            };
            if self.value_options.contains(&argument) {
                arguments.next();
                continue;
            }
            // Short options can be joined to each other and to a value, as in `-um` and `-mpip`.
            let is_python = self.names == PYTHON.names;
            let mut options = letters.char_indices().take_while(|it| !"-WXIM".contains(it.1));
            let names_script =
                |it: char| self.code_options.contains(it) || (is_python && it == 'm');
            match options.find(|&(_, letter)| names_script(letter)) {
                Some((at, 'm')) => {
                    let joined = Some(&letters[at + 1..]).filter(|module| !module.is_empty());
                    return Some(format!("-m {}", joined.or(arguments.next())?));
                }
                Some((_, letter)) => return Some(format!("-{letter}")),
                None => {}
            }
        }
        None
    }
}

/// Finds longer labels for processes that share a label but not their arguments, such as
/// `detect --camera 0` and `detect --camera 1`. Each process is an id, a label and a command.
pub fn distinct_labels(
    processes: impl Iterator<Item = (EntityId, String, Vec<String>)>,
) -> Vec<(EntityId, String)> {
    let mut groups = BTreeMap::<String, BTreeMap<Vec<String>, Vec<EntityId>>>::new();
    for (id, label, command) in processes.filter(|(.., command)| !command.is_empty()) {
        let variants = groups.entry(label).or_default();
        if variants.len() <= MAX_VARIANTS {
            variants.entry(command[1..].to_vec()).or_default().push(id);
        }
    }
    groups.retain(|_, variants| (2..=MAX_VARIANTS).contains(&variants.len()));
    let mut labels = Vec::new();
    for (label, variants) in &groups {
        let longest = variants.keys().map(Vec::len).max().unwrap_or(0);
        let distinct_at = |index: &usize| {
            BTreeSet::from_iter(variants.keys().map(|it| short_argument(it, *index))).len()
        };
        // Of the positions that tell the most processes apart, this is the first.
        let best = (0..longest).rev().max_by_key(distinct_at).filter(|it| distinct_at(it) > 1);
        for (arguments, ids) in variants {
            let Some(text) = best.and_then(|index| with_its_option(arguments, index)) else {
                continue;
            };
            labels.extend(ids.iter().map(|&id| (id, format!("{label} {text}"))));
        }
    }
    labels
}

fn short_argument(arguments: &[String], index: usize) -> Option<&str> {
    let argument = arguments.get(index).filter(|it| !it.contains(char::is_whitespace))?;
    let argument = if argument.starts_with('-') { argument } else { file_name(argument) };
    (1..=MAX_ARGUMENT_BYTES).contains(&argument.len()).then_some(argument)
}

/// An argument, after the long option that it is the value of.
fn with_its_option(arguments: &[String], index: usize) -> Option<String> {
    let argument = short_argument(arguments, index)?;
    let before = index.checked_sub(1).and_then(|before| short_argument(arguments, before));
    Some(match before.filter(|it| it.starts_with("--") && !it.contains('=')) {
        Some(option) if !argument.starts_with('-') => format!("{option} {argument}"),
        _ => argument.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(command: &str) -> Vec<String> {
        command.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn an_interpreter_is_labelled_with_its_script() {
        for (name, command, label) in [
            ("python", "/usr/bin/python /opt/app/embed.py --fast", "python embed.py"),
            ("python3.11", "python3.11 -u -X importtime -Wdefault a.py", "python3.11 a.py"),
            ("python3", "python3 -m http.server 80", "python3 -m http.server"),
            ("python3", "python3 -um pip", "python3 -m pip"),
            ("python3", "python3 -mpip", "python3 -m pip"),
            ("python3", "python3 -I -c print(1)", "python3 -c"),
            ("python3", "python3 -", "python3"),
            ("python3", "python3 -m", "python3"),
            ("embed.py", "/usr/bin/python3 ./embed.py", "embed.py"),
            ("bash", "bash -o pipefail --norc -x scripts/run.sh", "bash run.sh"),
            ("sh", "sh -ec make", "sh -c"),
            ("java", "java -Xmx1g -cp lib -jar /srv/app.jar", "java app.jar"),
            ("ffmpeg", "ffmpeg -i a.mp4", "ffmpeg"),
        ] {
            assert_eq!(program_label(name, &words(command)), label, "{command}");
        }
        assert_eq!(program_label("python", &[]), "python");
    }

    fn labels(label: &str, commands: &[&str]) -> Vec<String> {
        let ids = (0..).map(EntityId);
        let processes = ids.zip(commands).map(|(id, it)| (id, label.to_owned(), words(it)));
        let mut labels = distinct_labels(processes);
        labels.sort();
        labels.into_iter().map(|(_, label)| label).collect()
    }

    #[test]
    fn a_few_processes_of_one_program_get_the_argument_that_differs() {
        let cameras = ["detect -v --camera 0", "detect -v --camera 1", "detect -v --camera 0"];
        let expected = ["detect --camera 0", "detect --camera 1", "detect --camera 0"];
        assert_eq!(labels("detect", &cameras), expected);
        assert_eq!(labels("cat", &["cat /a/x.txt", "cat /a/y.txt"]), ["cat x.txt", "cat y.txt"]);
    }

    #[test]
    fn workers_and_batches_of_jobs_keep_their_label() {
        assert_eq!(labels("worker", &["worker -v", "./worker -v"]), [""; 0]);
        let jobs = Vec::from_iter((0..20).map(|job| format!("cc1 {job}.c")));
        assert_eq!(labels("cc1", &Vec::from_iter(jobs.iter().map(String::as_str))), [""; 0]);
    }
}
