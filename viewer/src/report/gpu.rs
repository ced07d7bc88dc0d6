//! GPU work and device state in tables.

use super::table::{Column, Table};
use crate::text;
use nvtx_analysis::gpu::{CollectiveRow, CopyRow, DeviceRow, Gap, GpuSummary, GpuUse};
use nvtx_analysis::stats::{DurationSummary, Row};
use nvtx_trace::model::UnfinishedKernel;
use std::cmp::Reverse;

const GAPS_SHOWN: usize = 10;

fn energy(joules: f64) -> String {
    text::quantity(joules, "J")
}

/// The ranges that used a GPU, the most first.
pub(super) fn users(rows: &[Row]) -> Vec<(&Row, &GpuUse)> {
    let mut users: Vec<_> =
        rows.iter().filter_map(|row| Some((row, row.gpu.as_deref()?))).collect();
    users.retain(|(_, used)| {
        used.gpu_operations > Some(0) || used.throttled > Some(0) || used.energy_j.is_some()
    });
    users.sort_by_key(|(_, used)| Reverse(used.gpu_ns));
    users
}

pub(super) fn range_table(rows: Vec<(&Row, &GpuUse)>, name_columns: usize) -> Table {
    type Range<'a> = Column<'a, (&'a Row, &'a GpuUse)>;
    Table::new(
        rows,
        &[
            Range::time("GPU time", |(_, used)| Some(used.gpu_ns? as f64)),
            Range::time("projected", |(_, used)| Some(used.projected_ns? as f64)),
            Range::count("kernels", |(_, used)| used.kernels),
            Range::number("mean energy", |(_, used)| {
                Some(energy(used.energy_j? / used.energy_count? as f64))
            }),
            Range::number("throttled", |(row, used)| {
                Some(format!(
                    "{} of {}",
                    text::count(used.throttled?),
                    text::count(row.summary?.count)
                ))
            }),
            Range::text("range on the GPU", |(row, _)| {
                text::elided(&text::qualified(&row.name, &row.domain), name_columns).into()
            }),
        ],
    )
    .without_empty_columns()
}

/// `rows` are GPU operations, API calls or waits.
pub(super) fn operation_table(rows: &[Row], heading: &'static str, name_columns: usize) -> Table {
    type Operation<'a> = Column<'a, (DurationSummary, String)>;
    let names =
        text::kernel_names(&Vec::from_iter(rows.iter().map(|row| &*row.name)), name_columns);
    let all_ns = rows.iter().map(|row| row.self_ns).sum::<u128>().max(1) as f64;
    Table::new(
        rows.iter().zip(names).filter_map(|(row, name)| Some((row.summary?, name))),
        &[
            Operation::time("total", |(all, _)| Some(all.total_ns as f64)),
            Operation::number("share", |(all, _)| {
                Some(format!("{:.0}%", 100.0 * all.total_ns as f64 / all_ns))
            }),
            Operation::count("count", |(all, _)| Some(all.count)),
            Operation::time("median", |(all, _)| Some(all.median_ns)),
            Operation::time("max", |(all, _)| Some(all.max_ns as f64)),
            Operation::text(heading, |(_, name)| name.clone()),
        ],
    )
}

fn device_title(gpu: &GpuSummary, pid: u32, device: u32) -> String {
    let are_many = gpu.devices.iter().any(|device| device.pid != gpu.devices[0].pid);
    if are_many { format!("GPU {device} of pid {pid}") } else { format!("GPU {device}") }
}

pub(super) fn device_table(gpu: &GpuSummary) -> Table {
    type Device<'a> = Column<'a, &'a DeviceRow>;
    let part = |heading, index: usize| {
        Device::number(heading, move |row| {
            let (parts, span_ns) = (row.split.parts(), row.busy_ns? + row.split.idle_ns?);
            let share = 100.0 * parts[index]? as f64 / span_ns.max(1) as f64;
            Some(format!("{} {share:>2.0}%", text::duration(parts[index]? as f64)))
        })
    };
    // The last heading names the time of which the parts are shares.
    let heading = match (gpu.devices.iter().any(|row| row.busy_ns.is_some()), gpu.has_window) {
        (false, _) => "device",
        (true, false) => "device (first to last operation)",
        (true, true) => "device (in the chosen span)",
    };
    Table::new(
        &gpu.devices,
        &[
            part("compute", 0),
            part("exposed comm.", 1),
            part("exposed copies", 2),
            part("idle", 3),
            Device::time("launch delay", |row| row.backlog.launch_delay_median_ns),
            Device::number("queued", |row| Some(format!("{:.1}", row.backlog.queue_depth_mean?))),
            Device::time("throttled", |row| Some(row.throttled_ns? as f64)),
            Device::number("energy", |row| row.energy_j.map(energy)),
            Device::text(heading, |row| {
                let title = device_title(gpu, row.pid, row.device);
                row.name.iter().fold(title, |title, name| format!("{title}: {name}"))
            }),
        ],
    )
    .without_empty_columns()
}

