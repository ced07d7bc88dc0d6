//! `stacks`.

use super::input_args::InputArgs;
use super::output::{refuse_to_replace, write_to};
use super::progress::ProgressBar;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use nvtx_analysis::stacks::Profile;
use nvtx_protocol::sampling::State;
use nvtx_trace::{Code, Warning};
use nvtx_viewer::report::stacks::{StacksFormat, write_stacks};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Stacks {
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: StacksFormat,
    /// Only the samples in these states
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(State::ALL.map(State::name)).map(|name| name.to_lowercase()))]
    states: Vec<String>,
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
        let mut profile = Profile::of(&trace, &filter, &progress);
        profile.times.retain(|(_, state), _| {
            self.states.is_empty() || self.states.iter().any(|name| name == state.name())
        });
        write_to(self.output.as_deref(), |out| {
            write_stacks(out, &trace, &profile, self.format, !filter.ranges.is_empty())
        })?;
        self.input.conclude(if self.format == StacksFormat::Json {
            &[]
        } else {
            &profile.warnings
        });
        Ok(())
    }
}
