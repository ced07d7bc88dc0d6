//! A folder to run commands in, with a deadline on each so that a hang fails its test.

use crate::{Exported, Stats, cache, cores, library, root, viewer_path};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

const DEADLINE: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub struct Ran {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Asserts that the only thing on stderr is one line that holds `cause`.
    #[track_caller]
    pub fn says(&self, cause: &str) -> &Self {
        assert!(
            self.stderr.lines().count() == 1 && self.stderr.contains(cause),
            "{cause:?} in {self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn silently(self) -> String {
        assert_eq!(self.stderr, "");
        self.stdout
    }
}

pub trait Run {
    fn run(&mut self) -> Ran;

    #[track_caller]
    fn ok(&mut self) -> Ran {
        let ran = self.run();
        assert!(ran.status.success(), "{ran:#?}");
        ran
    }

    /// Asserts exit status 2, no data, and one line that names the cause.
    #[track_caller]
    fn refuses(&mut self, cause: &str) {
        let ran = self.run();
        assert_eq!((ran.says(cause).status.code(), ran.stdout.as_str()), (Some(2), ""));
    }
}

impl Run for Command {
    fn run(&mut self) -> Ran {
        let child = self.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn();
        finish(child.unwrap_or_else(|error| panic!("cannot run {self:?}: {error}")))
    }
}

/// Waits for a child that leads its own process group.
pub(crate) fn finish(child: std::process::Child) -> Ran {
    let (group, (done, waiting)) = (Pid::from_child(&child), mpsc::channel());
    std::thread::spawn(move || done.send(child.wait_with_output()));
    let Ok(output) = waiting.recv_timeout(DEADLINE) else {
        let _ = kill_process_group(group, Signal::KILL);
        panic!("process {group:?} hangs");
    };
    let (output, text) =
        (output.unwrap(), |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned());
    Ran { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// Signals a process that the test started, or with a negative id, its group.
pub fn signal(id: i32, signal: i32) {
    let (pid, signal) = (Pid::from_raw(id.abs()).unwrap(), Signal::from_named_raw(signal).unwrap());
    if id < 0 { kill_process_group(pid, signal) } else { kill_process(pid, signal) }.unwrap();
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub struct Sandbox(tempfile::TempDir);

impl Default for Sandbox {
    fn default() -> Self {
        cores::share();
        Self(tempfile::tempdir().unwrap())
    }
}

impl Sandbox {
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn size(&self, name: &str) -> u64 {
        self.path(name).metadata().unwrap().len()
    }

    pub fn files(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn untraced(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("NVTX_")) {
            command.env_remove(name);
        }
        command.current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    /// With only `NVTX_INJECTION64_PATH` set.
    pub fn traced(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.untraced(program);
        command.env("NVTX_INJECTION64_PATH", library());
        command
    }

    /// `nvtx-viewer` with these words as its arguments.
    pub fn viewer(&self, words: &str) -> Command {
        let mut command = self.untraced(viewer_path());
        command.args(words.split_whitespace());
        command
    }

    pub fn record(&self, flags: &str, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.viewer(&format!("record {flags} --"));
        command.arg(program);
        command
    }

    #[track_caller]
    pub fn stats_of(&self, arguments: &str) -> Stats {
        serde_json::from_str(&self.viewer(&format!("stats --format json {arguments}")).ok().stdout)
            .unwrap()
    }

    #[track_caller]
    pub fn stats(&self) -> Stats {
        self.stats_of("trace.msgpack")
    }

    #[track_caller]
    pub fn export_of(&self, arguments: &str) -> Exported {
        Exported::parse(&self.viewer(&format!("export --format jsonl {arguments}")).ok().stdout)
    }

    #[track_caller]
    pub fn export(&self) -> Exported {
        self.export_of("trace.msgpack")
    }

    #[track_caller]
    pub fn explain(&self, arguments: &str) -> serde_json::Value {
        serde_json::from_str(
            &self.viewer(&format!("explain --format json {arguments}")).ok().stdout,
        )
        .unwrap()
    }

    /// Loads a file into Perfetto's engine. The query's one value is JSON.
    pub fn ask_perfetto(&self, file: &str, query: &str) -> serde_json::Value {
        let mut find = self.untraced("find");
        find.arg(cache("perfetto")).args(["-name", "engine_bundle.js", "-printf", "%h"]);
        let mut node = self.untraced("node");
        node.arg(root().join("tests/browser/perfetto-engine.js"));
        let printed = node.args([&find.ok().stdout, file, query]).ok().stdout;
        serde_json::from_str(printed.lines().last().unwrap().split_once(' ').unwrap().1).unwrap()
    }
}
