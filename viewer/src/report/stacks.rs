//! States and functions, as tables, as JSON and as folded stacks.

use super::table::{Column, Table};
use crate::text;
use nvtx_analysis::stacks::{FunctionRow, Profile, States, function_rows};
use nvtx_analysis::stats::Row;
use nvtx_protocol::sampling::State;
use nvtx_trace::model::{SamplerSummary, Samples, Trace};
use std::collections::BTreeMap;
use std::io::{self, Write};

const NAME_COLUMNS: usize = 60;
const FUNCTIONS_SHOWN: usize = 30;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum StacksFormat {
    Table,
    Json,
    /// For flame graph tools, in nanoseconds
    Folded,
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// Such as `70% running, 30% in I/O`.
pub fn in_words(states: &States) -> String {
    let mut seen =
        Vec::from_iter(State::ALL.into_iter().filter(|state| states.share(*state) >= 0.005));
    seen.sort_by_key(|state| std::cmp::Reverse(states.of(*state)));
    Vec::from_iter(
        seen.iter().map(|state| format!("{} {}", percent(states.share(*state)), state.title())),
    )
    .join(", ")
}

/// Each range's shares of the states, and the function that had the most of it.
pub(super) fn state_table(samples: &Samples, rows: &[Row], name_columns: usize) -> Table {
    type Line<'a> = Column<'a, &'a Row>;
    let shares = State::ALL.map(|state| {
        Line::number(state.name(), move |row| {
            Some(row.states()?.share(state)).filter(|share| *share >= 0.005).map(percent)
        })
    });
    let rest = [
        Line::count("samples", |row| Some(row.sampled.as_ref()?.samples)),
        Line::text("range", |row| {
            text::elided(&text::qualified(&row.name, &row.domain), name_columns).into()
        }),
        Line::text("mostly in", |row| {
            let top = row.sampled.iter().flat_map(|sampled| sampled.top_functions()).next();
            top.map_or(String::new(), |(function, share)| {
                format!(
                    "{} {}",
                    text::elided(&samples.title(function), name_columns),
                    percent(share)
                )
            })
        }),
    ];
    Table::new(
        rows.iter().filter(|row| row.states().is_some()),
        &Vec::from_iter(shares.into_iter().chain(rest)),
    )
    .without_empty_columns()
}

pub(super) fn function_table(
    samples: &Samples,
    rows: &[FunctionRow],
    all_ns: u64,
    heading: &'static str,
) -> Table {
    type Line<'a, 'b> = Column<'a, &'a FunctionRow<'b>>;
    Table::new(
        rows.iter().filter(|row| row.own_ns > 0),
        &[
            Line::time("own", |row| Some(row.own_ns as f64)),
            Line::number("share", |row| Some(percent(row.own_ns as f64 / all_ns.max(1) as f64))),
            Line::time("total", |row| Some(row.total_ns as f64)),
            Line::text("mostly", |row| row.states.largest().title().into()),
            Line::text("where", |row| {
                let place = row.file.and_then(|file| file.rsplit('/').next()).unwrap_or(row.module);
                row.line.iter().fold(text::elided(place, NAME_COLUMNS / 2).into(), |place, line| {
                    format!("{place}:{line}")
                })
            }),
            Line::text(heading, |row| {
                text::elided(&samples.title(row.function), NAME_COLUMNS).into()
            }),
        ],
    )
}

/// The functions that had a core or wanted one. Over all threads, those of idle pools would bury them.
pub(super) fn busy_table(samples: &Samples, profile: &Profile) -> Table {
    part_table(samples, profile, true, "function, while running")
}

pub(super) fn waiting_table(samples: &Samples, profile: &Profile) -> Table {
    part_table(samples, profile, false, "function, while waiting")
}

fn part_table(samples: &Samples, profile: &Profile, is_busy: bool, heading: &'static str) -> Table {
    let times =
        profile.times.iter().filter(|((_, state), _)| (*state <= State::Runnable) == is_busy);
    let part =
        Profile { times: times.map(|(key, ns)| (*key, *ns)).collect(), ..Profile::default() };
    function_table(samples, &function_rows(samples, &part), part.states().total_ns(), heading)
}

pub(super) fn sampler_line(sampler: &SamplerSummary) -> String {
    let lost = match sampler.lost_ticks {
        None | Some(0) => String::new(),
        Some(count) => format!(", and missed {}", text::count(count)),
    };
    let ticks = text::counted(sampler.ticks, "time", "times");
    let cost = sampler.cpu_ns.map_or(" in this cut".into(), |ns| {
        format!(" for {} of its own CPU time", text::duration(ns as f64))
    });
    format!("The sampler looked {ticks}{cost}{lost}.")
}

fn write_tables(
    out: &mut dyn Write,
    samples: &Samples,
    profile: &Profile,
    is_of_ranges: bool,
) -> io::Result<()> {
    let states = profile.states();
    if profile.times.is_empty() {
        return writeln!(out, "No sample is among those chosen.");
    }
    writeln!(
        out,
        "{} of threads' time: {}",
        text::duration(states.total_ns() as f64),
        in_words(&states)
    )?;
    let tables = match is_of_ranges {
        true => vec![function_table(
            samples,
            &function_rows(samples, profile),
            states.total_ns(),
            "function",
        )],
        false => vec![busy_table(samples, profile), waiting_table(samples, profile)],
    };
    for mut table in tables.into_iter().filter(|table| !table.is_empty()) {
        table.keep_first_of(FUNCTIONS_SHOWN.min(table.len()), table.len());
        writeln!(out).and_then(|()| table.write_plain(out))?;
    }
    let gaps = [
        (profile.time_ns(|stack| stack == 0), "the stack could not be seen"),
        (profile.time_ns(|stack| samples.is_truncated(stack)), "the outer frames are missing"),
    ];
    for (ns, gap) in gaps.into_iter().filter(|(ns, _)| *ns > 0) {
        writeln!(out, "\nFor {} {gap}.", text::duration(ns as f64))?;
    }
    Ok(())
}

pub fn write_stacks(
    out: &mut dyn Write,
    trace: &Trace,
    profile: &Profile,
    format: StacksFormat,
    is_of_ranges: bool,
) -> io::Result<()> {
    let samples = trace.samples();
    match format {
        StacksFormat::Table => write_tables(out, samples, profile, is_of_ranges),
        StacksFormat::Json => {
            let document = serde_json::json!({
                "functions": function_rows(samples, profile),
                "total_ns": profile.states().total_ns(),
                "states": profile.states(),
                "unseen_ns": profile.time_ns(|stack| stack == 0),
                "truncated_ns": profile.time_ns(|stack| samples.is_truncated(stack)),
                "sampler": samples.sampler,
                "warnings": profile.warnings,
            });
            writeln!(out, "{document}")
        }
        StacksFormat::Folded => {
            let mut lines = BTreeMap::<_, u64>::new();
            for ((stack, _), ns) in &profile.times {
                let names = Vec::from_iter(
                    samples.titles(*stack).iter().map(|title| text::folded_name(title)),
                );
                let sum = lines
                    .entry(if names.is_empty() { "[not seen]".into() } else { names.join(";") })
                    .or_default();
                *sum = sum.saturating_add(*ns);
            }
            lines.iter().try_for_each(|(path, ns)| writeln!(out, "{path} {ns}"))
        }
    }
}
