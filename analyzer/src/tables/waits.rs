//! The `waits` table: one row for each span in which a thread was blocked on one thing.

use anyhow::Result;
use tachograph_schema::EntityId;

use super::builder::TableBuilder;
use super::table::Table;
use crate::analysis::derived::round_decimals;
use crate::load::{WaitSpan, seconds};

pub fn table(waits: &[(EntityId, Vec<WaitSpan>)], simulated: bool) -> Result<Table> {
    let rows = waits.iter().flat_map(|(thread, spans)| spans.iter().map(move |it| (thread, it)));
    TableBuilder::of(&Vec::from_iter(rows.filter(|(_, wait)| wait.blocked_s > 0.0)))
        .int("entity_id", |(thread, _)| thread.0.cast_signed())
        .float("from_s", |(_, wait)| seconds(wait.span.from))
        .float("to_s", |(_, wait)| seconds(wait.span.to))
        .float("blocked_s", |(_, wait)| round_decimals(wait.blocked_s))
        .text("reason", |(_, wait)| Some(wait.reason().name()))
        .text("symbol", |(_, wait)| Some(&wait.channel.as_ref()?.symbol))
        .finish(|_| simulated)
}
