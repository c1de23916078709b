//! Draws a call tree as a flame graph, with callers above their callees, in a self-contained SVG.
//!
//! The picture is complete without its script, which adds zoom and search in a browser.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;
use xxhash_rust::xxh3::xxh3_64;

use super::text::overview;
use super::{frame_label, frame_name};
use crate::analysis::profile::{CallNode, CallTree, Profile, TimeChange, compare_trees};
use crate::format::demangle::abbreviate;
use crate::format::text::{printable, shorten};
use crate::format::units;
use crate::load::{Function, FunctionKind, Micros, seconds};
use crate::render::page::SIMULATED;

const STYLE: &str = include_str!("../../../web/flame/style.css");
const SCRIPT: &str = include_str!("../../../web/flame/flame.js");

/// Only this many of the widest frames are drawn, and names are cut, which bounds the file's size.
const MAX_FRAMES: usize = 4000;
const MAX_NAME_COLUMNS: usize = 120;
const MAX_TITLE_COLUMNS: usize = 240;
/// The static picture ends at the last row that has a frame of this share, or at this many rows.
const MIN_STATIC_SHARE: f64 = 0.02;
const MAX_STATIC_ROWS: usize = 40;

// Sizes are in pixels.
const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 12.0;
const FRAMES_WIDTH: f64 = WIDTH - 2.0 * MARGIN;
const HEADER_HEIGHT: usize = 82;
const ROW_HEIGHT: usize = 19;
const CHARACTER_WIDTH: f64 = 7.25;
const TEXT_PADDING: f64 = 3.0;

const NEUTRAL: &str = "#dfe3e8";

pub struct FlameGraph<'a> {
    heading: &'a str,
    subheading: String,
    tree: &'a CallTree,
    /// How each node differs from a baseline. With these, colour shows change and not kind.
    changes: Option<Vec<TimeChange>>,
}

/// A node, placed on the graph's axis of time.
struct PlacedFrame<'a> {
    node: &'a CallNode,
    row: usize,
    start: Micros,
    change: Option<TimeChange>,
}

impl<'a> FlameGraph<'a> {
    pub fn new(heading: &'a str, profile: &'a Profile, wall: bool) -> Self {
        let label = if profile.simulated { SIMULATED } else { "" };
        let subheading = format!("{label} {}", overview(profile, wall)).trim_start().to_owned();
        FlameGraph { heading, subheading, tree: &profile.tree, changes: None }
    }

    /// Colours each frame by how its time differs from a baseline.
    pub fn against(self, base: &Profile) -> Self {
        let label = if base.simulated { "SIMULATED baseline" } else { "baseline" };
        let (own, base_s) = (self.subheading, units::seconds(seconds(base.tree.total.time)));
        let subheading = format!(
            "{own} The {label}'s graph has {base_s}. Frames found only there are not drawn."
        );
        FlameGraph { subheading, changes: Some(compare_trees(&base.tree, self.tree)), ..self }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let all = self.tree.root();
        let mut frames = vec![PlacedFrame { node: &all, row: 0, start: 0, change: None }];
        frames.extend(self.place_frames());
        let height = |min_share: f64, max_rows: usize| {
            let wide = frames.iter().filter(|it| self.share(it.node.total.time) >= min_share);
            let rows = wide.map(|it| it.row + 1).max().unwrap_or(1).min(max_rows);
            HEADER_HEIGHT + rows * ROW_HEIGHT
        };
        let full_height = height(0.0, usize::MAX) + MARGIN as usize;
        let height = height(MIN_STATIC_SHARE, MAX_STATIC_ROWS) + MARGIN as usize;

        let (heading, subheading) = (xml(self.heading, 95), xml(&self.subheading, 190));
        writeln!(
            out,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">
<style>{STYLE}</style>
<rect width="100%" height="100%" fill="#fff"/>
<text id="heading" x="{MARGIN}" y="26">{heading}</text>
<text id="subheading" x="{MARGIN}" y="47">{subheading}</text>
<text id="status" x="{}" y="70" text-anchor="end"/>"##,
            WIDTH - MARGIN
        )?;
        self.write_legend(&frames, out)?;
        writeln!(
            out,
            r#"<g id="frames" data-layout="{MARGIN} {FRAMES_WIDTH} {CHARACTER_WIDTH} {TEXT_PADDING} {full_height}">"#
        )?;
        let changes = frames.iter().filter_map(|frame| frame.change);
        let largest_change_s = changes.map(|it| it.change_s.abs()).fold(0.0, f64::max);
        for frame in &frames {
            let fill = match self.changes {
                Some(_) => change_colour(frame.change, largest_change_s),
                None => kind_colour(&frame.node.function),
            };
            self.write_frame(frame, &fill, out)?;
        }
        writeln!(out, "</g>\n<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>")
    }

