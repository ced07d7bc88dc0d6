//! What a change would gain, as text, Markdown and JSON.

use super::explain::{ExplainFormat, write_wrapped};
use super::path::{limit_in_words, path_table};
use crate::text;
use nvtx_analysis::graph::Faster;
use nvtx_analysis::whatif::{Prediction, Question};
use std::io::{self, Write};

/// A smaller change of the time counts as none.
const LEAST_CHANGE: f64 = 0.005;

fn change_in_words(subject: String, faster: &Faster) -> String {
    match faster.times {
        f64::INFINITY => format!("{subject} taking no time"),
        times => format!("{subject} {times} times as fast"),
    }
}

/// Such as `forward 2 times as fast, and the work balanced`.
fn changes_in_words(question: &Question) -> Option<String> {
    let ranges = question.ranges.iter().map(|one| change_in_words(one.selector.to_string(), one));
    let operations =
        question.operations.iter().map(|one| match one.selector.to_string().as_str() {
            "*" => change_in_words("all GPU work".into(), one),
            pattern => change_in_words(format!("{pattern} on the GPU"), one),
        });
    let balance = question.balances.then(|| "the work balanced".into());
    let all = Vec::from_iter(ranges.chain(operations).chain(balance));
    (!all.is_empty()).then(|| all.join(", and "))
}

fn sentences(question: &Question, all: &Prediction) -> Vec<String> {
    let subject = if all.steps.is_some() { "a step" } else { "the run" };
    let each = |ns: u64| text::duration(ns as f64 / all.steps.unwrap_or(1) as f64);
    let before = each(all.replayed_ns);
    let after = each(all.predicted_ns);
    let saved_ns = all.replayed_ns as f64 - all.predicted_ns as f64;
    let is_same = saved_ns.abs() < LEAST_CHANGE * all.replayed_ns as f64;
    let changes = changes_in_words(question);
    let mut lines = vec![match &changes {
        None => format!(
            "With no change, {subject} takes {before}. Name one with --faster, --faster-gpu or --balance."
        ),
        Some(changes) if is_same => format!("With {changes}, {subject} still takes {before}."),
        Some(changes) if all.predicted_ns == 0 => {
            format!("With {changes}, nothing is left of {subject}, which took {before}.")
        }
        Some(changes) => {
            let ratio = all.replayed_ns as f64 / all.predicted_ns as f64;
            let pace = if ratio > 1.0 {
                format!("{ratio:.2} times as fast")
            } else {
                format!("{:.2} times as long", 1.0 / ratio)
            };
            format!("With {changes}, {subject} takes {after} in place of {before}: {pace}.")
        }
    }];
    if let Some(steps) = all.steps.filter(|_| !is_same) {
        let verb = if saved_ns > 0.0 { "saves" } else { "adds" };
        lines.push(format!(
            "Over {} that {verb} {}, {:.0}% of the run's {}.",
            text::counted(steps, "step", "steps"),
            text::duration(saved_ns.abs()),
            100.0 * saved_ns.abs() / all.run_ns as f64,
            text::duration(all.run_ns as f64),
        ));
    }
    let when = match changes {
        None => "is",
        Some(_) if is_same && all.limit == all.limit_before => "stays",
        Some(_) => "is then",
    };
    lines.extend(limit_in_words(&all.path).map(|limit| format!("It {when} limited by {limit}")));
    if all.ranks > 1 && !all.ranks_are_joined {
        lines.push(format!(
            "Nothing shows the {} ranks waiting for each other, so each is replayed alone, and the slowest counts. --wait names where they wait.",
            all.ranks
        ));
    }
    lines
}

pub fn write_prediction(
    out: &mut dyn Write,
    question: &Question,
    all: &Prediction,
    format: ExplainFormat,
) -> io::Result<()> {
    let table =
        |indent| Some(path_table(&all.path, all.steps, indent)).filter(|table| !table.is_empty());
    match format {
        ExplainFormat::Json => writeln!(out, "{}", serde_json::json!(all)),
        ExplainFormat::Table => {
            for line in sentences(question, all) {
                write_wrapped(out, [""; 2], &line)?;
            }
            table("  ").map_or(Ok(()), |table| writeln!(out).and_then(|()| table.write_plain(out)))
        }
        ExplainFormat::Markdown => {
            writeln!(
                out,
                "{}\n",
                text::for_markdown(&text::printable(&sentences(question, all).join(" ")))
            )?;
            table("↳ ").map_or(Ok(()), |table| table.write_markdown(out))
        }
    }
}
