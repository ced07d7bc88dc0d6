//! The whole run, its step and the findings, as text, Markdown and JSON.

use super::path::{collectives_table, is_varied, limit_in_words, path_table};
use super::service::{generation_sentences, requests_table};
use super::step::step_sentences;
use super::table::{Column, Table};
use crate::text;
use nvtx_analysis::explain::{Code, Explanation, Finding};
use nvtx_analysis::graph::PathRow;
use nvtx_analysis::job::{Part, RunPart, RunProfile, StepProfile};
use std::io::{self, Write};

const COLUMNS: usize = 100;
const NAME_COLUMNS: usize = 70;
const FINDINGS_IN_SUMMARY: usize = 3;
/// A smaller share rounds to nothing.
const LEAST_SHARE: f64 = 0.005;
/// The table leaves out a smaller share of the run, and of a phase's parts a smaller share of the run
/// or the steps, and all past so many.
const LEAST_PHASE: f64 = 0.001;
const LEAST_PART: f64 = 0.02;
const PARTS_SHOWN: usize = 8;
/// A phase with so few parts has room for small ones.
const FEW_PARTS: usize = 4;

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
    if finding.cost_ns == 0 {
        return finding.code.name().into();
    }
    let share = percent(finding.share);
    let shares = match finding.share_of_run.map(percent) {
        Some(of_run) if of_run == share => format!("{share} of the run"),
        Some(of_run) => format!("{share} of the steps, {of_run} of the run"),
        None => share,
    };
    format!("{} costs {} ({shares})", finding.code.name(), text::duration(finding.cost_ns as f64))
}

/// Such as `data_loading costs 1.20 s (40%)`, for where a line has little room.
fn short_headline(finding: &Finding) -> String {
    if finding.cost_ns == 0 {
        return headline(finding);
    }
    let base = if finding.share_of_run.map(percent) == Some(percent(finding.share)) {
        ""
    } else {
        " of the steps"
    };
    format!(
        "{} costs {} ({}{base})",
        finding.code.name(),
        text::duration(finding.cost_ns as f64),
        percent(finding.share)
    )
}

fn first_sentence(finding: &Finding) -> &str {
    finding.message.split_inclusive(". ").next().unwrap_or_default().trim_end()
}

/// A phase's name, and its main part if it has one.
fn phase_in_words(phase: &RunPart) -> String {
    let main = phase
        .parts
        .first()
        .filter(|part| 2 * part.total_ns > phase.total_ns && part.name != RunProfile::UNNAMED);
    let mostly = main.map_or(String::new(), |part| {
        format!(", mostly {}", text::elided(&part.name, NAME_COLUMNS))
    });
    format!("\"{}\"{mostly}", phase.name)
}

/// Whose run it is, and where most of its time goes. Where that is not in the steps, also where
/// theirs goes.
fn run_sentences(run: &RunProfile, ranks: usize) -> String {
    let subject = if run.attached { "The recording" } else { "The run" };
    let whose = match (run.rank, run.pid) {
        (Some(rank), _) if ranks > 1 => format!("{subject} of rank {rank}"),
        (_, Some(pid)) => format!("{subject} of process {pid}"),
        _ => subject.into(),
    };
    let mut words = format!("{whose} took {}", text::duration(run.total_ns as f64));
    let recorded_ns = run.total_ns - run.unrecorded_ns;
    if run.unrecorded_ns > 0 {
        words += &format!(", of which {} were recorded", text::duration(recorded_ns as f64));
    }
    let recorded = run.parts.iter().filter(|phase| phase.name != RunProfile::UNRECORDED);
    let Some(largest) = recorded.clone().max_by_key(|phase| phase.total_ns) else {
        return words + ".";
    };
    let share = |phase: &RunPart, of_ns: u64| percent(phase.total_ns as f64 / of_ns as f64);
    words += &format!(
        ". Its largest part, {}, is {}.",
        share(largest, recorded_ns),
        phase_in_words(largest)
    );
    let is_in_loop =
        |phase: &&RunPart| phase.step_ns.is_some() || phase.name == RunProfile::EVALUATION;
    let in_loop = recorded.filter(is_in_loop);
    let loop_ns = in_loop.clone().map(|phase| phase.total_ns).sum();
    if let Some(phase) =
        in_loop.max_by_key(|phase| phase.total_ns).filter(|_| !is_in_loop(&largest))
    {
        let main = phase.parts.first().filter(|part| part.name != RunProfile::UNNAMED);
        words += &match main {
            _ if phase.name != RunProfile::STEPS => {
                format!(" Of the loop, {} is {}.", share(phase, loop_ns), phase_in_words(phase))
            }
            Some(part) => format!(
                " Of the loop, {} is {}.",
                share(part, loop_ns),
                text::elided(&part.name, NAME_COLUMNS)
            ),
            None => String::new(),
        };
    }
    words
}

