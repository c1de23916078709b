//! Names are bytes. These functions keep them plain text wherever they are shown.

use std::fmt::Write;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Decodes a name, spelling each byte that is not UTF-8 as `\xNN` so that none is lost.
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

/// Spells out the characters that a terminal would act on, so that the text stays on one line.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Text that Markdown, table cells included, shows as it is.
pub fn markdown(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in printable(text).chars() {
        if "\\`*_[]<>|&~#$!@".contains(c) {
            shown.push('\\');
        }
        shown.push(c);
    }
    shown
}

/// Cuts text to at most `columns` of a terminal, with an ellipsis if anything went.
pub fn shorten(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    let mut used = 1;
    let fits = |c: &char| {
        // A control character has no width of its own, but is spelled out when it is shown.
        used += c.width().unwrap_or(1);
        used <= columns
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// Lines of at most `columns`, where the words allow: the first after `label`, the rest under it.
pub fn wrap(label: &str, text: &str, columns: usize) -> String {
    let mut lines = printable(label);
    let indent = lines.width();
    let mut used = indent;
    for word in unbroken(&printable(text)) {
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

/// The words of a text, with a number and its unit as one, so that no line ends between them.
fn unbroken(text: &str) -> Vec<String> {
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
    fn half_a_character_is_spelled_out() {
        assert_eq!(decode(b"caf\xc3\xa9 \xc3"), "café \\xc3");
    }

    #[test]
    fn a_terminal_gets_nothing_to_act_on() {
        assert_eq!(printable("a\n\x1b[2J\u{9b}\u{202e}é"), r"a\n\u{1b}[2J\u{9b}\u{202e}é");
    }

    #[test]
    fn markdown_gets_no_markup() {
        assert_eq!(markdown("a|`b`<i>\n"), r"a\|\`b\`\<i\>\\n");
    }

    #[test]
    fn wrapped_lines_hang_under_their_label() {
        assert_eq!(wrap("Note  ", "one two three\n", 13), "Note  one two\n      three\\n\n");
    }

    #[test]
    fn a_number_keeps_its_unit() {
        assert_eq!(wrap("", "soc 64.7 °C, ok", 9), "soc\n64.7 °C,\nok\n");
    }

    #[test]
    fn shortening_counts_columns() {
        assert_eq!(shorten("推论推论", 6), "推论…");
        assert_eq!(shorten("abcdef", 6), "abcdef");
        assert_eq!(shorten(&"\x1b".repeat(99), 3), "\x1b\x1b…");
    }
}
