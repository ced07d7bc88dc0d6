//! Exact statistics by name, by thread, or by place in the call tree.

mod aggregate;
mod arithmetic;
mod columns;
mod counters;
mod metric_values;
mod metrics;
mod nesting;
mod report;
mod roofline;
mod row;
mod timing;

pub(crate) use aggregate::{Aggregator, RangeStats, StatsKey};
pub use columns::{COLUMNS, Column, Number, Section, Unit};
pub(crate) use timing::SLICES;

pub use crate::durations::{DurationSummary, Durations, median};
pub use counters::{CounterRow, LockRow};
pub use metric_values::{MetricValue, kernel_values, metric_values};
pub use metrics::{KernelMetrics, MetricAccumulator, MetricSummary, Metrics};
pub use nesting::{Nested, nested};
pub use report::{Breakdown, MarkRow, Stats};
pub use roofline::{Roofline, RooflinePoint};
pub use row::Row;
