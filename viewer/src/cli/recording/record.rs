//! `record`.

use super::settings::RecordFlags;
use nvtx_capture::launch::{self, Recording};
use std::ffi::OsString;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Record {
    #[command(flatten)]
    flags: RecordFlags,
    /// Delete the trace of an earlier run instead of renaming it
    #[arg(short, long)]
    force: bool,
    /// Run it N times, each into a numbered trace
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// Sample the states and stacks of this running process and its descendants, until --duration,
    /// Ctrl-C or its end
    #[arg(short, long, conflicts_with_all = ["repeat", "command"], value_parser = clap::value_parser!(u32).range(1..))]
    pid: Option<u32>,
    /// The program and its arguments
    #[arg(required_unless_present = "pid", trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Record {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let Self { flags, force, repeat, pid, command } = self;
        if let Some(pid) = pid {
            launch::attach(flags.for_running_program()?, pid, force)?;
            return Ok(ExitCode::SUCCESS);
        }
        let ((settings, flags), job) = (flags.spelt_out()?, Default::default());
        let recording = Recording { settings, flags, replace: force, command, job };
        let ended = match repeat {
            Some(times) => launch::repeat(recording, times),
            None => recording.run().map(|(status, _)| status),
        };
        ended.map(launch::exit_as)
    }
}
