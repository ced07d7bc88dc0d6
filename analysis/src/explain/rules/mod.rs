//! The rules. Each measures a time, and claims what is still free of it from the rank's ledger.
//! A replay then gives its cost: see [`pricing`].

mod checkpoints;
mod communication;
mod context;
mod data;
mod event_loop;
mod gpu;
mod hot_function;
mod pace;
mod phases;
mod pricing;
mod python;
mod threads;
mod throttling;

pub use pricing::price;

use super::finding::Finding;
use crate::job::threads::{Thread, Threads};
use crate::job::{DeviceTime, Rank};
use context::RuleContext;
use pricing::Unpriced;

type Rule = fn(&mut RuleContext) -> Option<Finding>;

/// A rule that knows the cause better comes earlier, and so gets the time that both could claim. One
/// that is listed again may find another range or function.
const RULES: &[Rule] = &[
    python::recompilation,
    python::garbage_collection,
    python::set_aside_queued,
    event_loop::blocked_event_loop,
    threads::gil_contention,
    threads::cpu_starved,
    throttling::throttled,
    checkpoints::checkpoints,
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
    hot_function::hot_function,
    hot_function::hot_function,
    phases::evaluation,
    phases::start_up,
    phases::after_steps,
];

/// `devices` are the times of the rank's GPUs in its working time.
pub fn apply(
    rank: &Rank,
    threads: &[Thread],
    names: &Threads,
    devices: &[DeviceTime],
) -> Vec<Unpriced> {
    let mut context = RuleContext::new(rank, threads, names, devices);
    let apply = |rule: &Rule| {
        let finding = rule(&mut context)?;
        let (cure, least_ns) = context.last_taken.take()?;
        Some(Unpriced { finding, cure, least_ns })
    };
    RULES.iter().filter_map(apply).collect()
}
