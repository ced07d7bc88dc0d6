//! Reduces a trace's events to answers.

mod durations;
mod filter;
mod fold;
mod stats;

pub use durations::Summary;
pub use filter::{Filter, Filtered, Selection};
pub use fold::{are_mostly_numbered, fold_numbers};
pub use stats::{Breakdown, MarkRow, Row, Stats};
