//! `view`.

use super::input_args::InputArgs;
use super::progress::ProgressBar;
use clap::Args;
use nvtx_viewer::server::{Follower, Sequel, Server, first_view};

#[derive(Args)]
pub struct View {
    /// The port on 127.0.0.1 [default: the same one each time for a trace, if it is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the URL
    #[arg(long)]
    no_open: bool,
    /// Keep reading a trace that a job or a collector is writing, and wait for it to appear
    #[arg(long, conflicts_with = "align")]
    follow: bool,
    #[command(flatten)]
    input: InputArgs,
}

impl View {
    pub fn run(&self) -> anyhow::Result<()> {
        let (server, progress) = (Server::bind(self.port, &self.input.traces)?, ProgressBar::new());
        let paths = &self.input.traces;
        let (trace_view, sequel) = if self.follow {
            let (follower, trace_view) =
                Follower::start(paths, &self.input.filter_args.filter()?, &progress)?;
            (trace_view, Sequel::Following(Box::new(follower)))
        } else {
            let (trace, filter) = self.input.open(&progress)?;
            first_view(trace, filter, &progress)
        };
        self.input.conclude(&trace_view.timeline.walk_result.warnings);
        server.run(trace_view, sequel, !self.no_open)
    }
}
