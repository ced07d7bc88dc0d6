//! Turns a device's readings into counters, and into the spans in which it was throttled.

use crate::model::layout::Layout;
use crate::model::tables::{Point, Series};
use crate::model::{EventKind, Gauge, Range, Site};
use nvtx_protocol::gpu::{READINGS, THROTTLE_REASONS, Telemetry};
use nvtx_protocol::site::Payload;

/// `readings` are one device's, in order of time.
pub fn lay_out(readings: &[Telemetry], device: usize, layout: &mut Layout) {
    let clock = &layout.process.clock;
    let (tables, timed) =
        (&mut *layout.tables, || readings.iter().map(|reading| (clock.ns(reading.ticks), reading)));
    let (thread, index) = (tables.gpus.devices[device].thread, readings[0].device);
    for (column, (name, unit)) in READINGS.into_iter().enumerate() {
        let values = || {
            timed()
                .map(move |(time, reading)| (time, reading.values.get(column).copied().flatten()))
        };
        if unit == "J" {
            tables.gpus.devices[device].energy =
                values().filter_map(|(time, joules)| Some((time, joules?))).collect();
        } else if values().any(|(_, value)| value.is_some()) {
            let gauge = Gauge {
                unit: unit.into(),
                max: (unit == "percent").then_some(100.0),
                ..Gauge::default()
            };
            let mut series = Series::new(
                Site::plain(thread, EventKind::Counter, format!("GPU {index} {name}").into()),
                gauge,
            );
            series.samples = values()
                .map(|(time_ns, value)| Point::new(time_ns, value.map(Payload::Float)))
                .collect();
            tables.series.push(series);
        }
    }
    // A change happened somewhere between two readings, so a span ends halfway.
    let reasons = |reading: &Telemetry| {
        THROTTLE_REASONS
            .iter()
            .map(|(bit, _)| reading.throttle_reasons.unwrap_or(0) & bit)
            .sum::<u64>()
    };
    let edge = |at: usize| {
        clock
            .ns(readings[at.saturating_sub(1)].ticks)
            .midpoint(clock.ns(readings[at.min(readings.len() - 1)].ticks))
    };
    let mut at = 0;
    for run in readings.chunk_by(|a, b| reasons(a) == reasons(b)) {
        let (start_ns, end_ns) = (edge(at), edge(at + run.len()));
        at += run.len();
        let names: Vec<_> = THROTTLE_REASONS
            .iter()
            .filter(|(bit, _)| reasons(&run[0]) & bit != 0)
            .map(|(_, name)| *name)
            .collect();
        if !names.is_empty() {
            let site = tables.add_site(Site {
                color: Some(0xffff_6b5e),
                ..Site::plain(thread, EventKind::Throttle, names.join(", ").into())
            });
            tables.add_span(
                site,
                Range { start_ns, end_ns, end_thread: Some(thread), ..Range::default() },
                None,
            );
            tables.gpus.devices[device].throttled.push((start_ns, end_ns));
        }
    }
    tables.gpus.devices[device].reports_throttling =
        readings.iter().any(|reading| reading.throttle_reasons.is_some());
}
