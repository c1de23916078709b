//! What a report was asked to cover, for its header and for the command that makes another report.

use crate::format::text::printable;

#[derive(Default)]
pub struct ReportScope {
    /// The name and the value of each option that selected a part of the recordings, other than the
    /// time range.
    pub filters: Vec<(&'static str, String)>,
    /// The relative URL of the index of the batch that the report belongs to.
    pub index_link: Option<String>,
}

impl ReportScope {
    pub(super) fn filter_arguments(&self) -> Vec<String> {
        self.filters.iter().map(|(name, value)| format!("--{name}={}", shell_word(value))).collect()
    }
}

/// Returns the argument that names a capture again. A capture that came from stdin has no name.
pub fn capture_argument(name: &str) -> String {
    match name {
        "stdin" => "CAPTURE".to_owned(),
        _ if name.starts_with('-') => shell_word(&format!("./{name}")),
        _ => shell_word(name),
    }
}

/// Quotes text so that a shell reads it as one word. Characters that would not show on a page are
/// written as escapes, in the `$'...'` form of bash and zsh.
fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-+,:@".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else if printable(text) == text {
        format!("'{}'", text.replace('\'', r"'\''"))
    } else {
        format!("$'{}'", text.as_bytes().escape_ascii())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_one_word_and_never_an_option() {
        for (name, expected) in [
            ("runs/a-1.tacho", "runs/a-1.tacho"),
            ("it's $(here)", r"'it'\''s $(here)'"),
            ("-o", "./-o"),
            ("a'\n\x1b", r"$'a\'\n\x1b'"),
        ] {
            assert_eq!(capture_argument(name), expected);
        }
    }
}
