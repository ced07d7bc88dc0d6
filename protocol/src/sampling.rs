//! What the sampler saw from outside the program: each thread's state and stack, at regular ticks.
//!
//! A chunk of the sampler's numbers its own threads and functions from 0, and its stacks from 1.

use crate::evolution::encode_as_array;
use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
#[repr(u8)]
pub enum State {
    Running,
    /// Waiting for a core.
    Runnable,
    Sleep,
    Lock,
    Io,
    Gil,
    Gpu,
    Other,
}

impl State {
    pub const ALL: [Self; 8] = *<Self as strum::VariantArray>::VARIANTS.first_chunk().unwrap();

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// What people call it.
    pub fn title(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Runnable => "waiting for a core",
            Self::Sleep => "sleeping",
            Self::Lock => "on a lock",
            Self::Io => "in I/O",
            Self::Gil => "on the GIL",
            Self::Gpu => "waiting for the GPU",
            Self::Other => "other",
        }
    }

    /// Zero stands for a thread that is no longer sampled.
    pub fn code(state: Option<Self>) -> u32 {
        state.map_or(0, |state| state as u32 + 1)
    }

    /// A state that only a newer release knows is `Other`.
    pub fn from_code(code: u32) -> Option<Self> {
        Some(*Self::ALL.get(code.checked_sub(1)? as usize).unwrap_or(&Self::Other))
    }
}

/// The outermost function of a stack whose true root could not be reached.
pub const TRUNCATED: &str = "[truncated]";

/// Follows the head in each chunk of the sampler's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sampler {
    pub interval_ns: u64,
    /// `perf` or `proc`.
    pub method: String,
    /// The program was running already, so the trace has neither its start nor its end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub attached: bool,
    /// The thread that asked for a block of its code to be sampled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block_tid: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: String,
    /// The library's file name, or Python's module.
    pub module: String,
    pub file: Option<String>,
    /// Python's class, or whatever else precedes the name.
    pub scope: Option<String>,
    /// It belongs to the C runtime or to Python's own library.
    pub is_system: bool,
}
encode_as_array!(Function { name, module; file, scope, is_system });

impl Function {
    /// Begins the `file` of a notebook's cell, such as `Cell In[3]`.
    pub const CELL_PREFIX: &str = "Cell In[";
}

/// A stack is its innermost frame, and the stack of its caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    /// Zero for none.
    pub caller: u32,
    pub function: u32,
    /// Zero if unknown.
    pub line: u32,
}
encode_as_array!(Stack { caller, function; line });

/// It is listed again when it or its program gets another name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SampledThread {
    pub pid: u32,
    /// When its process was first seen, on the monotonic clock. It tells apart two with one pid.
    pub since_ns: u64,
    pub tid: u32,
    pub name: String,
    pub program: String,
    pub parent_pid: u32,
    pub rank: Option<u32>,
}
encode_as_array!(SampledThread { pid, since_ns, tid, name, program, parent_pid; rank });

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tick {
    /// Since the tick before.
    pub elapsed_ns: u64,
    /// Three numbers for each thread that differs from before: the thread, its state's code and its
    /// stack, or zero if that was not seen. A chunk's first tick lists every thread.
    pub changes: Vec<u32>,
}
encode_as_array!(Tick { elapsed_ns; changes });

/// What sampling has cost and missed, since it began.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SamplerCost {
    pub cpu_ns: u64,
    /// Ticks that were due, and could not be taken or sent. Those that the trace had no room for are
    /// in its own counters instead.
    pub lost_ticks: u64,
    /// Samples of running threads for which no perf event could be had, and so no native frame.
    pub unprobed_samples: u64,
    /// Processes that the sampler was not allowed to look at.
    pub refused_processes: u64,
    /// Samplers that died before their program. The launcher writes this, as a sampler with no tick.
    pub early_ends: u64,
}
encode_as_array!(SamplerCost { cpu_ns, lost_ticks; unprobed_samples, refused_processes, early_ends });

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Samples {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<SampledThread>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub functions: Vec<Function>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stacks: Vec<Stack>,
    /// The time of the tick before the first, on the monotonic clock.
    pub after_ns: u64,
    pub ticks: Vec<Tick>,
    /// Three numbers for each thread that a tick read anew: the tick's index in `ticks`, the thread,
    /// and the microseconds from the tick until the reading was over. The sample shows some moment
    /// in that time. One that is not listed shows the tick's own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub readings: Vec<u32>,
    pub cost: SamplerCost,
}
