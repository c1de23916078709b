//! Adds up the tensors of a model by data type. The limits are far above those of any real model.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

pub const MAX_TENSORS: u64 = 1_000_000;
/// The maximum number of data types, and of roles within one data type.
const MAX_GROUPS: usize = 256;

/// The number and total size of a group of tensors.
#[derive(Debug, Default, Serialize)]
pub struct TensorTotals {
    pub tensors: u64,
    pub bytes: u64,
    /// The same tensors divided by role. Only the `.l3r` format has roles.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub roles: BTreeMap<String, TensorTotals>,
}

#[derive(Debug, Default, Serialize)]
#[serde(transparent)]
pub struct TensorTotalsByDtype {
    pub by_name: BTreeMap<String, TensorTotals>,
    #[serde(skip)]
    pub total: TensorTotals,
}

impl TensorTotalsByDtype {
    pub fn add(&mut self, dtype: &str, role: Option<&str>, bytes: u64) -> Result<()> {
        ensure!(self.total.tensors < MAX_TENSORS, "the limit is {MAX_TENSORS} tensors");
        self.total.add(bytes)?;
        let totals = entry(&mut self.by_name, dtype, "data types")?;
        totals.add(bytes)?;
        role.map_or(Ok(()), |role| entry(&mut totals.roles, role, "roles")?.add(bytes))
    }

    /// Returns one group for each role of each data type. A type without roles is a single group.
    pub fn groups(&self) -> impl Iterator<Item = (&str, Option<&str>, &TensorTotals)> {
        self.by_name.iter().flat_map(|(dtype, of_dtype)| {
            let roles = of_dtype.roles.iter().map(|(role, totals)| (Some(role.as_str()), totals));
            let without_role = of_dtype.roles.is_empty().then_some((None, of_dtype));
            roles.chain(without_role).map(|(role, totals)| (dtype.as_str(), role, totals))
        })
    }

    #[cfg(test)]
    pub fn rows(&self) -> Vec<(&str, u64, u64)> {
        self.by_name
            .iter()
            .map(|(name, totals)| (name.as_str(), totals.tensors, totals.bytes))
            .collect()
    }
}

impl TensorTotals {
    fn add(&mut self, bytes: u64) -> Result<()> {
        self.tensors += 1;
        self.bytes = self.bytes.checked_add(bytes).context("the sizes add up to over 2^64")?;
        Ok(())
    }
}

fn entry<'a>(
    groups: &'a mut BTreeMap<String, TensorTotals>,
    name: &str,
    description: &str,
) -> Result<&'a mut TensorTotals> {
    let has_room = groups.len() < MAX_GROUPS || groups.contains_key(name);
    ensure!(has_room, "the limit is {MAX_GROUPS} {description}");
    Ok(groups.entry(name.to_owned()).or_default())
}

/// Fails if two tensors overlap, since their sizes could then add up to more than the file holds.
pub fn ensure_no_overlap(mut extents: Vec<Range<u64>>) -> Result<()> {
    extents.retain(|extent| !extent.is_empty());
    extents.sort_unstable_by_key(|extent| extent.start);
    match extents.windows(2).find(|pair| pair[1].start < pair[0].end) {
        Some(pair) => bail!("two tensors overlap at byte {}", pair[1].start),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adjacent_and_empty_tensors_do_not_overlap() {
        assert!(ensure_no_overlap(vec![8..16, 0..8, 4..4]).is_ok());
        let error = ensure_no_overlap(vec![7..16, 0..8]).unwrap_err();
        assert_eq!(error.to_string(), "two tensors overlap at byte 7");
    }

    #[test]
    fn tensors_and_roles_are_bounded() {
        let mut dtypes = TensorTotalsByDtype::default();
        (0..256).for_each(|role| dtypes.add("a", Some(&role.to_string()), 1).unwrap());
        let error = dtypes.add("a", Some("256"), 1).unwrap_err();
        assert_eq!(error.to_string(), "the limit is 256 roles");

        dtypes.total.tensors = 999_999;
        assert!(dtypes.add("b", None, 1).is_ok());
        assert_eq!(
            dtypes.add("b", None, 1).unwrap_err().to_string(),
            "the limit is 1000000 tensors"
        );
    }

    #[test]
    fn data_types_and_sums_are_bounded() {
        let mut dtypes = TensorTotalsByDtype::default();
        (0..256).for_each(|number| dtypes.add(&number.to_string(), None, 1).unwrap());
        assert!(dtypes.add("0", None, 1).is_ok());
        assert!(dtypes.add("256", None, 1).is_err());
        assert!(dtypes.add("0", None, u64::MAX).is_err());
    }
}
