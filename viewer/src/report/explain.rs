//! The whole run, its step and the findings, as text, Markdown and JSON.

use super::step::step_sentences;
use super::table::{Column, Table};
use crate::text;
use nvtx_analysis::explain::{Explanation, Finding};
use nvtx_analysis::job::{Part, RunPart, RunProfile, StepProfile};
use std::io::{self, Write};

const COLUMNS: usize = 100;
const NAME_COLUMNS: usize = 70;
const FINDINGS_IN_SUMMARY: usize = 3;
/// A smaller share rounds to nothing.
const LEAST_SHARE: f64 = 0.005;
/// A phase lists at most so many of its parts.
const PARTS_SHOWN: usize = 8;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum ExplainFormat {
    Table,
    Json,
    Markdown,
}

fn percent(share: f64) -> String {
    if share < LEAST_SHARE { "under 1%".into() } else { format!("{:.0}%", 100.0 * share) }
}

/// Such as `data_loading costs 1.20 s (40% of the steps, 25% of the run)`.
pub fn headline(finding: &Finding) -> String {
    let share = percent(finding.share);
    let shares = match finding.share_of_run.map(percent) {
        Some(of_run) if of_run == share => format!("{share} of the run"),
        Some(of_run) => format!("{share} of the steps, {of_run} of the run"),
        None => share,
    };
    format!("{} costs {} ({shares})", finding.code.name(), text::duration(finding.cost_ns as f64))
}

/// Whose run it is, and where most of its time goes.
fn run_sentences(run: &RunProfile, ranks: usize) -> String {
    let whose = match (run.rank, run.pid) {
        (Some(rank), _) if ranks > 1 => format!("The run of rank {rank}"),
        (_, Some(pid)) => format!("The run of process {pid}"),
        _ => "The run".into(),
    };
    let largest =
        run.parts.iter().max_by_key(|phase| phase.total_ns).map_or(String::new(), |phase| {
            let main = phase.parts.first().filter(|part| 2 * part.total_ns > phase.total_ns);
            let mostly = main.map_or(String::new(), |part| {
                format!(", mostly {}", text::elided(&part.name, NAME_COLUMNS))
            });
            format!(
                " Its largest part, {}, is \"{}\"{mostly}.",
                percent(phase.total_ns as f64 / run.total_ns as f64),
                phase.name
            )
        });
    format!("{whose} took {}.{largest}", text::duration(run.total_ns as f64))
}

