//! Real servers and event loops; under `scripts/test-outside` also FastAPI, `generate()` and JAX.

use nvtx_tests::{Run, Sandbox, python, root};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const BLOCKED: &str = "blocked_event_loop";

fn script(path: &str) -> PathBuf {
    root().join("tests").join(path)
}

fn recorded(flags: &str, python: &Path, file: &str, scene: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.record(flags, python).arg(script(file)).arg(scene).ok();
    sandbox
}

/// Also runs the scene alone, and asserts that it prints the same.
#[track_caller]
fn annotated(items: &str, python: &Path, file: &str, scene: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    let [alone, ours] =
        [sandbox.untraced(python), sandbox.record(&format!("--annotate {items}"), python)].map(
            |mut command| command.arg(script(file)).arg(scene).env("PYTHONHASHSEED", "0").ok(),
        );
    assert_eq!(ours.stdout, alone.stdout);
    assert_eq!(ours.stderr.split("nvtx-viewer: wrote").next().unwrap(), alone.stderr);
    assert!(!ours.stderr.contains("not understood"), "{ours:#?}");
    assert_eq!(sandbox.stats().warning_counts(), []);
    sandbox
}

fn counts_in(sandbox: &Sandbox, domain: &str) -> BTreeMap<String, u64> {
    let stats = sandbox.stats_of(&format!("trace.msgpack --domain {domain}"));
    let count =
        |row: &Value| (row["name"].as_str().unwrap().into(), row["count"].as_u64().unwrap());
    stats.ranges.iter().map(count).collect()
}

fn counts<const N: usize>(pairs: [(&str, u64); N]) -> BTreeMap<String, u64> {
    pairs.map(|(name, count)| (name.into(), count)).into()
}

fn finding<'a>(explained: &'a Value, code: &str) -> Option<&'a Value> {
    explained["findings"].as_array().unwrap().iter().find(|finding| finding["code"] == code)
}

/// Asserts that a finding gives the line of `file` that ends with a comment.
#[track_caller]
fn assert_at(finding: &Value, file: &str, comment: &str) {
    let source = std::fs::read_to_string(script(file)).unwrap();
    let line = 1 + source.lines().position(|line| line.ends_with(comment)).unwrap();
    assert!(finding["file"].as_str().unwrap().ends_with(file), "{finding:#}");
    assert_eq!(finding["line"], line, "{finding:#}");
}

fn phase<'a>(explained: &'a Value, name: &str) -> &'a Value {
    let phases = explained["run"]["parts"].as_array().unwrap();
    let total_ns: u64 = phases.iter().map(|phase| phase["total_ns"].as_u64().unwrap()).sum();
    assert_eq!(explained["run"]["total_ns"], total_ns);
    let phase = phases.iter().find(|phase| phase["name"] == name);
    phase.unwrap_or_else(|| panic!("no {name} in {explained:#}"))
}

fn check_routes(python: &Path) {
    let sandbox = annotated("asgi", python, "python/served.py", "routes");
    let expected = counts([
        ("GET /users/{number:int}", 2),
        ("GET /users/me", 1),
        ("GET /users/{name}", 1),
        ("POST /users/{name}", 1),
        ("DELETE /users/me", 1),
        ("OTHER /users/me", 1),
        ("GET /v2/files/{rest:path}", 1),
        ("GET (no route)", 1),
        ("GET /fails", 1),
        ("GET /streams", 2),
    ]);
    assert_eq!(counts_in(&sandbox, "asgi"), expected, "{python:?}");
    assert!(sandbox.stats().row("GET /streams")["max_ns"].as_u64() >= Some(59_000_000));
    let exported = sandbox.viewer("export trace.msgpack --format jsonl").ok().stdout;
    assert!(!exported.to_lowercase().contains("secret"));

    let sandbox = annotated("asgi", python, "python/served.py", "no server");
    let names =
        ["GET /users/{number:int}", "GET /v2/files/{rest:path}", "GET /fails", "GET /awaits"];
    assert_eq!(counts_in(&sandbox, "asgi"), counts(names.map(|name| (name, 1))), "{python:?}");
    assert!(sandbox.stats().row("GET /awaits")["min_ns"].as_u64() >= Some(30_000_000));
}

