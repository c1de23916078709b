//! Attributes that change during a recording, such as a clock's governor.
//!
//! An entity holds only its latest attributes. An `attribute` event records each change, with the
//! value that was replaced.

use indexmap::IndexMap;
use tachograph_schema::catalogue::entity;

use crate::load::{AttributeText, Entity, Recording, Span, Window};

/// Lists each value that a text attribute had in the window, with its span, in time order.
fn history(recording: &Recording, entity: &Entity, name: &str) -> Vec<(Span, Option<String>)> {
    let changes = recording.events("attribute").filter(|event| {
        event.entity == Some(entity.id) && event.attributes.bytes("name") == Some(name.as_bytes())
    });
    let Span { mut from, to } = recording.window.bounds();
    let mut history = Vec::new();
    for change in changes {
        if change.time_us > from {
            let span = Span::new(from, change.time_us.min(to));
            history.push((span, change.attributes.text("previous")));
            from = change.time_us;
        }
        if from > to {
            return history;
        }
    }
    history.push((Span::new(from, to), entity.attributes.text(name)));
    history
}

/// The value of a text attribute at the end of the window.
pub fn final_text(recording: &Recording, entity: &Entity, name: &str) -> Option<String> {
    history(recording, entity, name).pop()?.1
}

/// The value that a text attribute had for most of `time`.
pub fn usual_text(
    recording: &Recording,
    entity: &Entity,
    name: &str,
    time: &Window,
) -> Option<String> {
    let mut lengths = IndexMap::<_, i64>::new();
    for (span, value) in history(recording, entity, name) {
        *lengths.entry(value).or_default() += time.overlap(span);
    }
    lengths.into_iter().max_by_key(|&(_, length)| length)?.0
}

/// The time in which a text attribute had this value.
pub fn when_text_is(recording: &Recording, entity: &Entity, name: &str, value: &str) -> Window {
    let history = history(recording, entity, name).into_iter();
    Window::new(history.filter(|(_, had)| had.as_deref() == Some(value)).map(|(span, _)| span))
}

/// The NPU driver's version. The metadata has it only if the driver was loaded at the start.
pub fn npu_driver(recording: &Recording) -> Option<String> {
    let from_core =
        recording.entity(entity::NPU_CORE).and_then(|core| final_text(recording, core, "driver"));
    from_core.or_else(|| recording.metadata.text("npu_driver"))
}
