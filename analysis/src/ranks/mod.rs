//! A job of many ranks. Each file is reduced on its own, and the summaries are merged.

mod align;
mod bubble;
mod grid;
mod heatmap;
mod last_seen;
mod last_stack;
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
mod subgroups;
mod summary;
mod totals;
mod waiting;

pub use align::aligned;
pub(crate) use bubble::Bubble;
pub use last_seen::LastSeen;
pub(crate) use last_seen::{Course, Habits, SHIFT_NS, is_open, sums_by_name, usual_names};
pub(crate) use last_stack::{Doing, last_sample};
pub(crate) use late::{Late, late_ranks, waits_in_steps};
pub use merge::Merger;
pub use options::RankOptions;
pub use report::{Doubt, RangeRow, RankReport, RankRow, RankVerdict, Stopped};
pub(crate) use sampling::step_logs;
pub use step_log::{Cycle, Name, StepLog, Visit};
pub(crate) use stopped::{
    Circumstances, LEAST_QUIET_NS, RankEnd, Stoppage, job_size, missing_ranks, silence_ns, stopped,
};
pub use stopped::{Place, Reason, Suspect, in_words, spans};
pub use summary::Summary;
