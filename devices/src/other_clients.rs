//! Follows what the program's own profiler does with CUPTI, to know when CUPTI is free again.

use std::sync::{Mutex, TryLockError};
use std::time::{Duration, Instant};

/// A client that seems done may have a few calls left to make.
const QUIET: Duration = Duration::from_millis(200);
/// The lock is held for a few instructions, or for ever in a child that was forked meanwhile.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// In [`OtherClients::kinds`], it stands for those that were switched on before we looked.
const UNSEEN_KINDS: u128 = 1 << 127;

/// A static, since a client may begin before CUDA does, and so before we attach.
static OTHERS: Mutex<OtherClients> = Mutex::new(OtherClients::NONE);

/// A call to CUPTI by another client.
#[derive(Clone, Copy, PartialEq)]
pub enum ClientCall {
    Subscribe,
    Unsubscribe,
    /// It registers its buffers, or starts on the hardware counters.
    Begin,
    Configure,
    /// With the address of its clock.
    SetClock(usize),
    /// With the kind of activity.
    Enable(u32),
    Disable(u32),
    Flush {
        is_forced: bool,
    },
    Finalize,
    /// It leaves CUPTI in a state in which we can never use it again.
    TakeForGood,
}

/// The clock by which CUPTI times its records.
#[derive(Clone, Copy)]
pub enum ClockSource {
    Own,
    /// The address of a function that a client gave it.
    Client(usize),
    /// A client that began before we looked may have given it one.
    Unknown,
}

pub struct OtherClients {
    calls_under_way: u32,
    is_subscribed: bool,
    /// A bit for each kind of activity that they have on.
    kinds: u128,
    /// CUPTI may hold records that are theirs.
    has_session: bool,
    is_taken_for_good: bool,
    /// The buffers that CUPTI has were registered while we watched.
    pub were_seen_to_begin: bool,
    last_call: Option<Instant>,
    pub clock: ClockSource,
}

/// `None` if the lock cannot be had.
pub fn with_others<T>(work: impl FnOnce(&mut OtherClients) -> T) -> Option<T> {
    let began = Instant::now();
    loop {
        match OTHERS.try_lock() {
            Ok(mut others) => return Some(work(&mut others)),
            Err(TryLockError::WouldBlock) if began.elapsed() < LONGEST_WAIT => {
                std::thread::yield_now()
            }
            Err(_) => return None,
        }
    }
}

impl OtherClients {
    const NONE: Self = Self {
        calls_under_way: 0,
        is_subscribed: false,
        kinds: 0,
        has_session: false,
        is_taken_for_good: false,
        were_seen_to_begin: false,
        last_call: None,
        clock: ClockSource::Own,
    };

    pub fn before(&mut self) {
        self.calls_under_way += 1;
    }

    pub fn after(&mut self, call: ClientCall, succeeded: bool) {
        self.calls_under_way = self.calls_under_way.saturating_sub(1);
        self.last_call = Some(Instant::now());
        let bit = |kind: u32| 1 << kind.min(126);
        match call {
            _ if !succeeded => {}
            ClientCall::Subscribe => self.is_subscribed = true,
            ClientCall::Unsubscribe => self.is_subscribed = false,
            ClientCall::Begin => {
                self.has_session = true;
                self.were_seen_to_begin = true;
            }
            ClientCall::SetClock(clock) => self.clock = ClockSource::Client(clock),
            ClientCall::Enable(kind) => {
                self.kinds |= bit(kind);
                self.has_session = true;
            }
            ClientCall::Disable(kind) => self.kinds &= !(bit(kind) | UNSEEN_KINDS),
            ClientCall::Flush { is_forced: true } if self.kinds == 0 => self.has_session = false,
            ClientCall::Flush { .. } | ClientCall::Configure => {}
            ClientCall::Finalize => {
                self.is_subscribed = false;
                self.kinds = 0;
                self.has_session = false;
                self.clock = ClockSource::Own;
            }
            ClientCall::TakeForGood => self.is_taken_for_good = true,
        }
    }

    /// A client was tracing before we saw any call of its own.
    pub fn note_unseen_session(&mut self) {
        self.kinds |= UNSEEN_KINDS;
        self.has_session = true;
        self.clock = ClockSource::Unknown;
    }

    pub fn are_busy(&self) -> bool {
        self.calls_under_way > 0 || self.is_subscribed || self.has_session || self.is_taken_for_good
    }

    pub fn are_done(&self) -> bool {
        !self.are_busy() && self.last_call.is_none_or(|then| then.elapsed() > QUIET)
    }
}

/// Whether every other client is done with CUPTI.
pub fn are_done() -> bool {
    with_others(|others| others.are_done()) == Some(true)
}
