//! Runs the programs of `tests/outside` in a Python that has PyTorch.

use crate::{Run, Sandbox, cache, python, root, viewer_path};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

/// The arguments of Python that start a script as four ranks on this machine.
pub const TORCHRUN: &str =
    "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 4";

/// With PyTorch alone, or under `scripts/test-outside` with its CUDA build and the other frameworks.
pub fn torch_python() -> PathBuf {
    static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
        if cfg!(feature = "outside") {
            return cache("outside/bin/python");
        }
        Command::new(root().join("scripts/fetch")).arg("torch").ok();
        cache("torch/bin/python")
    });
    PYTHON.clone()
}

pub fn script(name: &str) -> PathBuf {
    root().join("tests/outside").join(name)
}

impl Sandbox {
    /// `record` with these flags, of a Python that has PyTorch and whose ranks stay on loopback.
    pub fn record_torch(&self, flags: &str) -> Command {
        let mut command = self.record(flags, torch_python());
        command.env("GLOO_SOCKET_IFNAME", "lo");
        command
    }
}

/// Runs a scene of `loops.py` alone and annotated, and asserts that it does the same. `counts` are
/// its steps, and the data, forward, backward and optimizer ranges directly inside them.
#[track_caller]
pub fn check_loop(scene: &str, patterns: &str, counts: [usize; 5]) -> Sandbox {
    let sandbox = Sandbox::default();
    let mut unrecorded = sandbox.untraced(torch_python());
    unrecorded.env("GLOO_SOCKET_IFNAME", "lo");
    let [alone, ours] = [unrecorded, sandbox.record_torch(&format!("--annotate {patterns}"))]
        .map(|mut command| command.arg(script("loops.py")).arg(scene).run());
    assert_eq!(alone.status.success(), scene != "failing", "{alone:#?}");
    assert_eq!(ours.status, alone.status, "{ours:#?}");
    assert!(scene != "failing" || ours.stderr.starts_with(&alone.stderr), "{ours:#?}");
    // That trainer prints how long it took.
    assert!(scene == "hugging_face" || alone.stdout == ours.stdout, "{alone:#?} {ours:#?}");
    for complaint in ["nvtx-trace", "Leaked", "not understood"] {
        assert!(!ours.stderr.contains(complaint), "{ours:#?}");
    }

    let events = sandbox.export();
    let steps: BTreeSet<_> = events.named("step").iter().map(|step| step.id).collect();
    let inside = |name| {
        let ranges = events.named(name).into_iter();
        ranges.filter(|range| name == "step" || steps.contains(&range.parent)).count()
    };
    assert_eq!(["step", "data", "forward", "backward", "optimizer"].map(inside), counts, "{scene}");
    assert_eq!(sandbox.stats().warning_counts(), [], "{scene}");
    sandbox
}

/// Has a real profiler write `file`, and checks our figures against sums over its events.
#[track_caller]
pub fn check_profile(profiler: &str, file: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    let ran =
        sandbox.untraced(torch_python()).arg(script("profiled.py")).args([profiler, file]).ok();
    let stats = sandbox.stats_of(&format!("{file} --range work*"));
    assert_eq!(stats.ranges[0]["count"].to_string(), ran.stdout.trim(), "{profiler}");
    assert_eq!(stats.warning_counts(), [], "{profiler}");
    let mut check = sandbox.untraced(python());
    check.arg(root().join("tests/python/check_traces.py")).arg(viewer_path()).arg(".").ok();
    sandbox
}
