//! A job's status, as sentences and a table.

use super::table::{Column, Table};
use crate::text;
use indexmap::IndexMap;
use nvtx_analysis::ranks::{Suspect, in_words, spans};
use nvtx_analysis::status::{ProcessStatus, StackFrame, Status, ThreadStatus};
use nvtx_trace::model::Ending;
use std::io::{self, Write};

const NAME_COLUMNS: usize = 50;
const RANGES_SHOWN: usize = 6;
const LINES_SHOWN: usize = 40;
const SUSPECTS_DESCRIBED: usize = 8;
/// Of a stack: so many of the innermost frames, and of the others.
const FRAMES_SHOWN: [usize; 2] = [5, 12];

const WITHOUT_SAMPLES: &str = "Ranks in one range may be in different calls, and some may only wait. Record with --sample to tell.";
const WITHOUT_CALLS: &str = "No process has recorded an NVTX call. If the job is sampled, `nvtx-viewer stacks` shows where it is.";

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

pub fn sentence(status: &Status, Suspect { rank, words, .. }: &Suspect) -> String {
    let process = main_of(status, *rank).map(|one| format!(" (pid {} on {})", one.pid, one.host));
    format!("Rank {rank}{} {words}.", process.unwrap_or_default())
}

fn is_sampled(status: &Status) -> bool {
    status.places.iter().any(|place| place.call.is_some() || place.function.is_some())
}

/// What follows the sentences on the suspects.
fn remarks(status: &Status) -> impl Iterator<Item = String> {
    let places = &status.places;
    let is_sampled = is_sampled(status);
    let whose = if status.all_held { "Held" } else { "The others" };
    // Without samples the table says as much.
    let held = is_sampled.then(|| format!("{whose}: {}.", in_words(places)));
    let is_unsure =
        status.all_held && !is_sampled || status.reasons.iter().any(|one| one.may_only_wait);
    held.into_iter().chain(is_unsure.then(|| WITHOUT_SAMPLES.into()))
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
        [] if status.all_held => {
            let [gets, are, is] = match alive > 0 || !unknown.is_empty() {
                true => ["gets", "are", "is"],
                false => ["got", "were", "was"],
            };
            let place = if is_sampled(status) { "place" } else { "range" };
            match status.places.len() {
                1 => format!(" No rank {gets} on, and all {are} in the same {place}."),
                _ => format!(" No rank {gets} on, and nothing tells which {is} at fault."),
            }
        }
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
    // The insides of a library's call would leave no room for the program's own frames.
    let call = frames.iter().position(|frame| frame.communicates);
    let is_telling = |place: usize| match call {
        Some(call) if place >= call => place == call,
        _ => !has_python || is_python(&frames[place]),
    };
    let shown = frames.iter().rev().enumerate();
    let shown =
        shown.filter(|(depth, _)| *depth < FRAMES_SHOWN[0] || is_telling(frames.len() - 1 - depth));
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

/// The library's call in which a thread communicates, and the line that made it.
fn call_of(thread: &ThreadStatus) -> Option<(&str, Option<u32>)> {
    let frames = thread.stack.as_ref()?;
    let call = frames.iter().position(|frame| frame.communicates)?;
    Some((&frames[call].name, frames[..call].last().and_then(|caller| caller.line)))
}

fn heading(process: &ProcessStatus, thread: &ThreadStatus) -> String {
    let name = thread.name.as_deref().unwrap_or("thread");
    let rank = process.rank.map_or(String::new(), |rank| format!("rank {rank}, "));
    let is = if process.alive == Some(false) { "was" } else { "is" };
    let inside = Some(path(Some(thread))).filter(|path| !path.is_empty());
    let inside = inside.map_or("outside any range".into(), |path| format!("in {path}"));
    let state = thread.state.map_or(".".into(), |state| format!(", {state}:"));
    format!("{name} ({rank}pid {}, tid {}) {is} {inside}{state}", process.pid, thread.tid)
}

/// The suspects' stacks, and then one for all the threads that wait in the same place.
fn write_stacks(out: &mut dyn Write, status: &Status) -> io::Result<()> {
    let as_suspect = |one: &ProcessStatus| one.rank.filter(|rank| status.suspects.contains(rank));
    let mut processes = Vec::from_iter(&status.processes);
    processes.sort_by_key(|one| as_suspect(one).is_none());
    let mut places = IndexMap::new();
    for process in processes {
        for thread in process.threads.iter().filter(|thread| thread.is_stuck) {
            let range = (path(Some(thread)), as_suspect(process));
            let is_told = thread.stack.is_none() && places.keys().any(|(known, _)| *known == range);
            if places.len() < SUSPECTS_DESCRIBED && !is_told {
                places.entry((range, call_of(thread))).or_insert((process, thread));
            }
        }
    }
    let mut advice = None;
    for (process, thread) in places.into_values() {
        match &thread.stack {
            Some(frames) => {
                writeln!(out, "\n{}", text::printable(&heading(process, thread)))?;
                write_stack(out, frames)?;
            }
            None if process.alive == Some(false) => {
                advice = Some("For the stacks of a job that has died, record it with --sample.");
            }
            None => {
                writeln!(out, "\n{}", text::printable(&heading(process, thread)))?;
                advice = Some(
                    "For stacks, run this on the process's host, as its user and with ptrace allowed.",
                );
            }
        }
    }
    advice.map_or(Ok(()), |advice| writeln!(out, "\n{advice}"))
}

pub fn write_status(out: &mut dyn Write, status: &Status) -> io::Result<()> {
    if status.processes.is_empty() {
        return writeln!(out, "{WITHOUT_CALLS}");
    }
    writeln!(out, "{}", verdict(status))?;
    let suspects = status.reasons.iter().take(SUSPECTS_DESCRIBED).map(|one| sentence(status, one));
    for line in suspects.chain(remarks(status)) {
        writeln!(out, "{}", text::printable(&line))?;
    }
    writeln!(out)?;
    table(status).write_plain(out)?;
    write_stacks(out, status)
}
