//! A job of many ranks. Each file is reduced on its own, and the summaries are merged.

mod align;
mod bubble;
mod grid;
mod heatmap;
mod late;
mod merge;
mod offloaded;
mod options;
mod part;
mod released;
mod report;
mod sampling;
mod sketch;
mod step_log;
mod stopped;
mod stragglers;
mod summary;
mod totals;
mod waiting;

pub use align::aligned;
pub(crate) use bubble::Bubble;
pub(crate) use late::{Late, late_ranks, waits_in_steps};
pub use merge::Merger;
pub use options::RankOptions;
pub use report::{Doubt, RangeRow, RankReport, RankRow, RankVerdict, Stopped};
pub(crate) use sampling::step_logs;
pub use step_log::{Cycle, LastSeen, Name, StepLog, Visit};
pub(crate) use stopped::{RankEnd, Stoppage, silence_ns, stopped};
pub use summary::Summary;
