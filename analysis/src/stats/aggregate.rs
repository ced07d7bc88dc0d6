//! Adds up a trace's events by name. `stats`, `diff` and `ranks` all start from this one walk.
//!
//! Each core fills an [`Aggregate`] of its own, and those are merged at the end. A name is looked up
//! once for each site, whose memo then keeps its *node*: its index in [`Aggregate::names`].

use super::counters::CounterRow;
use super::metrics::MetricAccumulator;
use super::timing::Timing;
use crate::durations::Durations;
use crate::filter::Filter;
use crate::gpu::{Attribution, Coverage, GpuUse};
use crate::keyed::{Keyed, place};
use crate::stacks::Sampled;
use nvtx_trace::Progress;
use nvtx_trace::model::{
    DomainId, EventKind, Mark, Node, Operation, Range, Site, Trace, Visitor, WalkResult,
};
use nvtx_trace::protocol::payload::Value;
use std::collections::BTreeMap;
use std::sync::Arc;

/// How events are told apart, and what is kept beyond durations and metrics.
#[derive(Clone, Copy, Default)]
pub struct Aggregator<'a> {
    /// An owner's number for each track group, such as its thread or rank. Ranges of different
    /// owners are kept apart.
    pub owners: Option<&'a [usize]>,
    /// Keeps ranges apart by the names of the ranges around them.
    pub by_call_path: bool,
    /// Fills [`RangeStats::gpu`].
    pub attribution: Option<&'a Attribution<'a>>,
    /// Each core marks, in its own copy of this, the GPU work that ranges account for. It needs
    /// `attribution`.
    pub coverage: Option<&'a Coverage>,
    /// Fills [`RangeStats::self_durations`].
    pub keeps_self_durations: bool,
    /// Fills [`RangeStats::timing`], in slices of this length.
    pub slice_ns: Option<u64>,
}

/// What the events that are added up together have in common.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StatsKey {
    pub owner: Option<usize>,
    /// In a call tree, the index of the entry above.
    pub parent: Option<Node>,
    pub name: Arc<str>,
    pub domain: DomainId,
    pub kind: EventKind,
}

/// The finished instances of one [`StatsKey`]. Rare parts are boxed, since names can be millions.
#[derive(Default)]
pub struct RangeStats {
    pub durations: Durations,
    pub self_ns: u128,
    pub marks: u64,
    pub self_durations: Option<Box<Durations>>,
    pub timing: Option<Box<Timing>>,
    pub metrics: Option<Box<MetricAccumulator>>,
    pub gpu: Option<Box<GpuUse>>,
    pub sampled: Option<Box<Sampled>>,
    /// The payload fields by which the filter grouped it.
    pub group: Option<Box<Value>>,
}

#[derive(Default)]
pub struct Aggregate {
    /// A parent comes before its children.
    pub names: Keyed<StatsKey, RangeStats>,
    pub counters: BTreeMap<(Arc<str>, DomainId), CounterRow>,
    pub coverage: Option<Coverage>,
}

impl Aggregator<'_> {
    /// The walk's warnings include those of the filter.
    pub fn run(
        self,
        trace: &Trace,
        filter: &Filter,
        progress: &dyn Progress,
    ) -> (Aggregate, WalkResult) {
        match self.keeps_self_durations || self.slice_ns.is_some() {
            true => self.walk::<true>(trace, filter, progress),
            false => self.walk::<false>(trace, filter, progress),
        }
    }

    fn walk<const KEEPS_MORE: bool>(
        self,
        trace: &Trace,
        filter: &Filter,
        progress: &dyn Progress,
    ) -> (Aggregate, WalkResult) {
        let collector = || Collector::<KEEPS_MORE> {
            trace,
            options: self,
            is_plain: self.attribution.is_none() && trace.samples().is_empty(),
            sums: Aggregate { coverage: self.coverage.cloned(), ..Aggregate::default() },
        };
        let (collectors, walk_result) = filter.walk(trace, collector, progress);
        let merged = collectors.into_iter().map(|core| core.sums).reduce(Aggregate::merged);
        (merged.unwrap_or_default(), walk_result)
    }
}

