//! The few styles that text has on a terminal. Text is styled last, after it has been escaped,
//! measured and padded, so styles never change the layout.

use anstyle::AnsiColor;

/// What a piece of text means to the reader.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Style {
    #[default]
    Plain,
    Heading,
    /// A pass, or a change for the better.
    Good,
    /// A failure, an error, a finding, or a change for the worse.
    Bad,
    /// A warning, or a result that is uncertain.
    Warning,
}

/// Whether styles are written as ANSI escape sequences, or left out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Styling {
    Ansi,
    Off,
}

impl Styling {
    /// Styles each line by itself, without the spaces around it, so that lines can be dropped or
    /// trimmed.
    pub fn apply(self, style: Style, text: &str) -> String {
        let ansi = match (self, style) {
            (Styling::Off, _) | (_, Style::Plain) => return text.to_owned(),
            (_, Style::Heading) => anstyle::Style::new().bold(),
            (_, Style::Good) => AnsiColor::Green.on_default(),
            (_, Style::Bad) => AnsiColor::Red.on_default(),
            (_, Style::Warning) => AnsiColor::Yellow.on_default(),
        };
        let styled = |line: &str| match line.trim() {
            "" => line.to_owned(),
            words => line.replacen(words, &format!("{ansi}{words}{ansi:#}"), 1),
        };
        text.split_inclusive('\n').map(styled).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_is_styled_without_its_padding() {
        let text = "  a b \n\nc\n";
        let styled = Styling::Ansi.apply(Style::Bad, text);
        assert_eq!(styled, "  \x1b[31ma b\x1b[0m \n\n\x1b[31mc\x1b[0m\n");
        assert_eq!(Styling::Off.apply(Style::Bad, text), text);
    }
}
