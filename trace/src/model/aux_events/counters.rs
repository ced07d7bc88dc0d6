//! Counter samples. Each number in a group's sample is a series of its own.

use super::clocks::Origin;
use super::timestamps::TimestampConverter;
use crate::index::{Definitions, SampleLog, SampleRow};
use crate::model::layout::Layout;
use crate::model::tables::{Point, Series};
use crate::model::{EventKind, Gauge, Shape, Site, TrackGroupKind};
use crate::spill::Table;
use nvtx_protocol::aux_events::{CounterValue, Sample};
use nvtx_protocol::definition::{Counter, Defined, Definition, Entry, Scale, Space};
use nvtx_protocol::headers::*;
use nvtx_protocol::payload::{Stamp, Value};
use nvtx_protocol::site::Payload;
use std::collections::BTreeMap;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The most series in one counter group. An array in a sample could otherwise make a million
/// tracks.
const MOST_MEMBERS: usize = 1024;

pub struct DecodedSample<'a> {
    domain: u32,
    counter: &'a Counter,
    /// The program's own timestamp, and where it was given.
    pub stamp: Option<(Origin, Stamp)>,
    /// The error is NVTX's reason for a sample without a value.
    value: Result<Value, u8>,
    is_partial: bool,
}

pub fn read<'a>(
    definitions: &'a Definitions,
    (thread, Sample { ticks, counter: number, timestamp: time, value: reading }): &(u32, Sample),
) -> Option<DecodedSample<'a>> {
    let Defined { domain, what: Definition::Counter(counter), .. } =
        definitions.numbered(*number)?
    else {
        return None;
    };
    let (value, inside, is_partial) = match reading {
        CounterValue::Int(value) => (Ok(Value::Integer((*value).into())), None, false),
        CounterValue::Float(value) => (Ok(Value::Float(*value)), None, false),
        CounterValue::None(reason) => (Err(*reason), None, false),
        CounterValue::Data(copies) => {
            let found = definitions.decode(*domain, copies, None);
            (Ok(found.value.unwrap_or_default()), found.instant, found.is_partial)
        }
    };
    let stamp = time.map(|time| Stamp { clock: 0, time }).or(inside).map(|stamp| {
        let clock = if stamp.clock == 0 { counter.semantics.clock } else { stamp.clock };
        let origin =
            Origin { domain: *domain, scope: counter.scope, thread: *thread, ticks: *ticks };
        (origin, Stamp { clock, ..stamp })
    });
    Some(DecodedSample { domain: *domain, counter, stamp, value, is_partial })
}

fn numbers(path: String, value: &Value, each: &mut dyn FnMut(String, Payload)) {
    match value {
        Value::Fields(fields) => {
            fields.iter().for_each(|(name, value)| numbers(format!("{path}.{name}"), value, each))
        }
        Value::List(items) => (0..MOST_MEMBERS)
            .zip(items)
            .for_each(|(index, item)| numbers(format!("{path}[{index}]"), item, each)),
        other => other.number().into_iter().for_each(|number| each(path.clone(), number)),
    }
}

/// Each number in a sample, with the suffix for its series' name, and its schema entry if it is in
/// a group.
fn members<'a>(value: &Value, entries: &'a [Entry]) -> Vec<(String, Payload, Option<&'a Entry>)> {
    let (mut found, is_marked) =
        (Vec::new(), |entry: &Entry| entry.flags & ENTRY_ROLE_MASK == entry_flag::COUNTER);
    let Value::Fields(fields) = value else {
        numbers(String::new(), value, &mut |path, number| {
            found.push((path, number, entries.first()))
        });
        return found;
    };
    let has_marks = entries.iter().any(is_marked);
    let is_counted = |entry: &Entry| {
        is_marked(entry)
            || !has_marks
                && entry.flags & entry_flag::TIMESTAMP == 0
                && !(entry_type::PID_UINT32..=entry_type::TID_UINT64).contains(&entry.kind)
    };
    for (name, value) in fields {
        let entry = entries.iter().find(|entry| entry.name == *name);
        if entry.is_none_or(is_counted) {
            numbers(format!(".{name}"), value, &mut |path, number| {
                found.push((path, number, entry))
            });
        }
    }
    found
}

/// The largest value of an integer type, which stands for 1 in a normalised counter.
fn full_scale(kind: u64) -> Option<f64> {
    use entry_type::*;
    Some(match kind {
        CHAR | INT8 => i8::MAX.into(),
        UCHAR | UINT8 => u8::MAX.into(),
        SHORT | INT16 => i16::MAX.into(),
        USHORT | UINT16 => u16::MAX.into(),
        INT | INT32 => i32::MAX.into(),
        UINT | UINT32 => u32::MAX.into(),
        LONG | LONGLONG | INT64 => i64::MAX as f64,
        ULONG | ULONGLONG | UINT64 => u64::MAX as f64,
        _ => return None,
    })
}

