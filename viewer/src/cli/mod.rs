//! The command line. Each command has a file; the `*_args` files hold what several share.

mod baseline;
mod check;
mod diff;
mod explain;
mod export;
mod filter_args;
mod gate_args;
mod input_args;
mod job_args;
mod memory;
mod output;
mod progress;
mod ranks;
#[cfg(target_os = "linux")]
mod recording;
#[cfg(not(target_os = "linux"))]
mod recording_unavailable;
mod reduce;
mod runs;
mod stacks;
mod stats;
mod status;
mod summary;
mod view;
mod whatif;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
#[cfg(not(target_os = "linux"))]
use recording_unavailable as recording;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

/// Records, summarises and draws NVTX traces.
///
/// Given only a TRACE, it prints a summary and, on a terminal, opens the timeline.
#[derive(Parser)]
#[command(name = "nvtx-viewer", version, arg_required_else_help = true)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    input: input_args::InputArgs,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Recording(recording::Command),
    /// Say why a job is slow: where a step goes, what that costs, and what to try
    Explain(explain::Explain),
    /// Say what a change would gain, by replaying the trace with it
    Whatif(whatif::WhatIf),
    /// Say how much memory each device holds: its peak, what held that, and its growth
    Memory(memory::Memory),
    /// Open the timeline in the browser; prints its URL
    View(view::View),
    /// Print exact statistics per name, per thread or as a call tree
    Stats(stats::StatsOptions),
    /// Print the functions in which threads spent their time, from `record --sample`
    Stacks(stacks::Stacks),
    /// Say where each process of a job is now, and who holds up the others
    Status(status::Status),
    /// Write a trace in another format
    Export(export::Export),
    /// Say which ranges got slower or faster
    Diff(diff::Diff),
    /// Hold runs against budgets and a baseline; exits with 1 if one is broken
    Check(check::Check),
    /// Reduce runs to a small file for `diff` and `check`, or for a benchmark service
    Baseline(baseline::MakeBaseline),
    /// Compare the ranks of a job: pace, stragglers and a heatmap; --range names the step
    Ranks(ranks::Ranks),
    /// Reduce each file to one line that `ranks` can merge
    Reduce(reduce::Reduce),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    ManPages { folder: PathBuf },
    /// Print the traces of a folder as JSON, for the Python package to hand to Dask
    #[command(hide = true)]
    ListTraces { folder: PathBuf },
}

pub fn run() -> anyhow::Result<ExitCode> {
    let arguments = Arguments::parse();
    match arguments.command {
        None => summary::run(&arguments.input)?,
        Some(Command::Recording(command)) => return command.run(),
        Some(Command::Explain(explain)) => explain.run()?,
        Some(Command::Whatif(whatif)) => whatif.run()?,
        Some(Command::Memory(memory)) => memory.run()?,
        Some(Command::View(view)) => view.run()?,
        Some(Command::Stats(stats)) => stats.run()?,
        Some(Command::Stacks(stacks)) => stacks.run()?,
        Some(Command::Status(status)) => status.run()?,
        Some(Command::Export(export)) => export.run()?,
        Some(Command::Diff(diff)) => return diff.run(),
        Some(Command::Check(check)) => return check.run(),
        Some(Command::Baseline(baseline)) => baseline.run()?,
        Some(Command::Ranks(ranks)) => ranks.run()?,
        Some(Command::Reduce(reduce)) => reduce.run()?,
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "nvtx-viewer", &mut script);
            std::io::stdout().write_all(&script)?;
        }
        Some(Command::ListTraces { folder }) => {
            let paths = nvtx_trace::input::distinct_traces_in(&folder)
                .with_context(|| format!("cannot read {}", folder.display()))?;
            writeln!(std::io::stdout(), "{}", serde_json::to_string(&paths)?)?;
        }
        Some(Command::ManPages { folder }) => {
            clap_mangen::generate_to(Arguments::command(), folder)?
        }
    }
    Ok(ExitCode::SUCCESS)
}
