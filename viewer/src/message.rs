//! Messages for the person at the terminal.

use std::io::Write;

/// A closed stderr must not end a recording.
pub fn say(message: impl std::fmt::Display) {
    let line = format!("nvtx-viewer: {}\n", crate::text::printable(&message.to_string()));
    let _ = std::io::stderr().write_all(line.as_bytes());
}
