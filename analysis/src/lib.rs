//! Questions about a trace's model, answered as data. Wording and layout are the viewer's.
//!
//! [`filter`] chooses events, [`job`] infers ranks, steps and roles from them, and [`graph`] says what waited
//! for what. The rest read those: [`gpu`] ties GPU work to ranges, [`stats`] adds them up by name, [`compare`]
//! judges runs against each other and [`ranks`] a job's processes, [`explain`] says why a job is slow,
//! [`whatif`] what a change would gain, [`memory`] what it holds, and [`status`] who is stuck.

#![forbid(unsafe_code)]

pub mod compare;
mod durations;
pub mod explain;
pub mod filter;
pub mod gpu;
pub mod graph;
pub mod job;
pub mod keyed;
pub mod memory;
pub mod min_max_tree;
pub mod ranks;
pub mod stacks;
pub mod stats;
pub mod status;
pub mod whatif;