/// With the digits that it takes to find the gap.
fn gap_start(gap: &Gap) -> String {
    if gap.start_ns / 100 < gap.duration_ns {
        return text::duration(gap.start_ns as f64);
    }
    let (digits, unit) = if gap.start_ns < 1_000_000_000 { (6_u32, "ms") } else { (9, "s") };
    let decimals = digits.saturating_sub(gap.duration_ns.max(1).ilog10()) as usize;
    format!("{:.decimals$} {unit}", gap.start_ns as f64 / 10_f64.powi(digits as i32))
}

pub(super) fn gap_table(gpu: &GpuSummary, name_columns: usize) -> Table {
    type Idle<'a> = Column<'a, &'a Gap>;
    Table::new(
        gpu.idle_gaps.iter().take(GAPS_SHOWN),
        &[
            Idle::time("idle for", |gap| Some(gap.duration_ns as f64)),
            Idle::number("from", |gap| Some(gap_start(gap))),
            Idle::text("device", |gap| device_title(gpu, gap.pid, gap.device)),
            Idle::text("while the host was in", |gap| match &gap.range {
                Some(name) => text::elided(
                    &text::qualified(name, gap.domain.as_deref().unwrap_or("")),
                    name_columns,
                )
                .into(),
                // The walk sees no range that began before the window.
                None if gpu.has_window => "(no range that starts in the span)".into(),
                None => "(no range)".into(),
            }),
        ],
    )
}

fn rate(bytes_per_second: Option<f64>) -> Option<String> {
    bytes_per_second.map(|rate| text::quantity(rate, "byte/second"))
}

pub(super) fn copy_table(copies: &[CopyRow]) -> Table {
    type Copy<'a> = Column<'a, &'a CopyRow>;
    Table::new(
        copies,
        &[
            Copy::time("total", |row| Some(row.traffic.total_ns as f64)),
            Copy::count("count", |row| Some(row.traffic.count)),
            Copy::number("size", |row| Some(text::quantity(row.traffic.bytes as f64, "byte"))),
            Copy::number("bandwidth", |row| rate(row.bytes_per_second)),
            Copy::text("copy", |row| match row.source.zip(row.destination) {
                Some((source, destination)) => {
                    format!("{}, {source} to {destination}", row.direction)
                }
                None => row.direction.into(),
            }),
        ],
    )
}

pub(super) fn collective_table(collectives: &[CollectiveRow]) -> Table {
    type Collective<'a> = Column<'a, &'a CollectiveRow>;
    Table::new(
        collectives,
        &[
            Collective::time("total", |row| Some(row.traffic.total_ns as f64)),
            Collective::count("count", |row| Some(row.traffic.count)),
            Collective::number("size", |row| {
                Some(text::quantity(row.traffic.bytes as f64, "byte"))
            }),
            Collective::number("bus bandwidth", |row| rate(row.bus_bytes_per_second)),
            Collective::text("collective", |row| {
                format!("{} of {}", row.name, text::counted(row.ranks, "rank", "ranks"))
            }),
        ],
    )
}

/// `kernels` are one process's.
pub(super) fn unfinished_line(kernels: &[UnfinishedKernel], name_columns: usize) -> Option<String> {
    let (first, later) = kernels.split_first()?;
    let name = text::kernel_names(&[&first.name], name_columns).pop()?;
    let line = format!(
        "GPU has not finished {name}, launched at {}",
        text::duration(first.launch_ns as f64)
    );
    Some(match later.len() as u64 {
        0 => line,
        count => format!("{line}, nor {}", text::counted(count, "later kernel", "later kernels")),
    })
}

/// The lines that the page's details panel shows for one range, each a term and its text.
pub fn detail_lines(used: &GpuUse) -> Vec<[String; 2]> {
    let has_work = used.gpu_operations > Some(0);
    let time = |ns: Option<u64>| ns.filter(|_| has_work).map(|ns| text::duration(ns as f64));
    let lines = [
        ("GPU time", time(used.gpu_ns)),
        ("Projected", time(used.projected_ns)),
        ("Kernels", used.kernels.filter(|_| has_work).map(text::count)),
        ("Energy", used.energy_j.map(energy)),
        ("Throttled", (used.throttled > Some(0)).then(|| "yes".into())),
    ];
    lines.into_iter().filter_map(|(term, text)| Some([term.into(), text?])).collect()
}
