//! The statistics of one name.

use super::metrics::Metrics;
use crate::durations::DurationSummary;
use crate::gpu::GpuUse;
use crate::stacks::{Sampled, States};
use nvtx_trace::model::EventKind;
use nvtx_trace::protocol::payload::Value;
use std::sync::Arc;

#[derive(Clone)]
pub struct Row {
    pub name: Arc<str>,
    pub domain: Arc<str>,
    pub kind: EventKind,
    /// Set in a breakdown by thread.
    pub thread: Option<usize>,
    /// In a tree, the index of the row above. It precedes this one.
    pub parent: Option<usize>,
    pub depth: usize,
    /// `None` in a tree, for a range that has chosen ranges below it and no finished instance.
    pub summary: Option<DurationSummary>,
    pub self_ns: u128,
    pub metrics: Option<Box<Metrics>>,
    /// The payload fields that `--group-by` appended to its name.
    pub group: Option<Box<Value>>,
    pub gpu: Option<Box<GpuUse>>,
    /// `None` if no sample fell into any instance.
    pub sampled: Option<Box<Sampled>>,
}

impl Row {
    /// The time in each thread state, scaled to add up to the row's total.
    pub fn states(&self) -> Option<States> {
        Some(self.sampled.as_ref()?.states.scaled_to(self.summary?.total_ns.try_into().ok()?))
    }
}
