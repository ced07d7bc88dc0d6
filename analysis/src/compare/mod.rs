//! Decides whether runs got slower, or broke a budget.

mod baseline;
mod change;
mod check;
mod check_result;
mod comparison;
mod estimate;
mod gpu_changes;
mod growth;
mod kernel_identity;
mod places;
mod rules;
mod run;
mod series;
mod shares;
mod shift;
mod steps;

pub use baseline::Baseline;
pub use change::{Change, Measure};
pub use check::{check, check_forbidden};
pub use check_result::{CheckResult, Outcome};
pub use comparison::{Comparison, OneSided, compare, parse_percent};
pub use gpu_changes::{GpuChanges, WorkChange};
pub use rules::{Rule, read_rules};
pub use run::{Run, RunStats, group_by_name, warnings_of};
pub use shift::{Shift, Verdict};
