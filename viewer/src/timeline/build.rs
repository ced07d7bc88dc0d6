//! Sorts a trace's events into rows, in one walk.

use super::labels::{Grouped, LabelId, Labels};
use super::packing::{BLOCK_SPANS, Block, STORE_PADDING, Span};
use super::{Plot, Row, Timeline, Track};
use crate::Map;
use crate::analysis::{Attribution, Filter, Selection};
use crate::meter::Meter;
use crate::model::{
    DomainId, Mark, Measurement, Method, Operation, Range, Site, Style, Trace, Visitor, Warning,
};
use rayon::prelude::*;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::atomic::{AtomicU8, Ordering};

const MEASURING_GREY: u32 = 0xffb4_b9c2;

type Samples = Vec<(u64, f64)>;
type TrackKey = (usize, Style, DomainId);

#[derive(Default)]
struct Filling {
    pending: Vec<Span>,
    blocks: Vec<Block>,
}

#[derive(Default)]
struct Gathered {
    rows: Vec<Filling>,
    /// Spans that do not nest, which get their lanes once all are known.
    overlapping: Vec<Span>,
}

struct Builder<'a> {
    trace: &'a Trace,
    attribution: Option<&'a Attribution<'a>>,
    labels: &'a Labels,
    grouped: Grouped,
    places: Map<TrackKey, usize>,
    tracks: Vec<Gathered>,
    /// Tracks and rows that have had pending spans since the stretch began.
    touched: Vec<(usize, usize)>,
    series: Vec<(Site, LabelId, Samples)>,
    last_launch: Option<(usize, u64)>,
    store: u8,
    bytes: Vec<u8>,
}

impl Builder<'_> {
    #[cold]
    fn resolve(&mut self, site: &Site, unfinished: bool) -> (usize, LabelId) {
        (self.track(site), self.labels.id(site, unfinished, false, &mut self.grouped))
    }

    fn track(&mut self, site: &Site) -> usize {
        *self.places.entry((site.thread, site.style, site.domain)).or_insert_with(|| {
            self.tracks.push(Gathered::default());
            self.tracks.len() - 1
        })
    }

    /// Draws a range on the devices that it used. Returns its label if it ran throttled.
    #[cold]
    fn project(
        &mut self,
        attribution: &Attribution,
        site: &Site,
        range: &Range,
    ) -> Option<LabelId> {
        let (mut shares, unfinished) = (Vec::new(), !range.is_finished());
        let throttled = site.style.is_range()
            && attribution.use_of(site, range, |share| shares.push(share)).throttled > Some(0);
        for share in shares {
            let site = Site {
                thread: self.trace.gpus().devices[share.device].thread,
                style: Style::Projected,
                ..site.clone()
            };
            let (track, label) = (
                self.track(&site),
                self.labels.id(&site, unfinished, throttled, &mut self.grouped),
            );
            self.tracks[track].overlapping.push(Span {
                start: share.span.0,
                duration: share.span.1 - share.span.0,
                label,
            });
        }
        throttled.then(|| self.labels.id(site, unfinished, true, &mut self.grouped))
    }

    /// Draws the library's own time, so that it is not taken for the program's.
    #[cold]
    fn add_overhead(&mut self, site: &Site, measurement: &Measurement, range: &Range) {
        let is_replayed = matches!(measurement.method, Method::KernelReplay { .. });
        let parts = [
            ("measuring", site.thread, measurement.began_ns, range.start_ns),
            (
                "kernel replay",
                site.thread,
                range.start_ns,
                if is_replayed { range.end_ns } else { 0 },
            ),
            (
                "measuring",
                range.end_thread.unwrap_or(site.thread),
                range.end_ns,
                measurement.ended_ns,
            ),
        ];
        for (name, thread, start, end) in parts.into_iter().filter(|(.., start, end)| start < end) {
            let site = Site {
                color: Some(MEASURING_GREY),
                ..Site::plain(thread, Style::Measuring, name.into())
            };
            let (track, label) = self.resolve(&site, false);
            self.tracks[track].overlapping.push(Span { start, duration: end - start, label });
        }
    }

    #[inline(always)]
    fn add(&mut self, track: usize, depth: usize, span: Span) {
        let rows = &mut self.tracks[track].rows;
        if rows.len() <= depth {
            rows.resize_with(depth + 1, Filling::default);
        }
        let row = &mut rows[depth];
        if row.pending.len() == BLOCK_SPANS {
            Block::pack_apart(&row.pending, self.store, &mut self.bytes, &mut row.blocks);
            row.pending.clear();
        } else if row.pending.is_empty() {
            self.touched.push((track, depth));
        }
        row.pending.push(span);
    }
}

