//! What a file may hold that becomes no event: other phases and lists, and Kineto's own warnings.

use crate::input::notes::Notes;
use crate::json::Raw;

/// How Kineto's messages begin that tell of lost GPU work.
const KINETO_LOSSES: [&str; 2] = ["Exceeded max GPU buffer count", "Dropped "];

/// What the events of a phase that is not read are called.
pub fn phase_name(phase: u8) -> &'static str {
    match phase {
        b's' | b't' | b'f' => "flow events (phases s, t and f)",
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
        b"systemTraceEvents" => {
            let text = value.text();
            let events = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
            notes.unread("lines of systemTraceEvents", events.count() as u64);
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
