//! Warnings: what was lost, damaged or misused. Each is a code, a subject and a count, so that
//! those of several traces can be added up. They are put into words only when they are shown.

mod codes;
mod stored;

pub use codes::{AFTER_LOSS, Code};
pub use stored::{Warning, merge_warnings, tally};
