//! Converts names, which may hold any bytes, to text that is safe to display, and fits text to a
//! width.

use std::fmt::Write;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Decodes a name as UTF-8. Each invalid byte is written as `\xNN`, so that different names stay
/// different.
pub fn decode(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// Escapes control characters, line separators and bidirectional overrides, so that the text stays
/// on one line and cannot control a terminal.
pub fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        let changes_layout = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || changes_layout {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Escapes text so that Markdown displays it literally, even in a table cell.
pub fn markdown(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in printable(text).chars() {
        if "\\`*_[]<>|&~#$!@".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// Truncates text to at most `columns` terminal columns, ending with an ellipsis if it was longer.
pub fn shorten(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    let mut used = 1;
    let fits = |c: &char| {
        // A control character has no width of its own, but `printable` will make it visible.
        used += c.width().unwrap_or(1);
        used <= columns
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// Makes text [`printable`], and then [`shorten`]s it, so that its escapes count towards the width.
pub fn fit(text: &str, columns: usize) -> String {
    shorten(&printable(text), columns)
}

/// Wraps `text` at spaces into lines of at most `columns`, unless a single word is longer. The
/// first line starts with `label`, and the others are indented by the label's width.
pub fn wrap(label: &str, text: &str, columns: usize) -> String {
    let mut lines = printable(label);
    let indent = lines.width();
    let mut used = indent;
    for word in split_words(&printable(text)) {
        if used > indent && used + 1 + word.width() > columns {
            lines += &format!("\n{:indent$}", "");
            used = indent;
        } else if used > indent {
            lines.push(' ');
            used += 1;
        }
        lines += &word;
        used += word.width();
    }
    lines + "\n"
}

/// Splits text into words. A number and its unit count as one word, so they stay on one line.
fn split_words(text: &str) -> Vec<String> {
    const UNITS: [&str; 11] = ["°C", "B", "KiB", "MiB", "GiB", "µs", "ms", "s", "MHz", "W", "·"];
    let mut words: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match words.last_mut() {
            Some(last) if UNITS.contains(&word.trim_end_matches([',', '.', ':', ')'])) => {
                *last += &format!(" {word}");
            }
            _ => words.push(word.to_owned()),
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invalid_utf8_is_escaped() {
        assert_eq!(decode(b"caf\xc3\xa9 \xc3"), "café \\xc3");
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(printable("a\n\x1b[2J\u{9b}\u{202e}é"), r"a\n\u{1b}[2J\u{9b}\u{202e}é");
    }

    #[test]
    fn markdown_syntax_is_escaped() {
        assert_eq!(markdown("a|`b`<i>\n"), r"a\|\`b\`\<i\>\\n");
    }

    #[test]
    fn wrapped_lines_are_indented_by_the_label() {
        assert_eq!(wrap("Note  ", "one two three\n", 13), "Note  one two\n      three\\n\n");
    }

    #[test]
    fn a_number_and_its_unit_stay_on_one_line() {
        assert_eq!(wrap("", "soc 64.7 °C, ok", 9), "soc\n64.7 °C,\nok\n");
    }

    #[test]
    fn shortening_counts_terminal_columns() {
        assert_eq!(shorten("推论推论", 6), "推论…");
        assert_eq!(shorten("abcdef", 6), "abcdef");
        assert_eq!(shorten(&"\x1b".repeat(99), 3), "\x1b\x1b…");
    }
}
