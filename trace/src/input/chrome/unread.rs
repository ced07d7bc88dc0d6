//! What a file may hold that becomes no event: other phases, fields and lists, and Kineto's own warnings.

use crate::input::notes::Notes;
use crate::json::Raw;

/// How Kineto's messages begin that tell of lost GPU work.
const KINETO_LOSSES: [&str; 2] = ["Exceeded max GPU buffer count", "Dropped "];

/// What the fields of events that are not read are called, and their keys.
const FIELDS: [(&str, &[&[u8]]); 4] = [
    ("CPU times of events (tts and tdur)", &[b"tts", b"tdur"]),
    ("instruction counts of events (ticount and tidelta)", &[b"ticount", b"tidelta"]),
    ("stacks of events (sf and stack)", &[b"sf", b"stack", b"esf", b"estack"]),
    ("arguments that are not an object", &[b"args"]),
];

/// Those of [`FIELDS`] that one event has, a bit for each.
#[derive(Clone, Copy, Default)]
pub struct UnreadFields(u8);

impl UnreadFields {
    pub fn note(&mut self, key: &[u8], value: Raw) {
        let is_empty = || value.0.starts_with(b"{") || matches!(value.0, b"null" | b"[]" | b"\"\"");
        if let Some(bit) = FIELDS.iter().position(|(_, keys)| keys.contains(&key))
            && !is_empty()
        {
            self.0 |= 1 << bit;
        }
    }
}

/// How many events have each of [`FIELDS`].
#[derive(Default)]
pub struct UnreadCounts([u64; FIELDS.len()]);

impl UnreadCounts {
    #[inline]
    pub fn add(&mut self, UnreadFields(bits): UnreadFields) {
        if bits != 0 {
            for (bit, count) in self.0.iter_mut().enumerate() {
                *count += u64::from(bits >> bit & 1);
            }
        }
    }

    pub fn tell(self, notes: &mut Notes) {
        for ((what, _), count) in FIELDS.iter().zip(self.0) {
            notes.unread(what, count);
        }
    }
}

/// What the events of a phase that is not read are called.
pub fn phase_name(phase: u8) -> &'static str {
    match phase {
        b'P' => "CPU samples (phase P)",
        b'N' | b'O' | b'D' => "object events (phases N, O and D)",
        b'v' | b'V' => "memory dumps (phases v and V)",
        b'T' | b'p' => "steps of async events (phases T and p)",
        0 => "events without a phase",
        _ => "events of other phases",
    }
}

/// Takes a value from beside the list of events.
pub fn note_value(notes: &mut Notes, key: Raw, value: Raw) {
    match key.bare() {
        b"WARNING" | b"ERROR" => value.items().for_each(|line| note_message(notes, &line.text())),
        b"samples" => notes.unread("CPU samples (samples)", value.items().count() as u64),
        b"stackFrames" => notes.unread("stackFrames", value.fields().count() as u64),
        b"systemTraceEvents" | b"powerTraceAsString" => {
            let text = value.text();
            let events = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
            notes.unread(&format!("lines of {}", key.text()), events.count() as u64);
        }
        _ => {}
    }
}

/// `line` is as in `WARNING:2025-01-08 08:51:59 865:865 CuptiActivityApi.cpp:47] MESSAGE`. Without
/// that front, the same message of many ranks is shown once.
fn note_message(notes: &mut Notes, line: &str) {
    let has_front = line.starts_with("WARNING:") || line.starts_with("ERROR:");
    let message = line.split_once("] ").filter(|_| has_front).map_or(line, |(_, rest)| rest);
    if KINETO_LOSSES.iter().any(|start| message.starts_with(start)) {
        notes.pass_on_loss("the PyTorch profiler", message);
    } else {
        notes.pass_on("the PyTorch profiler", message);
    }
}
