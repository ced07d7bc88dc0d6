//! Arrows from one thread to another, which other profilers draw for a task or a message.

use crate::evolution::encode_as_array;

/// One end of an arrow, on the thread whose chunk holds it. Each process has a clock of its own, so
/// the two ends are written apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FlowEnd {
    pub ticks: u64,
    /// Only the other end has the same, in any trace.
    pub id: u64,
    pub is_source: bool,
}
encode_as_array!(FlowEnd { ticks, id, is_source });
