//! The answers to the page's requests.

use super::TraceView;
use crate::report::{Document, further_tables, ranks};
use crate::text;
use crate::timeline::{Bin, Children, Label, Layout, Located, Track, TrackKind, TrackSet, Window};
use nvtx_analysis::filter::Filter;
use nvtx_analysis::ranks::{Merger, RankOptions, Summary};
use nvtx_analysis::stats::{Breakdown, Row, Stats};
use nvtx_trace::model::{EventKey, EventKind};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::sync::LazyLock;
use strum::IntoEnumIterator;

const CHILDREN_LISTED: usize = 200;

const KERNEL_COLUMNS: usize = 90;
const TABLE_ROWS: usize = 300;
const STATS_ROWS: usize = 20_000;

/// A pool apart from rayon's global one, so that panning and zooming never wait for statistics.
static VIEWPORT_THREADS: LazyLock<ThreadPool> = LazyLock::new(|| {
    ThreadPoolBuilder::new()
        .num_threads(rayon::current_num_threads().min(8))
        .build()
        .expect("threads can be started")
});

/// The part of the timeline that a question is about.
#[derive(Default)]
pub struct Scope {
    /// Ranges that start in it.
    pub span: Option<(u64, u64)>,
    pub tracks: TrackSet,
    /// Whether numbered names are added up.
    pub group: bool,
}

impl TraceView {
    pub fn located(&self, Located { track, row, span }: Located) -> Value {
        json!({
            "track": track,
            "row": row,
            "start": span.start,
            "duration": span.duration,
            "label": self.label(span.label),
        })
    }

    /// `None` on a track whose spans are not the model's events.
    pub fn event_key(&self, found: Located) -> Option<EventKey> {
        let Track { thread, domain, kind, .. } = self.timeline.tracks[found.track];
        let depth = if kind.layout() == Layout::Nested { found.row as u32 } else { 0 };
        Some(EventKey {
            thread,
            domain,
            kind: kind.event_kind()?,
            start_ns: found.span.start,
            depth,
        })
    }

    /// The length of a JSON header as eight bytes, that header, and five doubles for each item.
    /// `None` if there is no such row.
    pub fn rows(&self, rows: &[(usize, usize)], window: Window) -> Option<Vec<u8>> {
        let items: Vec<_> = VIEWPORT_THREADS.install(|| {
            rows.par_iter()
                .map(|(track, row)| self.numbers(*track, *row, window))
                .collect::<Option<_>>()
        })?;
        let mut seen = vec![false; self.timeline.labels.len()];
        let ids = items
            .iter()
            .flatten()
            .map(|item| item[4] as u32)
            .filter(|id| !std::mem::replace(&mut seen[*id as usize], true));
        let labels: serde_json::Map<_, _> =
            ids.map(|id| (id.to_string(), self.label(id))).collect();
        let mut header =
            json!({ "counts": items.iter().map(Vec::len).collect::<Value>(), "labels": labels })
                .to_string()
                .into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');
        let mut bytes = [&(header.len() as f64).to_le_bytes()[..], &header].concat();
        bytes.reserve(40 * items.iter().map(Vec::len).sum::<usize>());
        for item in items.iter().flatten() {
            bytes.extend_from_slice(item.map(f64::to_le_bytes).as_flattened());
        }
        Some(bytes)
    }

    /// The five numbers of each item in a row: start, end, count, busy time and label. A counter
    /// has its least and greatest value in place of count and busy time. A coarse item counts zero.
    pub fn numbers(&self, track: usize, row: usize, window: Window) -> Option<Vec<[f64; 5]>> {
        let timeline = &self.timeline;
        Some(match &timeline.tracks.get(track)?.plot {
            Some(plot) => plot
                .levels(window)
                .iter()
                .map(|level| {
                    [level.start as f64, level.end as f64, level.low, level.high, plot.label.into()]
                })
                .collect(),
            None => timeline
                .items(timeline.row(track, row)?, window)
                .iter()
                .map(|item| {
                    let count = if item.is_coarse() { 0 } else { item.count };
                    [item.start, item.end, count, item.busy, item.label.into()]
                        .map(|number| number as f64)
                })
                .collect(),
        })
    }

