//! Finds where a file goes on after text that is not JSON.

use super::event::Event;
use crate::json::Cursor;

/// The first whole event that begins in `text[from..until]`. An object among an event's arguments
/// is none, since it lacks a phase.
pub fn next_event(text: &[u8], from: usize, until: usize) -> Option<usize> {
    let mut braces = memchr::memchr_iter(b'{', text.get(from..until)?).map(|at| from + at);
    braces.find(|at| Event::read(&mut Cursor { text, at: *at }).is_ok_and(|event| event.phase != 0))
}

/// Where the list seems to end, after a last event that is damaged.
pub fn end_of_list(text: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'}', text).find_map(|at| {
        let mut cursor = Cursor { text, at: at + 1 };
        cursor.expect(b']').is_ok().then_some(cursor.at)
    })
}

/// How many events were lost with `skipped`. The damage may have hit the very key that is counted.
pub fn events_in(skipped: &[u8]) -> u64 {
    memchr::memmem::find_iter(skipped, b"\"ph\"").count().max(1) as u64
}
