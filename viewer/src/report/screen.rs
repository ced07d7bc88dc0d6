//! Chooses the tables of a summary, and shares the lines of one screen among them.

use super::stats::{mark_table, range_table};
use super::table::Table;
use super::{counters, gpu, metrics, stacks};
use crate::text;
use nvtx_analysis::stacks::{Profile, ThreadChoice};
use nvtx_analysis::stats::{Row, Stats};
use nvtx_trace::model::Trace;
use std::cmp::Reverse;

const MOST_ROWS: usize = 25;
/// A table's heading and the empty line before it.
const FRAME_LINES: usize = 2;
const RANGE_COLUMNS: usize = 52;
const NAME_COLUMNS: usize = 72;

/// A table that the summary may show.
struct Part {
    table: Table,
    /// How many rows there are, of which `table` may hold only the first.
    all: usize,
    /// It gets at least these rows, or none if it is not `is_needed` and there is no room.
    least: usize,
    is_needed: bool,
    shown: usize,
}

impl Part {
    fn needed(table: Table, all: usize, least: usize) -> Self {
        let least = least.min(table.len());
        Self { table, all, least, is_needed: true, shown: least }
    }

    fn optional(table: Table) -> Self {
        Self { all: table.len(), least: table.len().min(2), table, is_needed: false, shown: 0 }
    }

    fn lines(&self) -> usize {
        if self.shown == 0 { 0 } else { FRAME_LINES + self.shown }
    }
}

/// Where they do not all fit, the largest totals are only wrappers, so self time chooses.
fn ranges(rows: &[Row]) -> Table {
    let (mut chosen, is_cut) = (Vec::from_iter(rows), rows.len() > MOST_ROWS);
    if is_cut {
        chosen.sort_by_key(|row| Reverse(row.self_ns));
        chosen.truncate(MOST_ROWS);
    }
    let title = |row: &Row| text::qualified(&row.name, &row.domain);
    let whole: Vec<_> = chosen.iter().map(|row| title(row)).collect();
    let short = text::distinct(
        &Vec::from_iter(whole.iter().map(String::as_str)),
        RANGE_COLUMNS,
        str::to_owned,
    );
    let name = |row: &Row| {
        whole
            .iter()
            .zip(&short)
            .find(|(whole, _)| **whole == title(row))
            .map(|(_, short)| short.clone())
    };
    range_table(chosen, if is_cut { "range, by self time" } else { "range" }, |row| {
        name(row).unwrap_or_default()
    })
}

/// Ranges around the same kernels say the same, so of many, only the plainest name of each stays.
fn gpu_users(stats: &Stats) -> Part {
    let mut users = gpu::users(&stats.rows);
    let all = users.len();
    if all > MOST_ROWS {
        // A name that nests in itself, as a Python frame may, counts its kernels many times.
        users.retain(|(_, used)| used.gpu_ns <= stats.gpu.as_ref().map(|all| all.total_ns));
        users.sort_by_key(|(row, used)| {
            (Reverse(used.gpu_ns), !row.domain.is_empty(), row.name.len())
        });
        users.dedup_by_key(|(_, used)| (used.gpu_ns, used.gpu_operations));
        users.truncate(MOST_ROWS);
    }
    Part::needed(gpu::range_table(users, NAME_COLUMNS), all, 4)
}

/// The tables, within `lines` if they can be. Also says whether any row was left out.
pub fn tables(trace: &Trace, stats: &Stats, lines: usize) -> (Vec<Table>, bool) {
    let whole = |table: Table, least| Part { all: table.len(), ..Part::needed(table, 0, least) };
    let samples = trace.samples();
    let (threads, _) = ThreadChoice { without_idle: true, ..ThreadChoice::default() }.apply(trace);
    let spans = threads.into_iter().map(|thread| (thread, stats.window.start, stats.window.end));
    let profile = Profile::of_spans(trace, spans.collect());
    let user_code = stacks::user_table(samples, &profile, None);
    let has_user_code = !user_code.is_empty();
    let mut parts = Vec::from_iter(stats.gpu.as_ref().map(|all| whole(gpu::device_table(all), 8)));
    parts.extend([
        Part::needed(ranges(&stats.rows), stats.rows.len(), 4),
        whole(stacks::state_table(samples, &stats.rows, RANGE_COLUMNS), 5),
        whole(
            if has_user_code { user_code } else { stacks::busy_table(samples, &profile, None) },
            6,
        ),
        gpu_users(stats),
        whole(metrics::roofline_table(&stats.rows), 4),
        whole(metrics::table(&stats.rows), 8),
        whole(gpu::operation_table(&stats.operations, "GPU operation", NAME_COLUMNS), 5),
        whole(gpu::operation_table(&stats.api_calls, "API call", NAME_COLUMNS), 3),
    ]);
    if stats.rows.is_empty() && !has_user_code {
        parts.push(whole(stacks::waiting_table(samples, &profile, None), 4));
    }
    if let Some(all) = &stats.gpu {
        parts.extend([
            Part::optional(gpu::collective_table(&all.collectives)),
            // Nobody wants to know how many gaps there are.
            Part { all: 0, ..Part::optional(gpu::gap_table(all, NAME_COLUMNS)) },
            Part::optional(gpu::copy_table(&all.copies)),
        ]);
    }
    parts.extend(
        [counters::counter_table(&stats.counters), counters::lock_table(&stats.locks)]
            .map(Part::optional),
    );
    let marks = mark_table(&stats.marks[..stats.marks.len().min(5)], NAME_COLUMNS);
    parts.push(Part { all: stats.marks.len(), ..Part::optional(marks) });

    let mut room = lines.saturating_sub(parts.iter().map(Part::lines).sum());
    for part in parts.iter_mut().filter(|part| !part.is_needed && part.least > 0) {
        if let Some(left) = room.checked_sub(FRAME_LINES + part.least) {
            (part.shown, room) = (part.least, left);
        }
    }
    for _ in 0..MOST_ROWS {
        for part in parts
            .iter_mut()
            .filter(|part| (1..part.table.len().min(MOST_ROWS)).contains(&part.shown))
        {
            (part.shown, room) = (part.shown + room.min(1), room.saturating_sub(1));
        }
    }
    let is_cut = parts.iter().any(|part| part.shown < part.all);
    let table = |mut part: Part| {
        part.table.keep_first_of(part.shown, part.all);
        part.table
    };
    (parts.into_iter().filter(|part| part.shown > 0).map(table).collect(), is_cut)
}
