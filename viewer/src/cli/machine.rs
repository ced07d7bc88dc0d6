//! The commands that ask about this machine, and read no trace.

use super::output::write_to;
use super::settings::MachineFlags;
use clap::{Args, Subcommand, ValueEnum};
use nvtx_viewer::device::{self, Question, Verdict};
use nvtx_viewer::report::Format;
use nvtx_viewer::text;
use std::io::Write;
use std::process::ExitCode;

#[derive(Subcommand)]
pub enum Metrics {
    /// Names, units and descriptions; --metrics keeps the names that hold one of its words
    List(MetricsOptions),
    /// How many passes a set of metrics needs; without --metrics, those of each preset
    Plan(MetricsOptions),
}

#[derive(Args)]
pub struct MetricsOptions {
    /// Such as GH100 [default: this machine's GPU]
    #[arg(long, value_name = "NAME")]
    chip: Option<String>,
    /// Metrics and presets
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    metrics: Vec<String>,
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: Format,
    #[command(flatten)]
    flags: MachineFlags,
}

impl Metrics {
    pub fn run(&self) -> anyhow::Result<()> {
        let (Self::List(options) | Self::Plan(options)) = self;
        let names = options.metrics.iter().map(|name| name.trim().to_lowercase());
        let question = Question {
            chip: options.chip.clone(),
            metrics: names.filter(|name| !name.is_empty()).collect(),
            cupti: options.flags.settings()?.cupti_path,
            format: options.format,
        };
        write_to(None, |out| {
            Ok(match self {
                Self::List(_) => question.list(out),
                Self::Plan(_) => question.plan(out),
            })
        })?
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum DoctorFormat {
    Table,
    Json,
}

#[derive(Args)]
pub struct Doctor {
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: DoctorFormat,
    #[command(flatten)]
    flags: MachineFlags,
}

impl Doctor {
    pub fn run(&self) -> anyhow::Result<ExitCode> {
        let (mut findings, mut out) = (Vec::new(), std::io::stdout());
        device::examine(self.flags.settings()?.cupti_path.as_deref(), &mut |finding| {
            let verdict = match finding.verdict {
                Verdict::Ok => "ok",
                Verdict::Missing => "missing",
                Verdict::Failed => "FAILED",
            };
            if self.format == DoctorFormat::Table {
                let _ = writeln!(
                    out,
                    "{verdict:8} {:21} {}",
                    finding.check,
                    text::printable(&finding.message)
                );
            }
            findings.push(finding);
        });
        if self.format == DoctorFormat::Json {
            writeln!(out, "{}", serde_json::json!({ "checks": findings }))?;
        }
        Ok(u8::from(findings.iter().any(|finding| finding.verdict == Verdict::Failed)).into())
    }
}
