//! Checks what `--annotate` must do to `tests/python/unannotated.py`, in any Python.

use crate::{Run, Sandbox, root};
use std::path::Path;

const PATTERNS: &str = "unannotated:work*,__main__:Model.*,__main__:Model.inherited,colorsys:rgb_to_hsv@colors,json:JSONEncoder.encode,os:getppid,math:sqrt,__main__:double,__main__:Point.__init__";

pub fn check_annotated_functions(python: &Path) {
    let (sandbox, script) = (Sandbox::default(), root().join("tests/python/unannotated.py"));
    std::fs::write(sandbox.path("sitecustomize.py"), "import sys\nsys.customized = True\n")
        .unwrap();
    let [alone, ours] =
        [sandbox.untraced(python), sandbox.record(&format!("--annotate {PATTERNS}"), python)]
            .map(|mut command| command.arg(&script).env("PYTHONPATH", sandbox.path("")).run());
    assert!(
        alone.stdout.ends_with("True\n") && alone.stderr.contains("ValueError: planted"),
        "{alone:#?}"
    );
    assert_eq!((&ours.stdout, ours.status), (&alone.stdout, alone.status));
    assert_eq!(ours.stderr.split("nvtx-viewer: wrote").next().unwrap(), alone.stderr);
    let stats = sandbox.stats();
    for (name, count) in [
        ("work", 302),
        ("work_badly", 1),
        ("work_in_parts", 3),
        ("work_later", 2),
        ("work_in_stream", 1),
        ("work_on_request", 1),
        ("work_again", 1),
        ("double", 100),
        ("Point.__init__", 100),
        ("Model.__init__", 101),
        ("Model.table", 1),
        ("work_once", 1),
        ("Model.__getitem__", 100),
        ("Model.of", 100),
        ("Model.static", 1),
        ("Model.size", 100),
        ("Base.inherited", 1),
    ] {
        assert_eq!(stats.count(&format!("unannotated.{name}")), count, "{name} in {python:?}");
    }
    assert!(stats.count("json.JSONEncoder.encode") == 1 && stats.count("os.getppid") > 0);
    assert_eq!(stats.count("math.sqrt"), 100, "{python:?}");
    // Each call lasts through its three sleeps of 10 ms.
    assert!(stats.row("unannotated.work_later")["min_ns"].as_u64() >= Some(29_000_000));
    assert_eq!(stats.row("colorsys.rgb_to_hsv")["domain"], "colors");
}
