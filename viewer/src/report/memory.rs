//! Each device's memory, as text, Markdown and JSON.

use super::explain::{ExplainFormat, write_wrapped};
use super::table::{Column, Table};
use crate::text;
use nvtx_analysis::explain::Finding;
use nvtx_analysis::memory::{DeviceMemory, Holder, MemoryReport};
use std::cmp::Reverse;
use std::io::{self, Write};

const NAME_COLUMNS: usize = 70;
const DEVICES_SHOWN: usize = 40;
const HOLDERS_SHOWN: usize = 12;
/// Beside a GPU, a profiler sees a few scalars on the host. They need no sentence.
const LEAST_HOST_BYTES: u64 = 1_000_000;
const NOTHING: &str = "The trace has no readings of memory in the chosen time. `record --sample` has the host's, `--annotate torch` \
    a GPU's, and the PyTorch profiler's traces have them with profile_memory=True.";

fn size(bytes: u64) -> String {
    text::quantity(bytes as f64, "byte")
}

/// Such as `GPU 0 of rank 3`.
fn title(device: &DeviceMemory) -> String {
    let name = if device.is_on_gpu() { &device.name } else { "the host" };
    device.rank.map_or(name.into(), |rank| format!("{name} of rank {rank}"))
}

fn peak_in_words(device: &DeviceMemory) -> String {
    let step = device.peak_step.map(|number| format!(", in step {number}"));
    let range =
        device.peak_range.as_ref().map(|name| format!(", in {}", text::elided(name, NAME_COLUMNS)));
    format!(
        "The peak on {} is {}, at {}{}{}.",
        title(device),
        size(device.peak_bytes),
        text::duration(device.peak_ns as f64),
        step.unwrap_or_default(),
        range.unwrap_or_default()
    )
}

fn signed_size(bytes: f64) -> String {
    match bytes {
        0.0 => "0".into(),
        _ => format!(
            "{}{}",
            if bytes < 0.0 { '-' } else { '+' },
            text::quantity(bytes.abs(), "byte")
        ),
    }
}

fn device_table(devices: &[DeviceMemory]) -> Table {
    type Row<'a> = Column<'a, &'a DeviceMemory>;
    let columns = [
        Row::number("peak", |row| Some(size(row.peak_bytes))),
        Row::number("of it files", |row| row.peak_file_bytes.map(size)),
        Row::number("reserved", |row| row.peak_reserved_bytes.map(size)),
        Row::number("limit", |row| row.limit_bytes.map(size)),
        Row::number("growth a step", |row| row.growth_bytes_per_step.map(signed_size)),
        Row::time("peak at", |row| Some(row.peak_ns as f64)),
        Row::count("in step", |row| row.peak_step),
        Row::count("rank", |row| row.rank.map(u64::from)),
        Row::text("memory", |row| format!("{} {}", row.name, row.measure.replace('_', " "))),
        Row::text("process", |row| format!("{} (pid {})", row.program, row.pid)),
        Row::text("in range", |row| {
            row.peak_range
                .as_ref()
                .map_or("-".into(), |name| text::elided(name, NAME_COLUMNS).into())
        }),
    ];
    let mut table = Table::new(devices, &columns).without_empty_columns();
    table.keep_first_of(DEVICES_SHOWN, devices.len());
    table
}

fn holder_table(device: &DeviceMemory) -> Table {
    let share = |bytes: u64| 100.0 * bytes as f64 / device.peak_bytes.max(1) as f64;
    let columns = [
        Column::number("share", |row: &&Holder| Some(format!("{:.0}%", share(row.bytes)))),
        Column::number("size", |row: &&Holder| Some(size(row.bytes))),
        Column::count("blocks", |row: &&Holder| row.blocks),
        Column::text("allocated in", |row: &&Holder| text::elided(&row.name, NAME_COLUMNS).into()),
    ];
    let mut table = Table::new(&device.holders, &columns);
    table.keep_first_of(HOLDERS_SHOWN, device.holders.len());
    table
}

/// Sentences, each with the table that follows it.
fn sections(report: &MemoryReport, findings: &[Finding]) -> Vec<(String, Option<Table>)> {
    let highest = |is_on_gpu: bool| {
        let alike = report.devices.iter().filter(|device| device.is_on_gpu() == is_on_gpu);
        alike.min_by_key(|device| Reverse(device.peak_bytes))
    };
    let mut highest = Vec::from_iter([true, false].into_iter().filter_map(highest));
    if highest.get(1).is_some_and(|host| host.peak_bytes < LEAST_HOST_BYTES) {
        highest.pop();
    }
    let mut sections = vec![match highest[..] {
        [] => (NOTHING.into(), None),
        _ => {
            let peaks = Vec::from_iter(highest.iter().map(|device| peak_in_words(device)));
            (peaks.join(" "), Some(device_table(&report.devices)))
        }
    }];
    for finding in findings {
        sections.push((finding.message.clone(), None));
    }
    for device in highest.into_iter().filter(|device| !device.holders.is_empty()) {
        sections
            .push((format!("Alive at the peak on {}:", title(device)), Some(holder_table(device))));
    }
    sections
}

pub fn write_memory(
    out: &mut dyn Write,
    report: &MemoryReport,
    findings: &[Finding],
    format: ExplainFormat,
) -> io::Result<()> {
    if format == ExplainFormat::Json {
        let mut document = serde_json::json!(report);
        document["findings"] = serde_json::json!(findings);
        return writeln!(out, "{document}");
    }
    let is_markdown = format == ExplainFormat::Markdown;
    for (index, (words, table)) in sections(report, findings).into_iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        if is_markdown {
            writeln!(out, "{}", text::for_markdown(&text::printable(&words)))?;
        } else {
            write_wrapped(out, [""; 2], &words)?;
        }
        if let Some(table) = table {
            writeln!(out)?;
            if is_markdown { table.write_markdown(out) } else { table.write_plain(out) }?;
        }
    }
    Ok(())
}
