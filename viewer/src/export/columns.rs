//! One table of all events, as Parquet or as an Arrow stream.

use super::events::{Body, Event, in_batches};
use crate::Map;
use crate::analysis::Filter;
use crate::meter::Meter;
use crate::model::{Range, Site, Trace, Warning};
use arrow_array::builder::StringDictionaryBuilder;
use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, UInt32Array};
use arrow_schema::ArrowError;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use std::io::{self, Write};
use std::sync::Arc;

const ROW_GROUP_BYTES: usize = 64 << 20;

fn batch(trace: &Trace, events: &[Event]) -> Result<RecordBatch, ArrowError> {
    let (mut sites, mut places) = (Vec::<&Site>::new(), Map::default());
    let mut place = |site| {
        *places.entry(Arc::as_ptr(site)).or_insert_with(|| {
            sites.push(site);
            sites.len() as u32 - 1
        })
    };
    let of_event = UInt32Array::from_iter_values(events.iter().map(|event| place(&event.site)));
    // What a site says is worked out once, and then spread over its events.
    let spread = |array: &dyn arrow_array::Array| arrow_select::take::take(array, &of_event, None);
    let names = |name: &dyn Fn(&Site) -> Option<Arc<str>>| {
        let mut builder = StringDictionaryBuilder::<Int32Type>::new();
        builder.extend(sites.iter().map(|site| name(site)));
        spread(&builder.finish())
    };
    let numbers = |number: &dyn Fn(&Site) -> Option<u32>| {
        spread(&sites.iter().map(|site| number(site)).collect::<UInt32Array>())
    };
    let texts = |text: &dyn Fn(&Site) -> Option<String>| {
        spread(&sites.iter().map(|site| text(site)).collect::<StringArray>())
    };
    fn times(events: &[Event], time: impl Fn(&Event) -> Option<u64>) -> ArrayRef {
        Arc::new(events.iter().map(|event| Some(time(event)? as i64)).collect::<Int64Array>())
    }
    let range =
        |event: &Event| if let Body::Range(range) = event.body { Some(range) } else { None };
    let end = |event: &Event| {
        (matches!(event.body, Body::Operation(_)) || range(event)?.is_finished())
            .then(|| event.end_ns())
    };
    let thread = |event: &Event| {
        if let Body::Operation(operation) = event.body {
            Some(operation.launch()?.thread)
        } else {
            Some(event.site.thread)
        }
    };
    let value = |event: &Event| {
        event.number().or_else(|| event.site.data()?.number()).map(|number| number.as_f64())
    };
    let metrics = |site: &Site| {
        let values =
            site.measurement()?.values().map(|(metric, value)| (metric.name.clone(), value.into()));
        Some(serde_json::Value::Object(values.collect()).to_string())
    };
    let columns: [(_, ArrayRef); _] = [
        (
            "kind",
            names(&|site| {
                Some(if site.style.is_range() { "range" } else { site.style.name() }.into())
            })?,
        ),
        ("name", names(&|site| Some(site.name.clone()))?),
        ("domain", names(&|site| Some(trace.domain_name(site.domain).clone()))?),
        ("style", names(&|site| site.style.is_range().then(|| site.style.name().into()))?),
        ("start_ns", times(events, |event| Some(event.start_ns()))),
        ("end_ns", times(events, end)),
        ("duration_ns", times(events, |event| Some(end(event)? - event.start_ns()))),
        (
            "self_ns",
            times(events, |event| {
                range(event).filter(Range::is_finished).map(|range| range.self_ns())
            }),
        ),
        (
            "depth",
            Arc::new(events.iter().map(|event| Some(range(event)?.depth)).collect::<UInt32Array>()),
        ),
        ("host", names(&|site| Some(trace.process_of(site.thread).host.as_str().into()))?),
        ("rank", numbers(&|site| trace.process_of(site.thread).rank)?),
        ("pid", numbers(&|site| Some(trace.process_of(site.thread).pid))?),
        (
            "tid",
            Arc::new(
                events
                    .iter()
                    .map(|event| trace.threads[thread(event)?].known_tid())
                    .collect::<UInt32Array>(),
            ),
        ),
        ("thread", names(&|site| trace.threads[site.thread].name.clone())?),
        (
            "category",
            names(&|site| {
                site.category_name.clone().or(site.category.map(|number| number.to_string().into()))
            })?,
        ),
        ("color", numbers(&|site| site.color)?),
        ("value", Arc::new(events.iter().map(value).collect::<Float64Array>())),
        ("payload", texts(&|site| serde_json::to_string(site.data()?).ok())?),
        ("metrics", texts(&metrics)?),
        ("device", numbers(&|site| Some(trace.gpus().devices[site.gpu()?.device].index))?),
        ("stream", numbers(&|site| Some(site.gpu()?.stream))?),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
}

/// Both return the trace's warnings.
pub fn write_parquet(
    out: std::fs::File,
    trace: &Trace,
    filter: &Filter,
    meter: &dyn Meter,
) -> anyhow::Result<Vec<Warning>> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(out, batch(trace, &[])?.schema(), Some(properties))?;
    let warnings = in_batches(trace, filter, meter, |events, _| {
        writer.write(&batch(trace, events)?)?;
        if writer.memory_size() > ROW_GROUP_BYTES { writer.flush() } else { Ok(()) }
    })?;
    writer.close()?;
    Ok(warnings)
}

pub fn write_arrow(
    out: &mut dyn Write,
    trace: &Trace,
    filter: &Filter,
    meter: &dyn Meter,
) -> io::Result<Vec<Warning>> {
    let write = || {
        let mut writer =
            arrow_ipc::writer::StreamWriter::try_new(out, &batch(trace, &[])?.schema())?;
        let warnings = in_batches(trace, filter, meter, |events, _| {
            if events.is_empty() { Ok(()) } else { writer.write(&batch(trace, events)?) }
        })?;
        writer.finish().map(|()| warnings)
    };
    write().map_err(|error| {
        if let ArrowError::IoError(_, error) = error { error } else { io::Error::other(error) }
    })
}
