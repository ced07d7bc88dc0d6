//! Each rule that needs no samples, with its cost and all that it prints.

use super::written::{MS, Program, repeated};
use super::{assert_adds_up, assert_explains, codes, json_of, ns, row_ms};
use nvtx_tests::Run;
use serde_json::json;

/// The program's only finding is `code`, and costs so many milliseconds.
#[track_caller]
fn assert_finds(program: &Program, snapshot: &str, code: &str, cost_ms: u64) {
    let explained = assert_explains(&program.saved(), "job.json", snapshot);
    assert_eq!(codes(&explained), [code]);
    let found_ms = ns(&explained["findings"][0]["cost_ns"]) as f64 / 1e6;
    assert!((found_ms / cost_ms as f64 - 1.0).abs() < 0.03, "{found_ms} ms");
}

fn steps(times: u64, mut body: impl FnMut(&mut Program, u64)) -> Program {
    repeated(times, |program, number| program.range("step", |program| body(program, number)))
}

#[test]
fn a_pause_is_slow_steps_and_is_not_also_an_idle_gpu() {
    let program = steps(40, |program, number| {
        program.gpu_work("train", "gemm", 10 * MS);
        if number % 10 == 5 {
            program.work("save", 200 * MS);
        }
    });
    assert_finds(&program, "slow_steps", "slow_steps", 800);
}

#[test]
fn steps_that_grow_cost_their_growth() {
    let program = steps(80, |program, number| {
        program.work("train", 10 * MS);
        program.work("search", 250 * number);
    });
    assert_finds(&program, "slowing_down", "slowing_down", 790);
}

#[test]
fn a_host_phase_costs_the_same_under_any_name() {
    for (name, code) in [("load batch", "data_loading"), ("validate_inputs", "gpu_idle")] {
        let program = steps(20, |program, _| {
            program.work(name, 10 * MS);
            program.gpu_work("train", "gemm", 10 * MS);
        });
        assert_finds(&program, code, code, 200);
    }
}

#[test]
fn the_hosts_time_costs_only_while_the_gpu_idles() {
    let program = steps(20, |program, _| {
        program.launch("gemm", 6 * MS);
        program.work("load batch", 10 * MS);
    });
    assert_finds(&program, "hidden_loading", "data_loading", 80);
}

#[test]
fn small_kernels_a_wait_and_a_pageable_copy_each_idle_the_gpu() {
    let small = steps(20, |program, _| {
        for _ in 0..100 {
            program.now += 45;
            program.launch("add", 10);
        }
    });
    assert_finds(&small, "launch_bound", "launch_bound", 80);
    let waiting = steps(20, |program, _| {
        program.launch("gemm", 8 * MS);
        program.range("item", Program::synchronize);
        program.now += 2 * MS;
    });
    assert_finds(&waiting, "host_sync", "host_sync", 40);
    let copying = steps(20, |program, _| {
        program.upload("Pageable", 4 * MS);
        program.gpu_work("train", "gemm", 6 * MS);
    });
    assert_finds(&copying, "pageable_copies", "pageable_copies", 64);
}

#[test]
fn communication_is_known_by_its_kernels_or_named_by_the_user() {
    let with = |kernel: &str| {
        steps(20, |program, _| {
            program.gpu_work("train", "gemm", 10 * MS);
            program.gpu_work("share", kernel, 10 * MS);
        })
    };
    assert_finds(
        &with("multimem_all_reduce_kernel"),
        "exposed_communication",
        "exposed_communication",
        200,
    );
    let sandbox = with("my_exchange").saved();
    for (flag, expected) in [("", 0), ("--communication my_*", 200)] {
        let explained = sandbox.explain(&format!("job.json {flag}"));
        let split = &json_of(&sandbox, &format!("stats job.json {flag}"))["gpu"]["devices"][0];
        let cost_ns = explained["findings"][0]["cost_ns"].as_u64().unwrap_or(0);
        assert_eq!(cost_ns.div_ceil(1_000_000), expected);
        assert_eq!(split["exposed_communication_ns"], cost_ns, "{split}");
    }
}

