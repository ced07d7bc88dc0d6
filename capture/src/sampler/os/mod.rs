//! Gets the registers of a thread that is running, which `/proc` does not give.
//!
//! Only a perf event is used for that. ptrace could give them where perf events are refused, but no
//! use of it is safe. Its stop acts as a signal does, and nothing tells beforehand whether the thread
//! is in a system call, which would then return early. And a thread has one tracer at most, so a
//! debugger or a leak checker would find the place taken.

mod perf;

use super::unwind::Snapshot;
use std::io;
use std::task::Poll;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// With `true`, a thread is seen inside the kernel too.
    Perf(bool),
    /// Perf events are refused, so a running thread's registers stay unknown.
    Proc,
}

impl Method {
    pub fn best() -> Self {
        let works = |in_kernel: &bool| perf::Event::open(0, *in_kernel).is_ok();
        [true, false].into_iter().find(works).map_or(Self::Proc, Self::Perf)
    }
}

#[derive(Default)]
pub struct Probe {
    event: Option<perf::Event>,
    asked_ns: u64,
}

impl Probe {
    /// After a success, [`Self::poll`] will have an answer.
    pub fn ask(&mut self, method: Method, tid: u32, now_ns: u64) -> io::Result<()> {
        let Method::Perf(in_kernel) = method else {
            return Err(io::ErrorKind::PermissionDenied.into());
        };
        let mut event = self.event.take().map_or_else(|| perf::Event::open(tid, in_kernel), Ok)?;
        event.arm()?;
        self.event = Some(event);
        self.asked_ns = now_ns;
        Ok(())
    }

    pub fn poll(&mut self) -> Poll<Option<Snapshot>> {
        self.event.as_mut().map_or(Poll::Ready(None), perf::Event::poll)
    }

    /// Frees the event's descriptor and locked memory, of which a user has little, if it has not been
    /// armed since `since_ns`.
    pub fn rest_if_unused(&mut self, since_ns: u64) {
        if self.asked_ns < since_ns {
            self.event = None;
        }
    }

    /// The answer is no longer wanted.
    pub fn cancel(&mut self) {
        self.event.iter_mut().for_each(perf::Event::disarm);
    }
}

pub fn thread_cpu_ns() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Asks the scheduler for short turns, so that the calling thread gets a core when it wakes. Else it
/// would get one mostly when a thread of the program blocks, and see too many of those.
pub fn ask_for_prompt_turns() {
    const TURN_NS: u64 = 100_000;
    // SAFETY: the calls read and write only the struct, whose size they are given.
    unsafe {
        let mut own: libc::sched_attr = std::mem::zeroed();
        libc::syscall(libc::SYS_sched_getattr, 0, &raw mut own, size_of::<libc::sched_attr>(), 0);
        own.sched_runtime = TURN_NS;
        libc::syscall(libc::SYS_sched_setattr, 0, &raw const own, 0);
        libc::prctl(libc::PR_SET_TIMERSLACK, 1000);
    }
}
