//! `record`: runs a program with the library loaded, and says where its trace is.

use super::child::Supervisor;
use super::sampling::Sampling;
use super::traces::{discard_unused, hold_trace, name_traces, traces_of_job};
use super::watcher::Watcher;
use super::{annotator, library_path, processes};
use crate::job::with_own_job;
use crate::output_folder::make_output_folder;
use crate::sampler::Job;
use crate::snapshot::Snapshots;
use crate::spool::Shipper;
use anyhow::Context;
use nvtx_settings::pattern::{Part, Pattern};
use nvtx_settings::{Key, LAUNCHER_VARIABLE, Output, SPOOL_VARIABLE, Settings, WINDOW_VARIABLE};
use nvtx_store::{JobWindow, Route, Target, anchored};
use rustix::io::Errno;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

/// The CUDA driver loads this library as it starts.
const DRIVER_VARIABLE: &str = "CUDA_INJECTION64_PATH";
/// Where the C library looks for a program when `PATH` is not set.
const DEFAULT_SEARCH_PATH: &str = "/bin:/usr/bin";

/// What `profile` does as nsys would, and `record` does not.
#[derive(Clone, Copy, Default)]
pub struct JobOptions {
    /// `delay`, `duration` and `capture` apply to the whole job, and not to each process.
    pub shares_window: bool,
    pub capture_never_ends: bool,
    /// Wait for the processes that the program leaves running.
    pub waits_for_all: bool,
}

