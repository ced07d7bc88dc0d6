//! Runs a program alone and under `record --all`, and asserts that it does the same.

use crate::sampled::WAYS;
use crate::{Ran, Run, Sandbox, program, root, viewer_path};
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// The scenes of `tests/python/guests.py`.
const SCENES: [&str; 15] = [
    "start_up",
    "signatures",
    "frames",
    "recursion_limit",
    "deep_recursion",
    "small_stack",
    "tracers",
    "timeouts",
    "lazy_attributes",
    "imports",
    "coroutines",
    "children",
    "pools",
    "shutdown",
    "busy_daemons",
];
const PYTHON_OPTIONS: [&str; 4] = ["-I", "-E", "-S", "-Xdev"];
/// Every function, and some names that must be looked up.
const PATTERNS: &str = "__main__:*,__main__:lazy,__main__:Lazy.absent,__main__:closure,time:sleep";

/// A command, with the settings beside `--all` under which it is recorded.
pub struct Host {
    flags: String,
    words: Vec<OsString>,
}

impl Host {
    pub fn new(program: impl AsRef<OsStr>, arguments: &[&str]) -> Self {
        let mut words = vec![program.as_ref().to_owned()];
        words.extend(arguments.iter().map(OsString::from));
        Self { flags: String::new(), words }
    }

    pub fn with(self, flags: &str) -> Self {
        Self { flags: flags.into(), ..self }
    }

    fn run(&self, way: &str, is_recorded: bool, sandbox: &Sandbox) -> Ran {
        let mut command = sandbox.untraced(program("confined.c"));
        command.arg(format!("{way}-as-is")).env_remove("PYTHONPATH").env("PYTHONHASHSEED", "0");
        if is_recorded {
            command.arg(viewer_path()).args(["record", "--all", "-f"]);
            command.args(self.flags.split_whitespace()).arg("--");
        }
        command.args(&self.words).run()
    }

    /// With perf events and without. Returns what the program did alone.
    #[track_caller]
    pub fn check(&self) -> Ran {
        let sandbox = Sandbox::default();
        let alone = self.run(WAYS[0], false, &sandbox);
        for way in WAYS {
            let recorded = self.run(way, true, &sandbox);
            let is_programs = |line: &&str| !line.starts_with("nvtx-viewer: ");
            let stderr: String =
                recorded.stderr.split_inclusive('\n').filter(is_programs).collect();
            assert_eq!(
                (&recorded.stdout, &stderr, recorded.status),
                (&alone.stdout, &alone.stderr, alone.status),
                "{:?} with {way}",
                self.words
            );
        }
        alone
    }
}

pub fn check_python_hosts(python: &Path) {
    let script = root().join("tests/python/guests.py");
    let script = script.to_str().unwrap();
    let annotate = format!("--annotate {PATTERNS}");
    for scene in SCENES {
        let alone = Host::new(python, &[script, scene]).with(&annotate).check();
        let code = match scene {
            "shutdown" => 7,
            "busy_daemons" => 1,
            _ => 0,
        };
        assert_eq!(alone.status.code(), Some(code), "{scene} in {python:?}: {alone:#?}");
    }
    // With no pattern, Python 3.11 is hooked in another way.
    for scene in ["signatures", "imports"] {
        Host::new(python, &[script, scene]).check();
    }
    for option in PYTHON_OPTIONS {
        assert!(Host::new(python, &[option, script, "start_up"]).check().status.success());
    }
}
