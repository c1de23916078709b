//! The thresholds and forbidden findings of a check, and the TOML file that can list them.

use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::known_keys::closest_match;
use super::threshold::{ThresholdKind, ThresholdText};
use crate::analysis::findings::FindingKind;

const FORBID: &str = "forbid";

#[derive(Debug, Default)]
pub struct Budget {
    pub thresholds: Vec<ThresholdText>,
    /// The kinds of finding that no run may have, without duplicates.
    pub forbidden: Vec<FindingKind>,
    /// Whether a forbidden finding that could not have been detected gives no verdict, instead of a
    /// pass.
    pub is_strict: bool,
}

impl Budget {
    pub fn is_empty(&self) -> bool {
        self.thresholds.is_empty() && self.forbidden.is_empty()
    }

    pub fn forbid(&mut self, kind: &str) -> Result<()> {
        let kind = parse_finding_kind(kind)?;
        if !self.forbidden.contains(&kind) {
            self.forbidden.push(kind);
        }
        Ok(())
    }

    /// Adds the checks in a budget file. Errors include `name` and a line number.
    pub fn add_toml(&mut self, name: &str, text: &str) -> Result<()> {
        let file = BudgetLineIndex {
            name,
            line_ends: text.match_indices('\n').map(|(at, _)| at).collect(),
        };
        let settings = DeTable::parse(text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let line = text.lines().nth(file.line(&span) - 1).unwrap_or_default();
            anyhow!("{}: {}{}", file.location(&span), error.message(), quoting_advice(line))
        })?;
        for (setting, value) in in_file_order(settings.get_ref()) {
            let location = file.location(&setting.span());
            let normalized = setting.get_ref().to_lowercase().replace('_', "-");
            let kind = ThresholdKind::ALL.into_iter().find(|kind| kind.name() == normalized);
            match (kind, value.get_ref()) {
                (Some(kind), DeValue::Table(table)) => self.add_table(&file, kind, &[], table)?,
                (Some(_), _) => {
                    bail!("{location}: write [{normalized}], and KEY = VALUE lines under it")
                }
                (None, _) if normalized == FORBID => self.add_forbidden(&file, value)?,
                (None, _) => {
                    let settings =
                        ThresholdKind::ALL.map(ThresholdKind::name).into_iter().chain([FORBID]);
                    let advice = match closest_match(&normalized, settings) {
                        Some(setting) => format!("did you mean {setting}?"),
                        None => {
                            "thresholds go under [max], [min], [max-increase] or [max-decrease]"
                                .to_owned()
                        }
                    };
                    bail!("{location}: unknown setting \"{}\": {advice}", setting.get_ref())
                }
            }
        }
        Ok(())
    }

    fn add_forbidden(&mut self, file: &BudgetLineIndex, value: &Spanned<DeValue>) -> Result<()> {
        let kinds = value.get_ref().as_array().map_or(std::slice::from_ref(value), |all| &all[..]);
        kinds.iter().try_for_each(|kind| {
            let text =
                kind.get_ref().as_str().context("forbid must be a list, such as [\"throttled\"]");
            text.and_then(|text| self.forbid(text)).with_context(|| file.location(&kind.span()))
        })
    }

    /// TOML reads `cpu.total_s = 2` as a table in a table, and `"cpu.total_s" = 2` as one name.
    fn add_table(
        &mut self,
        file: &BudgetLineIndex,
        kind: ThresholdKind,
        path: &[String],
        table: &DeTable,
    ) -> Result<()> {
        for (name, value) in in_file_order(table) {
            let (origin, name) = (file.location(&name.span()), name.get_ref().to_string());
            if path.is_empty() && name.eq_ignore_ascii_case(FORBID) {
                bail!("{origin}: forbid belongs above the first [table]");
            }
            let value = match value.get_ref() {
                DeValue::Table(inner) => {
                    let is_one_name = !path.is_empty() && name.contains('.');
                    let name = if is_one_name { serde_json::to_string(&name)? } else { name };
                    self.add_table(file, kind, &[path, &[name]].concat(), inner)?;
                    continue;
                }
                DeValue::String(text) => text.to_string(),
                DeValue::Integer(number) => number.to_string(),
                DeValue::Float(number) => number.to_string(),
                _ => {
                    bail!("{origin}: a threshold must be a number, or a string such as \"300MiB\"")
                }
            };
            let key = [path, &[name]].concat().join(".");
            self.thresholds.push(ThresholdText { origin, kind, key, value });
        }
        Ok(())
    }
}

fn parse_finding_kind(typed: &str) -> Result<FindingKind> {
    let typed = typed.trim();
    let normalized = typed.to_lowercase().replace('-', "_");
    if let Some(kind) = FindingKind::ALL.into_iter().find(|kind| kind.name() == normalized) {
        return Ok(kind);
    }
    let kinds = FindingKind::ALL.map(FindingKind::name);
    let guess = closest_match(&normalized, kinds).map(|kind| format!("did you mean {kind}? "));
    let (guess, kinds) = (guess.unwrap_or_default(), kinds.join(", "));
    bail!("\"{typed}\" is not a kind of finding: {guess}The kinds are {kinds}")
}

/// Turns byte offsets in a budget file into line numbers for messages.
struct BudgetLineIndex<'a> {
    name: &'a str,
    line_ends: Vec<usize>,
}

impl BudgetLineIndex<'_> {
    fn line(&self, span: &Range<usize>) -> usize {
        self.line_ends.partition_point(|&end| end < span.start) + 1
    }

    fn location(&self, span: &Range<usize>) -> String {
        format!("{}, line {}", self.name, self.line(span))
    }
}

type TomlEntry<'a, 'i> = (&'a Spanned<toml::de::DeString<'i>>, &'a Spanned<DeValue<'i>>);

fn in_file_order<'a, 'i>(table: &'a DeTable<'i>) -> Vec<TomlEntry<'a, 'i>> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(name, _)| name.span().start);
    entries
}

/// Suggests a fix for invalid TOML, which is usually a line written as on the command line.
fn quoting_advice(line: &str) -> &'static str {
    match line.split_once('=') {
        _ if line.contains('\u{a0}') => ". The line has a no-break space: use a plain one",
        Some((key, _)) if key.contains('[') && !key.contains(['"', '\'']) => {
            ". A key with an index goes in quotes: \"npu.cores[0].mean_pct\""
        }
        Some((_, value))
            if !value.contains(['"', '\'']) && value.trim().parse::<f64>().is_err() =>
        {
            ". A value with a unit goes in quotes: \"300MiB\""
        }
        _ => "",
    }
}