#[test]
fn each_request_is_named_by_its_route_however_it_ends() {
    check_routes(&python());
}

#[test]
fn an_app_without_routes_has_no_path_in_the_trace() {
    let found = counts_in(&annotated("asgi", &python(), "python/served.py", "bare"), "asgi");
    assert_eq!(found, counts([("GET (any path)", 103)]));
}

#[test]
fn a_handler_that_sleeps_blocks_the_loop_and_the_other_requests() {
    let sandbox = recorded("--all", &python(), "python/served.py", "blocks");
    let explained = sandbox.explain("trace.msgpack");
    let first = &explained["findings"][0];
    assert_eq!((&first["code"], &first["function"]), (&BLOCKED.into(), &"query_database".into()));
    assert_at(first, "python/served.py", "# the blocking line");
    assert!(first["message"].as_str().unwrap().contains("other requests are open"), "{first:#}");
    assert_eq!(
        (&explained["step"]["name"], &explained["step"]["count"]),
        (&"request".into(), &24.into())
    );

    let route = &explained["run"]["requests"][0];
    let stats = sandbox.stats();
    for field in ["name", "count", "median_ns", "p99_ns", "max_ns"] {
        assert_eq!(route[field], stats.row("GET /blocks")[field], "{field}");
    }
    // A request's wait for its turn is a part of it.
    assert!(route["max_ns"].as_u64() >= Some(60_000_000), "{route}");
    assert!(sandbox.viewer("explain trace.msgpack").ok().stdout.contains("  GET /blocks\n"));
}

#[test]
fn samples_alone_show_a_blocked_loop() {
    for (file, scene) in [("python/served.py", "blocks"), ("python/tasks.py", "blocking")] {
        let explained = recorded("--sample", &python(), file, scene).explain("trace.msgpack");
        let found = finding(&explained, BLOCKED).unwrap_or_else(|| panic!("{explained:#}"));
        assert_at(found, file, "# the blocking line");
    }
}

#[test]
fn a_handler_that_computes_for_long_blocks_the_loop() {
    let _alone = nvtx_tests::alone();
    let explained =
        recorded("--all", &python(), "python/served.py", "computes").explain("trace.msgpack");
    let found = finding(&explained, BLOCKED).unwrap_or_else(|| panic!("{explained:#}"));
    assert_eq!(found["function"], "add_up");
    assert!(found["advice"].as_str().unwrap().contains("ProcessPoolExecutor"));
}

#[test]
fn a_loop_that_awaits_or_idles_or_has_one_task_is_not_blocked() {
    let explained = |file, scene| {
        let explained = recorded("--all", &python(), file, scene).explain("trace.msgpack");
        assert_eq!(finding(&explained, BLOCKED), None, "{scene}");
        explained
    };
    explained("python/tasks.py", "alone");
    phase(&explained("python/served.py", "idle"), "waiting for requests");
    let awaiting = explained("python/served.py", "awaits");
    let parts = &phase(&awaiting, "requests await I/O or threads")["parts"];
    assert_eq!(parts[0]["name"], "query_database()");
    for code in ["slow_steps", "slowing_down", "data_loading", "hot_function"] {
        assert_eq!(finding(&awaiting, code), None);
    }
}

#[cfg(feature = "outside")]
mod frameworks {
    use super::*;
    use nvtx_tests::cache;
    use nvtx_tests::torch::torch_python;

    #[test]
    fn requests_get_their_ranges_in_every_python() {
        for version in ["3.9", "3.10", "3.12", "3.13", "3.14", "3.15", "3.14t"] {
            check_routes(&cache(&format!("pythons/{version}/bin/python{version}")));
        }
    }

    #[test]
    fn the_routers_of_fastapi_give_their_prefixes() {
        for scene in ["client", "uvicorn"] {
            let sandbox = annotated("asgi,torch", &torch_python(), "outside/web_app.py", scene);
            let expected =
                [("GET /shops/{shop}/items/{item}", 6), ("POST /shops/{shop}/items/", 6)];
            assert_eq!(counts_in(&sandbox, "asgi"), counts(expected), "{scene}");
            assert_eq!(sandbox.explain("trace.msgpack")["step"]["name"], "request");
        }
    }