/// Such as `In the steps: GPU computes 60%, GPU idle 40%.`
fn gpu_sentence(run: &RunProfile) -> Option<String> {
    let total_ns: u64 = run.gpu.iter().map(|part| part.total_ns).sum();
    let shares = run.gpu.iter().map(|part| (&part.name, part.total_ns as f64 / total_ns as f64));
    let shares = shares
        .filter(|(_, share)| *share >= LEAST_SHARE)
        .map(|(name, share)| format!("{name} {}", percent(share)));
    let is_in_table = run
        .parts
        .iter()
        .flat_map(|phase| &phase.parts)
        .any(|part| run.gpu.iter().any(|gpu| gpu.name == part.name));
    (total_ns > 0 && !is_in_table)
        .then(|| format!("In the steps: {}.", Vec::from_iter(shares).join(", ")))
}

/// Each phase, with its larger parts after it, and a row for the rest of it.
fn run_table(run: &RunProfile, indent: &str) -> Table {
    let recorded_ns = run.total_ns - run.unrecorded_ns;
    let mut rows = Vec::new();
    for phase in run.parts.iter().filter(|phase| {
        phase.total_ns as f64 >= LEAST_PHASE * recorded_ns as f64 || phase.name == RunProfile::STEPS
    }) {
        rows.push(RunPart { parts: Vec::new(), ..phase.clone() });
        let base_ns = if phase.step_ns.is_some() { run.steps_ns } else { recorded_ns };
        let least_share = if phase.parts.len() <= FEW_PARTS { LEAST_SHARE } else { LEAST_PART };
        let is_shown = |part: &&RunPart| {
            part.name != RunProfile::UNNAMED && part.total_ns as f64 >= least_share * base_ns as f64
        };
        let shown = Vec::from_iter(phase.parts.iter().filter(is_shown).take(PARTS_SHOWN));
        let rest_ns = phase.total_ns - shown.iter().map(|part| part.total_ns).sum::<u64>();
        let step_ns = phase.step_ns.map(|ns| ns * rest_ns as f64 / phase.total_ns as f64);
        let rest = RunPart {
            name: RunProfile::UNNAMED.into(),
            total_ns: rest_ns,
            step_ns,
            parts: Vec::new(),
        };
        let has_rest = !shown.is_empty() && rest_ns as f64 >= LEAST_SHARE * base_ns as f64;
        for part in shown.into_iter().chain(has_rest.then_some(&rest)) {
            rows.push(RunPart {
                name: format!("{indent}{}", text::elided(&part.name, NAME_COLUMNS)),
                ..part.clone()
            });
        }
    }
    let columns = [
        Column::number("share", |part: &RunPart| {
            (part.name != RunProfile::UNRECORDED)
                .then(|| format!("{:.0}%", 100.0 * part.total_ns as f64 / recorded_ns as f64))
        }),
        Column::time("time", |part: &RunPart| Some(part.total_ns as f64)),
        Column::time("a step", |part: &RunPart| part.step_ns),
        Column::text("part", |part: &RunPart| part.name.clone()),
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

/// What limits a run on the host alone that has no steps, if a range or a function stands out.
fn limit_of_work(run: &RunProfile) -> Option<String> {
    let work = run.parts.iter().find(|phase| phase.name == RunProfile::WORK)?;
    let main = work.parts.first().filter(|part| part.name != RunProfile::UNNAMED)?;
    let share = percent(main.total_ns as f64 / work.total_ns as f64);
    let base = if run.start_up_ns > 0 { "its time after the imports" } else { "its time" };
    Some(format!(
        "The run is limited by {}: {share} of {base}.",
        text::elided(&main.name, NAME_COLUMNS)
    ))
}

fn limit_sentence(all: &Explanation) -> Option<String> {
    if all.step.is_none() && !is_varied(&all.path) {
        return limit_of_work(all.run.as_ref()?);
    }
    let subject = if all.step.is_some() {
        "A step is"
    } else if all.run.as_ref()?.gpu.is_empty() {
        "The run is"
    } else {
        "While the GPU is in use, the run is"
    };
    let limit = limit_in_words(&all.path)?;
    Some(match all.stragglers[..] {
        [] => format!("{subject} limited by {limit}"),
        [rank] => format!("A step waits for rank {rank}, and is limited by {limit}"),
        [first, second] => {
            format!("A step waits for ranks {first} and {second}, and is limited by {limit}")
        }
        ref ranks => {
            format!("A step waits for {} late ranks, and is limited by {limit}", ranks.len())
        }
    })
}

/// Whether the path has more to say than the table of the run, as when it goes through other threads.
fn path_adds_to_run(all: &Explanation) -> bool {
    let parts = all.run.iter().flat_map(|run| &run.parts).flat_map(|phase| &phase.parts);
    let is_step = |name: &str| all.step.as_ref().is_some_and(|step| name.starts_with(&step.name));
    let is_known = |name: &str| {
        name.starts_with('(') || is_step(name) || parts.clone().any(|part| part.name == name)
    };
    let is_new = |row: &PathRow| row.share >= LEAST_PART && !is_known(&row.name);
    let has_new_row = all.step.is_some() && all.path.0.iter().any(is_new);
    is_varied(&all.path) || !all.collectives.is_empty() || has_new_row
}

/// The sentences that open the report, and the tables after them.
fn opening(all: &Explanation, indent: &str) -> (Vec<String>, Vec<Table>) {
    let step = match &all.step {
        Some(step) => step_sentences(step, all.ranks),
        None => "No step was found, so the run is taken as a whole.".into(),
    };
    let run = all.run.as_ref().filter(|run| run.total_ns > 0);
    let is_fatal = |finding: &&Finding| [Code::Hang, Code::MemoryGrowth].contains(&finding.code);
    let fatal = all.findings.first().filter(is_fatal);
    let sentences = [
        fatal.map(|finding| first_sentence(finding).into()),
        limit_sentence(all),
        run.map(|run| run_sentences(run, all.ranks)),
        Some(step),
        run.and_then(|run| generation_sentences(&run.service)),
        run.and_then(gpu_sentence),
    ];
    let steps = all.step.as_ref().map(|step| step.count - step.warm_up);
    let path_ns = all.path.0.iter().map(|row| row.total_ns).sum();
    let tables = [
        run.and_then(|run| requests_table(&run.service)),
        path_adds_to_run(all).then(|| path_table(&all.path, steps, indent)),
        Some(collectives_table(&all.collectives, path_ns, steps)).filter(|table| !table.is_empty()),
        run.map(|run| run_table(run, indent)).or_else(|| all.step.as_ref().map(step_table)),
    ];
    (sentences.into_iter().flatten().collect(), tables.into_iter().flatten().collect())
}

/// The finding's line of code, unless its message has that.
pub fn unsaid_place(finding: &Finding) -> Option<String> {
    let line = finding.place.file_and_line()?;
    finding.place.in_words().filter(|_| !finding.message.contains(&line))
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

pub(super) fn write_wrapped(
    out: &mut dyn Write,
    indents: [&str; 2],
    words: &str,
) -> io::Result<()> {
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
    let (sentences, tables) = opening(all, "  ");
    for sentence in sentences {
        write_wrapped(out, [""; 2], &sentence)?;
    }
    for table in tables {
        writeln!(out)?;
        table.write_plain(out)?;
    }
    for (index, finding) in all.findings.iter().enumerate() {
        writeln!(out, "\n{}. {}", index + 1, headline(finding))?;
        write_wrapped(out, ["   "; 2], &finding.message)?;
        if let Some(place) = unsaid_place(finding) {
            write_wrapped(out, ["   At:   ", "         "], &place)?;
        }
        write_wrapped(out, ["   Try:  ", "         "], &finding.advice)?;
        writeln!(out, "   Look: {}", place(finding))?;
    }
    closing_lines(all)
        .try_for_each(|line| writeln!(out).and_then(|()| write_wrapped(out, [""; 2], &line)))
}

fn write_markdown(out: &mut dyn Write, all: &Explanation) -> io::Result<()> {
    let safe = |words: &str| text::for_markdown(&text::printable(words));
    let (sentences, tables) = opening(all, "↳ ");
    writeln!(out, "{}", safe(&sentences.join(" ")))?;
    for table in tables {
        writeln!(out)?;
        table.write_markdown(out)?;
    }
    for finding in &all.findings {
        let [title, message, advice] =
            [&headline(finding), &finding.message, &finding.advice].map(|words| safe(words));
        let at = unsaid_place(finding).map(|place| format!("- At: {}\n", safe(&place)));
        let at = at.unwrap_or_default();
        writeln!(
            out,
            "\n### {title}\n\n{message}\n\n{at}- Try: {advice}\n- Look: `{}`",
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
        let first = first_sentence(finding);
        writeln!(
            out,
            "  {}",
            text::shortened(
                &text::printable(&format!("{}: {first}", short_headline(finding))),
                COLUMNS + 16
            )
        )
    })
}
