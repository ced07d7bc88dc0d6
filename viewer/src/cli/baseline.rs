//! `baseline`.

use super::filter_args::FilterArgs;
use super::output::{refuse_to_replace, write_to};
use super::runs::runs;
use clap::{Args, ValueEnum};
use nvtx_analysis::compare::{self, Baseline};
use nvtx_analysis::filter::Strictness;
use nvtx_viewer::report;
use nvtx_viewer::report::compare::{GateFormat, write_benchmarks};
use std::path::PathBuf;

#[derive(Clone, Copy, ValueEnum)]
enum BaselineFormat {
    Json,
    GithubBenchmark,
    Bencher,
    BencherV1,
}

#[derive(Args)]
pub struct MakeBaseline {
    /// One run, several, or a folder of them
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    #[arg(long, value_enum, ignore_case = true, default_value = "json")]
    format: BaselineFormat,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    filter_args: FilterArgs,
}

impl MakeBaseline {
    pub fn run(&self) -> anyhow::Result<()> {
        refuse_to_replace(self.output.as_deref(), &self.traces)?;
        let mut filter = self.filter_args.filter()?;
        let [all] = runs([&self.traces], &mut filter, Some(Strictness::Strict), |_, _, _| ())?;
        let baseline = Baseline::new(all, &filter);
        let _ =
            report::write_warnings(&mut std::io::stderr(), &compare::warnings_of(&baseline.runs));
        let format = match self.format {
            BaselineFormat::Json => {
                let json = baseline.to_json()?;
                return write_to(self.output.as_deref(), |out| out.write_all(json.as_bytes()));
            }
            BaselineFormat::GithubBenchmark => GateFormat::GithubBenchmark,
            BaselineFormat::Bencher => GateFormat::Bencher,
            BaselineFormat::BencherV1 => GateFormat::BencherV1,
        };
        write_to(self.output.as_deref(), |out| write_benchmarks(out, &baseline.runs, format))
    }
}
