//! Exact statistics per name, per thread, or per place in the call tree.

use super::aggregate::{Aggregator, RangeStats, StatsKey};
use super::counters::{CounterRow, LockRow, contention};
use super::row::Row;
use crate::filter::{Attribute, Filter, NameGroups, Strictness};
use crate::gpu::{Attribution, GpuSummary, survey};
use nvtx_trace::Progress;
use nvtx_trace::model::EventClass::{GpuApi, GpuOperation};
use nvtx_trace::model::{EventKind, Trace, WalkResult};
use rayon::prelude::*;
use std::cmp::Reverse;
use std::sync::Arc;

/// What gets a row: each name, each name in each thread, or each path in the call tree.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Breakdown {
    #[default]
    Names,
    Threads,
    Tree,
}

#[derive(serde::Serialize)]
pub struct MarkRow {
    pub name: Arc<str>,
    pub domain: Arc<str>,
    pub count: u64,
}

pub struct Stats {
    pub breakdown: Breakdown,
    /// Largest total first: over all, within each thread, or among a parent's children.
    pub rows: Vec<Row>,
    pub marks: Vec<MarkRow>,
    pub counters: Vec<CounterRow>,
    pub locks: Vec<LockRow>,
    /// Kernels, copies and memsets by name, the largest total first.
    pub operations: Vec<Row>,
    /// The API's calls and the waits that the driver reports, each the largest total first.
    pub api_calls: Vec<Row>,
    pub syncs: Vec<Row>,
    pub gpu: Option<GpuSummary>,
    pub attribute: Attribute,
    /// The times at which the filter let events start.
    pub window: std::ops::Range<u64>,
    pub walk_result: WalkResult,
}

impl Stats {
    pub fn of(
        trace: &Trace,
        filter: &Filter,
        breakdown: Breakdown,
        progress: &dyn Progress,
    ) -> Self {
        let (attribution, (devices, coverage)) =
            rayon::join(|| Attribution::new(trace, filter.attribute), || survey(trace, filter));
        let each_thread: Vec<usize> = (0..trace.track_groups.len()).collect();
        let aggregator = Aggregator {
            owners: (breakdown == Breakdown::Threads).then_some(&each_thread),
            by_call_path: breakdown == Breakdown::Tree,
            attribution: attribution.as_ref(),
            coverage: Some(&coverage),
            ..Aggregator::default()
        };
        let (aggregate, walk_result) = aggregator.run(trace, filter, progress);
        let covered = aggregate.coverage.zip(attribution.as_ref());
        let gpu = covered.map(|(coverage, index)| coverage.summary(trace, index, devices));
        let entries: Vec<_> = aggregate.names.into_iter().collect();

        let mark = |(key, stats): &(StatsKey, RangeStats)| MarkRow {
            name: key.name.clone(),
            domain: trace.domain_name(key.domain).clone(),
            count: stats.marks,
        };
        let mut marks: Vec<_> =
            entries.iter().filter(|(_, stats)| stats.marks > 0).map(mark).collect();
        marks.sort_by(|a, b| (b.count, &a.name, &a.domain).cmp(&(a.count, &b.name, &b.domain)));
        let row = |(key, mut stats): (StatsKey, RangeStats)| Row {
            name: key.name,
            domain: trace.domain_name(key.domain).clone(),
            kind: key.kind,
            thread: key.owner,
            parent: key.parent.map(|parent| parent as usize),
            depth: 0,
            summary: stats.durations.summary(),
            self_ns: stats.self_ns,
            metrics: stats.metrics.map(|metrics| Box::new(metrics.summary())),
            group: stats.group,
            gpu: stats.gpu,
            sampled: stats.sampled,
        };
        let rows: Vec<Row> = entries.into_par_iter().map(row).collect();
        // GPU work is copied to its own list. Moving it would change the indices of parents.
        let is_work = |row: &&Row| matches!(row.kind.class(), GpuOperation | GpuApi);
        let mut operations: Vec<Row> = rows.iter().filter(is_work).cloned().collect();
        operations.sort_by(|a, b| (b.self_ns, &a.name).cmp(&(a.self_ns, &b.name)));
        let mut extract = |kind| operations.extract_if(.., |row| row.kind == kind).collect();
        Self {
            api_calls: extract(EventKind::ApiCall),
            syncs: extract(EventKind::Sync),
            breakdown,
            locks: contention(rows.iter()),
            rows: in_reading_order(rows),
            counters: aggregate.counters.into_values().collect(),
            operations,
            gpu,
            attribute: filter.attribute,
            window: filter.window(),
            marks,
            walk_result,
        }
    }

    /// The names of ranges and marks that differ only by a counter.
    pub fn name_groups(&self, processes: usize) -> NameGroups {
        let ranges = self.rows.iter().filter_map(|row| Some((&*row.name, row.summary?.count)));
        let marks = self.marks.iter().map(|mark| (&*mark.name, mark.count));
        NameGroups::among(ranges.chain(marks), processes, Strictness::Lenient)
    }
}

/// What each row is sorted by: its total, or else the sum of its children's. `None` for a row that
/// has nothing at or below it.
fn weights(rows: &[Row]) -> Vec<Option<u128>> {
    let mut weights = vec![None; rows.len()];
    for (index, row) in rows.iter().enumerate().rev() {
        weights[index] = row.summary.map(|summary| summary.total_ns).or(weights[index]);
        if let Some((parent, weight)) = row.parent.zip(weights[index]) {
            *weights[parent].get_or_insert(0) += weight;
        }
    }
    weights
}

/// Keeps the ranges that have something at or below them, and puts each subtree after its root.
fn in_reading_order(mut rows: Vec<Row>) -> Vec<Row> {
    let weights = weights(&rows);
    let is_kept = |index: &usize| weights[*index].is_some() && rows[*index].kind.is_range();
    let mut order: Vec<usize> = (0..rows.len()).filter(is_kept).collect();
    order.par_sort_unstable_by_key(|index| {
        let row = &rows[*index];
        (row.parent, row.thread, Reverse(weights[*index]), &row.name, &row.domain, row.kind)
    });
    // In that order, the children of each parent lie together.
    let parents: Vec<_> = order.iter().map(|index| rows[*index].parent).collect();
    let children = |parent| {
        &order[parents.partition_point(|p| *p < parent)..parents.partition_point(|p| *p <= parent)]
    };

    // A walk of the tree, depth first, gives each row the index that it is to have.
    let mut places = vec![None; rows.len()];
    let mut placed = 0;
    let mut path = vec![(None, children(None).iter())];
    while let Some((parent, siblings)) = path.last_mut() {
        let Some(&index) = siblings.next() else {
            path.pop();
            continue;
        };
        rows[index].parent = *parent;
        rows[index].depth = path.len() - 1;
        places[index] = Some(placed);
        path.push((Some(placed), children(Some(index)).iter()));
        placed += 1;
    }
    // The rows change places, since a second list of millions would be dear.
    for index in 0..rows.len() {
        while let Some(place) = places[index].filter(|place| *place != index) {
            rows.swap(index, place);
            places.swap(index, place);
        }
    }
    rows.truncate(placed);
    rows
}
