//! Joins what each core has gathered into a timeline.

use super::gather::{Builder, Series, TrackKey};
use super::labels::{Labels, ShortNames};
use super::lanes::{Unlaid, lay_in_lanes};
use super::packing::{Block, Store};
use super::{Growth, Plot, Row, Timeline, Track, TrackKind};
use nvtx_analysis::filter::{Filter, Filtered, Selection};
use nvtx_analysis::gpu::Attribution;
use nvtx_trace::model::{Bookmark, Trace, WalkResult};
use nvtx_trace::spill::Table;
use nvtx_trace::{Code, Progress, Warning};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};

/// One track: the rows that it has, and what each core has gathered for it.
#[derive(Default)]
struct Gathered {
    rows: Vec<Row>,
    new_rows: Vec<Vec<Table<Block>>>,
    overlapping: Vec<Table<Unlaid>>,
}

impl Gathered {
    fn add_rows(&mut self, rows: impl ExactSizeIterator<Item = Table<Block>>) {
        self.new_rows.resize_with(self.new_rows.len().max(rows.len()), Vec::new);
        self.new_rows.iter_mut().zip(rows).for_each(|(parts, blocks)| parts.push(blocks));
    }
}

type Builders<'a> = Vec<Filtered<'a, Builder<'a>>>;

impl Timeline {
    fn empty(growth: Option<Growth>) -> Self {
        let (tracks, labels, span, label_counts, stores) = Default::default();
        let walk_result = WalkResult { warnings: Vec::new(), unfinished: Vec::new() };
        Self {
            tracks,
            labels,
            short_names: ShortNames::of(&[]),
            span,
            walk_result,
            label_counts,
            stores,
            growth,
            exact: None,
        }
    }

    pub fn of(trace: &Trace, filter: &Filter, progress: &dyn Progress) -> Self {
        let mut timeline = Self::empty(None);
        timeline.fill(trace, filter, progress);
        timeline
    }

    /// A first picture, which is quick whatever the trace's size. It is coarse outside of `exact`.
    pub fn coarse(trace: &Trace, filter: &Filter, exact: Range<u64>) -> Self {
        let mut timeline = Self { exact: Some(exact), ..Self::empty(None) };
        timeline.fill(trace, filter, &());
        timeline
    }

    /// One that can [`Self::advance`], unless later events may change how earlier ones are drawn.
    pub fn growing(trace: &Trace, filter: &Filter, progress: &dyn Progress) -> Self {
        let growth =
            Growth { bookmark: Bookmark::new(trace), store_lengths: Vec::new(), grouped: 0 };
        let mut timeline = Self::empty(
            Some(growth).filter(|_| filter.choices().is_empty() && trace.gpus().devices.is_empty()),
        );
        timeline.fill(trace, filter, progress);
        timeline
    }

    /// Brings it up to a later opening of its trace. `None` leaves it as it was.
    pub fn advance(&mut self, trace: &Trace, filter: &Filter) -> Option<()> {
        let growth = self.growth.as_mut().filter(|_| trace.gpus().devices.is_empty())?;
        let threads = growth.bookmark.move_to(trace)?;
        self.stores
            .iter_mut()
            .zip(&growth.store_lengths)
            .for_each(|(store, length)| store.truncate(*length));
        for track in &mut self.tracks {
            track.thread = threads[track.thread];
            track.rows.truncate(
                track.rows.iter().rposition(|row| row.settled > 0).map_or(0, |last| last + 1),
            );
            track.rows.iter_mut().for_each(|row| _ = row.replace_from(row.settled, Vec::new()));
        }
        self.tracks.retain(|track| !track.rows.is_empty());
        self.fill(trace, filter, &());
        Some(())
    }

