//! The timeline as one picture.

mod bars;
mod geometry;
mod heading;
mod plot;
mod ruler;

use crate::text::{self, for_xml};
use crate::timeline::{Item, LabelId, Layout, Timeline, Track, TrackKind, Window};
use bars::{Bars, ROW_HEIGHT, fitted};
use geometry::{LEFT, MARGIN, PLOT_WIDTH, WIDTH};
use heading::Heading;
use nvtx_analysis::filter::Filter;
use nvtx_settings::fold::fold_numbers;
use nvtx_trace::model::Trace;
use std::collections::BTreeMap;
use std::io::{self, Write};

const MOST_ROWS: usize = 300;
const MOST_ROWS_IN_TRACK: usize = 24;
const LEGEND_COLUMNS: usize = 4;
const LEGEND_ENTRIES: usize = 16;

const STYLE: &str = "text{font:11px 'DejaVu Sans',Verdana,sans-serif;fill:#1c2430}\
    .title{font-size:15px;font-weight:bold}.bold{font-weight:bold}.dim{fill:#5d6878}\
    .warning{fill:#9a4a00}.end{text-anchor:end}.middle{text-anchor:middle}\
    .rule{stroke:#d9dee6}.grid{stroke:#1c2430;stroke-opacity:.08}";

struct Picture<'a> {
    trace: &'a Trace,
    timeline: &'a Timeline,
    window: Window,
    body: String,
    y: f64,
    rows_left: usize,
    rows_hidden: usize,
    /// Time drawn under each label without room for its name, for the legend.
    unnamed: BTreeMap<LabelId, u64>,
}

pub fn write_svg(
    out: &mut dyn Write,
    trace: &Trace,
    timeline: &Timeline,
    filter: &Filter,
) -> io::Result<()> {
    let from = filter.from_ns.unwrap_or(timeline.span.0);
    let to = filter.to_ns.unwrap_or(timeline.span.1).max(from.saturating_add(1));
    let mut picture = Picture {
        trace,
        timeline,
        window: Window::new(from, to, PLOT_WIDTH as u64),
        body: String::new(),
        y: MARGIN,
        rows_left: MOST_ROWS,
        rows_hidden: 0,
        unnamed: BTreeMap::new(),
    };
    picture.heading(Heading::of(trace, timeline, filter));
    picture.y += 26.0;
    let top = picture.y;
    picture.processes();
    picture.body += &ruler::draw(picture.window, top, picture.y);
    picture.legend();
    let height = picture.y + MARGIN;
    writeln!(
        out,
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">
<style>{STYLE}</style>
<pattern id="unfinished" width="7" height="7" patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><rect width="3" height="7" fill="#fff" opacity=".55"/></pattern>
<rect width="100%" height="100%" fill="#fff"/>
{}</svg>"##,
        picture.body
    )
}