impl RangeStats {
    fn merge(&mut self, other: Self) {
        fn merge<T>(ours: &mut Option<Box<T>>, theirs: Option<Box<T>>, add: impl Fn(&mut T, T)) {
            match (ours.as_mut(), theirs) {
                (Some(ours), Some(theirs)) => add(ours, *theirs),
                (None, theirs) => *ours = theirs,
                (Some(_), None) => {}
            }
        }
        self.durations.merge(other.durations);
        self.self_ns += other.self_ns;
        self.marks += other.marks;
        merge(&mut self.self_durations, other.self_durations, Durations::merge);
        merge(&mut self.timing, other.timing, Timing::merge);
        merge(&mut self.metrics, other.metrics, MetricAccumulator::merge);
        merge(&mut self.gpu, other.gpu, |ours, theirs| ours.add(&theirs));
        merge(&mut self.sampled, other.sampled, Sampled::merge);
        merge(&mut self.group, other.group, |_, _| {});
    }
}

impl Aggregate {
    fn node(&mut self, key: StatsKey) -> Node {
        place(&mut self.names, key, RangeStats::default) as Node
    }

    fn merged(mut self, mut other: Self) -> Self {
        // One visitor gets all samples, so no counter is on both sides.
        self.counters.append(&mut other.counters);
        if let Some((ours, theirs)) = self.coverage.as_mut().zip(other.coverage) {
            ours.merge(theirs);
        }
        let mut our_nodes: Vec<Node> = Vec::new();
        for (key, theirs) in other.names {
            let parent = key.parent.map(|parent| our_nodes[parent as usize]);
            let node = self.node(StatsKey { parent, ..key });
            our_nodes.push(node);
            self.names[node as usize].merge(theirs);
        }
        self
    }
}

#[derive(Default)]
struct NodeMemo {
    /// The parent under which the site was last seen, and its node there.
    last: Option<(Option<Node>, Node)>,
    /// The site's node, if it always has that one and its ranges have only their times to add.
    plain: Option<Node>,
}

/// One core's share of the walk. With `KEEPS_MORE` it also fills self durations and timing. That is
/// a constant, so that the decoder's loop for `stats` holds no code for them.
struct Collector<'a, const KEEPS_MORE: bool> {
    trace: &'a Trace,
    options: Aggregator<'a>,
    /// The trace has neither GPU work nor samples to give to ranges.
    is_plain: bool,
    sums: Aggregate,
}

