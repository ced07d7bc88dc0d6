//! The first look at a trace: what it holds, where the time went, and what went wrong.

use super::{screen, write_warnings};
use crate::text;
use nvtx_analysis::explain::Explanation;
use nvtx_analysis::filter::{Attribute, time_of_day, written};
use nvtx_analysis::gpu::unfinished_of;
use nvtx_analysis::job::Job;
use nvtx_analysis::stats::Stats;
use nvtx_settings::fold::are_mostly_numbered;
use nvtx_trace::model::{Ending, EventKind, Trace, TrackGroup, Unfinished};
use std::collections::BTreeMap;
use std::io::{self, Write};

const SCREEN_LINES: usize = 50;
/// How many names the tables of a step have: inside it, and beside it.
const SHARES_SHOWN: [usize; 2] = [8, 8];
const SHARES_BESIDE_GPUS: [usize; 2] = [4, 2];
const PROCESSES_SHOWN: usize = 10;
const THREADS_SHOWN: usize = 16;
const OPEN_RANGES_SHOWN: usize = 8;
const NAME_COLUMNS: usize = 70;

/// `is_grouped` says that names which differ only by a counter were added up.
pub fn write_summary(
    out: &mut dyn Write,
    trace: &Trace,
    stats: &Stats,
    job: Option<&Job>,
    explanation: &Explanation,
    is_grouped: bool,
) -> io::Result<()> {
    let (mut top, mut bottom) = (Vec::new(), Vec::new());
    write_overview(&mut top, trace, stats)?;
    text::notes(trace)
        .iter()
        .try_for_each(|filters| writeln!(top, "{}", text::printable(filters)))?;
    super::explain::write_headlines(&mut top, explanation)?;
    let shares = if stats.operations.is_empty() { SHARES_SHOWN } else { SHARES_BESIDE_GPUS };
    if let Some(job) = job {
        super::step::write_step(&mut top, job, explanation, shares)?;
    }
    write_remarks(&mut bottom, trace, stats)?;
    // Two more for the pointer to `stats`.
    let taken = top.iter().chain(&bottom).filter(|byte| **byte == b'\n').count() + 2;
    let (tables, is_cut) = screen::tables(trace, stats, SCREEN_LINES.saturating_sub(taken));
    out.write_all(&top)?;
    tables.iter().try_for_each(|table| writeln!(out).and_then(|()| table.write_plain(out)))?;
    if is_grouped {
        writeln!(
            out,
            "\nNames that differ only by a counter are added up. `nvtx-viewer stats` lists each."
        )?;
    } else if are_mostly_numbered(stats.rows.iter().map(|row| &*row.name)) {
        writeln!(
            out,
            "\nMany names differ only in their numbers; --group adds those up. `nvtx-viewer stats` lists all."
        )?;
    } else if is_cut {
        writeln!(out, "\n`nvtx-viewer stats` has every row of every table.")?;
    }
    out.write_all(&bottom)
}

fn write_remarks(out: &mut dyn Write, trace: &Trace, stats: &Stats) -> io::Result<()> {
    if let Some(gpu) = stats
        .gpu
        .as_ref()
        .filter(|gpu| gpu.unattributed_ns > gpu.total_ns / 5 && !stats.rows.is_empty())
    {
        let advice = if stats.attribute != Attribute::Process {
            "; if other threads launch it, try --attribute process"
        } else {
            ""
        };
        writeln!(
            out,
            "\n{:.0}% of the GPU's time was launched in no range{advice}.",
            100.0 * gpu.unattributed_ns as f64 / gpu.total_ns as f64
        )?;
    }
    let measuring =
        stats.rows.iter().flat_map(|row| &row.metrics).map(|metrics| metrics.measuring_ns as f64);
    if let Some(total) = measuring.reduce(|a, b| a + b) {
        writeln!(
            out,
            "Measuring took {}, which is part of the time of enclosing ranges.",
            text::duration(total)
        )?;
    }
    trace
        .samples()
        .sampler
        .iter()
        .try_for_each(|sampler| writeln!(out, "{}", super::stacks::sampler_line(sampler)))?;
    write_endings(out, trace, &stats.walk_result.unfinished)?;
    super::overhead::write_overhead(out, trace, stats)?;
    if !stats.walk_result.warnings.is_empty() {
        writeln!(out)?;
    }
    write_warnings(out, &stats.walk_result.warnings)
}

fn write_rest(out: &mut dyn Write, all: usize, shown: usize, what: &str) -> io::Result<()> {
    match all.saturating_sub(shown) {
        0 => Ok(()),
        rest => writeln!(out, "... and {} more {what}", text::count(rest as u64)),
    }
}