fn gauge(scale: &Scale, description: &str) -> Gauge {
    let scaled = |limit: Option<f64>| limit.map(|limit| limit * scale.factor.unwrap_or(1.0));
    Gauge {
        unit: scale.unit.clone(),
        description: description.into(),
        min: scaled(scale.min),
        max: scaled(scale.max),
        is_delta: scale.flags & COUNTER_VALUE_MASK == counter_flag::DELTA,
        shape: match scale.flags & COUNTER_INTERPOLATION_MASK {
            counter_flag::SINCE_LAST => Shape::SinceLast,
            counter_flag::POINT => Shape::Point,
            counter_flag::LINEAR => Shape::Linear,
            _ => Shape::UntilNext,
        },
    }
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Timed {
    time_ns: u64,
    row: SampleRow,
}

pub fn lay_out(mut log: SampleLog, converter: &TimestampConverter, layout: &mut Layout) {
    let (process, plain) = (layout.process, Scale::default());
    let definitions = &process.definitions;
    let timed = std::mem::take(&mut log.rows).into_rows().filter_map(|row| {
        let given = log.sample(row);
        let time_ns = match read(definitions, &given).and_then(|read| read.stamp) {
            Some((origin, stamp)) => layout.time(converter, origin, stamp)?,
            None => process.clock.ns(given.1.ticks),
        };
        Some(Timed { time_ns, row })
    });
    let timed = Table::sorted(timed, |one| one.time_ns);

    let mut counters: BTreeMap<(u32, Option<u32>), BTreeMap<String, Series>> = BTreeMap::new();
    for Timed { time_ns, row } in timed.into_rows() {
        let given @ (number, sample) = &log.sample(row);
        let Some(DecodedSample { domain, counter, value, is_partial, .. }) =
            read(definitions, given)
        else {
            continue;
        };
        layout.stats.undecoded += u64::from(is_partial);
        let own_thread = (counter.scope == scope::THREAD).then_some(*number);
        let group = counters.entry((sample.counter, own_thread)).or_default();
        let entries = match definitions.find(domain, Space::Type, counter.kind) {
            Some(Definition::Schema(schema)) => &schema.entries[..],
            _ => &[],
        };
        let mut series = |path: &str, scale: &Scale| {
            let thread = match own_thread {
                Some(number) => layout.thread(number),
                None => layout.track_group(
                    TrackGroupKind::Scope,
                    0,
                    &definitions.scope_name(domain, counter.scope).unwrap_or("counters".into()),
                ),
            };
            let site = Site {
                domain: process.domain(domain),
                ..Site::plain(thread, EventKind::Counter, format!("{}{path}", counter.name).into())
            };
            Series::new(site, gauge(scale, &counter.description))
        };
        let own_scale = counter.semantics.scale.as_deref().unwrap_or(&plain);
        match value {
            Ok(value) => {
                for (path, number, entry) in members(&value, entries) {
                    let scale = entry
                        .and_then(|entry| entry.semantics.scale.as_deref())
                        .unwrap_or(own_scale);
                    let number = match full_scale(entry.map_or(counter.kind, |entry| entry.kind)) {
                        Some(full) if scale.flags & counter_flag::NORMALIZE != 0 => {
                            Payload::Float((number.as_f64() / full).max(-1.0))
                        }
                        _ => number,
                    };
                    let payload = Some(
                        scale
                            .factor
                            .map_or(number, |factor| Payload::Float(number.as_f64() * factor)),
                    );
                    if group.len() < MOST_MEMBERS || group.contains_key(&path) {
                        group
                            .entry(path)
                            .or_insert_with_key(|path| series(path, scale))
                            .samples
                            .push(Point::new(time_ns, payload));
                    }
                }
            }
            Err(reason) => {
                if group.is_empty() && entries.len() <= 1 {
                    group.insert(String::new(), series("", own_scale));
                }
                for series in group.values_mut() {
                    let is_delta = series.site.gauge().is_some_and(|gauge| gauge.is_delta);
                    let payload = match reason {
                        no_value::UNCHANGED if !is_delta => {
                            series.samples.last().and_then(|last| last.payload())
                        }
                        no_value::ZERO | no_value::UNCHANGED => Some(Payload::Unsigned(0)),
                        _ => None,
                    };
                    series.samples.push(Point::new(time_ns, payload));
                }
            }
        }
    }
    layout.tables.series.extend(counters.into_values().flat_map(BTreeMap::into_values));
}