impl Visitor for Builder<'_> {
    type Memo = Option<(usize, LabelId)>;

    #[inline(always)]
    fn range(&mut self, site: &Site, memo: &mut Self::Memo, range: &Range) {
        let (track, label) = match range.is_finished() {
            true => *memo.get_or_insert_with(|| self.resolve(site, false)),
            false => self.resolve(site, true),
        };
        let label = self
            .attribution
            .and_then(|attribution| self.project(attribution, site, range))
            .unwrap_or(label);
        let span = Span { start: range.start_ns, duration: range.duration_ns(), label };
        match site.style {
            Style::PushPop => self.add(track, range.depth as usize, span),
            _ => self.tracks[track].overlapping.push(span),
        }
        if let Some(measurement) = site.measurement() {
            self.add_overhead(site, measurement, range);
        }
    }

    #[inline(always)]
    fn mark(&mut self, site: &Site, memo: &mut Self::Memo, mark: &Mark) {
        let (track, label) = *memo.get_or_insert_with(|| self.resolve(site, false));
        self.add(track, 0, Span { start: mark.time_ns, duration: 0, label });
    }

    fn sample(&mut self, site: &Site, memo: &mut Self::Memo, sample: &Mark) {
        let (place, _) = *memo.get_or_insert_with(|| {
            let label = self.labels.id(site, false, false, &mut self.grouped);
            self.series.push((site.clone(), label, Vec::new()));
            (self.series.len() - 1, label)
        });
        self.series[place]
            .2
            .push((sample.time_ns, sample.payload.map_or(f64::NAN, |value| value.as_f64())));
    }

    /// A stream's kernels, copies and memsets share a track.
    fn operation(&mut self, site: &Site, memo: &mut Self::Memo, operation: &Operation) {
        let (track, label) = *memo.get_or_insert_with(|| {
            self.resolve(&Site { style: Style::Kernel, ..site.clone() }, false)
        });
        self.tracks[track].overlapping.push(Span {
            start: operation.start_ns,
            duration: operation.duration_ns(),
            label,
        });
        // A graph's launch is drawn once.
        if let Some(launch) = operation.launch().filter(|launch| {
            self.last_launch.replace((launch.thread, launch.start_ns))
                != Some((launch.thread, launch.start_ns))
        }) {
            let known = self.places.get(&(launch.thread, Style::Launch, 0)).copied();
            let track = known.unwrap_or_else(|| {
                self.track(&Site::plain(launch.thread, Style::Launch, site.name.clone()))
            });
            self.tracks[track].overlapping.push(Span {
                start: launch.start_ns,
                duration: launch.end_ns - launch.start_ns,
                label,
            });
        }
    }

    fn stretch_ends(&mut self) {
        for (track, depth) in self.touched.drain(..) {
            let row = &mut self.tracks[track].rows[depth];
            Block::pack_apart(
                &std::mem::take(&mut row.pending),
                self.store,
                &mut self.bytes,
                &mut row.blocks,
            );
        }
    }
}

/// Puts each span in the topmost lane that is free at its start.
fn lanes(mut spans: Vec<Span>) -> Vec<Vec<Span>> {
    // Of equal spans, the one that came last is the outer.
    spans.reverse();
    spans.par_sort_by_key(|span| (span.start, Reverse(span.duration)));
    let (mut lanes, mut busy, mut free) = (Vec::new(), BinaryHeap::new(), BinaryHeap::new());
    for span in spans {
        while let Some(&Reverse((_, lane))) =
            busy.peek().filter(|Reverse((end, _))| *end <= span.start)
        {
            busy.pop();
            free.push(Reverse(lane));
        }
        let Reverse(lane) = free.pop().unwrap_or_else(|| {
            lanes.push(Vec::new());
            Reverse(lanes.len() - 1)
        });
        busy.push(Reverse((span.start + span.duration, lane)));
        lanes[lane].push(span);
    }
    lanes
}

