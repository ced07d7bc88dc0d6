//! Switches the tracing of GPU work and of API calls on and off.

use crate::MetricsError;
use crate::activity::{HeldGraphs, Observer};
use crate::held_work::Scope;
use crate::nvidia::{Buffers, CuptiClock, Libraries, Subject, Subscription};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The first release of CUPTI 13.0. It may crash when flushed while the program launches.
pub const FLUSH_MAY_CRASH: u32 = 130_000;
/// Before this version, switching kernels off may deadlock with a launch.
const KERNELS_CAN_STOP: u32 = 130_001;
/// These versions time each CUDA event on the device, which makes streams wait for each other.
const EVENTS_DISTURB: std::ops::Range<u32> = 26..130_000;
/// From CUDA 12.4, a delay has its cause and the id of its call.
const DELAYS_TELL_CALL: u32 = 22;
/// How long the program may be kept waiting for the records of work under way.
const LONGEST_DRAIN: Duration = Duration::from_secs(2);
/// And for buffers that were forced out.
const LONGEST_DELIVERY: Duration = Duration::from_millis(200);

pub struct Tracer {
    libraries: Arc<Libraries>,
    clock: Arc<CuptiClock>,
    version: u32,
    observer: &'static dyn Observer,
    /// Set while CUPTI uses ours.
    buffers: Option<&'static Buffers>,
    recorded: Vec<Subject>,
    /// Whether migrations can be recorded. `None` until the program uses managed memory.
    has_migrations: Option<bool>,
    is_on: bool,
}

impl Tracer {
    pub fn new(
        libraries: Arc<Libraries>,
        clock: Arc<CuptiClock>,
        observer: &'static dyn Observer,
    ) -> Result<Self, MetricsError> {
        let (version, (buffers, recorded, has_migrations, is_on)) =
            (libraries.version()?, Default::default());
        Ok(Self { libraries, clock, version, observer, buffers, recorded, has_migrations, is_on })
    }

    fn record_only(&mut self, wanted: &[Subject]) -> Result<(), MetricsError> {
        for subject in [
            Subject::Kernels,
            Subject::Others,
            Subject::Events,
            Subject::Delays,
            Subject::Migrations,
        ] {
            let is_on = wanted.contains(&subject);
            if is_on != self.recorded.contains(&subject) {
                self.recorded.retain(|other| *other != subject);
                self.recorded.extend(is_on.then_some(subject));
                let switched = self.libraries.record(subject, is_on);
                // The work is worth having without the causes of slow calls.
                if subject != Subject::Delays {
                    switched?;
                }
            }
        }
        Ok(())
    }

    /// Work is recorded for longer than calls, so that no launch lacks its work.
    pub fn switch(&mut self, subscription: &Subscription, is_on: bool) -> Result<(), MetricsError> {
        if std::mem::replace(&mut self.is_on, is_on) == is_on {
            return Ok(());
        }
        if !is_on {
            subscription.trace_calls(&self.libraries, false)?;
            return self.record_only(if self.version < KERNELS_CAN_STOP {
                &[Subject::Kernels]
            } else {
                &[]
            });
        }
        if self.buffers.is_none() {
            self.buffers = Some(Buffers::register(&self.libraries, &self.clock, self.observer)?);
        }
        self.clock.timebase();
        let mut wanted = vec![Subject::Kernels, Subject::Others];
        wanted.extend((!EVENTS_DISTURB.contains(&self.version)).then_some(Subject::Events));
        wanted.extend((self.version >= DELAYS_TELL_CALL).then_some(Subject::Delays));
        wanted.extend((self.has_migrations == Some(true)).then_some(Subject::Migrations));
        self.record_only(&wanted)?;
        subscription.trace_calls(&self.libraries, true)
    }

    /// Only a program that uses managed memory bears the cost. Many machines cannot report it.
    pub fn expect_migrations(&mut self) {
        if self.has_migrations.is_none() {
            let switch = |is_on| self.libraries.record(Subject::Migrations, is_on);
            let can = self.libraries.configure_migrations().and_then(|()| switch(true)).is_ok();
            self.has_migrations = Some(can && (self.is_on || switch(false).is_ok()));
            self.recorded.extend((can && self.is_on).then_some(Subject::Migrations));
        }
    }

    fn lent_buffers(&self) -> Option<&'static Buffers> {
        self.buffers.filter(|buffers| !buffers.are_all_back())
    }

    /// Has CUPTI deliver what has finished.
    pub fn poll(&self) -> Result<(), MetricsError> {
        self.clock.timebase();
        let Some(buffers) = self.buffers.filter(|_| self.version != FLUSH_MAY_CRASH) else {
            return Ok(());
        };
        if !buffers.are_all_back() {
            self.libraries.flush(false)?;
        }
        buffers.report_held();
        Ok(())
    }

    /// Waits a little for the work under way in `scope`, so that its records have their times.
    pub fn drain(&self, scope: Scope) -> Result<(), MetricsError> {
        let began = Instant::now();
        while let Some(buffers) = self.lent_buffers() {
            // The flush comes second, so that it delivers what was seen to have ended.
            let has_ended = !buffers.has_unfinished(scope);
            self.libraries.flush(false)?;
            if has_ended || buffers.are_all_back() || began.elapsed() > LONGEST_DRAIN {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// Takes back all buffers, and leaves CUPTI as it was found.
    pub fn leave(&mut self, subscription: &Subscription) -> Result<(), MetricsError> {
        let stopped = self.switch(subscription, false).and_then(|()| self.record_only(&[]));
        let drained = self.drain(Scope::All);
        self.has_migrations = None;
        let Some(buffers) = self.buffers.take() else { return stopped };
        let flushed = drained.and_then(|()| self.flush_by_force(buffers));
        buffers.report_graphs(HeldGraphs::default());
        stopped.and(flushed)
    }

    /// CUPTI may hand a buffer over on a thread of its own, shortly after the flush has returned.
    fn flush_by_force(&self, buffers: &Buffers) -> Result<(), MetricsError> {
        self.libraries.flush(true)?;
        let began = Instant::now();
        while !buffers.are_all_back() && began.elapsed() < LONGEST_DELIVERY {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// At exit. Work that is still running is delivered without times.
    pub fn close(&self) -> Result<(), MetricsError> {
        let Some(buffers) = self.buffers else { return Ok(()) };
        self.libraries.flush(false)?;
        buffers.begin_closing();
        self.flush_by_force(buffers)
    }
}
