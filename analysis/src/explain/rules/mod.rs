//! The rules. Each measures a time, and claims what is still free of it from the rank's ledger.

mod communication;
mod context;
mod data;
mod gpu;
mod pace;
mod python;
mod threads;
mod throttling;

use super::finding::Finding;
use crate::job::{DeviceTime, Rank};
use context::RuleContext;

type Rule = fn(&mut RuleContext) -> Option<Finding>;

/// A rule that knows the cause better comes earlier, and so gets the time that both could claim. One
/// that is listed again may find another range.
const RULES: [Rule; 16] = [
    python::recompilation,
    python::garbage_collection,
    threads::gil_contention,
    threads::cpu_starved,
    throttling::throttled,
    pace::slowing_down,
    data::data_loading,
    gpu::idle_in_host_phase,
    gpu::idle_in_host_phase,
    gpu::idle_in_host_phase,
    pace::slow_steps,
    gpu::pageable_copies,
    gpu::host_sync,
    gpu::launch_bound,
    gpu::gpu_idle,
    communication::exposed_communication,
];

/// `devices` are the times of the rank's GPUs in its working time.
pub fn apply(rank: &Rank, devices: &[DeviceTime]) -> Vec<Finding> {
    let mut context = RuleContext::new(rank, devices);
    RULES.iter().filter_map(|rule| rule(&mut context)).collect()
}