impl<const KEEPS_MORE: bool> Collector<'_, KEEPS_MORE> {
    #[inline(always)]
    fn node_of(&mut self, site: &Site, memo: &mut NodeMemo, parent: Option<Node>) -> Node {
        match memo.last {
            Some((remembered, node)) if remembered == parent => node,
            _ => memo.last.insert((parent, self.look_up(site, parent))).1,
        }
    }

    #[cold]
    fn look_up(&mut self, site: &Site, parent: Option<Node>) -> Node {
        let Site { thread, domain, kind, .. } = *site;
        let owner = self.options.owners.filter(|_| kind.is_range()).map(|owners| owners[thread]);
        self.sums.node(StatsKey { owner, parent, name: site.name.clone(), domain, kind })
    }

    /// Returns the range's node, unless it is unfinished.
    #[inline(always)]
    fn add(&mut self, site: &Site, memo: &mut NodeMemo, range: &Range) -> Option<Node> {
        if !range.is_finished() {
            return None;
        }
        let node =
            if self.options.by_call_path { range.node } else { self.node_of(site, memo, None) };
        self.add_to(node, range);
        Some(node)
    }

    #[inline(always)]
    fn add_to(&mut self, node: Node, range: &Range) {
        let stats = &mut self.sums.names[node as usize];
        stats.self_ns += u128::from(range.self_ns());
        stats.durations.add(range.duration_ns());
        if KEEPS_MORE && self.options.keeps_self_durations {
            stats.self_durations.get_or_insert_default().add(range.self_ns());
        }
        if KEEPS_MORE && let Some(slice_ns) = self.options.slice_ns {
            stats.timing.get_or_insert_default().add(range, slice_ns);
        }
    }

    /// What a range did on the GPUs. That work is also marked as accounted for.
    fn gpu_use(&mut self, site: &Site, range: &Range) -> Option<GpuUse> {
        let attribution = self.options.attribution.filter(|_| site.kind.is_range())?;
        let Some(coverage) = &mut self.sums.coverage else {
            return Some(attribution.use_of(site, range, drop));
        };
        coverage.see(self.trace, site, range);
        coverage.nccl.see(self.trace, attribution, site, range);
        Some(attribution.use_of(site, range, |share| coverage.cover(&share)))
    }

    /// Kept out of line, so that the decoder's loop stays small for plain ranges.
    #[cold]
    fn add_with_details(&mut self, site: &Site, memo: &mut NodeMemo, range: Range) {
        // An unfinished range has no statistics, but it still accounts for the work it launched.
        let used = self.gpu_use(site, &range);
        let Some(node) = self.add(site, memo, &range) else { return };
        let stats = &mut self.sums.names[node as usize];
        if let Some(used) = &used {
            stats.gpu.get_or_insert_default().add(used);
        }
        if site.kind.is_range() {
            for stretch in Sampled::stretches(self.trace.samples(), site.thread, &range) {
                stats.sampled.get_or_insert_default().add(self.trace.samples(), stretch);
            }
        }
        let Some(details) = &site.details else { return };
        if let Some(measurement) = &details.measurement {
            let gpu_ns = used.and_then(|used| used.gpu_ns);
            stats.metrics.get_or_insert_default().add(measurement, &range, gpu_ns);
        }
        stats.group = stats.group.take().or_else(|| details.group.clone().map(Box::new));
    }
}

impl<const KEEPS_MORE: bool> Visitor for Collector<'_, KEEPS_MORE> {
    type Memo = NodeMemo;

    fn reads_arguments(&self) -> bool {
        self.sums.coverage.as_ref().is_some_and(Coverage::reads_payloads)
    }

    #[inline(always)]
    fn enter(&mut self, site: &Site, memo: &mut NodeMemo, parent: Option<Node>) -> Node {
        if self.options.by_call_path { self.node_of(site, memo, parent) } else { 0 }
    }

    #[inline(always)]
    fn range(&mut self, site: &Site, memo: &mut NodeMemo, range: &Range) {
        match memo.plain {
            Some(node) if range.is_finished() => self.add_to(node, range),
            _ if !self.is_plain || site.details.is_some() => {
                self.add_with_details(site, memo, *range)
            }
            _ => memo.plain = self.add(site, memo, range).filter(|_| !self.options.by_call_path),
        }
    }

    #[inline(always)]
    fn mark(&mut self, site: &Site, memo: &mut NodeMemo, _: &Mark) {
        let node = self.node_of(site, memo, None);
        self.sums.names[node as usize].marks += 1;
    }

    fn operation(&mut self, site: &Site, memo: &mut NodeMemo, operation: &Operation) {
        let node = self.node_of(site, memo, None);
        let stats = &mut self.sums.names[node as usize];
        stats.durations.add(operation.duration_ns());
        stats.self_ns += u128::from(operation.duration_ns());
        if let Some(coverage) = &mut self.sums.coverage {
            coverage.transfers.add(site, operation);
        }
    }

    fn sample(&mut self, site: &Site, _: &mut NodeMemo, sample: &Mark) {
        let counter = self.sums.counters.entry((site.name.clone(), site.domain));
        counter.or_insert_with(|| CounterRow::new(self.trace, site)).add(sample);
    }
}
