//! Adds up a trace's events by name. `stats`, `diff` and `ranks` all start from this one walk.

use super::counters::CounterRow;
use super::metrics::MetricAccumulator;
use super::timing::Timing;
use crate::durations::Durations;
use crate::filter::{Filter, Selection};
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
        let selection = Selection::new(trace, filter, progress);
        let collector = || Collector::<KEEPS_MORE> {
            trace,
            options: self,
            is_plain: self.attribution.is_none() && trace.samples().is_empty(),
            all: Aggregate { coverage: self.coverage.cloned(), ..Aggregate::default() },
        };
        let (visitors, mut walk_result) = trace.walk(|| selection.apply(collector()), progress);
        walk_result.warnings.extend(selection.warnings());
        let merged =
            visitors.into_iter().map(|visitor| visitor.inner.all).reduce(Aggregate::merged);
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
        let Self {
            durations,
            self_ns,
            marks,
            self_durations,
            timing,
            metrics,
            gpu,
            sampled,
            group,
        } = other;
        self.durations.merge(durations);
        self.self_ns += self_ns;
        self.marks += marks;
        merge(&mut self.self_durations, self_durations, Durations::merge);
        merge(&mut self.timing, timing, Timing::merge);
        merge(&mut self.metrics, metrics, MetricAccumulator::merge);
        merge(&mut self.gpu, gpu, |ours, theirs| ours.add(&theirs));
        merge(&mut self.sampled, sampled, Sampled::merge);
        merge(&mut self.group, group, |_, _| {});
    }
}

impl Aggregate {
    fn node(&mut self, key: StatsKey) -> Node {
        place(&mut self.names, key, RangeStats::default) as Node
    }

    fn merged(mut self, mut other: Self) -> Self {
        // One visitor gets all samples, so no counter is on both sides.
        self.counters.append(&mut other.counters);
        self.coverage.iter_mut().zip(other.coverage).for_each(|(ours, theirs)| ours.merge(theirs));
        let mut our_nodes: Vec<Node> = Vec::new();
        for (key, theirs) in other.names {
            let node = self.node(StatsKey {
                parent: key.parent.map(|parent| our_nodes[parent as usize]),
                ..key
            });
            our_nodes.push(node);
            self.names[node as usize].merge(theirs);
        }
        self
    }
}

#[derive(Default)]
struct Memo {
    /// The parent under which the site was last seen, and its node there.
    last: Option<(Option<Node>, Node)>,
    /// Its node, if it always has that one and its ranges have only their times to add.
    plain: Option<Node>,
}

/// One core's share of the walk. With `KEEPS_MORE` it also fills self durations and timing. That is
/// a constant, so that the decoder's loop for `stats` holds no code for them.
struct Collector<'a, const KEEPS_MORE: bool> {
    trace: &'a Trace,
    options: Aggregator<'a>,
    /// The trace has neither GPU work nor samples to give to ranges.
    is_plain: bool,
    all: Aggregate,
}

impl<const KEEPS_MORE: bool> Collector<'_, KEEPS_MORE> {
    #[inline(always)]
    fn node_of(&mut self, site: &Site, memo: &mut Memo, parent: Option<Node>) -> Node {
        match memo.last {
            Some((remembered, node)) if remembered == parent => node,
            _ => memo.last.insert((parent, self.look_up(site, parent))).1,
        }
    }

    #[cold]
    fn look_up(&mut self, site: &Site, parent: Option<Node>) -> Node {
        let Site { thread, domain, kind, .. } = *site;
        let owner = self.options.owners.filter(|_| kind.is_range()).map(|owners| owners[thread]);
        self.all.node(StatsKey { owner, parent, name: site.name.clone(), domain, kind })
    }

    /// Returns the range's node, unless it is unfinished.
    #[inline(always)]
    fn add(&mut self, site: &Site, memo: &mut Memo, range: &Range) -> Option<Node> {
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
        let stats = &mut self.all.names[node as usize];
        stats.self_ns += u128::from(range.self_ns());
        stats.durations.add(range.duration_ns());
        if KEEPS_MORE && self.options.keeps_self_durations {
            stats.self_durations.get_or_insert_default().add(range.self_ns());
        }
        if KEEPS_MORE && let Some(slice_ns) = self.options.slice_ns {
            stats.timing.get_or_insert_default().add(range, slice_ns);
        }
    }

    /// Kept out of line, so that the decoder's loop stays small for plain ranges.
    #[cold]
    fn add_with_details(&mut self, site: &Site, memo: &mut Memo, range: Range) {
        let (node, range) = (self.add(site, memo, &range), &range);
        // An unfinished range has no statistics, but it still accounts for the work it launched.
        let used = self.options.attribution.filter(|_| site.kind.is_range()).map(|attribution| {
            let coverage = &mut self.all.coverage;
            if let Some(coverage) = coverage {
                coverage.see(self.trace, site, range);
                coverage.nccl.see(self.trace, attribution, site, range);
            }
            attribution.use_of(site, range, |share| {
                coverage.iter_mut().for_each(|coverage| coverage.cover(&share))
            })
        });
        let Some(stats) = node.map(|node| &mut self.all.names[node as usize]) else { return };
        used.as_ref().inspect(|used| stats.gpu.get_or_insert_default().add(used));
        let samples = self.trace.samples();
        for stretch in
            Sampled::stretches(samples, site.thread, range).filter(|_| site.kind.is_range())
        {
            stats.sampled.get_or_insert_default().add(samples, stretch);
        }
        if let Some(details) = &site.details {
            if let Some(measurement) = &details.measurement {
                stats.metrics.get_or_insert_default().add(
                    measurement,
                    range,
                    used.and_then(|used| used.gpu_ns),
                );
            }
            stats.group = stats.group.take().or_else(|| details.group.clone().map(Box::new));
        }
    }
}

impl<const KEEPS_MORE: bool> Visitor for Collector<'_, KEEPS_MORE> {
    type Memo = Memo;

    fn reads_arguments(&self) -> bool {
        self.all.coverage.as_ref().is_some_and(Coverage::reads_payloads)
    }

    #[inline(always)]
    fn enter(&mut self, site: &Site, memo: &mut Memo, parent: Option<Node>) -> Node {
        if self.options.by_call_path { self.node_of(site, memo, parent) } else { 0 }
    }

    #[inline(always)]
    fn range(&mut self, site: &Site, memo: &mut Memo, range: &Range) {
        match memo.plain {
            Some(node) if range.is_finished() => self.add_to(node, range),
            _ if !self.is_plain || site.details.is_some() => {
                self.add_with_details(site, memo, *range)
            }
            _ => memo.plain = self.add(site, memo, range).filter(|_| !self.options.by_call_path),
        }
    }

    #[inline(always)]
    fn mark(&mut self, site: &Site, memo: &mut Memo, _: &Mark) {
        let node = self.node_of(site, memo, None);
        self.all.names[node as usize].marks += 1;
    }

    fn operation(&mut self, site: &Site, memo: &mut Memo, operation: &Operation) {
        let node = self.node_of(site, memo, None);
        let stats = &mut self.all.names[node as usize];
        stats.durations.add(operation.duration_ns());
        stats.self_ns += u128::from(operation.duration_ns());
        self.all.coverage.iter_mut().for_each(|coverage| coverage.transfers.add(site, operation));
    }

    fn sample(&mut self, site: &Site, _: &mut Memo, sample: &Mark) {
        let counter = self.all.counters.entry((site.name.clone(), site.domain));
        counter.or_insert_with(|| CounterRow::new(self.trace, site)).add(sample);
    }
}
