//! Writes a part of a trace as a trace of its own.
//!
//! It begins empty, and gets the chosen events and only what those refer to. So no record is copied
//! for being there: names and definitions are written anew when an event needs them, and payloads as
//! they decode. Its ticks are the trace's nanoseconds. Its processes get new ids, so that it can be
//! opened beside the original.

mod chosen;
mod counters;
mod devices;
mod events;
mod flows;
mod gathered;
mod gpu;
mod id_set;
mod names;
mod payloads;
mod plan;
mod samples;
mod spans;
mod withheld;
mod write;

pub use chosen::Chosen;
pub use plan::{Breadth, Excerpt};
pub use withheld::{setting_without_names, warning_without_names};
