//! `memory`.

use super::input_args::InputArgs;
use super::output::{refuse_to_replace, write_to};
use super::progress::ProgressBar;
use anyhow::ensure;
use nvtx_analysis::explain::memory_findings;
use nvtx_analysis::job::Job;
use nvtx_analysis::memory::MemoryReport;
use nvtx_viewer::report::explain::ExplainFormat;
use nvtx_viewer::report::memory::write_memory;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Memory {
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: ExplainFormat,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
}

impl Memory {
    pub fn run(self) -> anyhow::Result<()> {
        refuse_to_replace(self.output.as_deref(), &self.input.traces)?;
        let progress = ProgressBar::new();
        let (trace, filter) = self.input.open(&progress)?;
        refuse_to_replace(self.output.as_deref(), trace.sources.iter().map(|source| &source.path))?;
        let job = Job::new(&trace, &filter, &progress);
        drop(progress);
        if let Some(asked) = filter.step_selectors().first() {
            ensure!(
                job.ranks.iter().any(|rank| rank.steps.is_some()),
                "no finished range matches {asked}; in a name, write # for a number"
            );
        }
        let report = MemoryReport::of(&job, &filter);
        let findings = memory_findings(&job, &filter);
        write_to(self.output.as_deref(), |out| write_memory(out, &report, &findings, self.format))?;
        self.input.conclude(if self.format == ExplainFormat::Json {
            &[]
        } else {
            &report.warnings
        });
        Ok(())
    }
}