/// Each phase, with its larger parts after it.
fn run_table(run: &RunProfile, indent: &str) -> Table {
    let share = |part: &RunPart| part.total_ns as f64 / run.total_ns as f64;
    let mut rows = Vec::new();
    for phase in &run.parts {
        rows.push((phase.name.clone(), phase));
        let parts = phase.parts.iter().filter(|part| {
            share(part) >= LEAST_SHARE
                || part.step_ns.is_some()
                    && part.total_ns as f64 >= LEAST_SHARE * run.steps_ns as f64
        });
        rows.extend(
            parts
                .take(PARTS_SHOWN)
                .map(|part| (format!("{indent}{}", text::elided(&part.name, NAME_COLUMNS)), part)),
        );
    }
    type Line<'a> = Column<'a, (String, &'a RunPart)>;
    let columns = [
        Line::number("share", |(_, part)| Some(format!("{:.0}%", 100.0 * share(part)))),
        Line::time("time", |(_, part)| Some(part.total_ns as f64)),
        Line::time("a step", |(_, part)| part.step_ns),
        Line::text("part", |(name, _)| name.clone()),
    ];
    Table::new(rows, &columns)
}

/// For an excerpt with gaps, and a summary of version 2, which have a step and no run.
fn step_table(step: &StepProfile) -> Table {
    let name =
        |part: &&Part| text::qualified(&text::elided(&part.name, NAME_COLUMNS), &part.domain);
    let columns = [
        Column::number("share", |part: &&Part| Some(format!("{:.0}%", 100.0 * part.share))),
        Column::time("a step", |part: &&Part| Some(part.mean_ns)),
        Column::text("part", name),
    ];
    Table::new(step.breakdown.iter().filter(|part| part.share >= LEAST_SHARE), &columns)
}

/// The sentences that open the report, and the table after them.
fn opening(all: &Explanation, indent: &str) -> (Vec<String>, Option<Table>) {
    let step = match &all.step {
        Some(step) => step_sentences(step, all.ranks),
        None => "Nothing repeats as a step, so the run is taken as a whole.".into(),
    };
    let run = all.run.as_ref().filter(|run| run.total_ns > 0);
    let sentences =
        run.map(|run| run_sentences(run, all.ranks)).into_iter().chain([step]).collect();
    (sentences, run.map(|run| run_table(run, indent)).or_else(|| all.step.as_ref().map(step_table)))
}

/// As flags of `view`, which round outwards to a microsecond.
fn place(finding: &Finding) -> String {
    let rank = finding.rank.map_or(String::new(), |rank| format!(", on rank {rank}"));
    format!(
        "--from {:.3}ms --to {:.3}ms{rank}",
        (finding.start_ns / 1000) as f64 / 1e3,
        finding.end_ns.div_ceil(1000) as f64 / 1e3
    )
}

fn write_wrapped(out: &mut dyn Write, indents: [&str; 2], words: &str) -> io::Result<()> {
    let options =
        textwrap::Options::new(COLUMNS).initial_indent(indents[0]).subsequent_indent(indents[1]);
    let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    writeln!(out, "{}", textwrap::fill(&text::printable(words), options))
}

fn closing_lines(all: &Explanation) -> impl Iterator<Item = String> {
    let hints = Vec::from_iter(all.hints.iter().map(|hint| hint.text()));
    let reason = if all.is_withheld() {
        "none can be told from an excerpt that was cut by more than time"
    } else {
        "none of the known causes costs much here"
    };
    let nothing = all.findings.is_empty().then(|| format!("No finding: {reason}."));
    nothing
        .into_iter()
        .chain((!hints.is_empty()).then(|| format!("To see more: {}.", hints.join("; "))))
}

fn write_plain(out: &mut dyn Write, all: &Explanation) -> io::Result<()> {
    let (sentences, table) = opening(all, "  ");
    for sentence in sentences {
        write_wrapped(out, [""; 2], &sentence)?;
    }
    if let Some(table) = table {
        writeln!(out)?;
        table.write_plain(out)?;
    }
    for (index, finding) in all.findings.iter().enumerate() {
        writeln!(out, "\n{}. {}", index + 1, headline(finding))?;
        write_wrapped(out, ["   "; 2], &finding.message)?;
        write_wrapped(out, ["   Try:  ", "         "], &finding.advice)?;
        writeln!(out, "   Look: {}", place(finding))?;
    }
    closing_lines(all)
        .try_for_each(|line| writeln!(out).and_then(|()| write_wrapped(out, [""; 2], &line)))
}

fn write_markdown(out: &mut dyn Write, all: &Explanation) -> io::Result<()> {
    let safe = |words: &str| text::for_markdown(&text::printable(words));
    let (sentences, table) = opening(all, "↳ ");
    writeln!(out, "{}\n", safe(&sentences.join(" ")))?;
    if let Some(table) = table {
        table.write_markdown(out)?;
    }
    for finding in &all.findings {
        let [title, message, advice] =
            [&headline(finding), &finding.message, &finding.advice].map(|words| safe(words));
        writeln!(
            out,
            "\n### {title}\n\n{message}\n\n- Try: {advice}\n- Look: `{}`",
            place(finding)
        )?;
    }
    closing_lines(all).try_for_each(|line| writeln!(out, "\n{}", safe(&line)))
}

pub fn write_explanation(
    out: &mut dyn Write,
    all: &Explanation,
    format: ExplainFormat,
) -> io::Result<()> {
    match format {
        ExplainFormat::Table => write_plain(out, all),
        ExplainFormat::Markdown => write_markdown(out, all),
        ExplainFormat::Json => writeln!(out, "{}", serde_json::json!(all)),
    }
}

/// One line each, for the head of the summary.
pub(super) fn write_headlines(out: &mut dyn Write, all: &Explanation) -> io::Result<()> {
    let findings = &all.findings;
    if !findings.is_empty() {
        writeln!(out, "\nFindings, on which `nvtx-viewer explain` has more:")?;
    }
    findings.iter().take(FINDINGS_IN_SUMMARY).try_for_each(|finding| {
        let first = finding.message.split_inclusive(". ").next().unwrap_or_default().trim_end();
        writeln!(
            out,
            "  {}",
            text::shortened(
                &text::printable(&format!("{}: {first}", headline(finding))),
                COLUMNS + 40
            )
        )
    })
}
