//! What `status` says.

use crate::gpu::UnfinishedRow;
use crate::ranks::{Place, Suspect};
use nvtx_trace::Warning;
use nvtx_trace::model::Ending;
use serde::Serialize;
use std::sync::Arc;

#[derive(Clone, Serialize)]
pub struct OpenRange {
    pub name: Arc<str>,
    pub domain: Arc<str>,
    pub for_ns: u64,
}

#[derive(Serialize)]
pub struct StackFrame {
    pub name: String,
    pub module: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// It is in a library's collective, send or receive.
    #[serde(skip)]
    pub communicates: bool,
}

#[derive(Serialize)]
pub struct ThreadStatus {
    pub tid: u32,
    pub name: Option<Arc<str>>,
    /// Push/pop ranges, the outermost first.
    pub open: Vec<OpenRange>,
    /// The time since the thread's last event.
    pub silent_ns: u64,
    /// State and stack are known only of a stuck thread that was sampled, or lives on this host. The
    /// outermost frame is first.
    pub state: Option<&'static str>,
    pub stack: Option<Vec<StackFrame>>,
    /// Whether its stack is worth a look.
    #[serde(skip)]
    pub is_stuck: bool,
}

#[derive(Clone, Serialize)]
pub struct StepStatus {
    pub name: Arc<str>,
    pub domain: Arc<str>,
    /// How many have begun. `None` if the first ones were not read, or are overwritten.
    pub count: Option<u64>,
    /// The rate of the steps that were read.
    pub per_second: Option<f64>,
}

#[derive(Serialize)]
pub struct ProcessStatus {
    pub host: String,
    pub pid: u32,
    pub program: String,
    pub rank: Option<u32>,
    /// `None` on another host, unless the trace tells.
    pub alive: Option<bool>,
    /// A signal has stopped it.
    pub stopped: bool,
    /// `None` where `alive` is `None`.
    pub ending: Option<Ending>,
    /// Set on the process that makes its rank's steps. The first of `threads` makes them.
    pub step: Option<StepStatus>,
    pub threads: Vec<ThreadStatus>,
    /// The kernels that were launched, and not seen to finish.
    pub kernels: Vec<UnfinishedRow>,
    /// The process stands for its rank. Without ranks, each process stands for itself.
    #[serde(skip)]
    pub is_main: bool,
    #[serde(skip)]
    pub is_local: bool,
}

#[derive(Default, Serialize)]
pub struct Status {
    pub suspects: Vec<u32>,
    pub reasons: Vec<Suspect>,
    /// No rank gets on, and nothing tells which is at fault.
    pub all_held: bool,
    /// If no rank gets on: where those are that are no suspects.
    pub places: Vec<Place>,
    /// By rank.
    pub processes: Vec<ProcessStatus>,
    pub warnings: Vec<Warning>,
}
