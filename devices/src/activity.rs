//! What tracing tells of a process's GPU work. Times are nanoseconds of the monotonic clock.

use crate::MetricsError;

/// The name of what a graph's launch launches.
pub const GRAPH_NAME: &str = "CUDA graph";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work<'a> {
    Kernel {
        name: &'a [u8],
        grid: [u32; 3],
        block: [u32; 3],
    },
    /// `direction` is CUPTI's, or 11 to 13 for a migration of managed memory.
    Memcpy {
        direction: u8,
        bytes: u64,
    },
    Memset {
        bytes: u64,
    },
    /// `kind` is CUPTI's type of synchronisation.
    Wait {
        kind: u8,
        event: Option<u32>,
    },
}

/// What many operations share. Kinds of memory are CUPTI's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resources {
    pub context: Option<u32>,
    pub graph: Option<u32>,
    pub registers: Option<u32>,
    pub shared_bytes: Option<u32>,
    pub dynamic_shared_bytes: Option<u32>,
    pub local_bytes: Option<u32>,
    pub source: Option<u8>,
    pub destination: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operation<'a> {
    /// That of the call that launched it, if one did.
    pub correlation: Option<u32>,
    /// Its start and end. `None` if CUPTI gave none.
    pub times: Option<(u64, u64)>,
    pub device: Option<u32>,
    /// `u32::MAX` if it has none.
    pub stream: u32,
    pub work: Work<'a>,
    pub resources: Resources,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity<'a> {
    Operation(Operation<'a>),
    /// An event was put into a stream.
    Event {
        correlation: u32,
        stream: u32,
        event: u32,
    },
    /// `bytes` is negative for a release.
    Allocation {
        ns: u64,
        device: u32,
        kind: u8,
        bytes: i64,
    },
    /// Something held up the call with this correlation id.
    Delay {
        correlation: u32,
        times: (u64, u64),
        cause: DelayCause,
    },
}

/// In the order of the trace's numbers for them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DelayCause {
    Compiling,
    LoadingModule,
    LoadingFunction,
    FullQueue,
}

/// How far the graphs have come whose records CUPTI holds back. A graph's kernels share one
/// correlation id and may fill many buffers, so one that is delivered does not tell of its end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HeldGraphs {
    /// Their kernels that have ended, and whose times have not come.
    pub ended_kernels: u64,
    /// The first launches that have not ended, each with its correlation id and the name of its
    /// first kernel that has not.
    pub running: Vec<(u32, Vec<u8>)>,
}

/// The start or the return of a call to CUDA's runtime or driver.
pub struct ApiCall<'a> {
    pub function: &'a [u8],
    pub correlation: u32,
    /// The runtime makes the driver's calls inside its own, under the same correlation id.
    pub is_runtime: bool,
    pub is_return: bool,
    /// At the driver's return, the name of what it has launched.
    pub launched: Option<&'a [u8]>,
}

/// Gets what is traced, on any thread.
pub trait Observer: Sync {
    /// Runs on the calling thread, in the program's call.
    fn call(&self, call: &ApiCall);

    /// One buffer's records, and how many CUPTI has dropped since the last.
    fn activities(&self, all: &[Activity], dropped: u64);

    /// The correlation ids of launches whose kernels have finished, and whose times are held back
    /// or lost.
    fn finished(&self, correlations: &[u32]);

    /// Each call replaces the one before.
    fn held_graphs(&self, held: &HeldGraphs);

    /// Tracing has stopped, for now or for good.
    fn interrupted(&self, cause: &MetricsError);
}
