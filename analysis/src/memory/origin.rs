//! Finds the range and the line that take the memory which a leak keeps.
//!
//! The sampler sees only that memory rose between two ticks. But a range that did not run then cannot
//! have taken it, and a line that is running between two rises is in the middle of taking it:
//!
//! ```text
//! ticks      │       │       │       │       │
//! rises      │       │  12 MB│   8 MB│       │
//! ranges     ───forward───┤ log ├────backward────
//! ```

use super::device::Device;
use super::growth::Growth;
use super::holders::{alive_at, instant_of};
use super::leaking_line::{Line, line_of};
use super::leaking_range::{covers, own_times, range_of};
use super::ranges_at::{Namer, ranges_at};
use super::rises::{kept_sum, of_leak, rises_of, sum};
use crate::job::{Placement, Rank, Span, Spans};
use crate::stacks::user_code::UserStack;
use crate::stacks::{Place, heaviest};
use itertools::Itertools;
use nvtx_trace::model::MemoryMeasure;

/// Only the end of a long leak is looked at: so much time, or so many steps if that is more.
const LOOKED_AT_NS: u64 = 30_000_000_000;
const FEWEST_STEPS: u64 = 8;
/// Where so many times as much comes and goes, samples cannot show what stays.
const MOST_MASKING: u64 = 8;
/// The samples of so much time say where a process was killed.
const LAST_MOMENT_NS: u64 = 30_000_000;

#[derive(Default)]
pub struct Origin {
    pub range: Option<String>,
    pub place: Place,
    /// The range also takes much that is given back. What is kept may be taken while that is alive.
    pub is_masked: bool,
    /// The samples cannot tell the range from its neighbours.
    pub is_near: bool,
}

/// The thread whose ranges say what the process does.
pub(super) fn main_thread(rank: &Rank, process: usize) -> Option<usize> {
    let threads = &rank.trace.track_groups;
    let is_main = |thread: &usize| {
        threads[*thread].process == process
            && threads[*thread].tid == rank.trace.processes[process].pid
    };
    let stepping = rank.thread.filter(|thread| threads[*thread].process == process);
    stepping.or_else(|| (0..threads.len()).find(is_main))
}

impl Origin {
    pub(super) fn of(rank: &Rank, namer: &Namer, device: &Device, growth: &Growth) -> Self {
        let (first_ns, end_ns) = growth.span;
        let step_ns = (end_ns - first_ns).checked_div(growth.steps).unwrap_or(0);
        let length_ns = LOOKED_AT_NS.max(step_ns.saturating_mul(FEWEST_STEPS));
        let span = (first_ns.max(end_ns.saturating_sub(length_ns)), end_ns);
        let found = match device.measure() {
            MemoryMeasure::Resident => Self::of_samples(rank, namer, device, growth, span),
            _ => Self::of_allocator(rank, namer, device, growth, span),
        };
        found.unwrap_or_default()
    }

    /// Where a process's main thread was when it was killed, a moment after its peak.
    pub(super) fn of_kill(
        rank: &Rank,
        namer: &Namer,
        process: usize,
        peak_ns: Option<u64>,
    ) -> Option<Self> {
        let thread = main_thread(rank, process)?;
        let until_ns = rank.trace.processes[process].until_ns;
        let peak_ns = peak_ns.unwrap_or(until_ns);
        let instants =
            [until_ns, peak_ns].map(|ns| (process, rank.trace.track_groups[thread].tid, ns));
        let ranges = ranges_at(namer, instants.into());
        let [range, at_peak] =
            instants.map(|instant| ranges.get(&instant).map(|title| title.to_string()));
        let samples = rank.trace.samples();
        let last = samples.between(thread, peak_ns.saturating_sub(LAST_MOMENT_NS), peak_ns);
        let stacks = last.filter_map(|one| Some((UserStack::of(samples, one.stack)?, one.ns)));
        // A machine that is out of memory stalls the sampler, which may then have missed the end.
        let place = Place::with_most(samples, stacks.collect()).filter(|_| range == at_peak);
        Some(Self {
            range,
            place: place.map(|(place, _)| place).unwrap_or_default(),
            ..Self::default()
        })
    }

