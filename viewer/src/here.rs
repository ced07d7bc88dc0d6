//! What this machine can add to a job's status: which processes are stopped, and their stacks.

use nvtx_analysis::status::{Here, StackFrame, Status};

pub fn here() -> Here {
    #[cfg(target_os = "linux")]
    let is_stopped = nvtx_capture::sampler::is_stopped;
    #[cfg(not(target_os = "linux"))]
    let is_stopped = |_| false;
    Here { host: gethostname::gethostname().to_string_lossy().into(), is_stopped }
}

#[derive(Default)]
pub struct Stacks {
    #[cfg(target_os = "linux")]
    peeker: nvtx_capture::sampler::Peeker,
}

impl Stacks {
    /// For the suspects' stuck threads, and a few others.
    #[cfg(target_os = "linux")]
    pub fn add_to(&mut self, status: &mut Status) {
        const MOST: [usize; 2] = [16, 4];
        for (is_suspect, most) in [true, false].into_iter().zip(MOST) {
            let own = status.processes.iter_mut().filter(|one| {
                one.is_local
                    && one.alive == Some(true)
                    && one.rank.is_some_and(|rank| status.suspects.contains(&rank)) == is_suspect
            });
            let threads = own
                .flat_map(|one| std::iter::repeat((one.pid, one.stopped)).zip(&mut one.threads))
                .filter(|(_, thread)| thread.is_stuck);
            for ((pid, is_stopped), thread) in threads.take(most) {
                let Some((state, frames)) = self.peeker.stack(pid, thread.tid) else { continue };
                let frames =
                    frames.iter().filter_map(|(function, line)| StackFrame::of(function, *line));
                let state = if is_stopped { "stopped" } else { state.title() };
                (thread.state, thread.stack) = (Some(state), Some(frames.collect()));
            }
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn add_to(&mut self, _: &mut Status) {}
}
