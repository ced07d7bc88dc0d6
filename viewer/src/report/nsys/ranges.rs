//! The rows of the NVTX reports.

use super::rows::{Rows, spread, time_cells};
use foldhash::HashMap;
use nvtx_analysis::gpu::Attribution;
use nvtx_analysis::stats::{DurationSummary, Durations, Nested, Stats};
use nvtx_trace::model::{EventKind, Operation, Site, Trace};
use std::collections::BTreeMap;
use std::sync::Arc;

fn style_name(kind: EventKind) -> String {
    if kind == EventKind::PushPop { "PushPop" } else { "StartEnd" }.into()
}

fn tag(trace: &Trace, site: &Site) -> String {
    format!("{}:{}", trace.domain_name(site.domain), site.name)
}

pub fn sums(stats: &Stats, kind: Option<EventKind>) -> Rows {
    let chosen = || {
        stats
            .rows
            .iter()
            .filter(|row| kind.is_none_or(|kind| row.kind == kind))
            .filter_map(|row| Some((row, row.summary?)))
    };
    let all = chosen().map(|(_, summary)| summary.total_ns).sum();
    let rows = chosen().map(|(row, summary)| {
        let back = kind
            .is_none()
            .then(|| style_name(row.kind))
            .into_iter()
            .chain([format!("{}:{}", row.domain, row.name)]);
        time_cells(&summary, all).into_iter().chain(back).collect()
    });
    rows.collect()
}

pub fn listed<'a>(trace: &'a Trace, ranges: &'a [Nested]) -> impl Iterator<Item = Vec<String>> {
    ranges.iter().enumerate().map(move |(index, range)| {
        let (duration, name) = (range.end_ns - range.start_ns, tag(trace, &range.site));
        let mut stack: Vec<_> = std::iter::successors(Some(index), |at| ranges[*at].parent)
            .map(|at| format!(":{}", at + 1))
            .collect();
        stack.reverse();
        let times =
            [range.start_ns, range.end_ns, duration, range.child_ns].map(|time| time.to_string());
        let own = (i128::from(duration) - i128::from(range.child_ns)).to_string();
        let place = [
            trace.process_of(range.site.thread).pid,
            trace.track_groups[range.site.thread].tid,
            range.level,
            range.children,
        ]
        .map(|number| number.to_string());
        let parent = range.parent.map_or(String::new(), |parent| (parent + 1).to_string());
        let tree = "--".repeat(range.level as usize) + &name;
        [&times[..], &[own, name], &place, &[(index + 1).to_string(), parent, stack.concat(), tree]]
            .concat()
    })
}

pub fn projections(trace: &Trace, attribution: &Attribution, ranges: &[Nested]) -> Rows {
    let mut all: BTreeMap<(String, EventKind), (Durations, [u64; 4])> = BTreeMap::new();
    // nsys counts only the children that launched something. They come after their parent.
    let mut launching_children = vec![0; ranges.len()];
    for (index, range) in ranges.iter().enumerate().rev() {
        let used = attribution.use_of(&range.site, &range.range(), drop);
        if let (Some(1..), Some(projected)) = (used.gpu_operations, used.projected_ns) {
            range.parent.inspect(|parent| launching_children[*parent] += 1);
            // nsys counts a graph's launch as one operation.
            let whole = range.range();
            let shares = attribution.shares(&range.site, &whole);
            let mut launches: Vec<_> = shares
                .flat_map(|share| {
                    attribution.operations(&share).map(|(_, operation)| operation.correlation)
                })
                .collect();
            launches.dedup();
            let operations = launches.len() as u64;
            let (durations, sums) =
                all.entry((tag(trace, &range.site), range.site.kind)).or_default();
            durations.add(projected);
            let more = [
                range.end_ns - range.start_ns,
                operations,
                range.level.into(),
                launching_children[index],
            ];
            sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(more));
        }
    }
    let mut all: Vec<_> = all
        .into_iter()
        .filter_map(|(key, (mut durations, sums))| Some((key, durations.summary()?, sums)))
        .collect();
    all.sort_by_key(|(_, summary, _)| std::cmp::Reverse(summary.total_ns));
    let row = |((name, kind), summary, [time, operations, levels, children]): (
        (String, EventKind),
        DurationSummary,
        [u64; 4],
    )| {
        let front = [
            name,
            style_name(kind),
            summary.total_ns.to_string(),
            time.to_string(),
            summary.count.to_string(),
        ];
        let means = [operations, levels, children]
            .map(|sum| format!("{:.1}", sum as f64 / summary.count as f64));
        [&front[..], &spread(&summary), &[operations.to_string()], &means].concat()
    };
    all.into_iter().map(row).collect()
}

#[derive(Default)]
struct KernelStats {
    durations: Durations,
    /// How many instances of the range launched the kernel.
    ranges: u64,
    /// One more than the index of the last of those, or zero.
    last_range: usize,
}

pub fn kernels(trace: &Trace, attribution: &Attribution, ranges: &[Nested]) -> Rows {
    let gpus = trace.gpus();
    type RangeStyleThreadKernel = (Arc<str>, String, Option<usize>, Arc<str>);
    let mut all: HashMap<RangeStyleThreadKernel, KernelStats> = HashMap::default();
    let mut is_owned = vec![false; gpus.operations.len()];
    let mut add =
        |name: &Arc<str>, kind: &str, thread, range: Option<usize>, operation: Operation| {
            let site = gpus.site(&operation);
            if site.kind == EventKind::Kernel {
                let KernelStats { durations, ranges: count, last_range: last } =
                    all.entry((name.clone(), kind.into(), thread, site.name.clone())).or_default();
                durations.add(operation.duration_ns());
                *count += u64::from(
                    range.is_some_and(|range| std::mem::replace(last, range + 1) != range + 1),
                );
            }
        };
    for (number, range) in ranges.iter().enumerate() {
        for share in attribution.shares(&range.site, &range.range()) {
            let (name, kind) = (tag(trace, &range.site).into(), style_name(range.site.kind));
            for (index, operation) in attribution.operations(&share) {
                is_owned[index] = true;
                add(&name, &kind, Some(range.site.thread), Some(number), operation);
            }
        }
    }
    for (_, operation) in gpus.operations.iter().enumerate().filter(|(index, _)| !is_owned[*index])
    {
        add(&Arc::default(), "", operation.launch().map(|launch| launch.thread), None, operation);
    }
    let mut all: Vec<_> = all
        .into_iter()
        .filter_map(|(key, mut stats)| Some((key, stats.durations.summary()?, stats.ranges)))
        .collect();
    all.sort_by_cached_key(|((name, _, thread, kernel), summary, _)| {
        (name.clone(), *thread, std::cmp::Reverse(summary.total_ns), kernel.clone())
    });
    let rows = all.into_iter().map(|((name, kind, thread, kernel), summary, count)| {
        // A kernel whose launch is missing has no thread.
        let ids = thread.map(|thread| {
            [trace.process_of(thread).pid, trace.track_groups[thread].tid].map(|id| id.to_string())
        });
        let numbers = [count, summary.count, summary.total_ns as u64];
        [
            &[name.to_string(), kind][..],
            &ids.unwrap_or_default(),
            &numbers.map(|number| number.to_string()),
            &spread(&summary),
            &[kernel.to_string()],
        ]
        .concat()
    });
    rows.collect()
}
