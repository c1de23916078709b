//! `--mark-on TEXT=MARKER`, which turns a log's lines into markers.

use std::str::FromStr;

use tachograph_schema::Stamp;

use super::line;

#[derive(Clone, Debug, PartialEq)]
pub struct LogRule {
    text: String,
    marker: String,
}

impl LogRule {
    pub fn apply(&self, log_line: &[u8]) -> Option<line::MarkerLine<'_>> {
        memchr::memmem::find(log_line, self.text.as_bytes())?;
        line::parse(self.marker.as_bytes()).ok()?
    }
}

impl FromStr for LogRule {
    type Err = &'static str;

    /// Either side may contain `=`, so the rule is split at the first `=` that a valid marker
    /// follows.
    fn from_str(rule: &str) -> Result<Self, Self::Err> {
        let mut error = "give TEXT=MARKER, such as 'Loading=begin load'";
        for (at, _) in rule.match_indices('=').filter(|&(at, _)| at > 0) {
            let (text, marker) = (&rule[..at], &rule[at + 1..]);
            match line::parse(marker.as_bytes()) {
                Ok(Some((it, _))) if it.stamp == Stamp::Writer || it.cpu_us.is_some() => {
                    return Err("t= and cpu= would be the same for every line");
                }
                Ok(Some(_)) => return Ok(LogRule { text: text.into(), marker: marker.into() }),
                Ok(None) => {}
                Err(cause) => error = cause,
            }
        }
        Err(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sides_may_hold_an_equals_sign() {
        let rule: LogRule = "step=1 =begin train id=a".parse().unwrap();
        assert_eq!((&*rule.text, &*rule.marker), ("step=1 ", "begin train id=a"));
        assert_eq!(rule.apply(b"[info] step=1 loss=2").unwrap().0.name, b"train");
        assert_eq!(rule.apply(b"[info] step=10"), None);
        let rule: LogRule = "state=begin load=begin load".parse().unwrap();
        assert_eq!(rule.text, "state=begin load");
    }

    #[test]
    fn a_rule_needs_a_text_and_a_marker() {
        for rule in ["Loading", "=begin load", "Loading=", "Loading=load", "x=mark y t=1"] {
            assert!(rule.parse::<LogRule>().is_err(), "{rule}");
        }
    }
}
