//! Exact statistics per name, per thread, or per place in the call tree.

use super::aggregate::{Aggregator, RangeStats, StatsKey};
use super::counters::{CounterRow, LockRow, contention};
use super::row::Row;
use crate::filter::{Attribute, Filter, NameGroups, Strictness};
use crate::gpu::{Attribution, GpuSummary, survey};
use nvtx_trace::Progress;
use nvtx_trace::model::{EventClass, EventKind, Trace, WalkResult};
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
    /// In the same order, as are the waits that the driver reports.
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
        let (all, walk_result) = aggregator.run(trace, filter, progress);
        let counters = all.counters.into_values().collect();
        let gpu = all
            .coverage
            .zip(attribution.as_ref())
            .map(|(coverage, attribution)| coverage.summary(trace, attribution, devices));
        let entries: Vec<_> = all.names.into_iter().collect();

        let mut marks: Vec<_> = (entries.iter().filter(|(_, stats)| stats.marks > 0))
            .map(|(key, stats)| MarkRow {
                name: key.name.clone(),
                domain: trace.domain_name(key.domain).clone(),
                count: stats.marks,
            })
            .collect();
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
        let mut rows: Vec<Row> = entries.into_par_iter().map(row).collect();
        let is_work = |row: &&mut Row| {
            matches!(row.kind.class(), EventClass::GpuOperation | EventClass::GpuApi)
        };
        // GPU operations move to their own list. Each leaves an empty row behind, so that parent
        // indices stay valid.
        let take = |row: &mut Row| Row {
            name: row.name.clone(),
            domain: row.domain.clone(),
            summary: row.summary.take(),
            metrics: None,
            group: None,
            gpu: None,
            sampled: None,
            ..*row
        };
        let mut operations: Vec<Row> = rows.iter_mut().filter(is_work).map(take).collect();
        operations.sort_by(|a, b| (b.self_ns, &a.name).cmp(&(a.self_ns, &b.name)));
        let mut extract = |kind| operations.extract_if(.., |row| row.kind == kind).collect();
        Self {
            api_calls: extract(EventKind::ApiCall),
            syncs: extract(EventKind::Sync),
            breakdown,
            locks: contention(rows.iter()),
            rows: in_reading_order(rows),
            counters,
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

/// Drops rows that have nothing at or below them, and puts each subtree after its root.
fn in_reading_order(mut rows: Vec<Row>) -> Vec<Row> {
    let mut weights: Vec<Option<u128>> = vec![None; rows.len()];
    for (index, row) in rows.iter().enumerate().rev() {
        weights[index] = row.summary.map(|summary| summary.total_ns).or(weights[index]);
        if let (Some(parent), Some(weight)) = (row.parent, weights[index]) {
            *weights[parent].get_or_insert(0) += weight;
        }
    }
    let mut order: Vec<usize> = (0..rows.len())
        .filter(|index| weights[*index].is_some() && rows[*index].kind.is_range())
        .collect();
    order.par_sort_unstable_by_key(|index| {
        let row = &rows[*index];
        (row.parent, row.thread, Reverse(weights[*index]), &row.name, &row.domain, row.kind)
    });
    let parents: Vec<_> = order.iter().map(|index| rows[*index].parent).collect();
    let children = |parent| {
        &order[parents.partition_point(|p| *p < parent)..parents.partition_point(|p| *p <= parent)]
    };

    // For each row, the index that it is to have.
    let (mut places, mut placed) = (vec![None; rows.len()], 0);
    let mut path = vec![(None, children(None).iter())];
    while let Some((parent, siblings)) = path.last_mut() {
        let (parent, next) = (*parent, siblings.next());
        match next.copied() {
            Some(index) => {
                (rows[index].parent, rows[index].depth) = (parent, path.len() - 1);
                places[index] = Some(placed);
                path.push((Some(placed), children(Some(index)).iter()));
                placed += 1;
            }
            None => _ = path.pop(),
        }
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
