//! `reduce`, which is also the first half of `ranks`.

use super::input_args::InputArgs;
use super::output::{refuse_to_replace, write_to};
use anyhow::Context;
use clap::Args;
use nvtx_analysis::explain::RankDiagnosis;
use nvtx_analysis::job::Job;
use nvtx_analysis::ranks::{RankOptions, Summary};
use nvtx_trace::input;
use nvtx_trace::model::Trace;

use std::fs::File;
use std::path::PathBuf;

#[derive(Args)]
pub struct Reduce {
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
}

fn summary_of(trace: &Trace, options: &RankOptions, diagnoses: bool) -> Result<Summary, String> {
    let options = RankOptions { filter: options.filter.placed_in(trace)?, ..options.clone() };
    let whole = Summary::job_of(trace, &options.filter);
    let mut summary = Summary::of(&whole, &options, &());
    if diagnoses {
        let has_window = options.filter.window() != whole.outline.filter.window();
        let job = if has_window { Job::new(trace, &options.filter, &()) } else { whole };
        RankDiagnosis::add_to(&mut summary, &job);
    }
    Ok(summary)
}

impl Reduce {
    pub fn options(&self) -> anyhow::Result<RankOptions> {
        Ok(RankOptions {
            filter: self.input.filter_args.filter()?,
            align: self.input.align.clone(),
        })
    }

    /// One file at a time. A file that cannot be read gives a summary that says so.
    pub fn each(
        &self,
        diagnoses: bool,
        mut each: impl FnMut(Summary) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let options = self.options()?;
        let is_summary =
            |path: &PathBuf| matches!(input::Format::of_path(path), Some(input::Format::Json));
        let (summaries, traces): (Vec<_>, Vec<_>) =
            self.input.traces.iter().cloned().partition(is_summary);
        for path in summaries {
            for summary in
                Summary::read_all(input::decompressed(File::open(&path)?)?.0, &options.filter)
            {
                each(summary.with_context(|| {
                    format!("cannot read the summaries in {}", path.display())
                })?)?;
            }
        }
        for paths in input::recordings(&traces) {
            let (sources, unreadable) = match input::open_all(&paths) {
                Err(error) if paths.iter().all(|path| path.is_file()) => (Vec::new(), vec![error]),
                opened => opened?,
            };
            for trace in Trace::each_file(sources).chain(unreadable.into_iter().map(Err)) {
                let summary = trace
                    .map_err(|error| error.to_string())
                    .and_then(|trace| summary_of(&trace, &options, diagnoses));
                each(summary.unwrap_or_else(Summary::of_unreadable))?;
            }
        }
        Ok(())
    }

    pub fn run(&self) -> anyhow::Result<()> {
        self.spare_inputs()?;
        write_to(self.output.as_deref(), |out| {
            self.each(true, |summary| Ok(writeln!(out, "{}", serde_json::to_string(&summary)?)?))
        })
    }

    pub fn spare_inputs(&self) -> anyhow::Result<()> {
        refuse_to_replace(self.output.as_deref(), &self.input.traces)
    }
}
