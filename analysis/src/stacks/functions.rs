//! A profile's time by function.

use super::profile::Profile;
use super::sampled::States;
use super::user_code::is_ours;
use foldhash::HashMap;
use nvtx_trace::model::Samples;
use nvtx_trace::protocol::sampling::{Function, State, TRUNCATED};
use serde::Serialize;
use std::cmp::Reverse;

#[derive(Serialize)]
pub struct FunctionRow<'a> {
    pub name: &'a str,
    pub scope: Option<&'a str>,
    pub module: &'a str,
    pub file: Option<&'a str>,
    /// The line in which it spent the most.
    pub line: Option<u32>,
    pub total_ns: u64,
    pub self_ns: u64,
    /// Its self time, with that of the system's functions which it called.
    pub own_ns: u64,
    /// `own_ns`, by the thread's state.
    pub states: States,
    #[serde(skip)]
    pub function: u32,
}

#[derive(Default)]
struct FunctionSums {
    total_ns: u64,
    self_ns: u64,
    states: States,
    lines: HashMap<u32, u64>,
    /// The last entry of the profile that it was counted for, so that recursion counts once.
    counted_for: Option<(u32, State)>,
}

/// The largest own time first.
pub fn function_rows<'a>(samples: &'a Samples, profile: &Profile) -> Vec<FunctionRow<'a>> {
    let mut functions = HashMap::<u32, FunctionSums>::default();
    let add = |sum: &mut u64, ns| *sum = sum.saturating_add(ns);
    for (&(stack, state), &ns) in &profile.times {
        let charged = samples.own_function(stack);
        let frames = samples
            .frames(stack)
            .filter(|frame| !is_ours(&samples.functions[frame.function as usize]));
        for (depth, frame) in frames.enumerate() {
            let sums = functions.entry(frame.function).or_default();
            if sums.counted_for.replace((stack, state)) != Some((stack, state)) {
                add(&mut sums.total_ns, ns);
                add(&mut sums.self_ns, if depth == 0 { ns } else { 0 });
                add(sums.lines.entry(frame.line).or_default(), ns);
                sums.states.add(state, if charged == Some(frame.function) { ns } else { 0 });
            }
        }
    }
    let rows = functions.into_iter().map(|(function, sums)| {
        let Function { name, module, file, scope, .. } = &samples.functions[function as usize];
        let known_lines = sums.lines.into_iter().filter(|(line, _)| *line != 0);
        FunctionRow {
            name,
            scope: scope.as_deref(),
            module,
            file: file.as_deref(),
            line: known_lines.max_by_key(|(line, ns)| (*ns, *line)).map(|(line, _)| line),
            total_ns: sums.total_ns,
            self_ns: sums.self_ns,
            own_ns: sums.states.total_ns(),
            states: sums.states,
            function,
        }
    });
    let mut rows: Vec<_> = rows.filter(|row| row.name != TRUNCATED).collect();
    rows.sort_by_key(|row| (Reverse((row.own_ns, row.self_ns, row.total_ns)), row.function));
    rows
}
