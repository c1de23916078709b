//! Adding tensors up by data type, within limits that no real model comes near.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

pub const MAX_TENSORS: u64 = 1_000_000;
/// Of data types, and of the roles of one data type.
const MAX_KINDS: usize = 256;

#[derive(Debug, Default, Serialize)]
pub struct Tally {
    pub tensors: u64,
    pub bytes: u64,
    /// The same tensors by role, in a format that has roles.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub roles: BTreeMap<String, Tally>,
}

#[derive(Debug, Default, Serialize)]
#[serde(transparent)]
pub struct Dtypes {
    pub by_name: BTreeMap<String, Tally>,
    #[serde(skip)]
    pub total: Tally,
}

impl Dtypes {
    pub fn add(&mut self, dtype: &str, role: Option<&str>, bytes: u64) -> Result<()> {
        ensure!(self.total.tensors < MAX_TENSORS, "the limit is {MAX_TENSORS} tensors");
        self.total.add(bytes)?;
        let tally = entry(&mut self.by_name, dtype, "data types")?;
        tally.add(bytes)?;
        role.map_or(Ok(()), |role| entry(&mut tally.roles, role, "roles")?.add(bytes))
    }

    #[cfg(test)]
    pub fn rows(&self) -> Vec<(&str, u64, u64)> {
        self.by_name.iter().map(|(name, of)| (name.as_str(), of.tensors, of.bytes)).collect()
    }
}

impl Tally {
    fn add(&mut self, bytes: u64) -> Result<()> {
        self.tensors += 1;
        self.bytes = self.bytes.checked_add(bytes).context("the sizes add up to over 2^64")?;
        Ok(())
    }
}

fn entry<'a>(
    tallies: &'a mut BTreeMap<String, Tally>,
    name: &str,
    kinds: &str,
) -> Result<&'a mut Tally> {
    let has_room = tallies.len() < MAX_KINDS || tallies.contains_key(name);
    ensure!(has_room, "the limit is {MAX_KINDS} {kinds}");
    Ok(tallies.entry(name.to_owned()).or_default())
}

/// Tensors that shared bytes would add up to more than the file holds.
pub fn ensure_apart(mut extents: Vec<Range<u64>>) -> Result<()> {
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
    fn only_shared_bytes_are_an_overlap() {
        assert!(ensure_apart(vec![8..16, 0..8, 4..4]).is_ok());
        let error = ensure_apart(vec![7..16, 0..8]).unwrap_err();
        assert_eq!(error.to_string(), "two tensors overlap at byte 7");
    }

    #[test]
    fn tensors_and_roles_are_bounded() {
        let mut dtypes = Dtypes::default();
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
    fn kinds_and_sums_are_bounded() {
        let mut dtypes = Dtypes::default();
        (0..256).for_each(|number| dtypes.add(&number.to_string(), None, 1).unwrap());
        assert!(dtypes.add("0", None, 1).is_ok());
        assert!(dtypes.add("256", None, 1).is_err());
        assert!(dtypes.add("0", None, u64::MAX).is_err());
    }
}