fn write_overview(out: &mut dyn Write, trace: &Trace, stats: &Stats) -> io::Result<()> {
    let title = match &trace.sources[..] {
        [only] => only.path.display().to_string(),
        several => format!("{} files", several.len()),
    };
    let ranges = stats.rows.iter().filter_map(|row| row.summary).map(|summary| summary.count).sum();
    let length = match trace.held.map(|(from, to)| [from, to].map(|ns| text::duration(ns as f64))) {
        Some([from, to]) => format!("holds {from} to {to}"),
        None => text::duration((trace.span.1 - trace.span.0) as f64),
    };
    let is_seen = |(index, thread): &(usize, &TrackGroup)| {
        thread.events > 0 || !trace.samples().of_thread(*index).is_empty()
    };
    let threads = trace.track_groups.iter().enumerate().filter(is_seen).count();
    writeln!(
        out,
        "{}: {}, {}, {}, {}, {}",
        text::printable(&title),
        length,
        text::counted(trace.processes.len() as u64, "process", "processes"),
        text::counted(threads as u64, "thread", "threads"),
        text::counted(ranges, "range", "ranges"),
        text::counted(stats.marks.iter().map(|mark| mark.count).sum(), "mark", "marks"),
    )?;
    let first = trace.processes.first().filter(|first| !first.command.is_empty());
    let origin = first.map(|first| {
        format!("{} on {}", text::shortened(&first.command.join(" "), 100), first.host)
    });
    let began = time_of_day(trace, trace.held.map_or(0, |(from_ns, _)| from_ns))
        .map(|time| format!("from {}", written(&time)));
    match Vec::from_iter(origin.into_iter().chain(began)).join(", ") {
        line if line.is_empty() => Ok(()),
        line => writeln!(out, "{}", text::printable(&line)),
    }
}

/// Where each thread was, for every process that did not end tidily.
fn write_endings(out: &mut dyn Write, trace: &Trace, unfinished: &[Unfinished]) -> io::Result<()> {
    let mut open: BTreeMap<usize, BTreeMap<usize, Vec<&Unfinished>>> = BTreeMap::new();
    for range in unfinished {
        let process = trace.track_groups[range.site.thread].process;
        open.entry(process).or_default().entry(range.site.thread).or_default().push(range);
    }
    let mut notable: Vec<_> = (0..trace.processes.len())
        .filter(|index| {
            trace.processes[*index].ending != Ending::Exited
                || open.contains_key(index)
                || !unfinished_of(trace, *index).is_empty()
        })
        .collect();
    // Processes with nothing open must not crowd out the one that hung.
    notable.sort_by_key(|index| !open.contains_key(index));
    if !notable.is_empty() {
        writeln!(out)?;
    }
    for index in notable.iter().take(PROCESSES_SHOWN) {
        let process = &trace.processes[*index];
        let ending = match process.ending {
            Ending::Exited if open.contains_key(index) => "exited with ranges open".into(),
            Ending::Exited => "exited with kernels running".into(),
            Ending::Running => "is still running".into(),
            Ending::Replaced => "was cut short by exec".into(),
            Ending::CutShort(None) => "was cut short".into(),
            Ending::CutShort(Some(death)) => {
                format!("was cut short by {death} at {}", text::duration(process.until_ns as f64))
            }
            Ending::Unknown => "outlasted the recording".into(),
        };
        let last = text::duration(process.last_ns as f64);
        writeln!(
            out,
            "{} {ending}; last event at {last}",
            text::printable(&text::process_title(process))
        )?;
        let threads = open.remove(index).unwrap_or_default();
        for (thread, ranges) in threads.iter().take(THREADS_SHOWN) {
            for (kind, verb, joint) in [
                (EventKind::PushPop, "inside", " > "),
                (EventKind::StartEnd, "started", ", "),
                (EventKind::LockHold, "holding", ", "),
                (EventKind::LockWait, "waiting for", ", "),
            ] {
                let ranges: Vec<_> =
                    ranges.iter().filter(|range| range.site.kind == kind).collect();
                if let Some(newest) = ranges.last() {
                    let name = |range: &&&Unfinished| {
                        let name =
                            text::qualified(&range.site.name, trace.domain_name(range.site.domain));
                        text::shortened(&name, NAME_COLUMNS).into_owned()
                    };
                    let hidden = ranges.len().saturating_sub(OPEN_RANGES_SHOWN);
                    let earlier = (hidden > 0).then(|| format!("({hidden} more)"));
                    let names: Vec<_> =
                        earlier.into_iter().chain(ranges[hidden..].iter().map(name)).collect();
                    let [since, length] = [newest.range.start_ns, newest.range.duration_ns()]
                        .map(|ns| text::duration(ns as f64));
                    let line = format!(
                        "{} {verb} {}, since {since}, for {length}",
                        text::thread_title(trace, *thread),
                        names.join(joint)
                    );
                    writeln!(out, "  {}", text::printable(&line))?;
                }
            }
        }
        write_rest(out, threads.len(), THREADS_SHOWN, "threads")?;
        if let Some(line) = super::gpu::unfinished_line(unfinished_of(trace, *index), NAME_COLUMNS)
        {
            writeln!(out, "  {}", text::printable(&line))?;
        }
    }
    write_rest(out, notable.len(), PROCESSES_SHOWN, "processes")
}
