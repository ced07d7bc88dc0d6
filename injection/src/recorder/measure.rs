//! Takes metrics around the measured ranges of one thread.
//!
//! The slow work happens before a range's start time and after its end time. The CPU's counters are
//! read between the two, so that they leave that work out.

use super::state::Recorder;
use super::thread_metrics::ThreadMetrics;
use crate::event::{Event, Message};
use crate::measuring::{NameMatch, WatchedRange};
use crate::{os, registry};
use nvtx_devices::MetricsError;
use nvtx_protocol::encode::EVENT_BYTES;
use nvtx_protocol::measured::Measured;
use nvtx_protocol::record::Record;
use nvtx_protocol::site::Kind;

const TOO_MANY_KERNELS: &str = "a range has too many kernels for the trace to hold the values of each; \
    choose smaller ranges";

/// The domain's name, which is empty for the default domain, and the range's.
pub(super) fn domain_and_name(domain: u32, message: Message) -> (String, String) {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    (
        text(registry::domain_name(domain).unwrap_or_default()),
        text(&message.text().unwrap_or_default()),
    )
}

impl Recorder {
    /// Call it before the range's start is written.
    pub(super) fn begin_measuring(
        &mut self,
        kind: Kind,
        event: &Event,
        name_match: NameMatch,
    ) -> WatchedRange {
        let began = self.clock.now();
        let Some(mut metrics) = self.metrics.take() else { return WatchedRange::default() };
        let (shared, own) = (
            metrics.shared,
            domain_and_name(registry::known_domain_id(event.domain), event.message),
        );
        let stack = || {
            let open =
                self.stack.ranges().iter().map(|range| self.sites.describe(range.owner.site));
            let open =
                open.map(|(attributes, message)| domain_and_name(attributes.domain, message));
            open.chain((kind == Kind::Push).then(|| own.clone())).collect()
        };
        shared.open(&name_match.members);
        let reasons = metrics.matcher.choose(shared, kind, &name_match, stack);
        let mut watched = WatchedRange { members: name_match.members, ..WatchedRange::default() };
        for record in reasons.iter().flatten().filter_map(|index| shared.mark_matched(*index)) {
            self.write_metadata(&record);
        }
        if reasons.is_some() && shared.samples_instance(&own.1, &own.0) {
            watched.began = Some(began);
            let (_, errors) = metrics.counters();
            if shared.set.gpu.is_some() {
                let report = &mut |error: &MetricsError| errors.push(error.clone());
                let key = shared.series_key(&own.1, &own.0);
                watched.gpu =
                    os::with_signals_blocked(|| shared.set.begin_on_gpu(key, report)).flatten();
            }
            errors.extend(watched.gpu.iter().filter_map(|begun| begun.as_ref().err().cloned()));
            self.report_errors(&mut metrics);
        }
        self.metrics = Some(metrics);
        watched
    }

    /// Call it after the range's start is written.
    pub(super) fn start_counting(&mut self, watched: &mut WatchedRange) {
        let metrics = self.metrics.as_mut().filter(|_| watched.began.is_some());
        watched.cpu = metrics.map(|metrics| metrics.counters().0.start());
    }

    /// Returns the time of the range's end, and the records to write just before that end. With
    /// `has_payloads` they may land in a new chunk, so they repeat the names of the metrics.
    pub(super) fn finish_measuring(
        &mut self,
        watched: WatchedRange,
        has_payloads: bool,
    ) -> (u64, Vec<u8>) {
        let Some(mut metrics) = self.metrics.take() else { return (self.clock.now(), Vec::new()) };
        let of_cpu = watched.cpu.map(|start| {
            let (counters, errors) = metrics.counters();
            counters.since(&start, &mut |error| errors.push(error.clone()))
        });
        let (now, mut records) = (self.clock.now(), Vec::new());
        metrics.shared.close(&watched.members);
        if let (Some(began), Some(values)) = (watched.began, of_cpu) {
            let mut measured = Measured { values, began, ..Measured::default() };
            let of_gpu = watched.gpu.and_then(|begun| metrics.finish_on_gpu(begun, &mut measured));
            self.report_errors(&mut metrics);
            let (description, is_new) = metrics.description(of_gpu.unwrap_or_default());
            measured.ended = self.clock.now();
            records = Record::Measured(measured.clone()).encoded();
            if records.len() > self.process.limits.payload_bytes && !measured.kernels.is_empty() {
                self.warn_once("metrics_unavailable", TOO_MANY_KERNELS.into());
                (measured.kernels, measured.kernel_names) = Default::default();
                records = Record::Measured(measured).encoded();
            }
            let fits = self.chunk.has_room(records.len() + EVENT_BYTES);
            if is_new || !fits || !self.definitions.has_metrics || has_payloads {
                records.splice(..0, description.iter().copied());
            }
            self.definitions.has_metrics |= fits;
        }
        self.metrics = Some(metrics);
        (now, records)
    }

    fn report_errors(&mut self, metrics: &mut ThreadMetrics) {
        for error in metrics.errors.drain(..).filter(|error| *error != MetricsError::Waiting) {
            self.warn_once("metrics_unavailable", format!("some metrics are missing: {error}"));
        }
    }
}
