//! The commands that record, or ask what this machine can measure. They need Linux.

mod alternate;
mod block;
mod doctor;
mod listen;
mod metrics;
mod nsys_python;
mod profile;
mod record;
mod settings;
mod switch;

use nvtx_capture::{launch, sampler, snapshot, spool};
use nvtx_settings::{Settings, WINDOW_VARIABLE, config_file};
use nvtx_viewer::machine;
use rustix::process::{Resource, Rlimit};
use std::ffi::OsString;
use std::io::Write;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a program and record its NVTX calls; exits as the program did. Or sample one that
    /// already runs, with --pid
    Record(record::Record),
    /// Record as `nsys profile` would, with its flags
    Profile {
        /// Flags of nsys, then the program and its arguments
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<OsString>,
    },
    /// Record two shell commands in turn, for `diff FOLDER/base FOLDER/new`
    Alternate(alternate::Alternate),
    /// Collect the streams of many processes into one trace, until interrupted
    Listen(listen::Listen),
    /// Stop recording in the running job that writes a trace
    Pause { trace: PathBuf },
    /// Record again after `pause` or --paused
    Resume { trace: PathBuf },
    /// Save what a running job's trace holds now as a trace of its own; prints its path
    Snapshot {
        trace: PathBuf,
        /// Only this much of its end, such as 10s [default: all, up to 64 MB]
        #[arg(long, value_name = "TIME", value_parser = nvtx_settings::units::parse_duration)]
        last: Option<u64>,
        /// [default: TRACE.snapshot-N.msgpack]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// List the metrics of a chip, or plan their passes; needs no GPU
    #[command(subcommand)]
    Metrics(metrics::Metrics),
    /// Check the driver, CUPTI, permissions and clock; on a GPU, run a self-test
    Doctor(doctor::Doctor),
    /// Print the library's path, for NVTX_INJECTION64_PATH
    LibPath,
    #[command(name = machine::PROBE_COMMAND, hide = true)]
    Probe { cupti: PathBuf },
    #[command(name = spool::SHIP_COMMAND, hide = true)]
    Ship { folder: PathBuf },
    #[command(name = launch::WITNESS_COMMAND, hide = true)]
    Witness,
    #[command(name = launch::SAMPLE_COMMAND, hide = true)]
    Sample,
    #[command(name = block::BLOCK_COMMAND, hide = true)]
    SampleBlock(block::SampleBlock),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Record(record) => return record.run(),
            Self::Profile { words } => return profile::run(&words),
            Self::Alternate(alternate) => return alternate.run(),
            Self::Doctor(doctor) => return doctor.run(),
            Self::Listen(listen) => listen.run()?,
            Self::Pause { trace } => switch::run(&trace, false)?,
            Self::Resume { trace } => switch::run(&trace, true)?,
            Self::Snapshot { trace, last, output } => {
                super::output::refuse_to_replace(output.as_deref(), [&trace])?;
                writeln!(
                    std::io::stdout(),
                    "{}",
                    snapshot::save_now(&trace, output, last)?.display()
                )?
            }
            Self::Metrics(metrics) => metrics.run()?,
            Self::LibPath => writeln!(std::io::stdout(), "{}", launch::library_path()?.display())?,
            Self::Probe { cupti } => machine::probe(&cupti)?,
            Self::Witness => launch::witness()?,
            Self::Ship { folder } => spool::ship(&folder, &inherited_settings())?,
            Self::SampleBlock(block) => block.run()?,
            Self::Sample => {
                let limit = rustix::process::getrlimit(Resource::Nofile);
                let _ = rustix::process::setrlimit(
                    Resource::Nofile,
                    Rlimit { current: limit.maximum, ..limit },
                );
                let window = std::env::var_os(WINDOW_VARIABLE).map(PathBuf::from);
                let launcher = std::io::stdin().as_fd().try_clone_to_owned()?;
                // If `record` has gone, there is nobody to tell.
                let _ = sampler::sample(
                    sampler::Job { settings: inherited_settings(), window },
                    launcher.into(),
                );
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// For a helper of `record`, which has reported any bad setting already.
fn inherited_settings() -> Settings {
    Settings::load(|key| std::env::var_os(key.variable()), config_file::read).0
}