    fn place_frames(&self) -> impl Iterator<Item = PlacedFrame<'_>> {
        let min_time = self.tree.threshold_for(MAX_FRAMES);
        // Where the next frame of each depth starts.
        let mut starts: Vec<Micros> = vec![0];
        self.tree.nodes.iter().enumerate().filter_map(move |(index, node)| {
            starts.truncate(node.depth + 1);
            let start = starts[node.depth];
            starts[node.depth] = start.saturating_add(node.total.time);
            starts.push(start);
            let change = self.changes.as_ref().map(|changes| changes[index]);
            let frame = PlacedFrame { node, row: node.depth + 1, start, change };
            (node.total.time >= min_time).then_some(frame)
        })
    }

    fn share(&self, time: Micros) -> f64 {
        time as f64 / self.tree.total.time.max(1) as f64
    }

    fn write_frame(&self, frame: &PlacedFrame, fill: &str, out: &mut dyn Write) -> io::Result<()> {
        let &PlacedFrame { node, row, start, .. } = frame;
        let time = node.total.time;
        let (x, width) =
            (MARGIN + FRAMES_WIDTH * self.share(start), FRAMES_WIDTH * self.share(time));
        let y = HEADER_HEIGHT + row * ROW_HEIGHT;
        let room = ((width - 2.0 * TEXT_PADDING) / CHARACTER_WIDTH) as usize;
        let name = frame_name(node);
        let label = match frame_label(node) {
            _ if room < 3 => String::new(),
            full if node.function.kind == FunctionKind::Python && full.width() <= room => full,
            _ => abbreviate(&name, room),
        };
        writeln!(
            out,
            r#"<g data-at="{row} {start} {time}" data-name="{}"><title>{}&#10;{}</title><rect x="{x:.2}" y="{y}" width="{width:.2}" height="{}" rx="2" fill="{fill}"/><text x="{:.2}" y="{}">{}</text></g>"#,
            xml(&abbreviate(&name, MAX_NAME_COLUMNS), MAX_NAME_COLUMNS),
            xml(&frame_label(node), MAX_TITLE_COLUMNS),
            self.figures(frame),
            ROW_HEIGHT - 1,
            x + TEXT_PADDING,
            y + 13,
            xml(&label, room),
        )
    }

    /// The second line of a frame's tooltip.
    fn figures(&self, frame: &PlacedFrame) -> String {
        let CallNode { own, total, .. } = frame.node;
        let mut text = format!(
            "{} ({}, {}), self {}",
            units::seconds(seconds(total.time)),
            units::percent(100.0 * self.share(total.time)),
            units::counted(total.samples as usize, "sample", "samples"),
            units::seconds(seconds(own.time)),
        );
        if let Some(change) = frame.change {
            text +=
                &format!("&#10;{} against the baseline", super::signed_seconds(change.change_s));
            text += if change.significant { "" } else { ", which is within sampling noise" };
        }
        text
    }

    fn write_legend(&self, frames: &[PlacedFrame], out: &mut dyn Write) -> io::Result<()> {
        let entries: Vec<(&str, String)> = if self.changes.is_some() {
            let colour = |change_s| {
                change_colour(Some(TimeChange { change_s, noise_s: 0.0, significant: true }), 1.0)
            };
            vec![
                ("More time", colour(1.0)),
                ("Less time", colour(-1.0)),
                ("No clear change", NEUTRAL.into()),
            ]
        } else {
            let kinds = [
                ("Python", FunctionKind::Python),
                ("Native code", FunctionKind::Native),
                ("No symbol", FunctionKind::Unnamed),
                ("Kernel", FunctionKind::Kernel),
                ("Waiting", FunctionKind::Wait),
            ];
            (kinds.into_iter())
                .filter(|&(_, kind)| frames.iter().any(|frame| frame.node.function.kind == kind))
                .map(|(name, kind)| (name, kind_colour(&Function::synthetic(name, kind))))
                .collect()
        };
        write!(out, r#"<g id="legend">"#)?;
        let mut x = MARGIN as usize;
        for (name, fill) in entries {
            write!(out, r#"<rect x="{x}" y="60" width="12" height="12" rx="2" fill="{fill}"/>"#)?;
            write!(out, r#"<text x="{}" y="70">{name}</text>"#, x + 17)?;
            x += 36 + 7 * name.len();
        }
        writeln!(out, "</g>")
    }
}

/// The hue shows the kind of frame. The shade varies with the name, so that neighbours differ.
fn kind_colour(function: &Function) -> String {
    let (hue, saturation) = match function.kind {
        FunctionKind::Python => (128, 48),
        FunctionKind::Native => (30, 92),
        FunctionKind::Unnamed => (40, 28),
        FunctionKind::Kernel => (356, 78),
        FunctionKind::Wait => (208, 78),
        FunctionKind::Group => return NEUTRAL.into(),
    };
    let hash = xxh3_64(function.name.as_bytes());
    format!("hsl({},{saturation}%,{}%)", (hue + hash % 16) % 360, 68 + (hash >> 8) % 12)
}

/// Red for more time and blue for less, and stronger for a larger change.
fn change_colour(change: Option<TimeChange>, largest_change_s: f64) -> String {
    let Some(change) = change.filter(|change| change.significant) else { return NEUTRAL.into() };
    let hue = if change.change_s > 0.0 { 4 } else { 212 };
    format!("hsl({hue},85%,{:.0}%)", 88.0 - 22.0 * change.change_s.abs() / largest_change_s)
}

/// Makes text safe for an element or an attribute, and cuts it to a number of columns.
fn xml(text: &str, columns: usize) -> String {
    // XML has no way to write these two code points.
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    quick_xml::escape::escape(shorten(&text, columns)).into_owned()
}
