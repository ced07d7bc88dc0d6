//! `status`.

use super::job_args::JobArgs;
use super::output::write_to;
use nvtx_analysis::filter::Filter;
use nvtx_analysis::status::Watch;
use nvtx_settings::selector::Selector;
use nvtx_viewer::here::{Stacks, here};
use nvtx_viewer::report::{status::write_status, write_warnings};
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_secs(1);
/// Pausing this many times as long as a look takes leaves the machine to the job.
const PAUSE_PER_LOOK: u32 = 4;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(clap::Args)]
pub struct Status {
    /// A trace, a folder of them, or a collector's file
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    /// Look again every second, until the job has ended
    #[arg(long)]
    watch: bool,
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: Format,
    /// Read a job of over 64 MB from its start, to count its steps
    #[arg(long)]
    count_steps: bool,
    /// Another name for --step
    #[arg(long = "range", value_name = "SELECTOR", hide = true)]
    ranges: Vec<Selector>,
    /// Only the ranges of these domains
    #[arg(long = "domain", value_name = "NAME", value_delimiter = ',')]
    domains: Vec<String>,
    #[command(flatten)]
    job: JobArgs,
}

impl Status {
    pub fn run(self) -> anyhow::Result<()> {
        let filter = Filter {
            ranges: self.ranges,
            domains: self.domains,
            given: self.job.given(),
            ..Filter::default()
        };
        let mut watch = Watch::new(filter, here(), self.count_steps);
        let mut stacks = Stacks::default();
        loop {
            let began = Instant::now();
            let mut status = watch.look(&self.traces)?;
            let pause = PAUSE.max(began.elapsed() * PAUSE_PER_LOOK);
            stacks.add_to(&mut status);
            write_to(None, |out: &mut dyn Write| match self.format {
                Format::Json => writeln!(out, "{}", serde_json::json!(status)),
                Format::Table if self.watch && std::io::stdout().is_terminal() => {
                    write!(out, "{CLEAR_SCREEN}").and_then(|()| write_status(out, &status))
                }
                Format::Table => write_status(out, &status)
                    .and_then(|()| write!(out, "{}", if self.watch { "\n" } else { "" })),
            })?;
            if self.format == Format::Table {
                write_warnings(&mut std::io::stderr(), &status.warnings)?;
            }
            if !self.watch
                || !status.processes.is_empty()
                    && status.processes.iter().all(|one| one.alive == Some(false))
            {
                return Ok(());
            }
            std::thread::sleep(pause);
        }
    }
}