    fn fill(&mut self, trace: &Trace, filter: &Filter, progress: &dyn Progress) {
        let (selection, labels) = (
            Selection::new(trace, filter, progress),
            Labels::beginning_with(std::mem::take(&mut self.labels)),
        );
        let (attribution, stores_made) =
            (Attribution::new(trace, filter.attribute), AtomicU8::new(0));
        let builder = || {
            selection.apply(Builder::new(
                trace,
                attribution.as_ref(),
                &labels,
                stores_made.fetch_add(1, Ordering::Relaxed),
            ))
        };
        let count_grouped = |builders: &Builders| {
            builders.iter().map(|builder| builder.inner.grouped.count).sum::<u64>()
        };
        let mut growth = self.growth.take();
        if let Some(growth) = &mut growth {
            let builders = growth.bookmark.walk_settled(trace, builder, progress);
            growth.grouped += count_grouped(&builders);
            self.add(trace, builders);
            self.tracks
                .iter_mut()
                .flat_map(|track| &mut track.rows)
                .for_each(|row| row.settled = row.blocks().len());
            growth.store_lengths = self.stores.iter().map(Store::len).collect();
            stores_made.store(0, Ordering::Relaxed);
        }
        let mut glimpses = Vec::new();
        let (builders, mut walk_result) = match (&growth, &self.exact) {
            (Some(growth), _) => growth.bookmark.walk_rest(trace, builder, progress),
            (None, Some(exact)) => trace.glimpse(exact, builder, &mut glimpses),
            (None, None) => trace.walk(builder, progress),
        };
        let grouped = count_grouped(&builders) + growth.as_ref().map_or(0, |growth| growth.grouped);
        let is_in_order = self.add(trace, builders);
        self.growth = growth.filter(|_| is_in_order);
        self.add_glimpses(glimpses, &selection, &labels);

        self.tracks.sort_by_key(|track| {
            let thread = &trace.track_groups[track.thread];
            let process = &trace.processes[thread.process];
            // Tids count up from the main thread's and wrap at a limit, so this is the order of
            // creation.
            let order_made = thread.known_tid().map(|tid| tid.wrapping_sub(process.pid));
            (
                process.rank,
                thread.process,
                thread.kind,
                order_made,
                track.thread,
                track.plot.is_some(),
                track.plot.is_none().then_some((track.kind, track.domain)),
            )
        });
        let summaries = self.tracks.iter().flat_map(|track| &track.rows).filter_map(Row::summary);
        let plots = self.tracks.iter().flat_map(|track| &track.plot).map(Plot::span);
        self.span = summaries
            .map(|row| (row.start, row.end))
            .chain(plots)
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
            .unwrap_or(trace.span);
        let cause = "names are drawn with # for their numbers, since the trace has over a million";
        let coarsened = (grouped > 0).then(|| Warning::new(Code::NamesGrouped, cause, grouped));
        match self.exact {
            // A part of the trace cannot tell what is unfinished, or matches nothing.
            Some(_) => walk_result.warnings.clone_from(&trace.warnings),
            None => walk_result.warnings.extend(selection.warnings().chain(coarsened)),
        }
        (self.labels, self.walk_result, self.label_counts) =
            (labels.into_list(), walk_result, Default::default());
        self.short_names = ShortNames::of(&self.labels);
    }

    /// Returns whether, in each row, the new spans follow those that it had.
    fn add(&mut self, trace: &Trace, builders: Builders) -> bool {
        // One store for each builder, and the last for lanes.
        self.stores.resize_with(builders.len() + 1, Store::default);
        let words = Vec::from_iter(self.stores.iter().map(|store| (store.len() / 8) as u32));
        let (mut gathered, mut plots) = (BTreeMap::<TrackKey, Gathered>::new(), Vec::new());
        for Track { thread, domain, kind, rows, .. } in self.tracks.drain(..) {
            gathered.entry((thread, kind, domain)).or_default().rows = rows;
        }
        for (builder, store) in
            builders.into_iter().map(|builder| builder.inner).zip(&mut self.stores)
        {
            let moved = |blocks: Table<Block>| match store.is_empty() {
                true => blocks,
                false => blocks.into_rows().map(|block| block.moved_behind(&words)).collect(),
            };
            for (key, theirs) in builder.tracks {
                let track = gathered.entry(key).or_default();
                track.add_rows(theirs.rows.into_iter().map(|row| moved(row.blocks)));
                track
                    .overlapping
                    .extend(Some(theirs.overlapping).filter(|spans| !spans.is_empty()));
            }
            store.append(builder.bytes);
            plots.extend(builder.series.into_iter().map(|Series { site, label, samples }| {
                let plot = Plot::new(
                    label,
                    site.gauge().cloned().unwrap_or_default(),
                    samples,
                    trace.process_of(site.thread).last_ns,
                );
                Track {
                    thread: site.thread,
                    domain: site.domain,
                    kind: TrackKind::Counter,
                    rows: Vec::new(),
                    plot: Some(plot),
                }
            }));
        }
        let store = self.stores.len() - 1;
        for track in gathered.values_mut().filter(|track| !track.overlapping.is_empty()) {
            let (spans, bytes) = (std::mem::take(&mut track.overlapping), &mut self.stores[store]);
            let lanes = lay_in_lanes(spans, &track.rows, (store as u8, bytes));
            track.add_rows(lanes.into_iter());
        }

        let track = |((thread, kind, domain), gathered): (TrackKey, Gathered)| {
            let Gathered { mut rows, new_rows: new, .. } = gathered;
            rows.resize_with(rows.len().max(new.len()), Row::default);
            let appended = rows
                .par_iter_mut()
                .zip(new)
                .map(|(row, blocks)| row.replace_from(row.blocks().len(), blocks));
            (
                appended.reduce(|| true, |a, b| a && b),
                Track { thread, domain, kind, rows, plot: None },
            )
        };
        let (are_in_order, tracks): (Vec<_>, Vec<_>) = gathered.into_par_iter().map(track).unzip();
        self.tracks = tracks;
        self.tracks.append(&mut plots);
        !are_in_order.contains(&false)
    }
}
