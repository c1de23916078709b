//! The records inside a chunk. This is the only module that calls bincode.
//!
//! bincode writes fields in order and without names: these structs are the format itself.

use bincode::config;
use serde::{Deserialize, Serialize};

use super::{fields, varint};
use crate::{Attributes, Error};

pub trait Record {
    const KIND: u64;
}

/// A time and a value.
pub type TimedValue = (i64, i64);

#[derive(Serialize, Deserialize)]
pub struct Opening {
    pub start_us: i64,
    #[serde(with = "fields::attributes")]
    pub metadata: Attributes,
}

#[derive(Serialize, Deserialize)]
pub struct Group {
    #[serde(deserialize_with = "fields::text")]
    pub name: String,
    pub interval_us: Option<i64>,
    pub previous_us: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct Entity {
    pub id: u64,
    #[serde(deserialize_with = "fields::text")]
    pub kind: String,
    pub parent: Option<u64>,
    pub born_us: Option<i64>,
    #[serde(with = "fields::attributes")]
    pub attributes: Attributes,
}

#[derive(Serialize, Deserialize)]
pub struct Series<'a> {
    pub group: u32,
    pub entity: u64,
    pub metric: &'a str,
    pub unit: &'a str,
    pub counter: bool,
    pub baseline: Option<TimedValue>,
    pub latest: Option<TimedValue>,
    pub gap: Option<&'a str>,
}

/// One group's rows in one chunk. Similar data is stored together, which compresses best.
#[derive(Serialize, Deserialize)]
pub struct Samples<'a> {
    pub group: u32,
    #[serde(with = "serde_bytes")]
    pub times: &'a [u8],
    #[serde(with = "serde_bytes")]
    pub columns: &'a [u8],
    #[serde(with = "serde_bytes")]
    pub steps: &'a [u8],
    #[serde(with = "serde_bytes")]
    pub values: &'a [u8],
    #[serde(borrow, deserialize_with = "fields::list")]
    pub reasons: Vec<&'a str>,
}

#[derive(Serialize, Deserialize)]
pub struct Event<'a> {
    pub time_us: i64,
    pub kind: &'a str,
    pub entity: Option<u64>,
    #[serde(with = "fields::attributes")]
    pub attributes: Attributes,
}

#[derive(Serialize, Deserialize)]
pub struct Ended {
    pub entity: u64,
    pub time_us: i64,
}

#[derive(Serialize, Deserialize)]
pub struct StackSettings {
    pub native_hz: u32,
    pub python_hz: u32,
    pub samples_kernel: bool,
}

pub const STACK_COLUMNS: usize = 16;

/// Stack samples, and the entries that they add to the segment's tables.
#[derive(Serialize, Deserialize)]
pub struct Stacks<'a> {
    #[serde(borrow)]
    pub columns: [&'a serde_bytes::Bytes; STACK_COLUMNS],
}

pub const NPU_CALL_COLUMNS: usize = 10;

#[derive(Serialize, Deserialize)]
pub struct NpuCalls<'a> {
    #[serde(borrow)]
    pub columns: [&'a serde_bytes::Bytes; NPU_CALL_COLUMNS],
}

impl Record for Opening {
    const KIND: u64 = 1;
}
impl Record for Group {
    const KIND: u64 = 2;
}
impl Record for Entity {
    const KIND: u64 = 3;
}
impl Record for Series<'_> {
    const KIND: u64 = 4;
}
impl Record for Samples<'_> {
    const KIND: u64 = 5;
}
impl Record for Event<'_> {
    const KIND: u64 = 6;
}
impl Record for Ended {
    const KIND: u64 = 7;
}
impl Record for StackSettings {
    const KIND: u64 = 8;
}
impl Record for Stacks<'_> {
    const KIND: u64 = 9;
}
impl Record for NpuCalls<'_> {
    const KIND: u64 = 10;
}

/// Appends a record that every reader must understand.
pub fn put<R: Record + Serialize>(out: &mut Vec<u8>, record: &R) {
    put_with_tag(out, R::KIND << 1 | 1, record);
}

/// Appends a record that a reader may skip.
pub fn put_optional<R: Record + Serialize>(out: &mut Vec<u8>, record: &R) {
    put_with_tag(out, R::KIND << 1, record);
}

fn put_with_tag(out: &mut Vec<u8>, tag: u64, record: &impl Serialize) {
    varint::put(out, tag);
    let start = out.len();
    let length = bincode::serde::encode_into_std_write(record, out, config::standard())
        .expect("plain fields always encode into a Vec");
    // The length is known only after encoding, so it is appended and then rotated to the front.
    varint::put(out, length as u64);
    let prefix = out.len() - start - length;
    out[start..].rotate_right(prefix);
}

/// A record whose body has not been decoded yet.
pub struct RawRecord<'a> {
    pub kind: u64,
    pub must_understand: bool,
    body: &'a [u8],
}

impl<'a> RawRecord<'a> {
    pub fn take(input: &mut &'a [u8]) -> Result<Self, Error> {
        let tag = varint::take(input)?;
        let length = usize::try_from(varint::take(input)?).ok();
        let body = length.and_then(|length| input.split_off(..length));
        let body = body.ok_or(Error::Malformed("a record runs past the end of its chunk"))?;
        Ok(RawRecord { kind: tag >> 1, must_understand: tag & 1 == 1, body })
    }

    pub fn decode<R: Deserialize<'a>>(&self) -> Result<R, Error> {
        match bincode::serde::borrow_decode_from_slice(self.body, config::standard()) {
            Ok((record, length)) if length == self.body.len() => Ok(record),
            _ => Err(Error::Malformed("a record does not have the fields of its kind")),
        }
    }
}
