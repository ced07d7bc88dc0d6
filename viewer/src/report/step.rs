//! A step in words, its parts as shares of it, and what other threads do meanwhile.

use super::service::{generation_sentences, requests_table};
use super::{Column, Table};
use crate::text;
use nvtx_analysis::explain::Explanation;
use nvtx_analysis::job::{Job, StepProfile, StepSource};
use std::io::{self, Write};

const NAME_COLUMNS: usize = 70;
/// A second figure for a step's time is given if it differs from the first by this share.
const DIFFERENT: f64 = 0.1;

fn title(name: &str, domain: &str) -> String {
    text::qualified(&text::elided(name, NAME_COLUMNS), domain)
}

/// Requests overlap, so the time from one to the next says nothing of the server.
fn request_sentences(step: &StepProfile) -> String {
    let subject = match step.threads {
        Some(loops @ 2..) => format!("The busiest of {loops} event loops"),
        _ => "The event loop".into(),
    };
    format!(
        "Each request is a step. {subject} answered {}, with a median latency of {}.",
        text::count(step.count),
        text::duration(step.median_ns)
    )
}

/// What the step is, how often it ran, and how long it takes.
pub(super) fn step_sentences(step: &StepProfile, ranks: usize) -> String {
    if step.are_requests() {
        return request_sentences(step);
    }
    let name = title(&step.name, &step.domain);
    let times =
        if step.count == 1 { "once".into() } else { text::counted(step.count, "time", "times") };
    let place = match step.threads {
        _ if ranks > 1 => format!(" on each of {ranks} ranks"),
        Some(threads @ 2..) => format!(" on the busiest of {threads} threads"),
        _ => String::new(),
    };
    let subject = match step.source {
        Some(StepSource::Range) => format!("The step is taken to be {name}, which ran"),
        Some(StepSource::Loop) => {
            format!("The step is taken to be the loop that begins with {name}, which ran")
        }
        Some(StepSource::Kernels) => "No range marks the step, but the GPU's kernels repeat".into(),
        Some(StepSource::Stacks) => {
            format!("No range marks the step, but the stacks repeat: {name}() runs")
        }
        Some(StepSource::Given | StepSource::Declared) | None => format!("{name} ran"),
    };
    let period_ns = step.period_ns.unwrap_or(step.median_ns);
    let differs = |ns: &f64| (ns - period_ns).abs() > DIFFERENT * period_ns;
    let mean = step
        .mean_period_ns
        .filter(differs)
        .map_or(String::new(), |ns| format!(", or {} on average", text::duration(ns)));
    let range = Some(step.median_ns)
        .filter(differs)
        .map_or(String::new(), |ns| format!(" The range itself takes {}.", text::duration(ns)));
    let pace = match (step.count, step.warm_up) {
        (1, _) => "It lasts".into(),
        (_, 0) => "A step lasts".into(),
        (_, warm_up) => format!("After {warm_up} of warm-up, a step lasts"),
    };
    format!("{subject} {times}{place}. {pace} {}{mean}.{range}", text::duration(period_ns))
}

/// At most `most` names with their times in a step, and one row for the rest.
fn rows(mut all: Vec<(String, f64)>, most: usize) -> Vec<(String, f64)> {
    if all.len() > most + 1 {
        let rest = all.split_off(most);
        all.push((format!("({} more)", rest.len()), rest.iter().map(|(_, ns)| ns).sum()));
    }
    all
}

/// The tables list at most `inside` and `beside` names.
pub fn write_step(
    out: &mut dyn Write,
    job: &Job,
    explanation: &Explanation,
    [inside, beside]: [usize; 2],
) -> io::Result<()> {
    let Some(step) = &explanation.step else { return Ok(()) };
    type Line<'a> = Column<'a, (String, f64)>;
    let time = || Line::time("a step", |line| Some(line.1));
    let name = |heading| Line::text(heading, |line| line.0.clone());
    let share =
        Line::number("share", |line| Some(format!("{:.0}%", 100.0 * line.1 / step.length_ns)));
    writeln!(out, "\n{}", text::printable(&step_sentences(step, explanation.ranks)))?;
    let service = explanation.run.as_ref().map(|run| &run.service);
    if let Some(sentences) = service.and_then(generation_sentences) {
        writeln!(out, "{sentences}")?;
    }
    if let Some(table) = service.and_then(requests_table) {
        table.write_plain(out)?;
        writeln!(out)?;
    }
    if step.breakdown.len() > 1 {
        let whose =
            explanation.run.as_ref().and_then(|run| run.rank).filter(|_| explanation.ranks > 1);
        if let Some(rank) = whose {
            writeln!(out, "On rank {rank}:")?;
        }
        let parts =
            step.breakdown.iter().map(|part| (title(&part.name, &part.domain), part.mean_ns));
        Table::new(rows(parts.collect(), inside), &[share, time(), name("part")])
            .write_plain(out)?;
    }
    let (others, threads) = job.beside_steps();
    if others.is_empty() {
        return Ok(());
    }
    let steps: u64 = job.ranks.iter().filter_map(|rank| Some(rank.steps.as_ref()?.count())).sum();
    let others = others.iter().map(|(range, ns)| {
        (title(&range.name, job.trace.domain_name(range.domain)), *ns as f64 / steps as f64)
    });
    writeln!(
        out,
        "\nBeside it, on {}:",
        text::counted(threads as u64, "other thread", "other threads")
    )?;
    Table::new(rows(others.collect(), beside), &[time(), name("range")]).write_plain(out)
}
