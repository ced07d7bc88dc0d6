//! Reduces a trace's events to answers.

mod counters;
mod durations;
mod fields;
mod figures;
mod filter;
mod metrics;
mod stats;

pub use counters::{CounterRow, LockRow};
pub use durations::Summary;
pub use fields::Condition;
pub use figures::{Figure, figures};
pub use filter::{Filter, Filtered, Selection};
pub use metrics::{MetricSummary, Metrics};
pub use nvtx_protocol::fold::{are_mostly_numbered, fold_numbers};
pub use stats::{Breakdown, MarkRow, Row, Stats};
