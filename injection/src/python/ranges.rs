//! Writes the annotator's ranges, through the functions that NVTX's own calls reach.

use crate::entry::{self, AttributesCall, start_recording};
use crate::event::Message;
use crate::thread_state::{count, with_recorder};
use crate::validate;
use nvtx_headers::{DomainHandle, EventAttributes, RangeId, message_type, payload_type};
use std::cell::Cell;
use std::ffi::CStr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::LocalKey;

/// The handles of a range's domain and name.
#[derive(Clone, Copy, PartialEq)]
pub struct Label {
    domain: u32,
    name: u32,
}

/// When an event happened.
#[derive(Clone, Copy)]
pub enum Time {
    Now,
    /// At these ticks, or just after the thread's latest event if that came later.
    Earlier(u64),
}

impl Time {
    /// This instant, for an event that will be written later.
    pub fn noted() -> Self {
        Self::Earlier(with_recorder(0, |recorder| recorder.now()))
    }
}

fn attributes(message_type: i32, message: usize) -> EventAttributes {
    let size = size_of::<EventAttributes>() as u16;
    EventAttributes { version: 3, size, message_type, message, ..Default::default() }
}

impl Label {
    /// Starts the recording, as a first NVTX call would. `None` if the settings leave the range out.
    pub fn new(domain: &str, name: &str) -> Option<Self> {
        start_recording().filter(|filter| filter.wants_domain(domain))?;
        let domain = validate::create_domain(Message::Narrow(domain.as_bytes()), count);
        let name = validate::register_string(Message::Narrow(name.as_bytes()), count);
        (name != 0).then_some(Self { domain: domain as u32, name: name as u32 })
    }

    /// Above 1, and without the highest bit, since handles are large numbers of 31 bits.
    pub fn to_bits(self) -> u64 {
        u64::from(self.domain) << u32::BITS | u64::from(self.name)
    }

    pub fn from_bits(bits: u64) -> Self {
        Self { domain: (bits >> u32::BITS) as u32, name: bits as u32 }
    }

    fn domain(self) -> DomainHandle {
        self.domain as DomainHandle
    }

    fn attributes(self) -> EventAttributes {
        attributes(message_type::REGISTERED, self.name as usize)
    }

    fn with_payload(self, payload: u64) -> EventAttributes {
        EventAttributes { payload_type: payload_type::U64, payload, ..self.attributes() }
    }

    pub fn mark(self, payload: u64) {
        // SAFETY: a handle is checked, and never read through.
        unsafe { entry::domain_mark(self.domain(), &self.with_payload(payload)) }
    }

    pub fn push(self) {
        self.push_at(Time::Now, None);
    }

    pub fn push_at(self, time: Time, payload: Option<u64>) {
        let attributes = payload.map_or(self.attributes(), |payload| self.with_payload(payload));
        match time {
            // SAFETY: a handle is checked, and never read through.
            Time::Now => _ = unsafe { entry::domain_push(self.domain(), &attributes) },
            Time::Earlier(ticks) => {
                // SAFETY: as above.
                let call = unsafe { AttributesCall::new(self.domain(), &attributes) };
                with_recorder(0, |recorder| recorder.as_of(ticks, |recorder| recorder.push(call)));
            }
        }
    }

    /// Pushes a range of another name in this label's domain.
    pub fn push_named(self, name: &CStr) {
        let attributes = attributes(message_type::NARROW, name.as_ptr().expose_provenance());
        // SAFETY: the name is a C string.
        unsafe { entry::domain_push(self.domain(), &attributes) };
    }

    /// Pops the innermost range of this label's domain.
    pub fn pop(self) {
        self.pop_at(Time::Now);
    }

    pub fn pop_at(self, time: Time) {
        match time {
            Time::Now => entry::domain_pop(self.domain()),
            Time::Earlier(ticks) => with_recorder(0, |recorder| {
                recorder.as_of(ticks, |recorder| recorder.pop(self.domain()))
            }),
        };
    }

    pub fn start(self) -> RangeId {
        // SAFETY: a handle is checked, and never read through.
        unsafe { entry::domain_start(self.domain(), &self.attributes()) }
    }
}

pub fn end(range: RangeId) {
    entry::end(range);
}

/// A label that is made at its first use, so that a process which never uses it records nothing.
pub struct LazyLabel {
    domain: &'static str,
    name: &'static str,
    bits: AtomicU64,
}

const NOT_MADE: u64 = 0;
const LEFT_OUT: u64 = 1;

impl LazyLabel {
    pub const fn new(domain: &'static str, name: &'static str) -> Self {
        Self { domain, name, bits: AtomicU64::new(NOT_MADE) }
    }

    pub fn get(&self) -> Option<Label> {
        if self.bits.load(Relaxed) == NOT_MADE {
            let label = Label::new(self.domain, self.name);
            self.bits.store(label.map_or(LEFT_OUT, Label::to_bits), Relaxed);
        }
        let bits = self.bits.load(Relaxed);
        (bits != LEFT_OUT).then(|| Label::from_bits(bits))
    }

    /// Does `work` inside a range.
    pub fn around<T: Copy>(&self, work: impl FnOnce() -> T) -> T {
        let Some(label) = self.get() else { return work() };
        label.push();
        let result = work();
        label.pop();
        result
    }

    /// As [`Self::around`], but with no range if the thread is in one that shares `is_inside`.
    pub fn around_outermost<T: Copy>(
        &self,
        is_inside: &'static LocalKey<Cell<bool>>,
        work: impl FnOnce() -> T,
    ) -> T {
        if is_inside.replace(true) {
            return work();
        }
        let result = self.around(work);
        is_inside.set(false);
        result
    }
}
