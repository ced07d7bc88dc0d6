//! A range for each call in which ranks communicate, or wait for that.

use super::steps::DOMAIN;
use crate::python::call_hook::{Call, hook, hook_every_call};
use crate::python::lookup;
use crate::python::object::Object;
use crate::python::ranges::LazyLabel;
use std::cell::Cell;

/// Of `torch.distributed`. Each version of PyTorch has only some. A test compares both lists with what
/// PyTorch exports.
const OF_PROCESS_GROUPS: &[&str] = &[
    "all_gather",
    "all_gather_coalesced",
    "all_gather_into_tensor",
    "all_gather_object",
    "all_gather_single",
    "all_reduce",
    "all_reduce_coalesced",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "batch_isend_irecv",
    "broadcast",
    "broadcast_object_list",
    "destroy_process_group",
    "gather",
    "gather_into_tensor",
    "gather_object",
    "gather_single",
    "init_process_group",
    "irecv",
    "isend",
    "monitored_barrier",
    "new_group",
    "new_subgroups",
    "new_subgroups_by_enumeration",
    "recv",
    "recv_object_list",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_single",
    "reduce_scatter_tensor",
    "scatter",
    "scatter_object_list",
    "send",
    "send_object_list",
    "shrink_group",
    "split_group",
];

/// Of `torch.distributed.functional_collectives`, which DTensor uses.
const FUNCTIONAL: &[&str] = &[
    "all_gather_into_tensor_coalesced",
    "all_gather_single",
    "all_gather_single_coalesced",
    "all_gather_tensor",
    "all_reduce",
    "all_reduce_coalesced",
    "all_to_all_single",
    "broadcast",
    "gather",
    "permute_tensor",
    "reduce",
    "reduce_scatter_single",
    "reduce_scatter_single_coalesced",
    "reduce_scatter_tensor",
    "reduce_scatter_tensor_coalesced",
    "scatter",
    "wait_tensor",
    "wait_tensors",
];

/// The compiled functions with which `DistributedDataParallel` compares its parameters and copies its
/// buffers, each with the collective in which it waits.
const OF_DATA_PARALLEL: [(&str, &str); 2] =
    [("_verify_params_across_processes", "all_gather"), ("_broadcast_coalesced", "broadcast")];

thread_local! {
    static IS_COMMUNICATING: Cell<bool> = const { Cell::new(false) };
}

/// These functions call each other, and only the outermost call gets a range.
fn hook_collective(function: &Object, name: &'static str) -> Option<()> {
    let label = LazyLabel::new(DOMAIN, name);
    let around = move |call: &Call| label.around_outermost(&IS_COMMUNICATING, || call.run());
    let around = Box::leak(Box::new(around));
    // A decorator calls its function as `f(*arguments)`.
    match lookup::in_instance(function, "__wrapped__") {
        Some(inner) => hook(&inner, around),
        None => hook_every_call(function, around),
    }
}

/// `None` if the module has none of them.
fn hook_all(module: &Object, names: &[&'static str]) -> Option<()> {
    let hooked =
        names.iter().filter_map(|name| hook_collective(&*lookup::member(module, name)?, name));
    (hooked.count() > 0).then_some(())
}

pub fn hook_process_groups(module: &Object) -> Option<()> {
    hook_all(module, OF_PROCESS_GROUPS)?;
    // The time of `isend`, `irecv` and any call with `async_op=True` is spent here.
    let wait = lookup::at_path(module, "Work.wait")?;
    hook_collective(&lookup::in_instance(&wait, "__func__").unwrap_or(wait), "wait")
}

pub fn hook_data_parallel() -> Option<()> {
    let compiled = lookup::at_path(&*lookup::module("torch")?, "_C._distributed_c10d")?;
    let hook_one = |(function, name)| hook_collective(&*lookup::member(&compiled, function)?, name);
    OF_DATA_PARALLEL.map(hook_one).into_iter().collect()
}

pub fn hook_functional(module: &Object) -> Option<()> {
    hook_all(module, FUNCTIONAL)
}
