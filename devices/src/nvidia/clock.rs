//! Reads CUPTI's clock beside ours.

use super::Libraries;
use super::library::as_own;
use crate::MetricsError;
use crate::other_clients::ClockSource;
use crate::timebase::{Comparison, Timebase};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// How often the clocks are read for one comparison, since a reading may be interrupted.
const TRIES: usize = 3;

type Read = unsafe extern "C" fn(*mut u64) -> u32;
type ClientsClock = unsafe extern "C" fn() -> u64;

pub fn monotonic_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub struct CuptiClock {
    read: Read,
    followed: Mutex<Followed>,
}

struct Followed {
    /// The function by which CUPTI times its records, if another client has given it one.
    clients_clock: Option<ClientsClock>,
    timebase: Timebase,
}

impl CuptiClock {
    pub fn new(libraries: &Libraries) -> Result<Self, MetricsError> {
        // SAFETY: the type is that of `cupti_activity.h`.
        let read = unsafe { libraries.cupti()?.function("cuptiGetTimestamp")? };
        let followed = Followed { clients_clock: None, timebase: Timebase::of_own_clock() };
        Ok(Self { read, followed: Mutex::new(followed) })
    }

    fn followed(&self) -> MutexGuard<'_, Followed> {
        self.followed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts anew, with the clock that CUPTI has now. Nothing that it timed before converts.
    pub fn follow(&self, source: ClockSource) {
        let clients_clock = match source {
            // SAFETY: the client gave it to CUPTI as a function of this type, to be called on any
            // thread, and its stand-in has kept the code loaded.
            ClockSource::Client(address) => unsafe {
                std::mem::transmute::<usize, Option<ClientsClock>>(address)
            },
            ClockSource::Own | ClockSource::Unknown => None,
        };
        let timebase = match source {
            ClockSource::Own => Timebase::of_own_clock(),
            ClockSource::Client(_) | ClockSource::Unknown => Timebase::of_foreign_clock(),
        };
        *self.followed() = Followed { clients_clock, timebase };
        self.timebase();
    }

    /// For converting what CUPTI has timed until now.
    pub fn timebase(&self) -> Timebase {
        let mut followed = self.followed();
        let bracket = |_| {
            let before = monotonic_ns();
            let theirs = self.now(followed.clients_clock)?;
            let width = monotonic_ns() - before;
            Some((width, Comparison { theirs, ours: before + width / 2 }))
        };
        if let Some((_, tightest)) = (0..TRIES).filter_map(bracket).min_by_key(|(width, _)| *width)
        {
            followed.timebase.compare(tightest);
        }
        followed.timebase.clone()
    }

    fn now(&self, clients_clock: Option<ClientsClock>) -> Option<u64> {
        if let Some(clock) = clients_clock {
            // SAFETY: see `follow`.
            return Some(unsafe { clock() });
        }
        let mut now = 0;
        // SAFETY: it writes one number.
        let status = as_own(|| unsafe { (self.read)(&raw mut now) });
        (status == 0).then_some(now)
    }
}
