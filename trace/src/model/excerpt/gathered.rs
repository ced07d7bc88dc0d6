//! Collects, for each process, the events of the trace's tables that an excerpt keeps.

use super::super::tables::Point;
use super::super::walk::keep_all;
use super::super::{DomainId, EventKind, Mark, Operation, Range, Site, Visitor};
use super::plan::Excerpt;
use crate::spill::Table;
use foldhash::HashSet;
use std::collections::BTreeSet;
use std::sync::Arc;

/// What one process has beside its threads' own ranges and marks.
#[derive(Default)]
pub struct Gathered {
    /// The indices of the track groups that anything kept lies on or refers to.
    pub groups: BTreeSet<usize>,
    /// Locks, regions, submitted events and the like. A mark is a range of no length.
    pub spans: Vec<(Site, Range)>,
    pub series: Vec<(Site, Table<Point>)>,
    /// GPU work, waits and calls.
    pub operations: Table<Operation>,
}

/// The thread, the lock's domain and name, and the time at which the thread got the lock.
pub type Acquisition = (usize, DomainId, Arc<str>, u64);

pub fn acquisition(site: &Site, time_ns: u64) -> Acquisition {
    (site.thread, site.domain, site.name.clone(), time_ns)
}

struct Gatherer<'a> {
    excerpt: &'a Excerpt<'a>,
    processes: Vec<Gathered>,
    /// The ends of the kept waits. A trace cannot have one without the hold that follows.
    acquisitions: HashSet<Acquisition>,
    /// The thread, start and correlation id of each call that is kept only for its work.
    launches: HashSet<(usize, u64, u32)>,
    operations_seen: usize,
}

impl Gatherer<'_> {
    /// What the process of a track group has, which now includes that group.
    fn with_group(&mut self, group: usize) -> &mut Gathered {
        let gathered = &mut self.processes[self.excerpt.trace.track_groups[group].process];
        gathered.groups.insert(group);
        gathered
    }

    /// Work comes before the calls, so it can ask for its launch.
    fn keeps(&mut self, site: &Site, operation: &Operation) -> bool {
        let excerpt = self.excerpt;
        let is_chosen = excerpt.chosen.ids.contains(operation.id);
        if site.kind == EventKind::ApiCall {
            return is_chosen
                || excerpt.covers(site.thread, operation.start_ns)
                || self.launches.contains(&(
                    site.thread,
                    operation.start_ns,
                    operation.correlation,
                ));
        }
        let is_attributed = excerpt.attributed.get(self.operations_seen) == Some(&true);
        self.operations_seen += 1;
        let Some(launch) = operation.launch() else { return is_chosen };
        let is_covered = excerpt.covers(launch.thread, launch.start_ns);
        let is_kept =
            is_chosen || is_covered || is_attributed && excerpt.window.contains(&launch.start_ns);
        if is_kept {
            self.with_group(launch.thread);
        }
        if is_kept && !is_covered {
            self.launches.insert((launch.thread, launch.start_ns, operation.correlation));
        }
        is_kept
    }
}

impl Visitor for Gatherer<'_> {
    /// The index of a counter's series among those of its process.
    type Memo = Option<usize>;

    fn range(&mut self, site: &Site, _: &mut Self::Memo, range: &Range) {
        let follows_wait = site.kind == EventKind::LockHold
            && self.acquisitions.remove(&acquisition(site, range.start_ns));
        if !follows_wait && !self.excerpt.chosen.ids.contains(range.identity.id) {
            return;
        }
        if site.kind == EventKind::LockWait && range.is_finished() {
            self.acquisitions.insert(acquisition(site, range.end_ns));
        }
        let gathered = self.with_group(site.thread);
        gathered.groups.extend(range.end_thread);
        gathered.spans.push((site.clone(), *range));
    }

    fn mark(&mut self, site: &Site, memo: &mut Self::Memo, mark: &Mark) {
        let Mark { identity, time_ns, .. } = *mark;
        let range = Range { identity, start_ns: time_ns, end_ns: time_ns, ..Range::default() };
        self.range(site, memo, &range);
    }

    fn sample(&mut self, site: &Site, memo: &mut Self::Memo, sample: &Mark) {
        if self.excerpt.chosen.ids.contains(sample.identity.id) {
            let series = &mut self.with_group(site.thread).series;
            let index = *memo.get_or_insert_with(|| {
                series.push((site.clone(), Table::default()));
                series.len() - 1
            });
            series[index].1.push(Point::new(sample.time_ns, sample.payload));
        }
    }

    fn operation(&mut self, site: &Site, _: &mut Self::Memo, operation: &Operation) {
        if self.keeps(site, operation) {
            self.with_group(site.thread).operations.push(*operation);
        }
    }
}

/// One for each of the trace's processes.
pub fn gather(excerpt: &Excerpt) -> Vec<Gathered> {
    let trace = excerpt.trace;
    let mut visitors = [Gatherer {
        excerpt,
        processes: trace.processes.iter().map(|_| Gathered::default()).collect(),
        acquisitions: HashSet::default(),
        launches: HashSet::default(),
        operations_seen: 0,
    }];
    let Ok(()) = trace.tables.deliver(trace.chunk_ids, |_| false, &mut visitors, &mut keep_all);
    let [mut gatherer] = visitors;

    let unfinished = trace.gpus().unfinished.iter();
    let launchers = unfinished
        .filter(|kernel| excerpt.covers(kernel.thread, kernel.launch_ns))
        .map(|kernel| kernel.thread);
    // Before its first call, a process is known only from its samples.
    let sampled = trace.samples().threads.iter().map(|own| own.thread).filter(|thread| {
        trace.process_of(*thread).origin_ns < excerpt.window.end
            && excerpt.may_keep_samples(*thread)
    });
    for group in excerpt.chosen.groups.iter().copied().chain(launchers).chain(sampled) {
        gatherer.with_group(group);
    }
    gatherer.processes
}
