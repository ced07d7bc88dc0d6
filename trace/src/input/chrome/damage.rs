//! Finds where a file goes on after text that is not JSON.

use super::event::Event;
use crate::json::Cursor;

/// What every event has.
pub const PHASE_KEY: &[u8] = b"\"ph\"";

/// More than one event has. It keeps the time linear.
const BRACKETS_TRIED: usize = 256;

/// The first whole event that begins in `text[from..until]`. An object among an event's arguments
/// is none, since it lacks a phase.
pub fn next_event(text: &[u8], from: usize, until: usize) -> Option<usize> {
    let mut braces = memchr::memchr_iter(b'{', text.get(from..until)?).map(|at| from + at);
    braces.find(|at| Event::read(&mut Cursor { text, at: *at }).is_ok_and(|event| event.phase != 0))
}

/// Where the list ends, after a last event that is damaged: behind the first bracket from which on
/// `rest` is valid to the end of the file.
pub fn end_of_list(rest: &[u8]) -> Option<usize> {
    let mut ends = memchr::memchr_iter(b']', rest).take(BRACKETS_TRIED).map(|at| at + 1);
    ends.find(|end| {
        let mut cursor = Cursor::new(&rest[*end..]);
        while let Ok(Some(_)) = cursor.key() {
            if cursor.value().is_err() {
                return false;
            }
        }
        cursor.peek().is_err()
    })
}

/// How many events were lost with `skipped`. The damage may have hit the very key that is counted.
pub fn events_in(skipped: &[u8]) -> u64 {
    memchr::memmem::find_iter(skipped, PHASE_KEY).count().max(1) as u64
}
