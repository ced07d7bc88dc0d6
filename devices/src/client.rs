//! Our hold on CUPTI. We let go of it while the program's own profiler uses it.

use crate::activity::Observer;
use crate::nvidia::{CuptiClock, DriverEvent, Libraries, Subscription};
use crate::other_clients::{self, with_others};
use crate::pm_sampler::{PmRequest, PmSample, PmSampler};
use crate::tracer::{FLUSH_MAY_CRASH, Tracer};
use crate::{Metric, MetricsError};
use std::sync::Arc;

pub struct Client {
    libraries: Arc<Libraries>,
    clock: Arc<CuptiClock>,
    listener: fn(DriverEvent),
    /// `None` while we have let go.
    subscription: Option<Subscription>,
    tracer: Option<Tracer>,
    samplers: Vec<PmSampler>,
}

/// Gets a device's number, the metrics that it samples, and its new samples.
pub type PmReceiver<'a> = &'a mut dyn FnMut(u32, &[Metric], &[PmSample]);

/// When we come to CUPTI.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    /// From inside the driver's start, so nothing has run on a GPU yet.
    WithDriver,
    Later,
}

/// Whether a client that began before we looked may be tracing. It need not have subscribed.
fn has_unseen_client(libraries: &Libraries, arrival: Arrival) -> bool {
    if !libraries.were_loaded_by_program() {
        return false;
    }
    if let Ok(count) = libraries.enabled_kinds() {
        return count > 0;
    }
    // Older versions tell only whether anyone has ever registered buffers: a flush fails until then.
    arrival == Arrival::Later
        && with_others(|others| others.were_seen_to_begin) == Some(false)
        && libraries.version().is_ok_and(|version| version != FLUSH_MAY_CRASH)
        && libraries.flush(false).is_ok()
}

impl Client {
    /// It starts without a hold if the program's own profiler came first.
    pub fn new(
        libraries: Arc<Libraries>,
        listener: fn(DriverEvent),
        arrival: Arrival,
    ) -> Result<Self, MetricsError> {
        let clock = Arc::new(CuptiClock::new(&libraries)?);
        let mut client = Self {
            libraries,
            clock,
            listener,
            subscription: None,
            tracer: None,
            samplers: Vec::new(),
        };
        if with_others(|others| others.are_busy()) == Some(false) {
            client.take_hold()?;
            if has_unseen_client(&client.libraries, arrival) {
                with_others(|others| others.note_unseen_session());
                client.let_go();
            }
        }
        Ok(client)
    }

    fn take_hold(&mut self) -> Result<(), MetricsError> {
        let source = with_others(|others| others.clock).ok_or(MetricsError::Stuck)?;
        self.subscription = Some(Subscription::new(&self.libraries, self.listener)?);
        self.clock.follow(source);
        Ok(())
    }

    pub fn has_hold(&self) -> bool {
        self.subscription.is_some()
    }

    /// Returns whether we had a hold. It goes on past errors, since the other client will.
    pub fn let_go(&mut self) -> bool {
        let Some(subscription) = self.subscription.take() else { return false };
        self.samplers.clear();
        let _ = self.tracer.as_mut().map(|tracer| tracer.leave(&subscription));
        let _ = subscription.end(&self.libraries);
        true
    }

    /// Returns whether we have a hold now.
    pub fn take_back(&mut self) -> Result<bool, MetricsError> {
        if !self.has_hold() && other_clients::are_done() {
            self.take_hold()?;
        }
        Ok(self.has_hold())
    }

    pub fn watch_launches(&mut self) -> Result<(), MetricsError> {
        self.subscription.as_mut().ok_or(MetricsError::Lent)?.watch_launches(&self.libraries)
    }

    pub fn observe(&mut self, observer: &'static dyn Observer) -> Result<(), MetricsError> {
        self.tracer = Some(Tracer::new(self.libraries.clone(), self.clock.clone(), observer)?);
        Ok(())
    }

    /// It does nothing unless something observes, and we have a hold.
    pub fn with_tracer(
        &mut self,
        work: impl FnOnce(&mut Tracer, &Subscription) -> Result<(), MetricsError>,
    ) -> Result<(), MetricsError> {
        let both = self.tracer.as_mut().zip(self.subscription.as_ref());
        both.map_or(Ok(()), |(tracer, subscription)| work(tracer, subscription))
    }

    /// Hands over what was sampled since the last call, and from now on samples only `devices`.
    pub fn sample(
        &mut self,
        request: &PmRequest,
        devices: &[u32],
        receive: PmReceiver,
    ) -> Result<(), MetricsError> {
        for sampler in &mut self.samplers {
            let mut samples = Vec::new();
            let outcome = sampler.collect(&self.clock, &mut samples);
            receive(sampler.device, &sampler.metrics, &samples);
            outcome?;
        }
        self.samplers.retain(|sampler| devices.contains(&sampler.device));
        for device in devices.iter().filter(|_| self.subscription.is_some()) {
            if !self.samplers.iter().any(|sampler| sampler.device == *device) {
                self.samplers.push(PmSampler::start(&self.libraries, *device, request)?);
            }
        }
        Ok(())
    }

    pub fn stop_sampling(&mut self) {
        self.samplers.clear();
    }
}
