//! Chooses the threads whose stacks are worth a look, and gives them their last sampled ones.

use super::report::{ProcessStatus, StackFrame};
use crate::job::roles::{self, Call};
use crate::ranks::last_sample;
use nvtx_trace::model::{Ending, Trace};
use nvtx_trace::protocol::sampling::Function;

impl StackFrame {
    /// `None` for a frame of the recorder's own. `line` is zero if it is not known.
    pub fn of(function: &Function, line: u32) -> Option<Self> {
        let Function { name, module, file, scope, .. } = function;
        (!module.contains("nvtx_injection")).then(|| Self {
            name: scope.as_ref().map_or(name.clone(), |scope| format!("{scope}.{name}")),
            module: module.clone(),
            file: file.clone(),
            line: Some(line).filter(|line| *line != 0),
            communicates: roles::call_of(function) == Some(Call::Communication),
        })
    }
}

/// `threads` are the indices of the process's. `is_held` says that its rank is a suspect, or waits.
pub fn mark_stuck_threads(
    trace: &Trace,
    process: &mut ProcessStatus,
    threads: &[usize],
    is_held: bool,
    silence_ns: f64,
) {
    let samples = trace.samples();
    let has_exited = process.ending == Some(Ending::Exited);
    for (place, (status, thread)) in process.threads.iter_mut().zip(threads).enumerate() {
        let is_at_work = !status.open.is_empty() || place == 0 && process.is_main && is_held;
        let is_silent = process.stopped || status.silent_ns as f64 > silence_ns;
        status.is_stuck = is_at_work && is_silent && !has_exited;
        let silence = (trace.track_groups[*thread].last_ns, trace.process_of(*thread).until_ns);
        let sample = status.is_stuck.then(|| last_sample(samples, *thread, silence));
        if let Some((state, stack)) = sample.flatten() {
            let frames = samples.frames(stack).filter_map(|frame| {
                StackFrame::of(&samples.functions[frame.function as usize], frame.line)
            });
            let mut frames = Vec::from_iter(frames);
            frames.reverse();
            status.state = Some(state.title());
            status.stack = Some(frames);
        }
    }
}
