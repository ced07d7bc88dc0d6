//! Finds where `--skip` ends for each name. It counts from the trace's start, whatever the window.

use super::Filter;
use crate::keyed::{Keyed, place};
use foldhash::HashMap;
use nvtx_trace::Progress;
use nvtx_trace::model::{DomainId, EventKind, Mark, Range, Site, Trace, Visitor};
use std::collections::BinaryHeap;
use std::sync::Arc;

/// Orders the instances of one name: by start, and then by thread and depth.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct InstanceOrder {
    pub start_ns: u64,
    thread: usize,
    depth: u32,
}

impl InstanceOrder {
    #[inline(always)]
    pub fn new(site: &Site, start_ns: u64, depth: u32) -> Self {
        Self { start_ns, thread: site.thread, depth }
    }
}

/// A process's index, and an event's domain, kind and name. `--skip` counts each of these apart.
pub type NameInProcess = (usize, DomainId, EventKind, Arc<str>);

pub fn name_in_process(trace: &Trace, site: &Site) -> NameInProcess {
    (trace.track_groups[site.thread].process, site.domain, site.kind, site.name.clone())
}

/// The last instance of each name that is skipped.
pub fn last_skipped(
    trace: &Trace,
    filter: &Filter,
    progress: &dyn Progress,
) -> HashMap<NameInProcess, InstanceOrder> {
    if filter.skip == 0 {
        return HashMap::default();
    }
    let (visitors, _) =
        trace.walk(|| FirstInstances { trace, filter, heaps: Keyed::default() }, progress);
    let mut merged: HashMap<NameInProcess, BinaryHeap<InstanceOrder>> = HashMap::default();
    for (name, orders) in visitors.into_iter().flat_map(|visitor| visitor.heaps) {
        let heap = merged.entry(name).or_default();
        for order in orders {
            keep_first(heap, order, filter.skip);
        }
    }
    merged.into_iter().filter_map(|(name, heap)| Some((name, *heap.peek()?))).collect()
}

/// Keeps in `heap` the `count` earliest instances, of which the latest is at its top.
fn keep_first(heap: &mut BinaryHeap<InstanceOrder>, order: InstanceOrder, count: usize) {
    if heap.len() < count {
        heap.push(order);
    } else if let Some(mut latest) = heap.peek_mut().filter(|latest| order < **latest) {
        *latest = order;
    }
}

struct FirstInstances<'a> {
    trace: &'a Trace,
    filter: &'a Filter,
    heaps: Keyed<NameInProcess, BinaryHeap<InstanceOrder>>,
}

impl FirstInstances<'_> {
    fn see(&mut self, site: &Site, memo: &mut Option<usize>, order: InstanceOrder) {
        let index = *memo.get_or_insert_with(|| {
            let grouped = self.filter.grouped(site);
            let key = name_in_process(self.trace, grouped.as_ref().unwrap_or(site));
            place(&mut self.heaps, key, BinaryHeap::new)
        });
        keep_first(&mut self.heaps[index], order, self.filter.skip);
    }
}

impl Visitor for FirstInstances<'_> {
    type Memo = Option<usize>;

    fn reads_arguments(&self) -> bool {
        false
    }

    fn range(&mut self, site: &Site, memo: &mut Self::Memo, range: &Range) {
        self.see(site, memo, InstanceOrder::new(site, range.start_ns, range.depth));
    }

    fn mark(&mut self, site: &Site, memo: &mut Self::Memo, mark: &Mark) {
        self.see(site, memo, InstanceOrder::new(site, mark.time_ns, 0));
    }
}
