//! A job's status, as sentences and a table.

use super::table::{Column, Table};
use crate::text;
use indexmap::IndexMap;
use nvtx_analysis::status::{ProcessStatus, Reason, StackFrame, Status, Suspect, ThreadStatus};
use nvtx_trace::model::Ending;
use std::io::{self, Write};

const NAME_COLUMNS: usize = 50;
const RANGES_SHOWN: usize = 6;
const LINES_SHOWN: usize = 40;
const SUSPECTS_DESCRIBED: usize = 8;
const SPANS_SHOWN: usize = 8;
/// Of a stack: so many of the innermost frames, and Python's among the others.
const FRAMES_SHOWN: [usize; 2] = [5, 12];

/// Such as `0-2,5`.
fn spans(numbers: impl Iterator<Item = u32>) -> String {
    let numbers = Vec::from_iter(numbers);
    let span = |run: &[u32]| {
        if let [first, .., last] = run { format!("{first}-{last}") } else { run[0].to_string() }
    };
    let mut all = Vec::from_iter(numbers.chunk_by(|a, b| *a + 1 == *b).map(span));
    if all.len() > SPANS_SHOWN {
        all.splice(SPANS_SHOWN.., [format!("... ({} in all)", numbers.len())]);
    }
    all.join(",")
}

fn path(thread: Option<&ThreadStatus>) -> String {
    let open = thread.map_or(&[][..], |thread| &thread.open);
    let hidden = open.len().saturating_sub(RANGES_SHOWN);
    let names = open[hidden..].iter().map(|one| {
        text::elided(
            &text::qualified(&one.name, if &*one.domain == "torch" { "" } else { &one.domain }),
            NAME_COLUMNS,
        )
        .into_owned()
    });
    Vec::from_iter((hidden > 0).then(|| "...".into()).into_iter().chain(names)).join(" > ")
}

fn state(process: &ProcessStatus) -> String {
    match process.ending {
        _ if process.stopped => "stopped".into(),
        None => "unknown".into(),
        Some(Ending::Running) => "alive".into(),
        Some(Ending::Exited | Ending::Replaced) => "exited".into(),
        Some(Ending::CutShort(Some(death))) => format!("died of {death}"),
        Some(Ending::CutShort(None) | Ending::Unknown) => "dead".into(),
    }
}

/// The process that stands for a rank.
pub fn main_of(status: &Status, rank: u32) -> Option<&ProcessStatus> {
    status.processes.iter().find(|one| one.is_main && one.rank == Some(rank))
}

pub fn sentence(status: &Status, Suspect { rank, reason }: &Suspect) -> String {
    let Some(process) = main_of(status, *rank) else {
        return format!("Rank {rank} is missing: it has recorded nothing, and the others wait.");
    };
    let place = Some(path(process.threads.first()))
        .filter(|path| !path.is_empty())
        .map_or("outside any range".into(), |path| format!("in {path}"));
    let silence =
        text::duration(process.threads.first().map_or(0, |thread| thread.silent_ns) as f64);
    let what = match reason {
        Reason::Stopped => format!("is stopped by a signal, {place}"),
        Reason::Dead => format!("{}, {place}", state(process).replace("dead", "is dead")),
        Reason::Ended => "has exited before the others".into(),
        Reason::Behind | Reason::Missing => {
            format!("is behind, and has been {place} for {silence}")
        }
        Reason::Elsewhere => {
            format!("is not where the others are, and has been {place} for {silence}")
        }
        Reason::Skipped { range, count, usual } => format!(
            "has begun {range} {count} times, and the others {usual} times. It is now {place}"
        ),
    };
    format!("Rank {rank} (pid {} on {}) {what}.", process.pid, process.host)
}

pub fn verdict(status: &Status) -> String {
    let mains = || status.processes.iter().filter(|one| one.is_main);
    let (ranks, alive) =
        (mains().filter(|one| one.rank.is_some()).count() as u64, |one: &&ProcessStatus| {
            one.alive == Some(true)
        });
    let (size, alive) = match ranks {
        0 => (
            text::counted(mains().count() as u64, "process", "processes"),
            mains().filter(alive).count(),
        ),
        _ => (
            text::counted(ranks, "rank", "ranks"),
            mains().filter(|one| one.rank.is_some()).filter(alive).count(),
        ),
    };
    let unknown = mains().filter(|one| one.alive.is_none()).count();
    let unknown = if unknown > 0 { format!(", {unknown} out of sight") } else { String::new() };
    let conclusion = match &status.suspects[..] {
        [] if status.all_held => " No rank gets on, and all are in the same place.".into(),
        [] if ranks > 1 => " No suspect.".into(),
        [] => String::new(),
        [only] => format!(" Suspect: rank {only}."),
        several => format!(" Suspects: ranks {}.", spans(several.iter().copied())),
    };
    format!("{size}, {alive} alive{unknown}.{conclusion}")
}

