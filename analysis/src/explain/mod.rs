//! Says why a job is slow: where its run and its typical step go, and findings, each with its cost.
//!
//! Each rank is diagnosed alone: the [`rules`] claim time from its ledger, one after another. Those
//! diagnoses are small, and are then merged, with what only a comparison of ranks shows.

mod contrast;
mod diagnosis;
mod finding;
mod hang;
mod hot_spot;
mod memory;
mod merge;
mod rules;

pub use diagnosis::RankDiagnosis;
pub use finding::{Code, Diagnosis, Finding, Hint};
pub use memory::memory_findings;
pub use merge::Explanation;
