//! Writes each kept series as a counter of its own, whatever group or heap it came from.

use super::super::tables::Point;
use super::super::{Gauge, Shape, Site, TrackGroupKind};
use super::names::Names;
use crate::spill::Table;
use nvtx_protocol::aux_events::{CounterValue, PayloadCopy, Sample};
use nvtx_protocol::definition::{Counter, Definition, Scale, Semantics};
use nvtx_protocol::headers::{counter_flag, entry_type, no_value, scope};
use nvtx_protocol::record::Record;
use nvtx_protocol::site::Payload;

fn scale(gauge: &Gauge) -> Scale {
    let shape = match gauge.shape {
        Shape::UntilNext => 0,
        Shape::SinceLast => counter_flag::SINCE_LAST,
        Shape::Linear => counter_flag::LINEAR,
        Shape::Point => counter_flag::POINT,
    };
    let flags = shape | if gauge.is_delta { counter_flag::DELTA } else { 0 };
    Scale { flags, unit: gauge.unit.clone(), factor: None, min: gauge.min, max: gauge.max }
}

fn value(point: Point) -> CounterValue {
    match point.payload() {
        None => CounterValue::None(no_value::UNAVAILABLE),
        Some(Payload::Signed(number)) => CounterValue::Int(number),
        Some(Payload::Float(number)) => CounterValue::Float(number),
        Some(Payload::Unsigned(number)) => {
            number.try_into().map(CounterValue::Int).unwrap_or_else(|_| {
                let bytes = number.to_le_bytes().to_vec().into();
                let kind = entry_type::UINT64 as i64;
                CounterValue::Data(vec![PayloadCopy { kind, bytes, address: None }])
            })
        }
    }
}

/// The records of a series. If it is a thread's, that thread must write them.
pub fn records<'a>(
    site: &Site,
    points: &'a Table<Point>,
    names: &mut Names<'a>,
) -> impl Iterator<Item = Record> + use<'a> {
    let trace = names.trace;
    let process = names.process;
    let group = &trace.track_groups[site.thread];
    let gauge = site.gauge().cloned().unwrap_or_default();
    let domain = names.domain(site.domain);
    let counter = Counter {
        name: trace.shown_name(&site.name).into(),
        description: trace.shown_name(&gauge.description).into(),
        kind: 0,
        scope: match group.kind {
            TrackGroupKind::Thread => scope::THREAD,
            _ => names.scope(domain, group.name.as_deref().unwrap_or_default()),
        },
        semantics: Semantics { scale: Some(Box::new(scale(&gauge))), ..Semantics::default() },
    };
    let counter = names.define(domain, Definition::Counter(counter));
    points.iter().map(move |point| {
        // The program may have given a time outside those of its calls.
        let ticks = point.time_ns.min(process.last_ns).max(process.origin_ns);
        let timestamp = (ticks != point.time_ns).then(|| process.monotonic_ns(point.time_ns));
        Record::Sample(Sample { ticks, counter, timestamp, value: value(point) })
    })
}
