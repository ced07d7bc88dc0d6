//! The timeline page with its data inside, as one file.

use super::self_times;
use crate::page::{self, Scope, TraceView};
use crate::text;
use crate::timeline::{Item, Located, Row, Span, TrackSet, Window};
use foldhash::{HashMap, HashSet};
use nvtx_analysis::filter::{Filter, Selection};
use nvtx_analysis::gpu::Attribution;
use nvtx_analysis::stats::{Breakdown, Stats};
use nvtx_trace::model::{DetailVisitor, EventKey, Operation, Range, Site, Trace};
use nvtx_trace::{Code, Progress, Warning};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::{self, Write};

/// The most counter levels in one file. Past that, each counter keeps only its extremes over equal
/// spans of time.
const MOST_LEVELS: usize = 100_000;

/// A file holds four tables of statistics, with at most this many rows each.
const STATS_ROWS: usize = 2000;

/// In a file that merges ranges, this many of the longest keep the sums of their merged children.
const MOST_FAMILIES: usize = 2000;
/// Up to this many names, a file counts even those of which it has merged every range.
const MANY_NAMES: usize = 20_000;

/// `Embedded` in `web/source-embedded.js`. Its large parts are JSON text already, since a tree of
/// values takes ten times the memory.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Embedded {
    info: Value,
    rows: Vec<Json>,
    labels: BTreeMap<u32, Json>,
    event_details: BTreeMap<String, Json>,
    families: BTreeMap<String, Json>,
    has_all_children: bool,
    merged: Option<Merged>,
    findings: Value,
    ranks: Value,
    samples: Value,
    stats: Option<[Json; 2]>,
}

/// What a file says of the ranges that it has merged.
#[derive(Serialize)]
struct Merged {
    under: u64,
    /// By label, how many spans the trace has.
    counts: BTreeMap<u32, u64>,
}

type Json = Box<RawValue>;

fn as_json(value: impl Serialize) -> Json {
    to_raw_value(&value).expect("its keys are text")
}

/// Keeps the file near 10 MB. A name or a kernel takes far more room than a range.
fn most_items(trace_view: &TraceView) -> u64 {
    if trace_view.timeline.labels.len() > MANY_NAMES
        || !trace_view.trace.gpus().operations.is_empty()
    {
        60_000
    } else {
        300_000
    }
}

/// The trace from which a page's excerpt was cut, and by what. Only numbers are taken from it.
#[derive(Clone, Copy)]
pub struct Whole<'a> {
    pub trace: &'a Trace,
    pub filter: &'a Filter,
}

/// The statistics of all that the page has, by name and as a tree.
fn statistics(trace_view: &TraceView, whole: Option<Whole>, group: bool) -> Json {
    let scope = Scope { group, ..Scope::default() };
    let [mut names, mut tree] = [Breakdown::Names, Breakdown::Tree]
        .map(|breakdown| trace_view.stats_up_to(STATS_ROWS, &scope, breakdown));
    if let Some(Whole { trace, filter }) = whole {
        if filter.hides_children() {
            let filter = Filter { skip: filter.skip, ..trace_view.filter_of(&scope).clone() };
            let stats = Stats::of(trace, &filter, Breakdown::Names, &());
            self_times::restore(&mut names, &mut tree, &stats);
        }
        for document in [&mut names, &mut tree] {
            document["warnings"] = json!(trace_view.timeline.walk_result.warnings);
        }
    }
    as_json(BTreeMap::from([("names", names), ("tree", tree)]))
}

