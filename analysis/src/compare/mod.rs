//! Decides whether runs got slower, or broke a budget.
//!
//! Each trace is reduced to a [`Run`], which a [`Baseline`] stores. [`compare`] takes two *sides*,
//! the base runs and the new ones. `whole_change` judges the step and the run. For each name, `scaling`
//! takes out a difference in the number of steps, `change` chooses what to measure, and `shift` gives
//! the [`Verdict`]. `cause` follows the critical path. A gate turns the verdicts in its [`Scope`], and
//! [`Rule`]s, into [`CheckResult`]s.

mod baseline;
mod cause;
mod change;
mod check;
mod check_result;
mod comparison;
mod estimate;
mod gpu_changes;
mod growth;
mod id;
mod kernel_identity;
mod outside_steps;
mod part_growths;
mod per_run;
mod places;
mod ranks_together;
mod rules;
mod run;
mod scaling;
mod scope;
mod shares;
mod shift;
mod sides;
mod whole;
mod whole_change;

pub use baseline::Baseline;
pub use change::{Change, Measure};
pub use check::{check, check_forbidden};
pub use check_result::{CheckResult, Outcome};
pub use comparison::{Cause, Comparison, OneSided, parse_percent};
pub use gpu_changes::{GpuChanges, WorkChange};
pub use ranks_together::each_run;
pub use rules::{Rule, read_rules};
pub use run::{Run, RunStats, group_by_name, warnings_of};
pub use scope::Scope;
pub use shift::{Shift, Verdict};
pub use sides::compare;
pub use whole_change::{RunChange, StepChange};