impl Timeline {
    pub fn of(trace: &Trace, filter: &Filter, meter: &dyn Meter) -> Self {
        let (selection, labels, stores_made) =
            (Selection::new(trace, filter, meter), Labels::default(), AtomicU8::new(0));
        let attribution = Attribution::new(trace, filter.attribute);
        let builder = || Builder {
            trace,
            attribution: attribution.as_ref(),
            last_launch: None,
            labels: &labels,
            grouped: Grouped::default(),
            places: Map::default(),
            tracks: Vec::new(),
            touched: Vec::new(),
            series: Vec::new(),
            store: stores_made.fetch_add(1, Ordering::Relaxed),
            bytes: Vec::new(),
        };
        let (visitors, mut findings) = trace.walk(|| selection.apply(builder()), meter);

        let mut gathered: BTreeMap<TrackKey, (Vec<Vec<Block>>, Vec<Span>)> = BTreeMap::new();
        let grouped = visitors.iter().map(|visitor| visitor.inner.grouped.count).sum();
        let (mut stores, mut plots) = (Vec::new(), Vec::new());
        for mut builder in visitors.into_iter().map(|visitor| visitor.inner) {
            for (key, place) in builder.places {
                let (theirs, (rows, overlapping)) =
                    (std::mem::take(&mut builder.tracks[place]), gathered.entry(key).or_default());
                rows.resize_with(rows.len().max(theirs.rows.len()), Vec::new);
                rows.iter_mut()
                    .zip(theirs.rows)
                    .for_each(|(blocks, row)| blocks.extend(row.blocks));
                overlapping.extend(theirs.overlapping);
            }
            stores.push(builder.bytes);
            plots.extend(builder.series.into_iter().map(|(site, label, samples)| Track {
                thread: site.thread,
                domain: site.domain,
                style: site.style,
                rows: Vec::new(),
                plot: Some(Plot::new(
                    label,
                    site.gauge().cloned().unwrap_or_default(),
                    samples,
                    trace.process_of(site.thread).last_ns,
                )),
            }));
        }
        let (store, mut lane_bytes) = (stores.len() as u8, Vec::new());
        for (rows, overlapping) in gathered.values_mut() {
            for lane in lanes(std::mem::take(overlapping)) {
                rows.push(
                    lane.chunks(BLOCK_SPANS)
                        .map(|spans| Block::pack(spans, store, &mut lane_bytes))
                        .collect(),
                );
            }
        }
        stores.push(lane_bytes);
        stores.iter_mut().for_each(|bytes| bytes.extend([0; STORE_PADDING]));

        let track =
            |((thread, style, domain), (rows, _)): (TrackKey, (Vec<Vec<Block>>, _))| Track {
                thread,
                domain,
                style,
                rows: rows.into_par_iter().map(Row::new).collect(),
                plot: None,
            };
        let mut tracks: Vec<Track> = gathered.into_par_iter().map(track).collect();
        tracks.append(&mut plots);
        // Kernel ids follow the order in which threads were made, with the main one first.
        tracks.sort_by_key(|track| {
            let thread = &trace.threads[track.thread];
            (
                trace.processes[thread.process].rank,
                thread.process,
                thread.lane,
                thread.tid,
                track.thread,
            )
        });
        let summaries = tracks.iter().flat_map(|track| &track.rows).filter_map(Row::summary);
        let span = summaries
            .map(|row| (row.start, row.end))
            .chain(tracks.iter().flat_map(|track| &track.plot).map(Plot::span))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));

        let coarsened = "names drawn with # for their numbers, since the trace has over a million";
        findings.warnings.extend(selection.warnings().chain(Warning::counted(
            "names_grouped",
            grouped,
            coarsened,
        )));
        Self {
            tracks,
            labels: labels.into_list(),
            span: span.unwrap_or(trace.span),
            findings,
            label_counts: Default::default(),
            stores,
        }
    }
}
