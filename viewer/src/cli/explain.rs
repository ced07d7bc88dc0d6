//! `explain`.

use super::input_args::InputArgs;
use super::output::{refuse_to_replace, write_to};
use super::progress::ProgressBar;
use anyhow::{Context, ensure};
use nvtx_analysis::explain::{Explanation, Hint, RankDiagnosis};
use nvtx_analysis::ranks::Summary;
use nvtx_trace::{input, merge_warnings};
use nvtx_viewer::report::explain::{ExplainFormat, write_explanation};
use std::fs::File;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Explain {
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: ExplainFormat,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
}

impl Explain {
    fn of_summaries(&self) -> anyhow::Result<Explanation> {
        let filter = self.input.filter_args.filter()?;
        ensure!(
            filter.given.steps.is_empty()
                && filter.given.communication.is_empty()
                && filter.choices().is_empty(),
            "summaries are diagnosed as they are made; give `reduce` the step, the communication and the filters"
        );
        let mut all = Vec::new();
        let mut warnings = Vec::new();
        for path in &self.input.traces {
            for summary in Summary::read_all(input::decompressed(File::open(path)?)?.0, &filter) {
                let mut summary = summary
                    .with_context(|| format!("cannot read the summaries in {}", path.display()))?;
                warnings.append(&mut summary.warnings);
                all.extend(RankDiagnosis::from_summary(summary));
            }
        }
        Ok(Explanation::merged(all, &filter.given, merge_warnings(warnings)))
    }

    fn of_traces(&self) -> anyhow::Result<Explanation> {
        let progress = ProgressBar::new();
        let (trace, filter) = self.input.open(&progress)?;
        refuse_to_replace(self.output.as_deref(), trace.sources.iter().map(|source| &source.path))?;
        let mut explanation = Explanation::of(&trace, &filter, &progress);
        // The samples of a job with a file for each process are in one of the others.
        if !input::siblings(&self.input.traces).is_empty() {
            explanation.hints.remove(&Hint::Samples);
        }
        if let Some(asked) = filter.step_selectors().first() {
            ensure!(
                explanation.step.is_some(),
                "no finished range matches {asked}; in a name, write # for a number"
            );
        }
        Ok(explanation)
    }

    pub fn run(&self) -> anyhow::Result<()> {
        refuse_to_replace(self.output.as_deref(), &self.input.traces)?;
        let are_summaries = self
            .input
            .traces
            .iter()
            .all(|path| matches!(input::Format::of_path(path), Some(input::Format::Json)));
        let explanation = if are_summaries { self.of_summaries() } else { self.of_traces() }?;
        write_to(self.output.as_deref(), |out| write_explanation(out, &explanation, self.format))?;
        self.input.conclude(if self.format == ExplainFormat::Json {
            &[]
        } else {
            &explanation.warnings
        });
        Ok(())
    }
}