    pub fn details(&self, found: Located) -> Value {
        let mut details = self.family(found);
        details["eventDetails"] = self.event_details_at(found).into();
        details
    }

    /// A range's self time, parents and children.
    pub fn family(&self, found: Located) -> Value {
        let (timeline, Located { track, span, .. }) = (&self.timeline, found);
        let nests = timeline.tracks[track].kind.layout() == Layout::Nested;
        let middle = span.start + span.duration / 2;
        let parent = |row| {
            Some(self.located(Located {
                track,
                row,
                span: timeline.longest_in(timeline.row(track, row)?, middle, middle)?,
            }))
        };
        let mut children: Vec<_> =
            if nests { timeline.children(found).into_values().collect() } else { Vec::new() };
        children.sort_by_key(|alike| (std::cmp::Reverse(alike.total_ns), alike.longest.start));
        let self_ns =
            span.duration.saturating_sub(children.iter().map(|alike| alike.total_ns).sum());

        let child = |Children { count, total_ns, longest }: &Children| {
            json!({
                "count": count,
                "total": total_ns,
                "longest": self.located(Located { track, row: found.row + 1, span: *longest }),
            })
        };
        // A first picture may lack some of the children, and then lists none.
        let is_read = (timeline.exact.as_ref()).is_none_or(|exact| {
            exact.start <= span.start && span.start + span.duration < exact.end
        });
        children.retain(|_| is_read);
        json!({
            "self": (is_read && !self.filter.hides_children() && !timeline.label(span.label).unfinished).then_some(self_ns),
            "parents": (0..found.row).filter(|_| nests).filter_map(parent).collect::<Value>(),
            "children": children.iter().take(CHILDREN_LISTED).map(child).collect::<Value>(),
        })
    }

    /// What `stats --from --to` gives, within the filter that the page was opened with.
    pub fn stats(&self, scope: &Scope, breakdown: Breakdown) -> Value {
        self.stats_up_to(STATS_ROWS, scope, breakdown)
    }

    fn groups_in(&self, scope: &Scope) -> bool {
        scope.group || scope.span.is_none() && self.trace.has_mostly_unique_names()
    }

    /// The page's filter, with the grouping of names that statistics of the scope have.
    pub fn filter_of(&self, scope: &Scope) -> &Filter {
        if self.groups_in(scope) { &self.grouping.filter } else { &self.filter }
    }

    pub fn stats_up_to(&self, most_rows: usize, scope: &Scope, breakdown: Breakdown) -> Value {
        let &Scope { span, ref tracks, .. } = scope;
        let group = self.groups_in(scope);
        let mut filter = self.filter_of(scope).clone();
        if breakdown == Breakdown::Tree {
            filter.group_by.clear();
        }
        if !tracks.is_all() {
            let kept = self
                .timeline
                .tracks
                .iter()
                .enumerate()
                .filter(|(index, _)| tracks.contains(*index));
            let events = kept.flat_map(|(_, track)| {
                let kinds = EventKind::iter().filter(|kind| TrackKind::of(*kind) == track.kind);
                kinds.map(|kind| (track.thread, track.domain, kind))
            });
            filter.tracks = Some(events.collect());
        }
        if let Some((from, to)) = span {
            filter.from_ns = filter.from_ns.max(Some(from));
            filter.to_ns = Some(filter.to_ns.map_or(to, |given| given.min(to)));
        }
        let mut stats = Stats::of(&self.trace, &filter, breakdown, &());
        // A device's use is that of all its work, and would not fit the rest.
        stats.gpu.take_if(|_| !tracks.is_all());
        let omitted = stats.rows.len().saturating_sub(most_rows);
        stats.rows.truncate(most_rows);
        stats.marks.truncate(most_rows);
        stats.operations.truncate(most_rows);
        let mut document = json!(Document::of(&self.trace, &stats));
        (document["omitted"], document["grouped"]) =
            (omitted.into(), (group || filter.group).into());
        let mut tables = further_tables(&self.trace, &stats);
        tables.iter_mut().for_each(|table| _ = table.keep_first(TABLE_ROWS));
        document["tables"] = json!(tables);
        document["colors"] = self.colors_of(&stats.rows, &filter);
        let names = Vec::from_iter(stats.operations.iter().map(|row| &*row.name));
        if let Some(points) = document["roofline"]["points"].as_array().cloned() {
            let kernels = Vec::from_iter(
                points.iter().map(|point| point["kernel"].as_str().unwrap_or_default()),
            );
            document["roofline"]["shortNames"] =
                text::kernel_names(&kernels, KERNEL_COLUMNS).into();
        }
        document["gpuWork"] = json!({
            "shortNames": text::kernel_names(&names, KERNEL_COLUMNS),
            "colors": ([&stats.operations, &stats.api_calls, &stats.syncs].map(|rows| self.colors_of(rows, &filter))),
        });
        document
    }

