//! Metrics in words, in a table and in JSON.

use super::table::{Column, Table};
use crate::text;
use nvtx_analysis::stats::{
    KernelMetrics, MetricSummary, MetricValue, Metrics, Roofline, Row, kernel_values, metric_values,
};
use nvtx_protocol::measured::CPU_PREFIX;
use nvtx_trace::model::{Measurement, Method, Range};
use serde_json::{Map, Value, json};

const NAME_COLUMNS: usize = 50;
const KERNELS_IN_DETAILS: usize = 5;

pub(super) fn table(rows: &[Row]) -> Table {
    type Line<'a> = (&'a Row, &'a Metrics, &'a MetricSummary);
    let lines = rows.iter().filter_map(|row| Some((row, row.metrics.as_deref()?))).flat_map(
        |(row, metrics)| metrics.summaries.iter().map(move |metric| (row, metrics, metric)),
    );
    let value = |heading, value: fn(&MetricSummary) -> Option<f64>| {
        Column::number(heading, move |(.., metric): &Line| {
            Some(text::quantity(value(metric)?, &metric.unit))
        })
    };
    Table::new(
        lines,
        &[
            value("total", |metric| metric.total),
            value("mean", |metric| metric.mean),
            value("min", |metric| metric.min),
            value("max", |metric| metric.max),
            Column::number("per second", |(.., metric): &Line| {
                Some(rate(metric.per_second?, &metric.unit))
            }),
            Column::count("count", |(.., metric): &Line| Some(metric.count)),
            Column::text("range", |(row, ..): &Line| range_name(&row.name, &row.domain)),
            Column::text("metric", |(_, metrics, metric): &Line| {
                format!("{}{}", metric.name, remark(metrics, metric))
            }),
        ],
    )
}

/// Each kernel's own values, where they were taken.
pub(super) fn kernel_table(rows: &[Row]) -> Table {
    type Line<'a> = (&'a Row, String, &'a MetricSummary);
    let lines = rows.iter().filter_map(|row| Some((row, &row.metrics.as_ref()?.kernels))).flat_map(
        |(row, kernels)| {
            let names = text::kernel_names(
                &Vec::from_iter(kernels.iter().map(|kernel| &*kernel.name)),
                NAME_COLUMNS,
            );
            kernels.iter().zip(names).flat_map(move |(kernel, name)| {
                kernel.metrics.summaries.iter().map(move |metric| (row, name.clone(), metric))
            })
        },
    );
    let value = |heading, value: fn(&MetricSummary) -> Option<f64>| {
        Column::number(heading, move |(.., metric): &Line| {
            Some(text::quantity(value(metric)?, &metric.unit))
        })
    };
    Table::new(
        lines,
        &[
            value("total", |metric| metric.total),
            value("mean", |metric| metric.mean),
            Column::number("per second", |(.., metric): &Line| {
                rate(metric.per_second?, &metric.unit).into()
            }),
            Column::count("count", |(.., metric): &Line| Some(metric.count)),
            Column::text("range", |(row, ..): &Line| range_name(&row.name, &row.domain)),
            Column::text("kernel", |(_, name, _): &Line| name.clone()),
            Column::text("metric", |(.., metric): &Line| metric.name.clone()),
        ],
    )
}

