//! One thread's recorder, which encodes its events into its current chunk.
//!
//! A site is everything about an event but its time and payload value. A chunk defines each site
//! once, and its events then refer to it by number. A call takes the first path that fits:
//! [`fast_path`] if it repeats an earlier call exactly; [`fresh_path`] if the thread's names are ever
//! new; [`uncached`] if only its name or buffer is new; else [`slow_path`], which handles every case;
//! and [`chunks`] if that needs a new chunk.

mod aux_events;
mod call_cache;
mod chunk_definitions;
mod chunks;
mod clock_pairs;
mod event_writer;
mod fast_path;
mod fresh_names;
mod fresh_path;
mod host_checks;
mod lifecycle;
mod measure;
mod naming;
mod prologue;
mod ring_starts;
mod site_cache;
mod site_key;
mod site_lookup;
mod site_ref;
mod slow_path;
mod stack;
mod state;
mod tally;
mod thread_metrics;
mod uncached;
mod watch_list;
mod watched_ranges;

pub use state::{Recorder, UNRECORDED_ID};
