//! Exact statistics by name, by thread, or by place in the call tree.

mod aggregate;
mod arithmetic;
mod columns;
mod counters;
mod metric_values;
mod metrics;
mod nesting;
mod outline;
mod report;
mod roofline;
mod row;
mod step;
mod step_shares;
mod timing;

pub(crate) use aggregate::{Aggregator, RangeStats, StatsKey};
pub use columns::{COLUMNS, Column, Number, Section, Unit};
pub use outline::Outline;
pub(crate) use outline::Sums;
pub(crate) use step::StepFinder;
pub(crate) use timing::SLICES;

pub use crate::durations::{DurationSummary, Durations, median};
pub use counters::{CounterRow, LockRow};
pub use metric_values::{MetricValue, kernel_values, metric_values};
pub use metrics::{KernelMetrics, MetricAccumulator, MetricSummary, Metrics};
pub use nesting::{Nested, nested};
pub use report::{Breakdown, MarkRow, Stats};
pub use roofline::{Roofline, RooflinePoint};
pub use row::Row;
pub use step_shares::{Share, StepShares};
