//! One look at the stacks of a process's threads, for `status`.

use super::descriptors::{PolledFile, Purpose};
use super::modules::Files;
use super::os::{Method, Probe};
use super::proc_files::{Blocked, Status};
use super::process::Process;
use super::symbols::Symbols;
use super::thread::Thread;
use super::unwind::Snapshot;
use super::wait_reason::wait_reason;
use nvtx_store::os::monotonic_ns;
use nvtx_trace::protocol::sampling::{Function, SampledThread, State, TRUNCATED};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

/// A running thread's registers are awaited for this many milliseconds.
const PATIENCE: usize = 50;

/// It keeps the symbols that it has read.
#[derive(Default)]
pub struct Peeker {
    files: Files,
    symbols: Symbols,
}

/// The kernel's state of a process that has our library. Any other has only taken over its pid.
fn status_of(pid: u32) -> Option<Status> {
    let maps = std::fs::read(format!("/proc/{pid}/maps")).ok()?;
    Status::of(pid).filter(|_| String::from_utf8_lossy(&maps).contains("nvtx_injection"))
}

/// Whether a signal has stopped it.
pub fn is_stopped(pid: u32) -> bool {
    Status::of(pid).is_some_and(|status| status.state == 'T') && status_of(pid).is_some()
}

/// `None` where perf events are refused.
fn snapshot_of_running(tid: u32) -> Option<Snapshot> {
    let mut probe = Probe::default();
    probe.ask(Method::best(), tid, 0).ok()?;
    for _ in 0..PATIENCE {
        match probe.poll() {
            Poll::Ready(snapshot) => return snapshot,
            Poll::Pending => std::thread::sleep(Duration::from_millis(1)),
        }
    }
    None
}

impl Peeker {
    /// The outermost first, each with its line. `None` if the thread may not be looked at.
    pub fn stack(&mut self, pid: u32, tid: u32) -> Option<(State, Vec<(Function, u32)>)> {
        let now_ns = monotonic_ns();
        let files = &mut self.files;
        let mut program = Process::new(&status_of(pid)?, now_ns).program;
        let call_file =
            PolledFile::new(format!("/proc/{pid}/task/{tid}/syscall"), Purpose::ThreadFile);
        program.follow_libraries(pid, files, now_ns, false);
        let mut thread =
            Thread::new(0, pid, tid, SampledThread { tid, ..SampledThread::default() }, now_ns);
        let blocked = call_file.read(Blocked::parse).ok()?;
        let python = program.python_stack(&mut thread, now_ns).unwrap_or_default();
        let (state, frames) = match blocked {
            Some(blocked) => (
                wait_reason(tid, &blocked, program.interpreter.as_ref().map(|own| &own.runtime)),
                program.blocked_stack(pid, files, blocked, &python).0,
            ),
            None => (State::Running, program.stack(pid, files, snapshot_of_running(tid), &python)),
        };
        let (state, mut named) = self.symbols.name(state, &frames, None);
        named.retain(|(function, _)| function.name != TRUNCATED);
        let owned =
            named.into_iter().map(|(function, line)| (Arc::unwrap_or_clone(function), line));
        Some((state, owned.collect()))
    }
}