    #[test]
    fn a_logits_processor_is_a_part_of_the_decoding_step() {
        let sandbox = recorded("--all", &torch_python(), "outside/generating.py", "processor");
        let explained = sandbox.explain("trace.msgpack");
        let generation = &explained["run"]["generation"];
        let figures = ["/calls", "/prefill/count", "/decode/count", "/tokens"];
        assert_eq!(figures.map(|path| generation.pointer(path).unwrap()), [3, 3, 27, 60]);
        let seconds = sandbox.stats().row("generate")["total_ns"].as_f64().unwrap() / 1e9;
        assert!((generation["tokens_per_second"].as_f64().unwrap() * seconds - 60.0).abs() < 0.01);
        assert!(generation["prefill"]["median_ns"].as_f64() >= Some(2e7));
        assert_eq!(phase(&explained, "prefill")["total_ns"], generation["prefill"]["total_ns"]);
        assert_eq!(explained["step"]["name"], "decode");
        assert!(explained["step"]["length_ns"].as_f64() >= Some(2e7));
        let parts = phase(&explained, "steps")["parts"].as_array().unwrap();
        assert!(parts.iter().any(|part| part["name"] == "AskModerator.__call__()"), "{parts:#?}");
        assert!(sandbox.viewer("explain trace.msgpack").ok().stdout.contains("made 60 tokens"));
    }

    #[test]
    fn each_way_of_decoding_counts_its_tokens_and_shows_the_program_nothing() {
        let sandbox = annotated("torch", &torch_python(), "outside/generating.py", "ways");
        let found = counts_in(&sandbox, "transformers");
        assert_eq!((found["generate"], found["prefill"]), (5, 5));
        let events = sandbox.export();
        let tokens =
            Vec::from_iter(events.named("tokens").iter().map(|mark| mark.payload.to_string()));
        assert_eq!(tokens, ["20", "30", "10"]);
        let explained = sandbox.explain("trace.msgpack");
        assert_eq!(explained["run"]["generation"]["tokens_per_second"], Value::Null);
    }

    #[test]
    fn jax_is_told_the_line_that_compiles_again() {
        let file = "outside/jax_loops.py";
        for (scene, comment) in
            [("new_jit", "# a new jit"), ("shapes", "# a new shape"), ("eager", "# outside jit")]
        {
            let explained =
                recorded("--all", &torch_python(), file, scene).explain("trace.msgpack");
            let first = &explained["findings"][0];
            assert_eq!(first["code"], "recompilation", "{explained:#}");
            assert_at(first, file, comment);
            assert!(first["message"].as_str().unwrap().contains("29 more times"), "{first:#}");
            assert!(!explained["findings"].to_string().to_lowercase().contains("torch"));
            assert_eq!(explained["hints"], serde_json::json!([]));
        }
    }

    #[test]
    fn a_jitted_loop_gets_steps_and_a_pattern_still_gets_its_calls() {
        let sandbox =
            annotated("jax,__main__:update", &torch_python(), "outside/jax_loops.py", "healthy");
        let stats = sandbox.stats();
        assert_eq!(["jit(update)", "jax_loops.update"].map(|name| stats.count(name)), [30, 30]);
        let explained = sandbox.explain("trace.msgpack --domain jax");
        assert_eq!(
            (&explained["step"]["name"], &explained["step"]["count"]),
            (&"jit(update)".into(), &30.into())
        );
        assert_eq!(finding(&explained, "recompilation"), None);
    }

    #[test]
    fn steps_that_jax_has_queued_are_not_slow() {
        let sandbox = recorded("--all", &torch_python(), "outside/jax_loops.py", "queued");
        let explained = sandbox.explain("trace.msgpack");
        assert_eq!(explained["step"]["count"], 30);
        for code in ["slow_steps", "slowing_down", "data_loading", "hot_function"] {
            assert_eq!(finding(&explained, code), None);
        }
    }
}
