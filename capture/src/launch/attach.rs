//! `record --pid`: samples a program that already runs, and says where its trace is.

use super::os;
use super::traces::{discard_unused, hold_trace, name_traces};
use crate::job::with_own_job;
use crate::output_folder::make_output_folder;
use crate::sampler::{Attached, Block, End, check_access};
use anyhow::{Context, bail, ensure};
use nvtx_settings::pattern::Part;
use nvtx_settings::{Output, Settings, format};
use nvtx_store::{Route, Target, TraceFile, anchored, fill_for_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// An open trace, and a sampler that is ready to write it.
pub struct Attachment {
    /// The process's name.
    name: String,
    trace: TraceFile,
    sampler: Attached,
}

/// A socket that gets a byte for each signal that asks us to end.
fn interrupts() -> io::Result<UnixStream> {
    let (receiver, sender) = UnixStream::pair()?;
    // Under `nohup`, sampling outlasts the terminal.
    let hangup = Some(SIGHUP).filter(|signal| !os::is_ignored(*signal));
    for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
        signal_hook::low_level::pipe::register(signal, sender.try_clone()?)?;
    }
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    Ok(receiver)
}

/// In the trace's path, `%p` is the sampled process's.
fn open_trace(settings: &mut Settings, pid: u32, replace: bool) -> anyhow::Result<TraceFile> {
    let folder = std::env::current_dir().context("the current folder is gone")?;
    if let Output::File(pattern) = &settings.output {
        let pattern = pattern.filled(|part| (*part == Part::Pid).then(|| pid.to_string().into()));
        settings.output = anchored(&Output::File(fill_for_process(&pattern, drop)), &folder);
    }
    make_output_folder(&settings.output)?;
    let route = Route::for_process(settings, &folder);
    ensure!(
        matches!(route.target, Target::File(_)),
        "bad setting output: the samples of a running program go to a file, and {} is not one",
        route.target
    );
    hold_trace(settings, &route, replace)?.context("bad setting output: it must be one file")
}

impl Attachment {
    /// A refusal leaves an earlier trace alone.
    pub fn open(
        settings: Settings,
        pid: u32,
        block: Option<Block>,
        replace: bool,
    ) -> anyhow::Result<Self> {
        let name = check_access(pid)?;
        let interrupts = interrupts()?;
        nvtx_trace::input::allow_many_files();
        let mut settings = with_own_job(settings);
        let trace = open_trace(&mut settings, pid, replace)?;
        let sampler = Attached::prepare(&settings, pid, block, interrupts);
        let sampler = sampler.inspect_err(|_| drop(discard_unused(Vec::new(), Some(&trace))));
        Ok(Self { name, trace, sampler: sampler.context("cannot start the sampler")? })
    }

    pub fn path(&self) -> &Path {
        self.trace.path()
    }

    /// Returns why it ended, and the trace, unless that got no sample and so was removed.
    pub fn sample(self) -> (End, Option<PathBuf>) {
        let end = self.sampler.sample();
        let made = vec![self.trace.path().to_owned()];
        (end, discard_unused(made, Some(&self.trace)).pop())
    }
}

/// Samples until the duration is over, a signal asks us to end, or the program ends.
pub fn attach(settings: Settings, pid: u32, replace: bool) -> anyhow::Result<()> {
    let until = match settings.filter.duration_ns {
        Some(ns) => format!("for {}, or until Ctrl-C", format::duration(ns as f64)),
        None => "until it ends, or until Ctrl-C".into(),
    };
    let attachment = Attachment::open(settings, pid, None, replace)?;
    let program = format!("process {pid} ({})", attachment.name);
    let others = match attachment.sampler.descendants() {
        0 => String::new(),
        1 => " and its child".into(),
        count => format!(" and its {count} descendants"),
    };
    log::info!("sampling {program}{others} {until}");
    let (end, trace) = attachment.sample();
    if end == End::ProgramEnded {
        log::info!("{program} has ended");
    }
    let Some(trace) = trace else {
        bail!("no trace was written: sampling ended before the first sample")
    };
    name_traces(&[trace], &std::env::current_dir().unwrap_or_default());
    Ok(())
}