    fn of_samples(
        rank: &Rank,
        namer: &Namer,
        device: &Device,
        growth: &Growth,
        span: Span,
    ) -> Option<Self> {
        let trace = rank.trace;
        let threads = trace.samples().threads.iter();
        let threads =
            threads.filter(|own| trace.track_groups[own.thread].process == device.process);
        let clock = threads.clone().next()?;
        let ticks = clock.ticks_in(span.0, span.1).map(|tick| clock.time_ns(tick)).collect_vec();
        let tick_before =
            |ns| ticks[..ticks.partition_point(|tick| *tick < ns)].last().map_or(0, |ns| *ns);
        let all = rises_of(&device.held(span).collect_vec(), tick_before);
        let (rises, is_masked) = of_leak(&all, growth);
        if is_masked && sum(&all) / MOST_MASKING > kept_sum(&all) {
            return None;
        }

        let pairs =
            rises.iter().tuple_windows().filter(|(early, late)| early.span.1 == late.span.0);
        let between =
            pairs.map(|(early, late)| (early.span.1, early.bytes.min(late.bytes))).collect();
        let lines =
            threads.filter(|_| !is_masked).filter_map(|own| line_of(trace, own, &between, span));
        let line = lines.max_by(|a, b| a.score.total_cmp(&b.score));

        let thread =
            line.as_ref().map(|line| line.thread).or_else(|| main_thread(rank, device.process))?;
        let times = own_times(trace, namer, thread, span);
        let with_range = |line: Line| {
            let hits_in =
                |spans: &Spans| line.hits.iter().filter(|ns| spans.contains(**ns)).count();
            let (title, spans) = times.iter().max_by_key(|(_, spans)| hits_in(spans))?;
            let range = title.as_deref().map(String::from);
            covers(spans, &rises).then(|| Self { range, place: line.place, ..Self::default() })
        };
        line.and_then(with_range).or_else(|| {
            let step = rank.ranges.names.iter().find(|kept| kept.placement == Placement::Step);
            let (title, is_near) = range_of(&times, &rises, span, step.map(|kept| &*kept.title))?;
            Some(Self { range: Some(title.to_string()), is_masked, is_near, ..Self::default() })
        })
    }

    /// An allocator's counter is written inside the range that changed it.
    fn of_allocator(
        rank: &Rank,
        namer: &Namer,
        device: &Device,
        growth: &Growth,
        span: Span,
    ) -> Option<Self> {
        let (taken, is_masked) = match alive_at(rank.trace, device, span.1) {
            Some(alive) => {
                let kept = alive.iter().filter(|block| block.time >= span.0);
                (
                    kept.map(|block| (instant_of(device, block), block.bytes.unsigned_abs()))
                        .collect_vec(),
                    false,
                )
            }
            None => {
                let tid = rank.trace.track_groups[main_thread(rank, device.process)?].tid;
                // Each change stands alone, so no two make a climb.
                let rises = rises_of(&device.held(span).collect_vec(), |ns| ns);
                let (rises, is_masked) = of_leak(&rises, growth);
                (
                    rises
                        .iter()
                        .map(|rise| ((device.process, tid, rise.span.1), rise.bytes))
                        .collect(),
                    is_masked,
                )
            }
        };
        let ranges = ranges_at(namer, taken.iter().map(|(instant, _)| *instant).collect());
        let (range, bytes) =
            heaviest(taken.iter().map(|(instant, bytes)| (ranges.get(instant), *bytes)))?;
        let has_most =
            bytes > taken.iter().fold(0, |sum, (_, bytes)| bytes.saturating_add(sum)) / 2;
        let range = range.filter(|_| has_most).map(|title| title.to_string());
        Some(Self { range, is_masked, ..Self::default() })
    }
}
