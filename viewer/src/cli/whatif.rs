//! `whatif`.

use super::input_args::InputArgs;
use super::output::{refuse_to_replace, write_to};
use super::progress::ProgressBar;
use anyhow::{Context, ensure};
use nvtx_analysis::graph::Faster;
use nvtx_analysis::job::Job;
use nvtx_analysis::whatif::{Prediction, Question};
use nvtx_viewer::report::explain::ExplainFormat;
use nvtx_viewer::report::whatif::write_prediction;
use std::path::PathBuf;

/// A larger slowdown says nothing more, and its times could overflow.
const SLOWEST: f64 = 1e-3;

#[derive(clap::Args)]
pub struct WhatIf {
    /// Make a range's work on the host N times as fast; N may be inf, or below 1; may be repeated
    #[arg(long, value_name = "SELECTOR=N", value_parser = faster)]
    faster: Vec<Faster>,
    /// Make GPU operations N times as fast, by name or by kind, such as matmul, copy or communication
    #[arg(long, value_name = "PATTERN=N", value_parser = faster)]
    faster_gpu: Vec<Faster>,
    /// Give each piece of work its mean over ranks and threads
    #[arg(long)]
    balance: bool,
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: ExplainFormat,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
}

fn faster(text: &str) -> anyhow::Result<Faster> {
    let (selector, times) = text.rsplit_once('=').context("it lacks =N, as in 'forward=2'")?;
    let times: f64 =
        times.trim().parse().ok().context("N is no number; write it as 2, 1.5 or inf")?;
    ensure!(times >= SLOWEST, "N is how many times as fast, and must be at least {SLOWEST}");
    Ok(Faster { selector: selector.parse()?, times })
}

impl WhatIf {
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
        let question =
            Question { ranges: self.faster, operations: self.faster_gpu, balances: self.balance };
        let prediction = Prediction::of(&job, &filter, &question)?;
        write_to(self.output.as_deref(), |out| {
            write_prediction(out, &question, &prediction, self.format)
        })?;
        self.input.conclude(if self.format == ExplainFormat::Json {
            &[]
        } else {
            &prediction.warnings
        });
        Ok(())
    }
}