pub(super) fn roofline_table(rows: &[Row]) -> Table {
    let points = Roofline::of(rows).map(|roofline| roofline.points).unwrap_or_default();
    let kernels =
        Vec::from_iter(points.iter().map(|point| point.kernel.as_deref().unwrap_or("(all)")));
    type Line<'a> = Column<'a, (&'a nvtx_analysis::stats::RooflinePoint, String)>;
    Table::new(
        points.iter().zip(text::kernel_names(&kernels, NAME_COLUMNS)),
        &[
            Line::number("intensity", |(point, _)| {
                Some(text::quantity(point.flop_per_byte, "flop/byte"))
            }),
            Line::number("rate", |(point, _)| Some(rate(point.flop_per_second, "flop"))),
            Line::number("of limit", |(point, _)| {
                Some(format!("{:.0}%", 100.0 * point.share_of_limit?))
            }),
            Line::text("limit", |(point, _)| match (point.bound, &point.roof) {
                (Some("compute"), Some(roof)) => format!("compute ({roof})"),
                (bound, _) => bound.unwrap_or_default().into(),
            }),
            Line::text("range", |(point, _)| range_name(&point.range, &point.domain)),
            Line::text("kernel on the roofline", |(_, name)| name.clone()),
        ],
    )
}

fn range_name(name: &str, domain: &str) -> String {
    text::shortened(&text::qualified(name, domain), NAME_COLUMNS).into()
}

fn rate(per_second: f64, unit: &str) -> String {
    text::quantity(per_second, &format!("{unit}/second"))
}

fn remark(metrics: &Metrics, metric: &MetricSummary) -> String {
    let is_gpus = !metric.is_derived && !metric.name.starts_with(CPU_PREFIX);
    let had = |method| is_gpus && metrics.methods.contains_key(method);
    let remarks = [
        metric.is_derived.then(|| "derived".into()),
        had("spread").then(|| "passes over instances".into()),
        had("kernel_replay").then(|| "kernel replay".into()),
        (had("incomplete") && metric.count == 0).then(|| "incomplete".into()),
        (had("waiting") && metric.count == 0).then(|| "waited for its turn".into()),
        (metric.missing > 0).then(|| format!("{} missing", text::count(metric.missing))),
    ];
    let remarks: Vec<String> = remarks.into_iter().flatten().collect();
    if remarks.is_empty() { String::new() } else { format!(" ({})", remarks.join(", ")) }
}

/// The fields that a measured row of `stats` gains.
pub(super) fn fields(metrics: &Metrics) -> Value {
    let by_name = |metrics: &Metrics, is_derived| {
        let chosen = metrics.summaries.iter().filter(|metric| metric.is_derived == is_derived);
        chosen.map(|metric| (metric.name.clone(), json!(metric))).collect::<Map<_, _>>()
    };
    let kernel = |KernelMetrics { name, count, total_ns, metrics }: &KernelMetrics| {
        json!({
            "name": name,
            "count": count,
            "total_ns": total_ns,
            "metrics": by_name(metrics, false),
            "derived": by_name(metrics, true),
        })
    };
    json!({
        "metrics": by_name(metrics, false),
        "derived": by_name(metrics, true),
        "methods": metrics.methods,
        "measuring_ns": metrics.measuring_ns,
        "kernel_metrics": Value::from_iter(metrics.kernels.iter().map(kernel)),
    })
}

fn line(metric: &MetricValue) -> [String; 2] {
    let value = metric.value.map_or("no value".into(), |value| text::quantity(value, metric.unit));
    let rate =
        metric.per_second().map(|per_second| format!("  ({})", rate(per_second, metric.unit)));
    [metric.name.into(), value + &rate.unwrap_or_default()]
}

/// For the page's details panel: the titles and lines of a range's longest measured kernels.
pub fn kernel_details(measurement: &Measurement) -> Vec<(String, Vec<[String; 2]>)> {
    let mut longest = Vec::from_iter(measurement.kernels.iter().zip(1..));
    longest.sort_by(|(a, _), (b, _)| {
        b.duration_ns.unwrap_or(0.0).total_cmp(&a.duration_ns.unwrap_or(0.0))
    });
    longest.truncate(KERNELS_IN_DETAILS);
    let names = text::kernel_names(
        &Vec::from_iter(longest.iter().map(|(kernel, _)| &*kernel.name)),
        NAME_COLUMNS,
    );
    let section = |((kernel, place), name): ((_, usize), _)| {
        let title = format!("Kernel {place} of {}: {name}", measurement.kernels.len());
        (title, kernel_values(kernel).iter().map(line).collect())
    };
    longest.into_iter().zip(names).map(section).collect()
}

/// The lines that the page's details panel shows for one range, each a term and its text.
pub fn detail_lines(
    measurement: &Measurement,
    range: &Range,
    busy_ns: Option<u64>,
) -> Vec<[String; 2]> {
    let method = match measurement.method {
        Method::CpuOnly | Method::Unknown => None,
        Method::OnePass => Some("in one pass".into()),
        Method::Spread { pass, passes } if pass < passes => {
            Some(format!("pass {pass} of {passes}; the last has the values"))
        }
        Method::Spread { passes, .. } => {
            Some(format!("in {passes} passes, over this and earlier instances"))
        }
        Method::Incomplete { pass, passes } => {
            Some(format!("incomplete: pass {pass} of {passes}, and the instances ran out"))
        }
        Method::KernelReplay { kernels } => Some(format!(
            "by replaying {}, which lengthens the range",
            text::counted(kernels, "kernel", "kernels")
        )),
        Method::Waiting => Some("no: another range had the counters".into()),
    };
    let cost = ["Measuring took".into(), text::duration(measurement.overhead_ns(range) as f64)];
    let method = method.map(|words| ["GPU measured".into(), words]);
    metric_values(measurement, range, busy_ns)
        .iter()
        .map(line)
        .chain(method)
        .chain([cost])
        .collect()
}
