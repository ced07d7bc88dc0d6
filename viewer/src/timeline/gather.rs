//! Sorts one core's share of a trace's events into tracks and rows.

use super::derived::{DerivedSpan, Deriver, RangeContext};
use super::item::Span;
use super::labels::{GroupedLabels, Label, LabelId, Labels};
use super::lanes::Unlaid;
use super::packing::{BLOCK_SPANS, Block, Store};
use super::plot::Reading;
use super::track_kind::{Layout, Source, TrackKind};
use nvtx_analysis::gpu::Attribution;
use nvtx_analysis::keyed::{Keyed, place};
use nvtx_trace::model::{DomainId, Mark, Operation, Range, SampleDetail, Site, Trace, Visitor};
use nvtx_trace::spill::Table;
use strum::IntoEnumIterator;

/// One counter's samples, as times and values.
pub struct Series {
    pub site: Site,
    pub label: LabelId,
    pub samples: Table<Reading>,
}

/// A track's group, kind and domain.
pub type TrackKey = (usize, TrackKind, DomainId);

#[derive(Default)]
pub struct RowBuilder {
    pending: Vec<Span>,
    pub blocks: Table<Block>,
}

/// The spans of one track that one core has seen.
#[derive(Default)]
pub struct TrackBuilder {
    pub rows: Vec<RowBuilder>,
    /// Spans that do not nest, which get their lanes once all are known.
    pub overlapping: Table<Unlaid>,
}

pub struct Builder<'a> {
    trace: &'a Trace,
    attribution: Option<&'a Attribution<'a>>,
    /// The derived tracks that this trace can have.
    derivers: Vec<(TrackKind, &'static Deriver)>,
    labels: &'a Labels,
    pub grouped: GroupedLabels,
    pub tracks: Keyed<TrackKey, TrackBuilder>,
    /// The tracks and rows that have had pending spans since the last [`Visitor::end_sequence`].
    touched: Vec<(usize, usize)>,
    pub series: Vec<Series>,
    last_launch: Option<(usize, u64)>,
    store: u8,
    pub bytes: Store,
}

impl<'a> Builder<'a> {
    /// `store` numbers the bytes that it will pack its spans into.
    pub fn new(
        trace: &'a Trace,
        attribution: Option<&'a Attribution<'a>>,
        labels: &'a Labels,
        store: u8,
    ) -> Self {
        let deriver = |kind: TrackKind| match kind.properties().source {
            Source::Derived(deriver) => (deriver.applies)(trace).then_some((kind, deriver)),
            Source::Events(_) | Source::Operations => None,
        };
        Self {
            trace,
            attribution,
            derivers: TrackKind::iter().filter_map(deriver).collect(),
            labels,
            grouped: GroupedLabels::default(),
            tracks: Keyed::default(),
            touched: Vec::new(),
            series: Vec::new(),
            last_launch: None,
            store,
            bytes: Store::default(),
        }
    }

    /// The track and the label of a site's events.
    #[cold]
    fn resolve(&mut self, site: &Site) -> (usize, LabelId) {
        self.place(site.thread, Label::new(site, TrackKind::of(site.kind)))
    }

    fn place(&mut self, thread: usize, label: Label) -> (usize, LabelId) {
        let track =
            place(&mut self.tracks, (thread, label.kind, label.domain), TrackBuilder::default);
        (track, self.labels.id(label, &mut self.grouped))
    }

