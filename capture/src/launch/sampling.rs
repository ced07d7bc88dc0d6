//! Starts the sampler beside the program, and ends it.

use super::os;
use crate::sampler::{Job, note_early_end, ptrace_scope, sample};
use nvtx_settings::{Settings, WINDOW_VARIABLE};
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// The hidden subcommand that runs [`sample`], with the launcher's socket as its input.
pub const SAMPLE_COMMAND: &str = "sample-threads";

pub struct Sampling {
    socket: UnixStream,
    /// `None` where the sampler is a thread.
    process: Option<Child>,
    settings: Settings,
}

impl Sampling {
    /// Call it with signals blocked.
    pub fn start(job: Job, variables: &[(String, OsString)]) -> io::Result<Self> {
        let (mut socket, theirs) = UnixStream::pair()?;
        let settings = job.settings.clone();
        // Ubuntu lets only a process's ancestors look at it, so there the sampler is a thread of ours.
        let process = if ptrace_scope() == 1 {
            std::thread::Builder::new().spawn(|| sample(job, theirs)).map(|_| None)?
        } else {
            let mut command = Command::new(std::env::current_exe()?);
            command.arg(SAMPLE_COMMAND).envs(variables.iter().cloned()).env_remove(WINDOW_VARIABLE);
            command.envs(job.window.map(|path| (WINDOW_VARIABLE, path))).process_group(0);
            os::block_signals_in(command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()));
            Some(command.spawn()?)
        };
        socket.read_exact(&mut [0]).map(|()| Self { socket, process, settings })
    }

    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Child::id)
    }

    pub fn follow(&self, program: u32) {
        let _ = (&self.socket).write_all(&program.to_ne_bytes());
    }

    /// Waits until all samples are in the trace. Returns false if the sampler had died.
    pub fn finish(mut self) -> bool {
        let _ = self.socket.shutdown(Shutdown::Write);
        let is_whole = self.socket.read_exact(&mut [0]).is_ok();
        let _ = self.process.map(|mut process| process.wait());
        if !is_whole {
            let _ = note_early_end(&self.settings);
        }
        is_whole
    }
}