    /// Null unless some process has a rank.
    pub fn ranks(&self) -> Value {
        let options = RankOptions { filter: self.filter.clone(), align: None };
        let mut merger = Merger::default();
        if self.trace.processes.iter().any(|process| process.rank.is_some()) {
            merger.add(Summary::of(&Summary::job_of(&self.trace, &self.filter), &options, &()));
        }
        merger.finish(&options).map_or(Value::Null, |job| {
            let numbers: Vec<_> = job.ranks.iter().map(|row| row.rank).collect();
            json!({
                "remarks": ranks::remarks(&job),
                "table": ranks::rank_table(&job, TABLE_ROWS),
                "ranks": numbers,
                "stragglers": job.stragglers,
                "heatmap": job.heatmap,
            })
        })
    }

    /// The colour that each row's name has on the timeline.
    fn colors_of(&self, rows: &[Row], filter: &Filter) -> Value {
        let mut colors: foldhash::HashMap<String, u32> = foldhash::HashMap::default();
        let names: BTreeSet<&str> = rows.iter().map(|row| &*row.name).collect();
        for label in self.timeline.labels.iter().filter(|_| !rows.is_empty()) {
            let name = filter.grouped_name(&label.name);
            if names.contains(&*name) {
                colors.entry(name.into()).or_insert_with(|| label.rgb());
            }
        }
        rows.iter().map(|row| colors.get(&*row.name).map(|rgb| format!("#{rgb:06x}"))).collect()
    }

    /// Null if no span has that name, or not all are read yet.
    pub fn profile(&self, name: &str, domain: &str, kind: TrackKind, scope: &Scope) -> Value {
        if self.timeline.exact.is_some() {
            return Value::Null;
        }
        let &Scope { span, ref tracks, group } = scope;
        let is_wanted = |label: &Label| {
            let is_named = if group {
                self.grouping.filter.grouped_name(&label.name) == name
            } else {
                *label.name == *name
            };
            is_named && **self.trace.domain_name(label.domain) == *domain && !label.unfinished
        };
        let wanted: Vec<bool> = self.timeline.labels.par_iter().map(is_wanted).collect();
        let bin = |bin: &Bin| {
            json!({
                "count": bin.count,
                "total": bin.total_ns as f64,
                "longest": bin.longest.map(|found| self.located(found)),
            })
        };
        let bins = |bins: &[Bin]| bins.iter().map(bin).collect::<Value>();
        let is_chosen =
            |(index, track): (usize, &Track)| track.kind == kind && tracks.contains(index);
        let tracks: Vec<bool> = self.timeline.tracks.iter().enumerate().map(is_chosen).collect();
        let profile = self.timeline.profile(
            &wanted,
            &tracks,
            span.map_or(0..u64::MAX, |(from, to)| from..to),
        );
        profile.map_or(Value::Null, |profile| {
            json!({
                "edges": profile.edges,
                "byDuration": bins(&profile.by_duration),
                "byTime": bins(&profile.by_time),
            })
        })
    }
}
