//! A profile as a tree of calls.

use super::profile::Profile;
use super::user_code::{UserStack, is_ours};
use crate::keyed::Keyed;
use itertools::Itertools;
use nvtx_trace::model::Samples;
use serde::Serialize;
use std::cmp::Reverse;

/// A function, as it was called from one chain of others.
#[derive(Serialize)]
pub struct TreeRow {
    pub depth: usize,
    pub name: String,
    #[serde(skip)]
    pub function: u32,
    pub total_ns: u64,
    /// Without the rows below it.
    pub self_ns: u64,
}

/// The functions of a stack that are shown, the outermost first.
pub fn shown_functions(samples: &Samples, stack: u32, only_user_code: bool) -> Vec<u32> {
    let mut functions: Vec<u32> = if only_user_code {
        let innermost = UserStack::of(samples, stack).into_iter();
        innermost.flat_map(|one| one.outwards(samples)).map(|one| one.function).collect()
    } else {
        let all = samples.frames(stack).map(|frame| frame.function);
        all.filter(|function| !is_ours(&samples.functions[*function as usize])).collect()
    };
    functions.reverse();
    functions
}

/// Each row comes before those that it calls, and of those the largest first.
pub fn tree_rows(samples: &Samples, profile: &Profile, only_user_code: bool) -> Vec<TreeRow> {
    // A node is its caller's index, and its function.
    let mut nodes = Keyed::<(Option<usize>, u32), (u64, u64)>::default();
    for (&(stack, _), &ns) in &profile.times {
        let mut caller = None;
        for function in shown_functions(samples, stack, only_user_code) {
            let entry = nodes.entry((caller, function));
            caller = Some(entry.index());
            let (total_ns, _) = entry.or_default();
            *total_ns = total_ns.saturating_add(ns);
        }
        if let Some(innermost) = caller {
            let (_, self_ns) = &mut nodes[innermost];
            *self_ns = self_ns.saturating_add(ns);
        }
    }
    let smallest_first = nodes
        .iter()
        .enumerate()
        .sorted_by_key(|(_, ((_, function), (total_ns, _)))| (*total_ns, Reverse(*function)));
    let mut callees = smallest_first
        .map(|(index, ((caller, function), times))| (*caller, (index, *function, *times)))
        .into_group_map();
    let mut at_depth = |caller, depth: usize| {
        callees.remove(&caller).into_iter().flatten().map(move |node| (depth, node))
    };
    let mut pending = Vec::from_iter(at_depth(None, 0));
    let mut rows = Vec::new();
    while let Some((depth, (index, function, (total_ns, self_ns)))) = pending.pop() {
        rows.push(TreeRow { depth, name: samples.title(function), function, total_ns, self_ns });
        pending.extend(at_depth(Some(index), depth + 1));
    }
    rows
}
