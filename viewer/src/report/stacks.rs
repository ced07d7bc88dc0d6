//! States and functions, as tables, as JSON and as folded stacks.

use super::table::{Column, Table};
use crate::text;
use nvtx_analysis::stacks::user_code::{is_library, is_python};
use nvtx_analysis::stacks::{
    FunctionRow, Profile, States, TreeRow, UserRow, function_rows, shown_functions, tree_rows,
    user_rows,
};
use nvtx_analysis::stats::Row;
use nvtx_protocol::sampling::State;
use nvtx_trace::model::{SamplerSummary, Samples, Trace};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

const NAME_COLUMNS: usize = 60;
const FUNCTIONS_SHOWN: usize = 30;
/// The tree's table leaves out calls with a smaller share.
const LEAST_TREE_SHARE: f64 = 0.01;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum StacksFormat {
    Table,
    Json,
    /// For flame graph tools, in nanoseconds
    Folded,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Order {
    /// By a function's own time
    #[value(name = "self")]
    Own,
    /// By its time with all that it calls
    Total,
}

pub struct StacksOptions {
    pub format: StacksFormat,
    /// `None` orders the user's code by total time, and all functions by their own.
    pub order: Option<Order>,
    pub only_user_code: bool,
    pub as_tree: bool,
    /// Ranges have chosen the samples, so no idle thread is among them.
    pub is_of_ranges: bool,
    /// How many threads were left out as idle.
    pub idle_threads: usize,
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// Such as `70% running, 30% in I/O`.
pub fn in_words(states: &States) -> String {
    let mut seen =
        Vec::from_iter(State::ALL.into_iter().filter(|state| states.share(*state) >= 0.005));
    seen.sort_by_key(|state| Reverse(states.of(*state)));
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

/// A library's Python is told by its module, since many packages have files of the same name.
fn source_of(samples: &Samples, number: u32, line: Option<u32>) -> String {
    let function = &samples.functions[number as usize];
    let file = function.file.as_deref().filter(|_| !(is_library(function) && is_python(function)));
    let name = file.and_then(|file| file.rsplit('/').next()).unwrap_or(&function.module);
    let name = text::elided(name, NAME_COLUMNS * 2 / 3);
    line.map_or(name.to_string(), |line| format!("{name}:{line}"))
}

fn ordered_functions<'a>(
    samples: &'a Samples,
    profile: &Profile,
    order: Option<Order>,
) -> Vec<FunctionRow<'a>> {
    let mut rows = function_rows(samples, profile);
    if order == Some(Order::Total) {
        rows.sort_by_key(|row| Reverse(row.total_ns));
    }
    rows
}

fn ordered_user_code(samples: &Samples, profile: &Profile, order: Option<Order>) -> Vec<UserRow> {
    let mut rows = user_rows(samples, profile);
    if order == Some(Order::Own) {
        rows.sort_by_key(|row| Reverse(row.own_ns));
    }
    rows
}

fn function_table(
    samples: &Samples,
    profile: &Profile,
    order: Option<Order>,
    heading: &'static str,
) -> Table {
    type Line<'a, 'b> = Column<'a, &'a FunctionRow<'b>>;
    let all_ns = profile.states().total_ns().max(1) as f64;
    let time_ns =
        |row: &FunctionRow| if order == Some(Order::Total) { row.total_ns } else { row.own_ns };
    let rows = ordered_functions(samples, profile, order);
    Table::new(
        rows.iter().filter(|row| time_ns(row) > 0),
        &[
            Line::time("own", |row| Some(row.own_ns as f64)),
            Line::number("share", |row| Some(percent(time_ns(row) as f64 / all_ns))),
            Line::time("total", |row| Some(row.total_ns as f64)),
            Line::text("mostly", |row| {
                if row.own_ns > 0 { row.states.largest().title().into() } else { String::new() }
            }),
            Line::text("where", |row| source_of(samples, row.function, row.line)),
            Line::text(heading, |row| {
                text::elided(&samples.title(row.function), NAME_COLUMNS).into()
            }),
        ],
    )
}

/// The user's functions, running or waiting.
pub(super) fn user_table(samples: &Samples, profile: &Profile, order: Option<Order>) -> Table {
    type Line<'a> = Column<'a, UserRow>;
    let all_ns = profile.states().total_ns().max(1) as f64;
    let name = |name: &Option<String>| {
        text::elided(name.as_deref().unwrap_or_default(), NAME_COLUMNS * 2 / 3).into()
    };
    let columns = [
        Line::time("total", |row| Some(row.total_ns as f64)),
        Line::number("share", |row| Some(percent(row.total_ns as f64 / all_ns))),
        Line::time("own", |row| Some(row.own_ns as f64)),
        Line::text("mostly", |row| row.states.largest().title().into()),
        Line::text("where", |row| name(&row.place.file_and_line())),
        Line::text("your function", |row| name(&row.place.function)),
        Line::text("calling", |row| name(&row.place.call)),
    ];
    Table::new(ordered_user_code(samples, profile, order), &columns).without_empty_columns()
}

fn tree_table(samples: &Samples, profile: &Profile, only_user_code: bool) -> Table {
    type Line<'a> = Column<'a, TreeRow>;
    let all_ns = profile.states().total_ns().max(1) as f64;
    let columns = [
        Line::time("total", |row| Some(row.total_ns as f64)),
        Line::number("share", |row| Some(percent(row.total_ns as f64 / all_ns))),
        Line::time("self", |row| Some(row.self_ns as f64)),
        Line::text("calls", |row| {
            let source = source_of(samples, row.function, None);
            format!("{}{}  {source}", " ".repeat(row.depth), text::elided(&row.name, NAME_COLUMNS))
        }),
    ];
    let rows = tree_rows(samples, profile, only_user_code).into_iter();
    Table::new(rows.filter(|row| row.total_ns as f64 >= LEAST_TREE_SHARE * all_ns), &columns)
}

/// The functions that had a core or wanted one. Over all threads, those of idle pools would bury them.
pub(super) fn busy_table(samples: &Samples, profile: &Profile, order: Option<Order>) -> Table {
    function_table(samples, &part_of(profile, true), order, "function, while running")
}

pub(super) fn waiting_table(samples: &Samples, profile: &Profile, order: Option<Order>) -> Table {
    function_table(samples, &part_of(profile, false), order, "function, while waiting")
}

fn part_of(profile: &Profile, is_busy: bool) -> Profile {
    let times =
        profile.times.iter().filter(|((_, state), _)| (*state <= State::Runnable) == is_busy);
    Profile { times: times.map(|(key, ns)| (*key, *ns)).collect(), ..Profile::default() }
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
    options: &StacksOptions,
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
    if options.idle_threads > 0 {
        let threads =
            text::counted(options.idle_threads as u64, "idle thread is", "idle threads are");
        writeln!(out, "{threads} left out; --thread '*' has all.")?;
    }
    let StacksOptions { order, only_user_code, .. } = *options;
    let mut tables = Vec::new();
    if options.as_tree {
        tables.push(tree_table(samples, profile, only_user_code));
    } else {
        tables.push(user_table(samples, profile, order));
        match options.is_of_ranges {
            _ if only_user_code => {}
            true => tables.push(function_table(samples, profile, order, "function")),
            false => tables
                .extend([busy_table, waiting_table].map(|table| table(samples, profile, order))),
        }
        tables
            .iter_mut()
            .for_each(|table| table.keep_first_of(FUNCTIONS_SHOWN.min(table.len()), table.len()));
    }
    tables.retain(|table| !table.is_empty());
    if tables.is_empty() && only_user_code {
        writeln!(
            out,
            "\nNone of it is in your own code: all frames are in installed packages and shared libraries."
        )?;
    }
    for table in tables {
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
    options: &StacksOptions,
) -> io::Result<()> {
    let samples = trace.samples();
    let StacksOptions { order, only_user_code, .. } = *options;
    match options.format {
        StacksFormat::Table => write_tables(out, samples, profile, options),
        StacksFormat::Json => {
            let mut functions = ordered_functions(samples, profile, order);
            if only_user_code {
                let stacks = profile.times.keys().map(|(stack, _)| *stack);
                let own = BTreeSet::from_iter(
                    stacks.flat_map(|stack| shown_functions(samples, stack, true)),
                );
                functions.retain(|row| own.contains(&row.function));
            }
            let document = serde_json::json!({
                "functions": functions,
                "user_code": ordered_user_code(samples, profile, order),
                "tree": options.as_tree.then(|| tree_rows(samples, profile, only_user_code)),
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
                let functions = shown_functions(samples, *stack, only_user_code).into_iter();
                let names = Vec::from_iter(
                    functions.map(|function| text::folded_name(&samples.title(function))),
                );
                if names.is_empty() && only_user_code {
                    continue;
                }
                let sum = lines
                    .entry(if names.is_empty() { "[not seen]".into() } else { names.join(";") })
                    .or_default();
                *sum = sum.saturating_add(*ns);
            }
            lines.iter().try_for_each(|(path, ns)| writeln!(out, "{path} {ns}"))
        }
    }
}
