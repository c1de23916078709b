//! Deserializes the fields whose length comes from the input. By default, bincode allocates
//! whatever length is claimed, so text is borrowed before it is copied, and lists are bounded.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::MAX_LIST_LENGTH;

pub fn text<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    <&str>::deserialize(input).map(str::to_owned)
}

pub fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    input.deserialize_seq(BoundedListVisitor(PhantomData))
}

struct BoundedListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for BoundedListVisitor<T> {
    type Value = Vec<T>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "a list of at most {MAX_LIST_LENGTH}")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Vec<T>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = input.next_element()? {
            if items.len() == MAX_LIST_LENGTH {
                return Err(Error::invalid_length(MAX_LIST_LENGTH + 1, &self));
            }
            items.push(item);
        }
        Ok(items)
    }
}

pub mod attributes {
    use super::*;
    use crate::{Attributes, Value};

    #[derive(Serialize, Deserialize)]
    enum StoredValue<'a> {
        Int(i64),
        Bytes(#[serde(with = "serde_bytes")] &'a [u8]),
    }

    pub fn serialize<S: Serializer>(attributes: &Attributes, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(attributes.0.iter().map(|(name, value)| match value {
            Value::Int(number) => (name, StoredValue::Int(*number)),
            Value::Bytes(bytes) => (name, StoredValue::Bytes(bytes)),
        }))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Attributes, D::Error> {
        let mut stored: Vec<(&str, StoredValue)> = list(input)?;
        let owned = stored.iter().map(|&(name, ref value)| match *value {
            StoredValue::Int(number) => (name.to_owned(), number.into()),
            StoredValue::Bytes(bytes) => (name.to_owned(), bytes.into()),
        });
        let attributes = Attributes(owned.collect());
        stored.sort_unstable_by_key(|(name, _)| *name);
        if !stored.is_sorted_by(|a, b| a.0 < b.0) {
            return Err(Error::custom("two attributes have one name"));
        }
        Ok(attributes)
    }
}
