//! `ranks` in each of its formats.

pub use super::rank_verdict::remarks;
use super::{Column, Format, Table};
use crate::text;
use nvtx_analysis::ranks::{RangeRow, RankReport, RankRow};
use std::io::{self, Write};

const ROWS_SHOWN: usize = 32;
const SHADES: [char; 5] = ['·', '░', '▒', '▓', '█'];

/// The indices of the ranks to show: all, or the `most` that are furthest behind.
fn shown(job: &RankReport, most: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..job.ranks.len()).collect();
    order.sort_by(|a, b| job.ranks[*b].delay_ns.total_cmp(&job.ranks[*a].delay_ns));
    order.sort_by_key(|index| {
        job.stopped.binary_search_by_key(&job.ranks[*index].rank, |one| one.suspect.rank).is_err()
    });
    order.truncate(most);
    order.sort_unstable();
    order
}

pub fn rank_table(job: &RankReport, most: usize) -> Table {
    type Rank<'a> = Column<'a, &'a RankRow>;
    Table::new(
        shown(job, most).into_iter().map(|index| &job.ranks[index]),
        &[
            Rank::number("rank", |row| Some(row.rank.to_string())),
            Rank::count("ranges", |row| Some(row.count)),
            Rank::time("working", |row| Some(row.work_ns as f64)),
            Rank::time("waiting", |row| Some(row.wait_ns? as f64)),
            Rank::time("behind", |row| Some(row.delay_ns).filter(|ns| *ns > 0.0)),
            Rank::count("late", |row| row.late_steps),
            Rank::count("steps", |row| Some(row.steps)),
            Rank::time("period", |row| row.period_ns),
            Rank::time("median step", |row| row.step_median_ns),
            Rank::text("host", |row| row.host.clone()),
        ],
    )
}

fn range_table(job: &RankReport) -> Table {
    type Range<'a> = Column<'a, &'a RangeRow>;
    Table::new(
        job.ranges.iter().take(ROWS_SHOWN),
        &[
            Range::time("total", |row| Some(row.total_ns as f64)),
            Range::time("self", |row| Some(row.self_ns as f64)),
            Range::count("count", |row| Some(row.count)),
            Range::time("median", |row| row.median_ns),
            Range::time("p99", |row| row.p99_ns),
            Range::time("max", |row| Some(row.max_ns as f64)),
            Range::text("range, over all ranks", |row| text::qualified(&row.name, &row.domain)),
        ],
    )
}

fn heat_table(job: &RankReport) -> Table {
    let shade =
        |cell: &Option<u8>| cell.map_or(' ', |percent| SHADES[(usize::from(percent) + 12) / 25]);
    Table::new(
        shown(job, ROWS_SHOWN).into_iter().filter(|_| !job.heatmap.of.is_empty()),
        &[
            Column::number("rank", |index: &usize| Some(job.ranks[*index].rank.to_string())),
            Column::text("over time", |index: &usize| {
                job.heatmap.rows[*index].iter().map(shade).collect()
            }),
        ],
    )
}

fn write_csv(out: &mut dyn Write, job: &RankReport) -> io::Result<()> {
    const COLUMNS: [&str; 12] = [
        "rank",
        "host",
        "count",
        "work_ns",
        "wait_ns",
        "delay_ns",
        "cause",
        "steps",
        "period_ns",
        "step_median_ns",
        "late_steps",
        "straggles",
    ];
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(COLUMNS)?;
    for row in job.ranks.iter().map(|row| serde_json::json!(row)) {
        csv.write_record(COLUMNS.map(|column| text::cell(&row[column])))?;
    }
    csv.flush()
}

/// JSON holds the warnings. For the others they are the caller's to show.
pub fn write_ranks(out: &mut dyn Write, job: &RankReport, format: Format) -> io::Result<()> {
    match format {
        Format::Json => return writeln!(out, "{}", serde_json::to_string(job)?),
        Format::Csv => return write_csv(out, job),
        Format::Table => remarks(job)
            .iter()
            .try_for_each(|line| writeln!(out, "{}", text::printable(line)))
            .and_then(|()| writeln!(out))?,
        Format::Markdown => remarks(job)
            .iter()
            .try_for_each(|line| writeln!(out, "{}\n", text::for_markdown(line)))?,
    }
    rank_table(job, ROWS_SHOWN).write_as(out, format)?;
    if job.ranks.len() > ROWS_SHOWN {
        writeln!(
            out,
            "\nThose are the furthest behind of {} ranks; --format csv has all.",
            text::count(job.ranks.len() as u64)
        )?;
    }
    writeln!(out).and_then(|()| range_table(job).write_as(out, format))?;
    let heat = heat_table(job);
    if !heat.is_empty() {
        let legend = format!(
            "Time in {}, from · none to █ all, in slices of {}:",
            job.heatmap.of,
            text::duration(job.heatmap.slice_ns)
        );
        writeln!(
            out,
            "\n{}\n",
            if format == Format::Markdown {
                text::for_markdown(&legend)
            } else {
                text::printable(&legend).into()
            }
        )?;
        heat.write_as(out, format)?;
    }
    Ok(())
}