impl Picture<'_> {
    fn text(&mut self, x: f64, y: f64, class: &str, words: &str, width: f64) {
        let words = for_xml(&fitted(words, width).unwrap_or_default());
        self.body += &format!("<text x=\"{x}\" y=\"{y}\" class=\"{class}\">{words}</text>\n");
    }

    fn line_of_text(&mut self, class: &str, words: &str) {
        self.y += 17.0;
        self.text(MARGIN, self.y, class, words, WIDTH - 2.0 * MARGIN);
    }

    fn heading(&mut self, Heading { title, notes, warnings }: Heading) {
        self.y += 12.0;
        self.text(MARGIN, self.y, "title", &title, WIDTH - 2.0 * MARGIN);
        let count = |is_meant: fn(TrackKind) -> bool| {
            let tracks = self.timeline.tracks.iter().filter(|track| is_meant(track.kind));
            tracks
                .flat_map(|track| &track.rows)
                .filter_map(|row| row.summary())
                .map(|row| row.count)
                .sum()
        };
        let (ranges, marks) = (
            text::counted(count(TrackKind::shows_ranges), "range", "ranges"),
            text::counted(count(|kind| kind == TrackKind::Mark), "mark", "marks"),
        );
        self.line_of_text(
            "dim",
            &format!(
                "{}, {ranges}, {marks}",
                text::duration((self.window.to - self.window.from) as f64)
            ),
        );
        notes.iter().for_each(|note| self.line_of_text("dim", note));
        for warning in warnings.iter().take(20) {
            self.line_of_text("warning", &format!("Warning: {}", warning.message()));
        }
    }

    fn processes(&mut self) {
        let (trace, timeline) = (self.trace, self.timeline);
        let process_of = |track: &Track| trace.track_groups[track.thread].process;
        for tracks in timeline.tracks.chunk_by(|a, b| process_of(a) == process_of(b)) {
            if self.rows_left > 0 {
                let process = trace.process_of(tracks[0].thread);
                self.body += &format!(
                    "<rect x=\"{MARGIN}\" y=\"{}\" width=\"{}\" height=\"22\" fill=\"#eef1f6\"/>\n",
                    self.y,
                    WIDTH - 2.0 * MARGIN
                );
                self.text(
                    MARGIN + 6.0,
                    self.y + 15.0,
                    "bold",
                    &format!("{} on {}", text::process_title(process), process.host),
                    PLOT_WIDTH,
                );
                self.y += 22.0;
            }
            tracks.chunk_by(|a, b| a.thread == b.thread).for_each(|tracks| self.thread(tracks));
        }
        if self.rows_hidden > 0 {
            let hidden = text::counted(self.rows_hidden as u64, "row is", "rows are");
            self.line_of_text(
                "warning",
                &format!(
                    "{hidden} not drawn; choose fewer with --range, --domain or --min-duration"
                ),
            );
            self.y += 6.0;
        }
    }

    fn thread(&mut self, tracks: &[Track]) {
        if self.rows_left == 0 {
            self.rows_hidden += tracks.iter().map(|track| track.rows.len()).sum::<usize>();
            return;
        }
        self.y += 5.0;
        let title = text::thread_title(self.trace, tracks[0].thread);
        for (index, track) in tracks.iter().enumerate() {
            let domain = self.trace.domain_name(track.domain);
            let kind = track.plot.as_ref().map_or(track.kind.properties().caption, |plot| {
                &self.timeline.label(plot.label).name
            });
            let caption = format!("{domain} {kind}").trim().to_owned();
            let mut room = LEFT - MARGIN - 14.0;
            if index == 0 {
                self.text(MARGIN + 6.0, self.y + 12.5, "", &title, room);
                room -= bars::text_width(&title) + 8.0;
                // The caption moves to a line of its own rather than be cut.
                if room < bars::text_width(&caption) && !caption.is_empty() {
                    (self.y, room) = (self.y + ROW_HEIGHT, LEFT - MARGIN - 14.0);
                }
            }
            self.text(LEFT - 8.0, self.y + 12.5, "dim end", &caption, room);
            self.track(track);
        }
        self.body += &format!(
            "<path class=\"rule\" d=\"M{MARGIN} {}H{}\"/>\n",
            self.y + 0.5,
            WIDTH - MARGIN
        );
    }

    fn track(&mut self, track: &Track) {
        if let Some(counter) = &track.plot {
            self.body += &plot::draw(self.timeline, counter, self.window, self.y);
            (self.y, self.rows_left) =
                (self.y + plot::PLOT_HEIGHT, self.rows_left.saturating_sub(2));
        }
        let rows: Vec<_> = track.rows.iter().filter(|row| row.summary().is_some()).collect();
        let shown = rows.len().min(MOST_ROWS_IN_TRACK);
        self.rows_hidden += rows.len() - shown;
        self.rows_left = self.rows_left.saturating_sub(shown);
        for row in &rows[..shown] {
            let items: Vec<Item> = self.timeline.items(row, self.window);
            let mut bars = Bars {
                timeline: self.timeline,
                window: self.window,
                y: self.y,
                body: &mut self.body,
                unnamed: &mut self.unnamed,
            };
            if track.kind.layout() == Layout::Marks {
                bars.marks(&items)
            } else {
                bars.ranges(&items)
            }
            self.y += ROW_HEIGHT;
        }
        self.y += 4.0;
    }

    /// Names the colours that cover the most time in bars too narrow for text.
    fn legend(&mut self) {
        let mut by_color: BTreeMap<u32, BTreeMap<String, u128>> = BTreeMap::new();
        for (id, time) in &self.unnamed {
            let label = self.timeline.label(*id);
            let name = text::qualified(&fold_numbers(self.timeline.short_name(*id)), "");
            *by_color.entry(label.rgb()).or_default().entry(name).or_default() += u128::from(*time);
        }
        let entry = |(rgb, names): (u32, BTreeMap<String, u128>)| {
            let (longest, _) = names.iter().max_by_key(|(_, time)| **time)?;
            let words = if names.len() > 1 {
                format!("{longest}, and {} more", names.len() - 1)
            } else {
                longest.clone()
            };
            Some(((words, rgb), names.values().sum::<u128>()))
        };
        let mut entries: Vec<_> = by_color.into_iter().filter_map(entry).collect();
        entries.sort_by_key(|(_, time)| std::cmp::Reverse(*time));
        if !entries.is_empty() {
            self.y += 6.0;
            self.text(MARGIN + 6.0, self.y + 17.0, "dim", "In the narrow bars", LEFT);
        }
        let column_width = PLOT_WIDTH / LEGEND_COLUMNS as f64;
        for line in entries[..entries.len().min(LEGEND_ENTRIES)].chunks(LEGEND_COLUMNS) {
            self.y += 17.0;
            for (column, ((name, rgb), _)) in line.iter().enumerate() {
                let x = LEFT + column as f64 * column_width;
                self.body += &format!(
                    "<rect x=\"{x}\" y=\"{}\" width=\"11\" height=\"11\" fill=\"#{:06x}\"/>\n",
                    self.y - 9.5,
                    rgb
                );
                self.text(x + 16.0, self.y, "", name, column_width - 24.0);
            }
        }
    }
}
