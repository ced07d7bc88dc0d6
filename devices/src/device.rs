//! The measurement under way on one device.

use crate::MetricsError;
use crate::context_profiler::ContextProfiler;
use crate::nvidia::{Driver, monotonic_ns};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A session is kept this long for the next range. Until then no other program gets the counters.
const IDLE_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct Device {
    state: Mutex<State>,
    /// The thread that has locked `state`. CUPTI may call back from inside that thread's own calls,
    /// and locking again would deadlock.
    holder: AtomicU64,
    /// The context that is under kernel replay, whose launches must be counted, or zero.
    pub replaying: AtomicU64,
    /// When its last measurement ended, on the monotonic clock. Zero once that was dealt with.
    ended_ns: AtomicU64,
    is_freeing: AtomicBool,
}

#[derive(Default)]
pub struct State {
    pub profiler: Option<ContextProfiler>,
    /// Set while a range is being measured. An error says why its measurement was aborted.
    pub open: Option<Result<(), MetricsError>>,
    /// An error that every later attempt on this device would meet too.
    pub permanent_error: Option<MetricsError>,
}

impl State {
    pub fn has_spare(&self) -> bool {
        self.profiler.as_ref().is_some_and(ContextProfiler::has_spare)
    }

    /// Gives up the device's session, and makes its open measurement end with `cause`.
    pub fn abort(&mut self, driver: &Driver, cause: MetricsError) {
        if let Some(profiler) = self.profiler.as_mut().filter(|profiler| profiler.has_session()) {
            let _ = driver.with_context(profiler.context, || {
                profiler.abandon();
                Ok(())
            });
        }
        self.open = self.open.take().map(|open| open.and(Err(cause)));
    }
}

impl Device {
    /// Returns once the last session is no longer being freed.
    pub fn note_begin(&self) {
        self.ended_ns.store(0, SeqCst);
        while self.is_freeing.load(SeqCst) {
            std::thread::yield_now();
        }
    }

    pub fn note_end(&self) {
        self.replaying.store(0, Relaxed);
        self.ended_ns.store(monotonic_ns(), Relaxed);
    }

    /// Frees a session that was kept for a next range, if none has come for a while.
    pub fn free_idle_session(&self, driver: &Driver) {
        let ended_ns = self.ended_ns.load(Relaxed);
        if ended_ns == 0 || monotonic_ns().saturating_sub(ended_ns) < IDLE_NS {
            return;
        }
        self.is_freeing.store(true, SeqCst);
        if self.ended_ns.swap(0, SeqCst) == ended_ns {
            self.try_lock(|state| {
                state.has_spare().then(|| state.abort(driver, MetricsError::Overlap))
            });
        }
        self.is_freeing.store(false, SeqCst);
    }

    fn with_lock<T>(&self, mut state: MutexGuard<State>, work: impl FnOnce(&mut State) -> T) -> T {
        self.holder.store(crate::cpu::this_thread(), Relaxed);
        let result = work(&mut state);
        self.holder.store(0, Relaxed);
        result
    }

    /// `None` if any thread has this device locked.
    pub fn try_lock<T>(&self, work: impl FnOnce(&mut State) -> T) -> Option<T> {
        Some(self.with_lock(self.state.try_lock().ok()?, work))
    }

    /// `None` if the calling thread has this device locked already.
    pub fn lock_unless_reentered<T>(&self, work: impl FnOnce(&mut State) -> T) -> Option<T> {
        (self.holder.load(Relaxed) != crate::cpu::this_thread()).then(|| {
            self.with_lock(self.state.lock().unwrap_or_else(PoisonError::into_inner), work)
        })
    }
}
