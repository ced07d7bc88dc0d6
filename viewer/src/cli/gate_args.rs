//! What `diff` and `check` share. A gate is a pass-or-fail decision for CI.

use super::filter_args::FilterArgs;
use super::output::{refuse_to_replace, write_to};
use clap::Args;
use nvtx_analysis::compare::{CheckResult, Outcome};
use nvtx_viewer::report;
use nvtx_viewer::report::compare::{GateFormat, GateReport};
use std::path::PathBuf;

/// A change that is smaller is no verdict, unless a gate says what is.
pub const DEFAULT_THRESHOLD: f64 = 0.05;

#[derive(Args)]
pub struct GateArgs {
    /// An undecided gate fails too
    #[arg(long)]
    pub strict: bool,
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    pub format: GateFormat,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub filter_args: FilterArgs,
}

impl GateArgs {
    pub fn passes(&self, findings: &[CheckResult]) -> bool {
        findings.iter().all(|finding| {
            finding.outcome == Outcome::Pass
                || finding.outcome == Outcome::Undecided && !self.strict
        })
    }

    pub fn write(&self, report: &GateReport) -> anyhow::Result<()> {
        if ![GateFormat::Table, GateFormat::Json, GateFormat::Markdown].contains(&self.format) {
            let _ = report::write_warnings(&mut std::io::stderr(), report.warnings);
        }
        // The formats for benchmarks have no room for a verdict.
        if [GateFormat::GithubBenchmark, GateFormat::Bencher, GateFormat::BencherV1]
            .contains(&self.format)
        {
            let _ = report.write_conclusion(&mut std::io::stderr());
        }
        self.write_with(|out| report.write(out, self.format, self.strict))
    }

    pub fn spare_inputs<'a>(
        &self,
        inputs: impl IntoIterator<Item = &'a PathBuf>,
    ) -> anyhow::Result<()> {
        refuse_to_replace(self.output.as_deref(), inputs)
    }

    pub fn write_with(
        &self,
        write: impl FnOnce(&mut dyn std::io::Write) -> std::io::Result<()>,
    ) -> anyhow::Result<()> {
        match write_to(self.output.as_deref(), write) {
            // A reader that has seen enough must not turn a failed gate into a pass.
            Err(error)
                if error
                    .downcast_ref::<std::io::Error>()
                    .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) =>
            {
                Ok(())
            }
            written => written,
        }
    }
}
