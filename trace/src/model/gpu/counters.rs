//! Turns a device's allocations, and the samples of its hardware counters, into counters.

use crate::model::layout::Layout;
use crate::model::tables::{Point, Series};
use crate::model::{EventKind, Gauge, Shape, Site};
use crate::spill::Table;
use nvtx_protocol::gpu::{Allocation, MEMORY_KINDS, PmSamples};
use nvtx_protocol::site::Payload;
use std::collections::BTreeMap;

fn add_series(layout: &mut Layout, device: usize, name: &str, gauge: Gauge, samples: Table<Point>) {
    let device = &layout.tables.gpus.devices[device];
    let site = Site::plain(
        device.thread,
        EventKind::Counter,
        format!("GPU {} {name}", device.index).into(),
    );
    layout.tables.series.push(Series { samples, ..Series::new(site, gauge) });
}

/// `all` are one device's, in order of time. The sums count from the start of the recording.
pub fn lay_out_allocations(all: &[Allocation], device: usize, layout: &mut Layout) {
    let mut sums = BTreeMap::<&str, (i64, Table<Point>)>::new();
    for &Allocation { ticks, kind, bytes, .. } in all {
        let name = match MEMORY_KINDS.get(usize::from(kind)).copied().unwrap_or_default() {
            "device" | "array" | "device static" => "allocated",
            "managed" | "managed static" => "managed memory",
            "pinned" => "pinned host memory",
            _ => continue,
        };
        let (sum, samples) = sums.entry(name).or_default();
        *sum = sum.saturating_add(bytes);
        samples.push(Point::new(layout.process.clock.ns(ticks), Some(Payload::Float(*sum as f64))));
    }
    for (name, (_, samples)) in sums {
        add_series(
            layout,
            device,
            name,
            Gauge { unit: "byte".into(), ..Gauge::default() },
            samples,
        );
    }
}

/// `all` are one device's, in order of time.
pub fn lay_out_pm_samples(all: &[PmSamples], device: usize, layout: &mut Layout) {
    let (clock, mut series) =
        (&layout.process.clock, indexmap::IndexMap::<_, (u64, Table<Point>)>::new());
    for PmSamples { metrics, samples, .. } in all {
        for (column, metric) in metrics.iter().enumerate() {
            let (until, marks) = series.entry((&metric.name, &metric.unit)).or_default();
            for sample in samples {
                // A value holds since the mark before it, so a pause needs a mark without one.
                if sample.start > until.saturating_add(sample.length) {
                    marks.push(Point::new(clock.ns(sample.start), None));
                }
                *until = sample.start.saturating_add(sample.length).max(*until);
                let value = sample.values.get(column).filter(|value| value.is_finite());
                marks.push(Point::new(
                    clock.ns(*until),
                    value.map(|value| Payload::Float((*value).into())),
                ));
            }
        }
    }
    for ((name, unit), (_, samples)) in series {
        let max = (unit == "percent").then_some(100.0);
        let gauge = Gauge {
            unit: unit.clone(),
            description: name.clone(),
            max,
            shape: Shape::SinceLast,
            ..Gauge::default()
        };
        add_series(layout, device, plain_name(name), gauge, samples);
    }
}

/// What people call the metrics that are sampled by default.
fn plain_name(metric: &str) -> &str {
    match metric.trim_end_matches(".avg.pct_of_peak_sustained_elapsed") {
        "sm__cycles_active" => "SMs active",
        "sm__inst_executed_realtime" => "instructions issued",
        "sm__pipe_tensor_cycles_active_realtime" => "tensor cores active",
        "sm__warps_active_realtime" => "warps active",
        "dramc__read_throughput" | "dram__read_throughput" => "memory reads",
        "dramc__write_throughput" | "dram__write_throughput" => "memory writes",
        "pcie__read_bytes.sum.per_second" => "PCIe reads",
        "pcie__write_bytes.sum.per_second" => "PCIe writes",
        _ => metric,
    }
}