#[test]
fn compiling_and_collecting_take_their_time_from_the_range_around_them() {
    let compiling = steps(30, |program, number| {
        if [0, 1, 2, 17].contains(&number) {
            program.work("compile", 300 * MS);
        }
        program.work("train", 10 * MS);
    });
    assert_finds(&compiling, "recompilation", "recompilation", 900);

    let collecting = steps(30, |program, _| {
        program.range("load batch", |program| {
            program.now += 4 * MS;
            program.work("Python GC", 6 * MS);
        });
        program.work("train", 10 * MS);
    });
    let explained = assert_explains(&collecting.saved(), "job.json", "garbage_collection");
    let costs = [0, 1].map(|place| ns(&explained["findings"][place]["cost_ns"]) / 1_000_000);
    assert_eq!(
        (codes(&explained), costs),
        (vec!["garbage_collection", "data_loading"], [180, 120])
    );
}

#[test]
fn with_no_step_a_share_is_of_the_whole_run() {
    let mut program = Program::new();
    program.work("read input", 700 * MS);
    program.upload("Pageable", 290 * MS);
    program.launch("solve", 10 * MS);
    program.synchronize();
    assert_finds(&program, "no_step", "pageable_copies", 232);
    assert!(
        (program.saved().explain("job.json")["findings"][0]["share"].as_f64().unwrap() - 0.232)
            .abs()
            < 0.001
    );
}

/// Past some tens of thousands, steps and their parts are added up in batches.
#[test]
fn a_long_run_has_the_findings_and_the_rows_of_a_short_one() {
    for hundreds in [2, 900] {
        let program = steps(100 * hundreds, |program, number| {
            program.work("next_batch", 3 * MS + number % 7 * 100);
            program.now += 6 * MS;
            if number % 100 == 60 {
                program.work("flush", 400 * MS);
            }
        });
        let explained = program.saved().explain("job.json");
        assert_adds_up(&explained);
        assert_eq!(codes(&explained), ["slow_steps", "data_loading"]);
        let [slow, loading] = [0, 1].map(|place| &explained["findings"][place]);
        assert_eq!(
            (&slow["range"], &explained["step"]["count"]),
            (&json!("flush"), &json!(100 * hundreds))
        );
        assert_eq!(row_ms(&explained, &["steps", "flush"]), 400 * hundreds);
        for (finding, share) in [(slow, 4.0 / 13.3), (loading, 3.3 / 13.3)] {
            assert!((finding["share"].as_f64().unwrap() - share).abs() < 0.005, "{finding:#}");
        }
    }
}

#[test]
fn the_warm_up_is_set_aside_and_names_stay_text_and_a_rule_can_forbid_a_finding() {
    let program = repeated(20, |program, number| {
        program.work("next_batch", 10 * MS);
        program.work("train <b>\u{1b}[2J", if number == 0 { 400 * MS } else { 20 * MS });
    });
    let sandbox = program.saved();
    let explained = assert_explains(&sandbox, "job.json", "warm_up");
    assert_eq!((&explained["step"]["warm_up"], row_ms(&explained, &["warm-up"])), (&json!(1), 410));
    let markdown = sandbox.viewer("explain job.json --format markdown").ok().stdout;
    assert!(
        markdown.contains("### data") && !markdown.contains(" <b>") && !markdown.contains('\u{1b}')
    );
    let summary = sandbox.viewer("job.json").ok().stdout;
    assert!(summary.contains("data_loading costs") && !summary.contains('\u{1b}'));

    for (rule, status, expected) in [
        ("forbid = 'data_loading'", 1, "in next_batch"),
        ("forbid = 'Data-Loading'\nmax_share = '60%'", 0, ""),
        ("forbid = 'host_sync'", 0, ""),
        ("forbid = 'host_sync'\nrange = 'nothing'", 1, "matches no step"),
        ("forbid = 'data_loadng'", 2, "data_loading"),
    ] {
        std::fs::write(sandbox.path("rules.toml"), format!("[[rule]]\n{rule}\n")).unwrap();
        let ran = sandbox.viewer("check job.json --rules rules.toml").run();
        let says_it = ran.stdout.contains(expected) || ran.stderr.contains(expected);
        assert!(ran.status.code() == Some(status) && says_it, "{rule}: {ran:#?}");
    }
}
