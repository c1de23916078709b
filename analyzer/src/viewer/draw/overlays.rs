//! The pages of text that cover the screen: the help, and the list of findings and spikes.

use ratatui::style::Stylize;
use ratatui::text::Line;

use super::{paragraph, spike_text};
use crate::render::top::span_title;
use crate::viewer::keys::BINDINGS;
use crate::viewer::{Overlay, Viewer};

const LEGEND: &str = "The table and the values on the right describe the column above the ▲. A CPU \
    use of 100% is one core. Bars are scaled to the highest on the screen, and a dot is missing data.";

pub fn lines(viewer: &Viewer, overlay: Overlay, width: u16) -> Vec<Line<'static>> {
    match overlay {
        Overlay::Help => help(width),
        Overlay::Events => events(viewer, width),
    }
}

fn help(width: u16) -> Vec<Line<'static>> {
    let keys = BINDINGS.iter().flat_map(|it| paragraph(&format!("{:11}", it.keys), it.help, width));
    keys.chain([Line::default()]).chain(paragraph("", LEGEND, width)).collect()
}

fn events(viewer: &Viewer, width: u16) -> Vec<Line<'static>> {
    let (model, capture) = (&viewer.model, &viewer.model.selected.capture);
    let when = |span| span_title(span, &model.clock);
    let findings = model
        .findings()
        .iter()
        .map(|it| format!("{} · {}: {} → {}", when(it.span()), it.kind.name(), it.text, it.advice));
    let spikes = model.spikes().iter();
    let spikes = spikes.map(|it| format!("{} · {}", when(it.span), spike_text(it)));
    let none = match model.overview.value() {
        Some(_) => "None.",
        None => "The recording has not been read to its end yet.",
    };
    let sections: [(_, Vec<String>, _); 3] = [
        ("Findings", findings.collect(), none),
        ("Spikes", spikes.collect(), none),
        ("Lost data", capture.losses.iter().map(ToString::to_string).collect(), "None."),
    ];
    let mut lines = Vec::new();
    for (heading, entries, none) in sections {
        lines.push(Line::raw(heading).bold());
        lines.extend(entries.iter().flat_map(|entry| paragraph("- ", entry, width)));
        lines.extend(entries.is_empty().then(|| Line::raw(none)));
        lines.push(Line::default());
    }
    lines
}
