//! What the page needs to know before it asks for any range.

use super::TraceView;
use super::focus::focus;
use crate::text;
use crate::timeline::{Direction, LabelId, Layout, Located, Properties, Track, TrackKind, Window};
use nvtx_analysis::filter::{time_of_day, written};
use nvtx_analysis::stats::{COLUMNS, Column};
use nvtx_trace::model::{Ending, Gauge, Process, TrackGroup};
use rayon::prelude::*;
use serde_json::{Value, json};

const OPEN_RANGES_LISTED: usize = 8;
const OVERVIEW_BINS: u64 = 600;

impl TraceView {
    pub fn info(&self) -> Value {
        let trace = &self.trace;
        let process = |process: &Process| {
            let state = match process.ending {
                Ending::Exited | Ending::Unknown => "",
                Ending::Running => "running",
                Ending::Replaced | Ending::CutShort(_) => "cut short",
            };
            let (key, name) =
                (format!("{:x}", process.id >> 24), text::printable(&process.program));
            json!({
                "key": key,
                "name": name,
                "pid": process.pid,
                "rank": process.rank,
                "host": text::printable(&process.host),
                "state": state,
            })
        };
        let thread = |thread: &TrackGroup| {
            let name = text::printable(thread.name.as_deref().unwrap_or("thread"));
            json!({
                "process": thread.process,
                "number": thread.number,
                "tid": thread.tid,
                "name": name,
            })
        };
        let column = |column: &Column| json!({ "key": column.key, "heading": column.heading, "unit": column.unit });
        json!({
            "columns": COLUMNS.iter().filter(|column| column.is_on_page).map(column).collect::<Value>(),
            "title": text::printable(&text::trace_title(trace)),
            "span": self.timeline.span,
            "began": time_of_day(trace, 0).map(|time| json!({ "text": written(&time), "dayNs": time.time().duration_since(Default::default()).as_nanos() as u64 })),
            "processes": trace.processes.iter().map(process).collect::<Value>(),
            "threads": trace.track_groups.iter().map(thread).collect::<Value>(),
            "tracks": self.timeline.tracks.iter().map(|track| self.track(track)).collect::<Value>(),
            "warnings": self.timeline.walk_result.warnings,
            "notes": text::notes(trace),
            "part": self.filter.choices().join(" "),
            "open": self.open_ranges(),
            "overview": self.overview(),
            "numbered": self.grouping.has_counters,
            "focus": focus(trace, self.timeline.span).filter(|_| !trace.is_live() && self.timeline.walk_result.unfinished.is_empty()),
            "coarse": self.timeline.exact.as_ref().map(|exact| json!({ "exact": [exact.start, exact.end] })),
            "live": trace.is_live(),
            "states": (!trace.samples().is_empty()).then(super::samples::states),
        })
    }

    /// The innermost unfinished range of the first few tracks that have one.
    fn open_ranges(&self) -> Value {
        let timeline = &self.timeline;
        let innermost = |(index, track): (usize, &Track)| {
            track.rows.iter().enumerate().rev().filter(|_| track.kind.shows_ranges()).find_map(
                |(row, spans)| {
                    let span = timeline.nearest(spans, u64::MAX, Direction::Previous, None)?;
                    timeline
                        .label(span.label)
                        .unfinished
                        .then(|| self.located(Located { track: index, row, span }))
                },
            )
        };
        let tracks = timeline
            .tracks
            .iter()
            .enumerate()
            .filter(|_| !timeline.walk_result.unfinished.is_empty());
        tracks.filter_map(innermost).take(OPEN_RANGES_LISTED).collect()
    }

    fn track(&self, track: &Track) -> Value {
        let rows = || track.rows.iter().filter_map(|row| row.summary());
        let Properties { caption, noun, layout, is_charted, .. } = track.kind.properties();
        let mut described = json!({
            // `web/track-MODULE.js` draws it.
            "module": match layout {
                Layout::Nested | Layout::Lanes => "ranges",
                Layout::Marks => "marks",
                Layout::Plot => "counter",
            },
            "thread": track.thread,
            "domain": self.trace.domain_name(track.domain),
            "style": track.kind,
            "layout": layout,
            "caption": caption,
            "noun": noun,
            "showsRanges": track.kind.shows_ranges(),
            "isCharted": is_charted,
            "rows": track.rows.len(),
            "count": rows().map(|row| row.count).sum::<u64>(),
            "span": [rows().map(|row| row.start).min(), rows().map(|row| row.end).max()],
        });
        if let Some(plot) = &track.plot {
            let ((low, high), Gauge { unit, description, shape, .. }) = (plot.scale(), &plot.gauge);
            described["caption"] = json!(self.timeline.label(plot.label).name);
            described["rows"] = 1.into();
            described["count"] = plot.count().into();
            described["span"] = json!(self.timeline.span);
            described["plot"] = json!({ "low": low, "high": high, "unit": unit, "description": description, "shape": shape });
        }
        described
    }

    /// For equal parts of the trace, how many ranges are open on average. Any event counts a little.
    fn overview(&self) -> Vec<f32> {
        let (from, to) = self.timeline.span;
        let (window, empty) =
            (Window::new(from, to + 1, OVERVIEW_BINS), || vec![0.0_f32; OVERVIEW_BINS as usize]);
        let bin_of = |time: u64| {
            ((time - from) as f64 / (to + 1 - from) as f64 * OVERVIEW_BINS as f64)
                .min(OVERVIEW_BINS as f64 - 1e-6)
        };
        let add = |mut bins: Vec<f32>, row| {
            for item in self.timeline.items(row, window) {
                let (left, right) = (bin_of(item.start), bin_of(item.end));
                let density = item.busy as f64 / (item.end - item.start).max(1) as f64;
                for (bin, value) in
                    bins.iter_mut().enumerate().take(right as usize + 1).skip(left as usize)
                {
                    *value += ((right.min(bin as f64 + 1.0) - left.max(bin as f64)) * density)
                        .max(0.001) as f32;
                }
            }
            bins
        };
        let tracks =
            self.timeline.tracks.par_iter().filter(|track| track.kind != TrackKind::ThreadState);
        let rows = tracks.flat_map(|track| &track.rows);
        rows.fold(empty, add).reduce(empty, |a, b| a.iter().zip(b).map(|(a, b)| a + b).collect())
    }

    pub fn label(&self, id: LabelId) -> Value {
        let label = self.timeline.label(id);
        json!({
            "name": label.name,
            "short": self.timeline.short_name(id),
            "family": self.grouping.filter.grouped_name(&label.name),
            "domain": self.trace.domain_name(label.domain),
            "color": format!("#{:06x}", label.rgb()),
            "category": label.category_name.as_deref().map(String::from).or(label.category.map(|number| number.to_string())),
            "unfinished": label.unfinished,
            "throttled": label.throttled,
        })
    }
}