/// Ranks in the same place share a line. Workers that have ended well get none.
fn table(status: &Status) -> Table {
    let mut lines = IndexMap::<_, Vec<&ProcessStatus>>::new();
    let has_ranks = status.processes.iter().any(|one| one.rank.is_some());
    for one in status
        .processes
        .iter()
        .filter(|one| one.is_main && (one.rank.is_some() || !has_ranks || one.step.is_some()))
    {
        let is_suspect = one.rank.is_some_and(|rank| status.suspects.contains(&rank));
        let alone = (one.rank.is_none() && one.ending != Some(Ending::Exited)).then_some(one.pid);
        lines
            .entry((
                !is_suspect,
                one.rank.is_none(),
                alone,
                state(one),
                path(one.threads.first()),
                one.kernels.first().map(|kernel| kernel.name.clone()),
            ))
            .or_default()
            .push(one);
    }
    lines.sort_by_key(|(is_innocent, ..), _| *is_innocent);
    let each = |line: &[&ProcessStatus], value: &dyn Fn(&ProcessStatus) -> Option<f64>| {
        let values = Vec::from_iter(line.iter().filter_map(|one| value(one)));
        values.iter().copied().reduce(f64::min).zip(values.iter().copied().reduce(f64::max))
    };
    type Line<'a, 'b> = Column<'a, &'a Vec<&'b ProcessStatus>>;
    let columns = [
        Line::text("ranks", |line| spans(line.iter().filter_map(|one| one.rank))),
        Line::text("pid", |line| {
            spans(line.iter().filter(|one| one.rank.is_none()).map(|one| one.pid))
        }),
        Line::text("state", |line| state(line[0])),
        Line::number("steps", |line| {
            let (least, most) = each(line, &|one| Some(one.step.as_ref()?.count? as f64))?;
            Some(if least == most {
                text::count(most as u64)
            } else {
                format!("{}-{}", text::count(least as u64), text::count(most as u64))
            })
        }),
        Line::time("a step", |line| {
            Some(each(line, &|one| Some(1e9 / one.step.as_ref()?.per_second?))?.1)
        }),
        Line::time("silent", |line| {
            Some(
                each(line, &|one| {
                    Some(one.threads.first()?.silent_ns as f64)
                        .filter(|_| one.ending != Some(Ending::Exited))
                })?
                .1,
            )
        }),
        Line::text("inside", |line| path(line[0].threads.first())),
        Line::text("unfinished kernel", |line| {
            line[0]
                .kernels
                .first()
                .map_or(String::new(), |first| text::elided(&first.name, NAME_COLUMNS).into())
        }),
    ];
    let mut table = Table::new(lines.values(), &columns).without_empty_columns();
    table.keep_first_of(LINES_SHOWN.min(lines.len()), lines.len());
    table
}

fn write_stack(out: &mut dyn Write, frames: &[StackFrame]) -> io::Result<()> {
    let is_python =
        |frame: &StackFrame| frame.file.as_ref().is_some_and(|file| file.ends_with(".py"));
    let has_python = frames.iter().any(is_python);
    let shown = frames
        .iter()
        .rev()
        .enumerate()
        .filter(|(depth, frame)| *depth < FRAMES_SHOWN[0] || !has_python || is_python(frame));
    let mut last = None;
    for (depth, frame) in shown.take(FRAMES_SHOWN[0] + FRAMES_SHOWN[1]) {
        if last.replace(depth).is_some_and(|last| last + 1 < depth) {
            writeln!(out, "    ...")?;
        }
        let place =
            frame.file.as_deref().and_then(|file| file.rsplit('/').next()).unwrap_or(&frame.module);
        let line = frame.line.map_or(String::new(), |line| format!(":{line}"));
        writeln!(
            out,
            "    {}",
            text::printable(&format!(
                "{} ({place}{line})",
                text::elided(&frame.name, 2 * NAME_COLUMNS)
            ))
        )?;
    }
    Ok(())
}

pub fn write_status(out: &mut dyn Write, status: &Status) -> io::Result<()> {
    writeln!(out, "{}", verdict(status))?;
    status
        .reasons
        .iter()
        .take(SUSPECTS_DESCRIBED)
        .try_for_each(|one| writeln!(out, "{}", text::printable(&sentence(status, one))))?;
    writeln!(out).and_then(|()| table(status).write_plain(out))?;
    let mut processes = Vec::from_iter(&status.processes);
    processes.sort_by_key(|one| one.rank.is_none_or(|rank| !status.suspects.contains(&rank)));
    let (mut places, mut is_unseen) = (Vec::new(), false);
    for (process, thread) in processes
        .into_iter()
        .flat_map(|one| one.threads.iter().map(move |thread| (one, thread)))
        .filter(|(_, thread)| thread.is_stuck)
    {
        // One stack stands for all that wait in the same place.
        let place =
            (path(Some(thread)), process.rank.filter(|rank| status.suspects.contains(rank)));
        if places.len() < SUSPECTS_DESCRIBED && !places.contains(&place) {
            let rank = process.rank.map_or(String::new(), |rank| format!("rank {rank}, "));
            let inside = if place.0.is_empty() {
                "outside any range".into()
            } else {
                format!("in {}", place.0)
            };
            let (name, state) = (
                thread.name.as_deref().unwrap_or("thread"),
                thread.state.map_or(".".into(), |state| format!(", {state}:")),
            );
            let heading = format!(
                "{name} ({rank}pid {}, tid {}) is {inside}{state}",
                process.pid, thread.tid
            );
            writeln!(out, "\n{}", text::printable(&heading))
                .and_then(|()| write_stack(out, thread.stack.as_deref().unwrap_or_default()))?;
            is_unseen |= thread.stack.is_none();
            places.push(place);
        }
    }
    if is_unseen {
        writeln!(
            out,
            "\nFor stacks, run this on the process's host, as its user and with ptrace allowed."
        )?;
    }
    Ok(())
}
