//! Decides whether runs got slower, or broke a budget.
//!
//! Each trace is reduced to a [`Run`], which a [`Baseline`] stores. [`compare`] takes two *sides*,
//! the base runs and the new ones. For each name, `scaling` takes out a difference in the number of
//! steps, `change` chooses what to measure, and `shift` gives the [`Verdict`]. A gate turns
//! verdicts and [`Rule`]s into [`CheckResult`]s.

mod baseline;
mod change;
mod check;
mod check_result;
mod comparison;
mod estimate;
mod gpu_changes;
mod growth;
mod kernel_identity;
mod per_run;
mod places;
mod rules;
mod run;
mod scaling;
mod shares;
mod shift;

pub use baseline::Baseline;
pub use change::{Change, Measure};
pub use check::{check, check_forbidden};
pub use check_result::{CheckResult, Outcome};
pub use comparison::{Comparison, OneSided, compare, parse_percent};
pub use gpu_changes::{GpuChanges, WorkChange};
pub use rules::{Rule, read_rules};
pub use run::{Run, RunStats, group_by_name, warnings_of};
pub use shift::{Shift, Verdict};
