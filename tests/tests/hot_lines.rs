//! `explain` names the line of a real PyTorch script. The rules are tested exactly in `jobs`.

use nvtx_tests::sampled::alone;
use nvtx_tests::torch::script;
use nvtx_tests::{Run, Sandbox};
use serde_json::{Value, json};

fn findings_of(cause: &str) -> Value {
    let sandbox = Sandbox::default();
    sandbox.record_torch("--all").arg(script("hot_lines.py")).arg(cause).ok();
    sandbox.explain("trace.msgpack")["findings"].take()
}

#[test]
fn each_cause_comes_first_with_its_line() {
    let _alone = alone();
    let source = std::fs::read_to_string(script("hot_lines.py")).unwrap();
    for (cause, code, function) in [
        ("operator", "hot_function", "Scaled.forward"),
        ("pool", "hot_function", "upload"),
        ("restarts", "data_loading", "open_shards"),
        ("checkpoints", "checkpoints", "main"),
        ("evaluation", "evaluation", "validate"),
        ("set-up", "start_up", "build_index"),
    ] {
        let line =
            1 + source.lines().position(|line| line.ends_with(&format!("# {cause}"))).unwrap();
        let findings = findings_of(cause);
        let first = &findings[0];
        assert_eq!(
            json!([first["code"], first["function"], first["file"], first["line"]]),
            json!([code, function, script("hot_lines.py"), line]),
            "{findings:#}"
        );
    }
}

#[test]
fn the_healthy_twin_has_none_of_those_findings() {
    let _alone = alone();
    let findings = findings_of("none");
    let is_of_machine = |one: &Value| one["code"] == "cpu_starved" || one["code"] == "slow_steps";
    assert!(findings.as_array().unwrap().iter().all(is_of_machine), "{findings:#}");
}
