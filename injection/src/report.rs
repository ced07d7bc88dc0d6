//! The library's only output to a person: a line on stderr when something is wrong.

use crate::os::{Latest, Stderr};
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

static STDERR: Latest<Stderr> = Latest::new();
/// Forked children inherit this, so a thousand workers do not repeat their parent.
static TROUBLE_REPORTED: AtomicBool = AtomicBool::new(false);

pub fn remember_stderr() {
    if let Some(stderr) = Stderr::current() {
        STDERR.set(Box::leak(Box::new(stderr)));
    }
}

/// Needs shelter.
pub fn say(message: impl Display) {
    if let Some(stderr) = STDERR.get() {
        let line = format!("nvtx-trace: {message}");
        stderr.write_line(&line.replace(char::is_control, "\u{fffd}"));
    }
}

/// Says why events are being lost, once. Needs shelter.
pub fn trouble(message: impl Display) {
    if !TROUBLE_REPORTED.swap(true, Ordering::Relaxed) {
        say(message);
    }
}
