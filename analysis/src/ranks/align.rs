//! Finds how far hosts' clocks are apart, from an event that all pass at the same instant.
//!
//! ```text
//! host a   ---|-------|-------|----    the ends of a barrier, each by its host's clock
//! host b   ------|-------|--------|-   gaps of 3, 3 and 4: b is ahead by their median
//! ```
//!
//! Instances are paired by their order. The median leaves out a rank that was slow to wake.

use crate::filter::Filter;
use foldhash::HashMap;
use itertools::Itertools;
use nvtx_settings::selector::Selector;
use nvtx_trace::model::{Mark, Range, Site, Trace, Visitor};
use nvtx_trace::{Code, Progress, Warning};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

/// How many of the first instances are compared.
const INSTANCES: usize = 32;

/// When one process passed the first instances of the `--align` event, in Unix time. For a range,
/// its end counts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Anchors {
    host: String,
    rank: Option<u32>,
    times: Vec<u64>,
}

/// Keeps the earliest times at which each thread passed the event.
#[derive(Default)]
struct Earliest(HashMap<usize, BinaryHeap<u64>>);

impl Visitor for Earliest {
    type Memo = ();

    fn reads_arguments(&self) -> bool {
        false
    }

    fn range(&mut self, site: &Site, (): &mut (), range: &Range) {
        if site.kind.is_range() && range.is_finished() {
            self.mark(site, &mut (), &Mark::new(range.end_ns, None));
        }
    }

    fn mark(&mut self, site: &Site, (): &mut (), mark: &Mark) {
        let times = self.0.entry(site.thread).or_default();
        times.push(mark.time_ns);
        if times.len() > INSTANCES {
            times.pop();
        }
    }
}

pub fn anchors(trace: &Trace, selector: &Selector, progress: &dyn Progress) -> Vec<Anchors> {
    let filter = Filter { ranges: vec![selector.clone()], ..Filter::default() };
    let (visitors, _) = filter.walk(trace, Earliest::default, progress);
    let mut by_process: BTreeMap<usize, Vec<u64>> = BTreeMap::new();
    for (thread, times) in visitors.into_iter().flat_map(|Earliest(by_thread)| by_thread) {
        by_process.entry(trace.track_groups[thread].process).or_default().extend(times);
    }
    let in_unix_time = |ns: u64| ns.saturating_add(trace.start_unix_ns);
    let anchors = by_process.into_iter().map(|(process, times)| Anchors {
        host: trace.processes[process].host.clone(),
        rank: trace.processes[process].rank,
        times: times.into_iter().k_smallest(INSTANCES).map(in_unix_time).collect(),
    });
    anchors.collect()
}

/// How far each host's clock is ahead of that of the job's lowest rank. A host is judged by its own
/// lowest rank, as the median over the instances. The warning names those of `hosts` without
/// anchors.
pub fn offsets<'a>(
    mut anchors: Vec<Anchors>,
    hosts: impl Iterator<Item = &'a str>,
) -> (BTreeMap<String, i64>, Option<Warning>) {
    anchors.sort_by(|a, b| (a.rank, &a.host).cmp(&(b.rank, &b.host)));
    let mut offsets = BTreeMap::new();
    for Anchors { host, times, .. } in &anchors {
        let pairs = times.iter().zip(&anchors[0].times);
        let gaps = pairs.map(|(time, reference)| time.wrapping_sub(*reference) as i64).sorted();
        if let Some(median) = gaps.as_slice().get(gaps.len() / 2) {
            offsets.entry(host.clone()).or_insert(*median);
        }
    }
    let unaligned: BTreeSet<_> = hosts.filter(|host| !offsets.contains_key(*host)).collect();
    let warning = unaligned.first().map(|host| {
        let cause =
            format!("hosts such as {host} lack the event of --align, and keep their wall clock");
        Warning::new(Code::NoMatch, cause, unaligned.len() as u64)
    });
    (offsets, warning)
}

/// The trace with each host's times moved onto the clock of the lowest rank.
pub fn aligned(
    trace: Trace,
    selector: &Selector,
    progress: &dyn Progress,
) -> Result<Trace, nvtx_trace::input::ReadError> {
    let hosts = trace.processes.iter().map(|process| process.host.as_str());
    let (offsets, warning) = offsets(anchors(&trace, selector, progress), hosts);
    let mut trace = trace.shifted(offsets, progress)?;
    trace.warnings.extend(warning);
    Ok(trace)
}