#[derive(Clone)]
pub struct Recording {
    pub settings: Settings,
    /// The settings that were given as flags. The program gets them as variables.
    pub flags: Vec<(&'static Key, OsString)>,
    /// Delete the trace of an earlier run instead of renaming it.
    pub replace: bool,
    pub command: Vec<OsString>,
    pub job: JobOptions,
}

impl Recording {
    /// Returns how the program ended, and the traces that it left.
    pub fn run(self) -> anyhow::Result<(ExitStatus, Vec<PathBuf>)> {
        let (library, folder) =
            (library_path()?, std::env::current_dir().context("the current folder is gone")?);
        // Before the trace is opened, since that sets aside or deletes the earlier one.
        let search_path = std::env::var_os("PATH").unwrap_or(DEFAULT_SEARCH_PATH.into());
        let Ok(program) = which::which_in(&self.command[0], Some(search_path), &folder) else {
            let is_there = Path::new(&self.command[0]).components().count() > 1
                && Path::new(&self.command[0]).exists();
            let error = if is_there { Errno::ACCESS } else { Errno::NOENT };
            return Ok((cannot_run(&self.command[0], &error.into()), Vec::new()));
        };
        let mut settings = with_own_job(self.settings);
        // A variable at the front may turn out to hold an absolute path.
        if !matches!(&settings.output, Output::File(Pattern(parts)) if matches!(parts.first(), Some(Part::Variable(_))))
        {
            settings.output = anchored(&settings.output, &folder);
        }
        make_output_folder(&settings.output)?;
        let route = Route::for_process(&settings, &folder);
        anyhow::ensure!(
            settings.snapshot_when.is_empty() || matches!(route.target, Target::File(_)),
            "bad setting snapshot_when: it reads a file, and {} is not one",
            route.target
        );
        let held = hold_trace(&mut settings, &route, self.replace)?;

        let mut variables: Vec<(String, OsString)> =
            self.flags.into_iter().map(|(key, value)| (key.variable(), value)).collect();
        variables.push(("NVTX_TRACE_OUTPUT".into(), settings.output.source()));
        variables.push(("NVTX_TRACE_JOB".into(), settings.job.clone().unwrap_or_default().into()));
        variables.extend(
            settings
                .config
                .iter()
                .map(|path| ("NVTX_TRACE_CONFIG".into(), folder.join(path).into())),
        );
        if let Some(path) = &settings.cupti_path {
            anyhow::ensure!(
                path.exists(),
                "bad setting cupti_path: there is no {}",
                path.display()
            );
            variables.push(("NVTX_TRACE_CUPTI_PATH".into(), folder.join(path).into()));
        }
        if settings.needs_driver() && std::env::var_os(DRIVER_VARIABLE).is_none() {
            variables.push((DRIVER_VARIABLE.into(), library.clone().into()));
        }
        if let Some(trace) = held.as_ref().filter(|trace| trace.mapped_control().is_none())
            && !route.streams
        {
            log::info!(
                "{} cannot be mapped, so each NVTX call waits for a write; a local path is far faster",
                trace.path().display()
            );
        }
        let shipper = route.streams.then(|| Shipper::start(&variables)).transpose()?;
        let helper = shipper.as_ref().map(Shipper::pid);
        let window = (self.job.shares_window && settings.filter.has_window()).then(|| {
            let file = tempfile::NamedTempFile::with_prefix("nvtx-window-")?;
            JobWindow::create(file.as_file(), self.job.capture_never_ends).map(|()| file)
        });
        let window = window.transpose().context("cannot write in TMPDIR")?;
        let mut supervisor = Supervisor::start();
        let watcher = Watcher::start(held.as_ref().map(|trace| trace.path().into())).ok();

        let sampling = settings.sample_hz.map(|_| {
            let window = window.as_ref().map(|file| file.path().into());
            Sampling::start(Job { settings: settings.clone(), window }, &variables)
        });
        let sampling = sampling.transpose().context("cannot start the sampler")?;

        let snapshots = (!settings.snapshot_when.is_empty()).then(|| {
            let (own, settings) =
                (held.as_ref().map(|trace| trace.path().to_owned()), settings.clone());
            Snapshots::start(&settings.clone(), move || {
                own.clone().map_or_else(|| traces_of_job(&settings), |path| vec![path])
            })
        });
        let snapshots = snapshots.transpose().context("cannot watch for slow ranges")?;
        if !settings.annotate.is_empty() {
            variables.extend(annotator::variables(&settings.annotate, &program));
        }
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).envs(variables).env("NVTX_INJECTION64_PATH", library);
        for (name, value) in [
            (SPOOL_VARIABLE, shipper.as_ref().map(|shipper| shipper.folder().as_os_str())),
            (WINDOW_VARIABLE, window.as_ref().map(|file| file.path().as_os_str())),
            (LAUNCHER_VARIABLE, watcher.as_ref().map(|watcher| watcher.ticket.as_ref())),
        ] {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        self.job.waits_for_all.then(|| supervisor.adopt_orphans()).transpose()?;
        let status = supervisor.run(&mut command, |pid| {
            sampling.iter().for_each(|own| own.follow(pid));
            watcher.iter().for_each(|own| own.follow(pid, held.as_ref()));
        });
        if self.job.waits_for_all {
            supervisor.wait_for_orphans([helper, sampling.as_ref().and_then(Sampling::pid)]);
        }
        if sampling.is_some_and(|sampling| !sampling.finish()) && status.is_ok() {
            log::info!("the sampler was ended early; the trace has what it saw until then");
        }
        let annotated = watcher.and_then(|mut watcher| watcher.finish());
        if let Some(annotated) = annotated.filter(|_| status.is_ok()) {
            annotated.report(&settings);
        }
        let spooled = shipper.and_then(Shipper::finish);
        drop(snapshots);

        let made = match (&route.target, &held) {
            (Target::File(_), Some(trace)) => vec![trace.path().to_owned()],
            (Target::File(_), None) => traces_of_job(&settings),
            _ => Vec::new(),
        };
        let made = discard_unused(made, held.as_ref());
        match (&status, &route.target) {
            (Err(error), _) => return Ok((cannot_run(&self.command[0], error), Vec::new())),
            (_, Target::File(_)) if !made.is_empty() => name_traces(&made, &folder),
            (_, target) if spooled == Some(true) => log::info!("the trace was sent to {target}"),
            _ if spooled == Some(false) => {}
            _ if !settings.filter.only_ranks.is_empty() => {
                log::info!("no trace was written: no rank in only_ranks made an NVTX call here")
            }
            _ => say_why_empty(&settings, helper),
        }
        Ok((status?, made))
    }
}

fn say_why_empty(settings: &Settings, helper: Option<u32>) {
    let job = format!("NVTX_TRACE_JOB={}", settings.job.as_deref().unwrap_or_default());
    let is_ours = |pid| pid == std::process::id() || Some(pid) == helper;
    match processes::started_with(job).find(|pid| !is_ours(*pid)) {
        Some(pid) => log::info!(
            "no trace was written yet; pid {pid} of this job still runs, and may make NVTX calls"
        ),
        None => log::info!("no trace was written: the program made no NVTX call"),
    }
}

/// Says so, and gives the status that a shell would.
fn cannot_run(program: &OsStr, error: &io::Error) -> ExitStatus {
    log::info!("cannot run {}: {error}", program.display());
    let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
    ExitStatus::from_raw(code << 8)
}
