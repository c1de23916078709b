//! All that a check asks for, and the TOML file that can say it.

use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::catalogue::{finding_kind, nearest_word};
use super::limit::{Bound, Written};
use crate::analysis::findings::Kind;

const FORBID: &str = "forbid";

#[derive(Debug, Default)]
pub struct Budget {
    pub limits: Vec<Written>,
    /// Each once.
    pub forbidden: Vec<Kind>,
}

impl Budget {
    pub fn is_empty(&self) -> bool {
        self.limits.is_empty() && self.forbidden.is_empty()
    }

    pub fn forbid(&mut self, kind: &str) -> Result<()> {
        let kind = finding_kind(kind)?;
        if !self.forbidden.contains(&kind) {
            self.forbidden.push(kind);
        }
        Ok(())
    }

    /// Adds what a file says. Errors give `name` and a line.
    pub fn add_toml(&mut self, name: &str, text: &str) -> Result<()> {
        let file = File { name, line_ends: text.match_indices('\n').map(|(at, _)| at).collect() };
        let settings = DeTable::parse(text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let line = text.lines().nth(file.line(&span) - 1).unwrap_or_default();
            anyhow!("{}: {}{}", file.place(&span), error.message(), quoting_advice(line))
        })?;
        for (setting, value) in in_order(settings.get_ref()) {
            let place = file.place(&setting.span());
            let plain = setting.get_ref().to_lowercase().replace('_', "-");
            let bound = Bound::ALL.into_iter().find(|bound| bound.name() == plain);
            match (bound, value.get_ref()) {
                (Some(bound), DeValue::Table(table)) => self.add_table(&file, bound, &[], table)?,
                (Some(_), _) => bail!("{place}: write [{plain}], and KEY = VALUE lines under it"),
                (None, _) if plain == FORBID => self.add_kinds(&file, value)?,
                (None, _) => {
                    let settings = Bound::ALL.map(Bound::name).into_iter().chain([FORBID]);
                    let advice = match nearest_word(&plain, settings) {
                        Some(setting) => format!("did you mean {setting}?"),
                        None => "limits go under [max], [min], [max-increase] or [max-decrease]"
                            .to_owned(),
                    };
                    bail!("{place}: unknown setting \"{}\": {advice}", setting.get_ref())
                }
            }
        }
        Ok(())
    }

    fn add_kinds(&mut self, file: &File, value: &Spanned<DeValue>) -> Result<()> {
        let kinds = value.get_ref().as_array().map_or(std::slice::from_ref(value), |all| &all[..]);
        kinds.iter().try_for_each(|kind| {
            let text = kind.get_ref().as_str().context("forbid is a list, such as [\"throttled\"]");
            text.and_then(|text| self.forbid(text)).with_context(|| file.place(&kind.span()))
        })
    }

    /// TOML reads `cpu.total_s = 2` as a table in a table, and `"cpu.total_s" = 2` as one name.
    fn add_table(
        &mut self,
        file: &File,
        bound: Bound,
        path: &[String],
        table: &DeTable,
    ) -> Result<()> {
        for (name, value) in in_order(table) {
            let (origin, name) = (file.place(&name.span()), name.get_ref().to_string());
            if path.is_empty() && name.eq_ignore_ascii_case(FORBID) {
                bail!("{origin}: forbid belongs above the first [table]");
            }
            let value = match value.get_ref() {
                DeValue::Table(inner) => {
                    let is_one_name = !path.is_empty() && name.contains('.');
                    let name = if is_one_name { serde_json::to_string(&name)? } else { name };
                    self.add_table(file, bound, &[path, &[name]].concat(), inner)?;
                    continue;
                }
                DeValue::String(text) => text.to_string(),
                DeValue::Integer(number) => number.to_string(),
                DeValue::Float(number) => number.to_string(),
                _ => bail!("{origin}: a limit is a number, or a string such as \"300MiB\""),
            };
            let key = [path, &[name]].concat().join(".");
            self.limits.push(Written { origin, bound, key, value });
        }
        Ok(())
    }
}

struct File<'a> {
    name: &'a str,
    line_ends: Vec<usize>,
}

impl File<'_> {
    fn line(&self, span: &Range<usize>) -> usize {
        self.line_ends.partition_point(|&end| end < span.start) + 1
    }

    fn place(&self, span: &Range<usize>) -> String {
        format!("{}, line {}", self.name, self.line(span))
    }
}

type Entry<'a, 'i> = (&'a Spanned<toml::de::DeString<'i>>, &'a Spanned<DeValue<'i>>);

fn in_order<'a, 'i>(table: &'a DeTable<'i>) -> Vec<Entry<'a, 'i>> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(name, _)| name.span().start);
    entries
}

/// The usual reason why a budget is not TOML is that it was written as on the command line.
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
