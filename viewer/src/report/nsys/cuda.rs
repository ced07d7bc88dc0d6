//! The CUDA reports.

use super::rows::{SPREAD, time_cells};
use nvtx_analysis::stats::{DurationSummary, Durations};
use nvtx_protocol::gpu::{Dim3, Kernel, Memcpy, Work};
use nvtx_trace::model::{EventKind, Operation, Site, Trace};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// By [`Memcpy::direction`].
const DIRECTIONS: [&str; 14] = [
    "Unknown",
    "Host-to-Device",
    "Device-to-Host",
    "Host-to-Array",
    "Array-to-Host",
    "Array-to-Array",
    "Array-to-Device",
    "Device-to-Array",
    "Device-to-Device",
    "Host-to-Host",
    "Peer-to-Peer",
    "Unified Host-to-Device",
    "Unified Device-to-Host",
    "Unified Device-to-Device",
];
const MEMORY_KINDS: [&str; 8] = [
    "Unknown",
    "Pageable",
    "Pinned",
    "Device",
    "Array",
    "Managed",
    "Device Static",
    "Managed Static",
];

#[derive(Clone, Copy, PartialEq)]
pub enum CudaReport {
    Calls,
    Kernels,
    MemoryTimes,
    MemorySizes,
    Trace,
}

fn megabytes(bytes: f64) -> String {
    format!("{:.3}", bytes / 1e6)
}

/// What nsys calls an event.
fn name(site: &Site) -> String {
    match site.gpu().map(|gpu| gpu.work) {
        Some(Work::Memcpy(Memcpy { direction, .. })) => {
            format!(
                "[CUDA memcpy {}]",
                DIRECTIONS.get(usize::from(direction)).unwrap_or(&DIRECTIONS[0])
            )
        }
        Some(Work::Memset(_)) => "[CUDA memset]".into(),
        Some(Work::Kernel(_) | Work::Graph(_) | Work::Sync(_)) => site.name.to_string(),
        // nsys takes off only the versions of four digits, and leaves `_v10000`.
        None if site.symbol().len() == site.name.len() + "_v3020".len() => site.name.to_string(),
        None => site.symbol().to_string(),
    }
}

fn bytes(site: &Site) -> Option<u64> {
    match site.gpu()?.work {
        Work::Memcpy(Memcpy { bytes, .. }) | Work::Memset(bytes) => Some(bytes),
        Work::Kernel(_) | Work::Graph(_) | Work::Sync(_) => None,
    }
}

fn size_cells(sizes: &DurationSummary) -> Vec<String> {
    let spread =
        [sizes.mean_ns, sizes.median_ns, sizes.min_ns as f64, sizes.max_ns as f64, sizes.stddev_ns];
    [&[megabytes(sizes.total_ns as f64), sizes.count.to_string()][..], &spread.map(megabytes)]
        .concat()
}

fn trace_row(trace: &Trace, operation: &Operation) -> Option<Vec<String>> {
    let site = trace.gpus().site(operation);
    let (gpu, duration_ns) = (site.gpu()?, operation.duration_ns());
    let (known, device) = (&gpu.properties, &trace.gpus().devices[gpu.device]);
    let (shape, kinds) = match gpu.work {
        Work::Kernel(Kernel { grid, block, .. }) => ([grid, block], [None; 2]),
        Work::Memcpy(_) => ([Dim3::default(); 2], [known.source, known.destination]),
        Work::Memset(_) => ([Dim3::default(); 2], [known.destination, None]),
        Work::Graph(_) | Work::Sync(_) => return None,
    };
    let number = |value: Option<u32>| value.map(|value| value.to_string());
    let sides = shape
        .into_iter()
        .flat_map(Dim3::sides)
        .map(|side| number(Some(side).filter(|side| *side > 0)));
    let dynamic = known.dynamic_shared_bytes;
    let fixed = known.static_shared_bytes();
    // nsys rounds the operations a second down before it multiplies.
    let rate = bytes(site)
        .zip(1_000_000_000_u64.checked_div(duration_ns))
        .map(|(bytes, rate)| bytes as f64 * rate as f64);
    let sizes =
        [fixed.map(f64::from), dynamic.map(f64::from), bytes(site).map(|bytes| bytes as f64), rate];
    let cells = [operation.start_ns, duration_ns, operation.correlation.into()]
        .map(|value| Some(value.to_string()))
        .into_iter()
        .chain(sides)
        .chain([number(known.registers)])
        .chain(sizes.map(|size| size.map(megabytes)))
        .chain(kinds.map(|kind| Some(MEMORY_KINDS.get(usize::from(kind?))?.to_string())))
        .chain([Some(format!("{} ({})", device.product.as_deref().unwrap_or("GPU"), device.index))])
        .chain([known.context, known.green_context, Some(gpu.stream)].map(number))
        .chain([Some(name(site))]);
    Some(cells.map(Option::unwrap_or_default).collect())
}

impl CudaReport {
    pub fn headings(self) -> Vec<&'static str> {
        let of = |text: &'static str| text.split(',').collect::<Vec<_>>();
        let times = |count, subject| {
            [&["Time (%)", "Total Time (ns)", count][..], &SPREAD, &[subject]].concat()
        };
        match self {
            Self::Calls => times("Num Calls", "Name"),
            Self::Kernels => times("Instances", "Name"),
            Self::MemoryTimes => times("Count", "Operation"),
            Self::MemorySizes => {
                of("Total (MB),Count,Avg (MB),Med (MB),Min (MB),Max (MB),StdDev (MB),Operation")
            }
            Self::Trace => of(
                "Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,StcSMem (MB),DymSMem (MB),\
                 Bytes (MB),Throughput (MB/s),SrcMemKd,DstMemKd,Device,Ctx,GreenCtx,Strm,Name",
            ),
        }
    }

    /// What a report of sums adds up for an operation, if it counts it.
    fn value(self, site: &Site, operation: &Operation) -> Option<u64> {
        match self {
            Self::Calls => (site.kind == EventKind::ApiCall).then(|| operation.duration_ns()),
            Self::Kernels => (site.kind == EventKind::Kernel).then(|| operation.duration_ns()),
            Self::MemoryTimes => bytes(site).map(|_| operation.duration_ns()),
            Self::MemorySizes => bytes(site),
            Self::Trace => None,
        }
    }

    /// `operations` are in order of start.
    pub fn rows<'a>(
        self,
        trace: &'a Trace,
        operations: &'a [Operation],
    ) -> Box<dyn Iterator<Item = Vec<String>> + 'a> {
        if self == Self::Trace {
            return Box::new(operations.iter().filter_map(|operation| trace_row(trace, operation)));
        }
        let (sites, mut by_name) = (trace.gpus().sites(), BTreeMap::<&str, Durations>::new());
        let names: Vec<_> = sites.iter().map(name).collect();
        for operation in operations {
            let index = operation.site_index();
            if let Some(value) = self.value(&sites[index], operation) {
                by_name.entry(&names[index]).or_default().add(value);
            }
        }
        let mut sums: Vec<_> = by_name
            .into_iter()
            .filter_map(|(name, mut values)| Some((name.to_owned(), values.summary()?)))
            .collect();
        sums.sort_by_key(|(_, summary)| (Reverse(summary.total_ns), summary.count));
        let all = sums.iter().map(|(_, summary)| summary.total_ns).sum();
        Box::new(sums.into_iter().map(move |(name, summary)| {
            let cells = if self == Self::MemorySizes {
                size_cells(&summary)
            } else {
                time_cells(&summary, all)
            };
            [cells, vec![name]].concat()
        }))
    }
}
