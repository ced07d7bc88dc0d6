//! A typical step and the findings, as text, Markdown and JSON.

use super::table::{Column, Table};
use crate::text;
use nvtx_analysis::explain::{Explanation, Finding, Part, StepProfile};
use std::io::{self, Write};

const COLUMNS: usize = 100;
const NAME_COLUMNS: usize = 70;
const FINDINGS_IN_SUMMARY: usize = 3;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum ExplainFormat {
    Table,
    Json,
    Markdown,
}

/// Such as `data_loading costs 1.20 s (40%)`.
pub fn headline(finding: &Finding) -> String {
    let share = if finding.share < 0.005 {
        "under 1%".into()
    } else {
        format!("{:.0}%", 100.0 * finding.share)
    };
    format!("{} costs {} ({share})", finding.code.name(), text::duration(finding.cost_ns as f64))
}

fn step_line(step: &StepProfile, ranks: usize) -> String {
    let (name, times) = (
        text::qualified(&text::elided(&step.name, NAME_COLUMNS), &step.domain),
        text::counted(step.count, "time", "times"),
    );
    let place = if ranks > 1 { format!(" on each of {ranks} ranks") } else { String::new() };
    let warm_up = if step.warm_up > 0 {
        format!("After {} of warm-up, its", step.warm_up)
    } else {
        "Its".into()
    };
    format!(
        "{name} ran {times}{place}. {warm_up} median is {}. On average:",
        text::duration(step.median_ns)
    )
}

fn step_table(step: &StepProfile) -> Table {
    let name = |part: &&Part| {
        text::elided(
            &text::qualified(
                &part.name,
                if part.domain == step.domain { "" } else { &part.domain },
            ),
            NAME_COLUMNS,
        )
        .into()
    };
    let columns = [
        Column::number("share", |part: &&Part| Some(format!("{:.0}%", 100.0 * part.share))),
        Column::time("a step", |part: &&Part| Some(part.mean_ns)),
        Column::text("part", name),
    ];
    Table::new(step.breakdown.iter().filter(|part| part.share >= 0.005), &columns)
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
    match &all.step {
        Some(step) => writeln!(out, "{}", text::printable(&step_line(step, all.ranks)))
            .and_then(|()| step_table(step).write_plain(out))?,
        None => writeln!(out, "No range repeats as a step, so the trace is taken as a whole.")?,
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
    if let Some(step) = &all.step {
        writeln!(out, "{}\n", safe(&step_line(step, all.ranks)))
            .and_then(|()| step_table(step).write_markdown(out))?;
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
pub(super) fn write_headlines(out: &mut dyn Write, findings: &[Finding]) -> io::Result<()> {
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
                COLUMNS + 16
            )
        )
    })
}
