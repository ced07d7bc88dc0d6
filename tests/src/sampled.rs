//! Records with `--sample` as a user who is not root, and checks what Python's stacks must hold.

use crate::{Ran, Run, Sandbox, library, program, root, viewer_path};
use serde_json::Value;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

pub use crate::cores::alone;

/// With perf events, and with them refused.
pub const WAYS: [&str; 2] = ["perf", "no-perf"];

/// The pid of the sampler that `record` has started.
pub fn sampler_of(record: i32) -> i32 {
    let children =
        std::fs::read_to_string(format!("/proc/{record}/task/{record}/children")).unwrap();
    let is_sampler = |pid: &&str| {
        std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap().contains("sample-threads")
    };
    children.split_whitespace().find(is_sampler).unwrap().parse().unwrap()
}

impl Sandbox {
    /// `record --sample` on copies of the product and of `file`, which any user can run.
    pub fn sample(&self, way: &str, flags: &str, file: &Path) -> Command {
        std::fs::set_permissions(self.path(""), PermissionsExt::from_mode(0o777)).unwrap();
        for original in [&viewer_path(), &library(), file] {
            std::fs::copy(original, self.path(original.file_name().unwrap())).unwrap();
        }
        let mut command = self.untraced(program("confined.c"));
        command
            .args([way, "./nvtx-viewer", "record", "--sample"])
            .args(flags.split_whitespace())
            .arg("--");
        command
    }

    pub fn stacks(&self, words: &str) -> Stacks {
        Stacks(
            serde_json::from_str(
                &self.viewer(&format!("stacks trace.msgpack --format json {words}")).ok().stdout,
            )
            .unwrap(),
        )
    }

    pub fn folded(&self, words: &str) -> String {
        self.viewer(&format!("stacks trace.msgpack --format folded {words}")).ok().stdout
    }
}

pub struct Stacks(pub Value);

impl Stacks {
    pub fn function(&self, name: &str) -> &Value {
        self.0["functions"]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["name"] == name)
            .unwrap_or(&Value::Null)
    }

    pub fn total_ms(&self, name: &str) -> f64 {
        self.function(name)["total_ns"].as_f64().unwrap_or(0.0) / 1e6
    }

    #[track_caller]
    pub fn has(&self, name: &str, ms: f64) {
        assert!(
            (self.total_ms(name) / ms - 1.0).abs() <= 0.1,
            "{name} has {} ms, and not {ms}",
            self.total_ms(name)
        );
    }
}

/// Runs `tests/python/waits.py`.
pub fn check_python_stacks(python: &Path, way: &str) -> Ran {
    let (sandbox, script) = (Sandbox::default(), root().join("tests/python/waits.py"));
    let ran = sandbox.sample(way, "", &script).arg(python).arg("waits.py").ok();
    let (all, folded) = (sandbox.stacks(""), sandbox.folded(""));
    for (name, ms) in [
        ("hot_large", 600.0),
        ("hot_small", 300.0),
        ("compare", 300.0),
        ("recurse", 500.0),
        ("in_child", 300.0),
    ] {
        all.has(name, ms);
    }
    sandbox.stacks("--state sleep").has("doze", 400.0);
    sandbox.stacks("--state lock").has("take_lock", 400.0);
    if !python.to_string_lossy().ends_with('t') {
        sandbox.stacks("--state gil").has("want_gil", 420.0);
    }
    let line = std::fs::read_to_string(script)
        .unwrap()
        .lines()
        .position(|line| line.ends_with("the sleeping line"));
    assert_eq!(
        (&all.function("doze")["line"], &all.function("doze")["module"]),
        (&(line.unwrap() + 1).into(), &"waits".into())
    );
    let mut in_callback = folded.lines().filter(|line| line.contains(";compare;spin"));
    // Without perf events, a running thread has only Python's frames.
    let outer_frames = match way {
        "perf" => &[";__libc_start_main;", ";<module>;main;sort_in_c;", "qsort"][..],
        _ => &["<module>;main;sort_in_c;compare"],
    };
    assert!(
        in_callback.any(|line| outer_frames.iter().all(|part| line.contains(part))),
        "{folded}"
    );
    for line in folded.lines().filter(|line| line.contains(";even") || line.contains(";odd")) {
        assert!(
            line.contains(";main;recurse;even")
                && !line.contains("even;even")
                && !line.contains("odd;odd"),
            "{line}"
        );
    }
    let is_named =
        sandbox.export().0.iter().any(|event| {
            event.thread.as_deref().is_some_and(|name| name.starts_with("größe of a l"))
        });
    assert!(is_named);
    let stats = sandbox.stats();
    let codes = Vec::from_iter(stats.warning_counts().into_iter().map(|(code, _)| code));
    assert_eq!(codes, if way == "perf" { &[][..] } else { &["native_frames_missing"] });
    ran
}

fn sample_odd_stacks(python: &Path, way: &str, scene: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    let script = root().join("tests/python/odd_stacks.py");
    sandbox.sample(way, "", &script).arg(python).args(["odd_stacks.py", scene]).ok();
    sandbox
}

pub fn check_deep_python_stack(python: &Path, way: &str) {
    let sandbox = sample_odd_stacks(python, way, "deep");
    let stacks = sandbox.stacks("");
    assert!(stacks.total_ms("spin") > 200.0, "{}", stacks.0);
    assert!(stacks.0["truncated_ns"].as_f64().unwrap() / 1e6 >= stacks.total_ms("spin"));
    assert!(sandbox.folded("").contains("[truncated];descend;descend;"));
}

/// What differs between Python's versions: deep stacks, a constructor's frame and its line in a
/// second thread, subinterpreters, and a program whose name does not tell its version.
pub fn check_odd_python_stacks(python: &Path, version: &str) {
    check_deep_python_stack(python, "perf");
    let sandbox = sample_odd_stacks(python, "no-perf", "in_thread");
    assert!(!sandbox.folded("").contains("__init__;Built.__init__"), "{}", sandbox.folded(""));
    let script = std::fs::read_to_string(sandbox.path("odd_stacks.py")).unwrap();
    let first =
        script.lines().position(|line| line.ends_with("the constructor's loop")).unwrap() + 1;
    let stacks = sandbox.stacks("");
    let line = stacks.function("__init__")["line"].as_u64().unwrap() as usize;
    assert!([first, first + 1].contains(&line), "{}", stacks.0);
    if version.starts_with("3.14") || version == "3.15" {
        let folded = sample_odd_stacks(python, "no-perf", "interpreters").folded("");
        for path in [
            "Thread.run;build",
            "interpreters;Interpreter.exec;<module>;in_guest",
            "interpreters;spin",
        ] {
            assert!(folded.contains(path), "{path} in {folded}");
        }
    }
    sandbox.untraced(python).args(["-m", "venv", "--copies", "--without-pip", "copy"]).ok();
    let copied = sample_odd_stacks(&sandbox.path("copy/bin/python"), "no-perf", "in_thread");
    assert!(copied.stacks("").total_ms("build") > 200.0);
}