    /// For a range that is unfinished, or in a trace with GPUs or derived tracks. Draws its derived
    /// spans, and returns its track and label.
    #[cold]
    fn resolve_and_derive(
        &mut self,
        site: &Site,
        memo: &mut Option<(usize, LabelId)>,
        range: &Range,
    ) -> (usize, LabelId) {
        let (mut shares, unfinished) = (Vec::new(), !range.is_finished());
        let throttled =
            self.attribution.filter(|_| site.kind.is_range()).is_some_and(|attribution| {
                attribution.use_of(site, range, |share| shares.push(share)).throttled > Some(0)
            });
        let marked = |label| Label { unfinished, throttled, ..label };
        let placed = if unfinished || throttled {
            self.place(site.thread, marked(Label::new(site, TrackKind::of(site.kind))))
        } else {
            *memo.get_or_insert_with(|| self.resolve(site))
        };
        let (context, mut spans) =
            (RangeContext { trace: self.trace, site, range, shares: &shares }, Vec::new());
        for index in 0..self.derivers.len() {
            let (kind, deriver) = self.derivers[index];
            (deriver.derive)(&context, &mut spans);
            for DerivedSpan { site, start_ns, end_ns, stands_for_range } in spans.drain(..) {
                let label = Label::new(&site, kind);
                let (track, label) =
                    self.place(site.thread, if stands_for_range { marked(label) } else { label });
                self.tracks[track]
                    .overlapping
                    .push(Span { start: start_ns, duration: end_ns - start_ns, label }.into());
            }
        }
        placed
    }

    #[inline(always)]
    fn add(&mut self, track: usize, depth: usize, span: Span) {
        let rows = &mut self.tracks[track].rows;
        if rows.len() <= depth {
            rows.resize_with(depth + 1, RowBuilder::default);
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

    fn reads_samples(&self) -> SampleDetail {
        SampleDetail::States
    }

    fn reads_arguments(&self) -> bool {
        false
    }

    #[inline(always)]
    fn range(&mut self, site: &Site, memo: &mut Self::Memo, range: &Range) {
        let is_plain =
            range.is_finished() && self.attribution.is_none() && self.derivers.is_empty();
        let (track, label) = match is_plain {
            true => *memo.get_or_insert_with(|| self.resolve(site)),
            false => self.resolve_and_derive(site, memo, range),
        };
        let span = Span { start: range.start_ns, duration: range.duration_ns(), label };
        if TrackKind::of(site.kind).layout() == Layout::Nested {
            self.add(track, range.depth as usize, span);
        } else {
            self.tracks[track].overlapping.push(span.into());
        }
    }

    #[inline(always)]
    fn mark(&mut self, site: &Site, memo: &mut Self::Memo, mark: &Mark) {
        let (track, label) = *memo.get_or_insert_with(|| self.resolve(site));
        self.add(track, 0, Span { start: mark.time_ns, duration: 0, label });
    }

    fn sample(&mut self, site: &Site, memo: &mut Self::Memo, sample: &Mark) {
        let (index, _) = *memo.get_or_insert_with(|| {
            let label = self.labels.id(Label::new(site, TrackKind::Counter), &mut self.grouped);
            self.series.push(Series { site: site.clone(), label, samples: Table::default() });
            (self.series.len() - 1, label)
        });
        self.series[index].samples.push(Reading {
            time: sample.time_ns,
            value: sample.payload.map_or(f64::NAN, |value| value.as_f64()),
        });
    }

    fn operation(&mut self, site: &Site, memo: &mut Self::Memo, operation: &Operation) {
        let (track, label) = *memo.get_or_insert_with(|| self.resolve(site));
        self.tracks[track].overlapping.push(
            Span { start: operation.start_ns, duration: operation.duration_ns(), label }.into(),
        );
        // A graph's launch is drawn once.
        if let Some(launch) = self.trace.unnamed_launch(operation).filter(|launch| {
            self.last_launch.replace((launch.thread, launch.start_ns))
                != Some((launch.thread, launch.start_ns))
        }) {
            let track = place(
                &mut self.tracks,
                (launch.thread, TrackKind::Launch, 0),
                TrackBuilder::default,
            );
            self.tracks[track].overlapping.push(
                Span { start: launch.start_ns, duration: launch.end_ns - launch.start_ns, label }
                    .into(),
            );
        }
    }

    fn end_sequence(&mut self) {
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
