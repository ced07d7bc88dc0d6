//! Finds the thread that called `backward()`, for the work that PyTorch's autograd threads launch.
//!
//! No record names it. But that thread has just launched the forward pass, and launches nothing
//! while it waits for the backward one.

use foldhash::HashMap;
use nvtx_trace::model::{EventKind, Launch, Operation, Trace};

/// The kernels that a thread has launched since a device's last backward pass. The thread with the
/// greatest of these is taken as the caller.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Forward {
    on_device: u64,
    elsewhere: u64,
}

#[derive(Default)]
struct DeviceState {
    caller: Option<usize>,
    /// The caller has launched again, so the next backward launch begins a new pass.
    has_returned: bool,
    candidates: HashMap<usize, Forward>,
}

/// Its [`Self::caller_of`] must see all operations, in the trace's order.
pub struct Callers<'a> {
    trace: &'a Trace,
    process: usize,
    /// The devices of `process`.
    devices: Vec<(usize, DeviceState)>,
}

impl<'a> Callers<'a> {
    /// `None` if the trace has no autograd thread.
    pub fn new(trace: &'a Trace) -> Option<Self> {
        let callers = Self { trace, process: usize::MAX, devices: Vec::new() };
        trace.track_groups.iter().any(|thread| thread.is_autograd).then_some(callers)
    }

    /// The thread that waited for this operation's launch, if an autograd thread made that.
    pub fn caller_of(&mut self, operation: &Operation, launch: Launch) -> Option<usize> {
        let gpus = self.trace.gpus();
        let threads = &self.trace.track_groups;
        let device = gpus.device_of(operation);
        let process = threads[launch.thread].process;
        if self.process != process {
            self.process = process;
            let devices = (0..gpus.devices.len()).filter(|at| gpus.devices[*at].process == process);
            self.devices = devices.map(|device| (device, DeviceState::default())).collect();
        }
        if !threads[launch.thread].is_autograd {
            let kernels = u64::from(gpus.site(operation).kind == EventKind::Kernel);
            for (other, state) in &mut self.devices {
                state.has_returned |= state.caller == Some(launch.thread);
                let forward = state.candidates.entry(launch.thread).or_default();
                match *other == device {
                    true => forward.on_device += kernels,
                    false => forward.elsewhere += kernels,
                }
            }
            return None;
        }
        let (_, state) = self.devices.iter_mut().find(|(other, _)| *other == device)?;
        // A thread that has ended, as those of `DataParallel` have, cannot be waiting.
        let lives_on = |thread: usize| threads[thread].last_ns >= launch.start_ns;
        if std::mem::take(&mut state.has_returned) || !state.caller.is_some_and(lives_on) {
            let ranked =
                state.candidates.iter().map(|(at, forward)| (lives_on(*at), *forward, *at));
            state.caller = ranked.max().map(|(.., thread)| thread).or(state.caller);
        }
        state.candidates.clear();
        // Nothing was launched before if recording began in the middle of the pass.
        state.caller.or_else(|| main_thread(self.trace, process))
    }
}

fn main_thread(trace: &Trace, process: usize) -> Option<usize> {
    let threads = &trace.track_groups;
    let start_of = |process| threads.partition_point(|thread| thread.process < process);
    let pid = trace.processes[process].pid;
    (start_of(process)..start_of(process + 1)).find(|thread| threads[*thread].tid == pid)
}