/// Returns a warning if the file has less detail than the trace.
pub fn write_html(
    out: &mut dyn Write,
    trace_view: &TraceView,
    whole: Option<Whole>,
    progress: &dyn Progress,
) -> io::Result<Option<Warning>> {
    let timeline = &trace_view.timeline;
    let rows = || timeline.tracks.iter().flat_map(|track| &track.rows);
    let events: u64 = rows().filter_map(Row::summary).map(|row| row.count).sum();
    let window = (events > most_items(trace_view)).then(|| finest_window(trace_view));

    let kept = window.map(|window| unmerged(trace_view, window));
    let kept_keys: Option<HashSet<EventKey>> = kept
        .as_ref()
        .map(|kept| kept.iter().filter_map(|found| trace_view.event_key(*found)).collect());
    let (owned, starts) = (Mutex::new(HashMap::default()), timeline.span.0..=timeline.span.1);
    let keep = |key: EventKey, site: &Site, range: &Range| {
        if starts.contains(&key.start_ns)
            && kept_keys.as_ref().is_none_or(|kept| kept.contains(&key))
        {
            owned.lock().insert(key, (site.clone(), *range));
        }
    };
    let selection = Selection::new(&trace_view.trace, &trace_view.filter, progress);
    trace_view.trace.walk(|| selection.apply(DetailVisitor(keep)), progress);
    let owned = owned.into_inner();

    let (mut labels, mut placed) = (BTreeMap::new(), BTreeMap::new());
    let key = |found: Located| format!("{}.{}.{}", found.track, found.row, found.span.start);
    let attribution = Attribution::new(&trace_view.trace, trace_view.filter.attribute);
    let kept_starts: Option<HashSet<u64>> =
        kept.as_ref().map(|kept| kept.iter().map(|found| found.span.start).collect());
    let is_kept = |start| kept_starts.as_ref().is_none_or(|starts| starts.contains(&start));
    let is_shown = |operation: &Operation| {
        is_kept(operation.start_ns)
            || operation.launch().is_some_and(|launch| is_kept(launch.start_ns))
    };
    let launches = trace_view.launches().filter(|launched| launched.iter().any(is_shown));
    for (found, own) in launches.flat_map(|launched| trace_view.linked(&launched)) {
        placed.entry(key(found)).or_insert_with(|| as_json(own));
    }
    let mut embed = |track: usize, row: usize, found: &Row| {
        let mut items: Vec<Item> =
            window.map_or(Vec::new(), |window| timeline.items(found, window));
        if window.is_none() {
            timeline.spans(found, 0..=u64::MAX, |span| items.push(span.into()));
        }
        for found in items.iter().filter_map(|item| alone(track, row, item)) {
            let own = trace_view.event_key(found).and_then(|key| owned.get(&key));
            let details = trace_view.event_details(found, own, attribution.as_ref());
            placed.extend(details.map(|details| (key(found), as_json(details))));
        }
        let mut previous = 0;
        let numbers = items.iter().flat_map(|item| {
            labels.entry(item.label).or_insert_with(|| as_json(trace_view.label(item.label)));
            let (step, length) = (
                item.start.saturating_sub(std::mem::replace(&mut previous, item.start)),
                item.end - item.start,
            );
            [step, length, item.count, length.saturating_sub(item.busy), item.label.into()]
        });
        numbers.collect::<Vec<u64>>()
    };
    let mut embedded_rows = Vec::new();
    for (index, track) in timeline.tracks.iter().enumerate() {
        let rows = track.rows.iter().enumerate().map(|(row, found)| embed(index, row, found));
        embedded_rows.push(as_json(rows.collect::<Vec<_>>()));
    }

    let plotted = timeline
        .tracks
        .iter()
        .enumerate()
        .filter_map(|(index, track)| Some((index, track.plot.as_ref()?)));
    let room = MOST_LEVELS / plotted.clone().count().max(1);
    for (index, plot) in plotted {
        let pixels = if plot.count() <= room { u64::MAX } else { room as u64 / 2 };
        let levels = trace_view
            .numbers(index, 0, Window::new(timeline.span.0, timeline.span.1, pixels))
            .unwrap_or_default();
        labels.insert(plot.label, as_json(trace_view.label(plot.label)));
        embedded_rows[index] = as_json([levels.as_flattened()]);
    }
    let warning = window.map(|window| {
        let (most, merged) = (text::count(most_items(trace_view)), text::duration(window.ns_per_pixel as f64));
        let message = format!("past {most} events this file keeps coarser detail: ranges under {merged} are merged, and statistics cover only the whole trace");
        Warning::new(Code::CoarseDetail, message, events)
    });
    let merged = window.map(|window| {
        if timeline.labels.len() <= MANY_NAMES {
            labels.extend(
                (0..timeline.labels.len() as u32)
                    .map(|label| (label, as_json(trace_view.label(label)))),
            );
        }
        let counts = timeline.label_counts(&TrackSet::default());
        Merged {
            under: window.ns_per_pixel,
            counts: labels.keys().map(|label| (*label, counts[*label as usize])).collect(),
        }
    });
    let mut longest = kept.unwrap_or_default();
    longest.sort_by_key(|found| std::cmp::Reverse(found.span.duration));
    let families = longest
        .iter()
        .take(MOST_FAMILIES)
        .map(|found| (key(*found), as_json(trace_view.family(*found))));
    let mut info = trace_view.info();
    info["live"] = false.into();
    info["warnings"] =
        json!(timeline.walk_result.warnings.iter().chain(&warning).collect::<Vec<_>>());
    if let Some(whole) = whole {
        info["part"] = whole.filter.outline().into();
    }
    let is_whole = window.is_none() && !trace_view.filter.hides_children();
    // The page can work out statistics of time, and only if it has every range.
    let needs_stats =
        !is_whole || trace_view.trace.is_measured || !trace_view.trace.tables.is_empty();
    let data = as_json(Embedded {
        info,
        rows: embedded_rows,
        labels,
        event_details: placed,
        families: families.collect(),
        has_all_children: !trace_view.filter.hides_children(),
        merged,
        findings: trace_view.findings(None),
        ranks: trace_view.ranks(),
        samples: trace_view.embedded_samples(),
        stats: needs_stats.then(|| [false, true].map(|group| statistics(trace_view, whole, group))),
    });
    // Some answers read names from the trace's tables, past the filter that hides users in them.
    let data = trace_view.trace.shown_json(data.get().as_bytes());
    out.write_all(page::html(Some(&String::from_utf8_lossy(&data))).as_bytes()).map(|()| warning)
}

/// `None` if the item stands for several spans.
fn alone(track: usize, row: usize, item: &Item) -> Option<Located> {
    let span = Span { start: item.start, duration: item.end - item.start, label: item.label };
    (item.count == 1).then_some(Located { track, row, span })
}

/// The spans that are not merged with others in `window`.
fn unmerged(TraceView { timeline, .. }: &TraceView, window: Window) -> Vec<Located> {
    let mut all = Vec::new();
    for (track, rows) in timeline.tracks.iter().map(|track| &track.rows).enumerate() {
        for (row, spans) in rows.iter().enumerate() {
            all.extend(
                timeline.items(spans, window).iter().filter_map(|item| alone(track, row, item)),
            );
        }
    }
    all
}

/// Doubles the resolution for as long as the items fit.
fn finest_window(trace_view: &TraceView) -> Window {
    let (timeline, (from, to)) = (&trace_view.timeline, trace_view.timeline.span);
    let fits = |window: &Window| {
        let mut rows = timeline.tracks.iter().flat_map(|track| &track.rows);
        rows.try_fold(most_items(trace_view), |room, row| {
            room.checked_sub(timeline.items(row, *window).len() as u64)
        })
        .is_some()
    };
    let windows = (1..48).map(|doublings| Window::new(from, to, 1 << doublings));
    windows.take_while(fits).last().unwrap_or(Window::new(from, to, 1))
}
