//! `stacks`.

use super::input_args::InputArgs;
use super::output::{refuse_to_replace, write_to};
use super::progress::ProgressBar;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use nvtx_analysis::stacks::{Profile, ThreadChoice};
use nvtx_protocol::sampling::State;
use nvtx_settings::selector::Selector;
use nvtx_trace::{Code, Warning};
use nvtx_viewer::report::stacks::{Order, StacksFormat, StacksOptions, write_stacks};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Stacks {
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: StacksFormat,
    /// Only the samples in these states
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(State::ALL.map(State::name)).map(|name| name.to_lowercase()))]
    states: Vec<String>,
    /// Only your own functions, and none of a package or a shared library
    #[arg(long)]
    user_code: bool,
    /// [default: your functions by total, and all functions by self]
    #[arg(long, value_enum, ignore_case = true, conflicts_with = "tree")]
    sort: Option<Order>,
    /// Show who calls whom
    #[arg(long)]
    tree: bool,
    /// Only these ranks
    #[arg(long = "rank", value_name = "N", value_delimiter = ',')]
    ranks: Vec<u32>,
    /// Only the threads with this name or id, such as 'worker*'; may be repeated
    #[arg(long = "thread", value_name = "NAME")]
    threads: Vec<Selector>,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
}

impl Stacks {
    pub fn run(&self) -> anyhow::Result<()> {
        let progress = ProgressBar::new();
        let (trace, filter) = self.input.open(&progress)?;
        refuse_to_replace(self.output.as_deref(), trace.sources.iter().map(|source| &source.path))?;
        if trace.samples().is_empty() {
            // Samples may have been missed, or an imported file may have some that were left out.
            let causes = [Code::ProcessesNotSampled, Code::SamplerCutShort, Code::UnreadData];
            let is_cause = |warning: &&Warning| causes.into_iter().any(|code| warning.is(code));
            let Some(cause) = trace.warnings.iter().find(is_cause) else {
                anyhow::bail!("the trace has no samples; record it with --sample");
            };
            anyhow::bail!("no samples were read from the trace; {}", cause.message());
        }
        let is_of_ranges = !filter.ranges.is_empty();
        let wants_all = is_of_ranges || !self.threads.is_empty() || !self.states.is_empty();
        let choice = ThreadChoice {
            ranks: self.ranks.clone(),
            names: self.threads.clone(),
            without_idle: self.format == StacksFormat::Table && !wants_all,
        };
        let (threads, idle_threads) = choice.apply(&trace);
        if threads.is_empty() {
            anyhow::bail!(
                "no sampled thread has that rank and name; `nvtx-viewer status` lists the threads"
            );
        }
        let mut profile = Profile::of_threads(&trace, &filter, &threads, &progress);
        profile.times.retain(|(_, state), _| {
            self.states.is_empty() || self.states.iter().any(|name| name == state.name())
        });
        let options = StacksOptions {
            format: self.format,
            order: self.sort,
            only_user_code: self.user_code,
            as_tree: self.tree,
            is_of_ranges,
            idle_threads,
        };
        write_to(self.output.as_deref(), |out| write_stacks(out, &trace, &profile, &options))?;
        self.input.conclude(if self.format == StacksFormat::Json {
            &[]
        } else {
            &profile.warnings
        });
        Ok(())
    }
}
