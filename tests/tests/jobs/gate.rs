//! `diff` and `check` judge by the step and the run, and blame what changed on the critical path.

use super::sampled::Script;
use super::written::{MS, Program, repeated};
use nvtx_protocol::sampling::State;
use nvtx_tests::{Run, Sandbox};
use serde_json::{Value, json};

const STEPS: u64 = 30;

/// What `diff --fail-above 10%` prints as JSON.
pub fn gate(sandbox: &Sandbox, words: &str) -> Value {
    let ran = sandbox.viewer(&format!("diff {words} --fail-above 10% --format json")).run();
    let diff: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}"));
    assert_eq!(ran.status.success(), diff["passed"] == true);
    diff
}

/// Such as `fails, step slower, run slower, cause load`.
fn outline(diff: &Value) -> String {
    let word = |value: &Value| value.as_str().unwrap_or("none").to_owned();
    let result = if diff["passed"] == true { "passes" } else { "fails" };
    let [step, run] = ["step", "run"].map(|whole| word(&diff[whole]["verdict"]));
    format!("{result}, step {step}, run {run}, cause {}", word(&diff["cause"]["name"]))
}

fn judged(sandbox: &Sandbox, words: &str) -> String {
    outline(&gate(sandbox, words))
}

/// As `a.json` and `b.json`.
fn pair(first: Program, second: Program) -> Sandbox {
    let sandbox = Sandbox::default();
    first.save(&sandbox, "a.json");
    second.save(&sandbox, "b.json");
    sandbox
}

/// Three runs a side, in the folders `a` and `b`. Each gets its number.
fn thrice(first: impl Fn(u64) -> Program, second: impl Fn(u64) -> Program) -> Sandbox {
    let sandbox = Sandbox::default();
    for (folder, program) in [("a", &first as &dyn Fn(u64) -> Program), ("b", &second)] {
        std::fs::create_dir(sandbox.path(folder)).unwrap();
        (0..3).for_each(|run| program(run).save(&sandbox, &format!("{folder}/{run}.json")));
    }
    sandbox
}

fn checked(sandbox: &Sandbox, rule: &str, words: &str) -> Value {
    std::fs::write(sandbox.path("rules"), format!("[[rule]]\nmax_regression = '10%'\n{rule}"))
        .unwrap();
    let ran = sandbox.viewer(&format!("check {words} --rules rules --format json")).run();
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}"))
}

/// A step that launches for `host_ms`, and waits for its kernel.
fn on_gpu(host_ms: u64, kernel: &str, kernel_ms: u64) -> Program {
    repeated(STEPS, |program, number| {
        program.range(&format!("step {number}"), |program| {
            program.range("forward", |program| {
                program.launch(kernel, kernel_ms * MS);
                program.now += host_ms * MS;
            });
            program.range("loss", Program::synchronize);
        })
    })
}

#[test]
fn numbered_steps_count_and_a_faster_one_passes_though_its_launches_are_slower() {
    let sandbox = pair(on_gpu(5, "attention_fp32", 400), on_gpu(12, "attention_bf16", 100));
    let faster = gate(&sandbox, "a.json b.json --strict");
    assert_eq!(outline(&faster), "passes, step faster, run faster, cause none");
    let first = &faster["ranges"][0];
    assert_eq!(json!([first["name"], first["verdict"]]), json!(["forward", "slower"]));
    assert_eq!(checked(&sandbox, "range = '*'", "b.json --baseline a.json")["passed"], true);

    assert_eq!(
        judged(&sandbox, "b.json a.json"),
        "fails, step slower, run slower, cause attention_fp32"
    );
    expect_test::expect![[r#"
        The step (step #, start to start) went from 100 ms to 400 ms: slower, +300.0% (+239.2% to +371.6%).
        The run went from 3.00 s to 12.0 s: slower, +300.0% (+239.2% to +371.6%).
        The likeliest cause is attention_fp32 (on the critical path), which adds 9.00 s to a run.

        base median  new median   change              interval  in a run  by itself  verdict            range
            88.0 ms      395 ms  +348.9%  (+270.4% to +444.0%)   +9.21 s    +9.21 s  slower: each call  loss
             100 ms      400 ms  +300.0%  (+230.0% to +384.8%)   +9.00 s      +0 ns  slower: each call  step #
            12.0 ms     5.00 ms   -58.3%    (-65.6% to -49.5%)   -210 ms    -210 ms  faster: each call  forward

          base     new   change              interval  verdict  metric       range
             1       1    +0.0%      (+0.0% to +0.0%)  same     gpu:kernels  step #
        100 ms  400 ms  +300.0%  (+230.0% to +384.8%)  higher   gpu:time     step #
             1       1    +0.0%      (+0.0% to +0.0%)  same     gpu:kernels  forward
        100 ms  400 ms  +300.0%  (+230.0% to +384.8%)  higher   gpu:time     forward

          base     new  in a run  time of the GPUs
        3.00 s  12.0 s   +9.00 s  compute
        145 µs  145 µs     +0 ns  idle

        base total  new total  in a run    count  base median  new median  GPU operation
              0 ns     12.0 s   +12.0 s  0 to 30            -      400 ms  attention_fp32
            3.00 s       0 ns   -3.00 s  30 to 0       100 ms           -  attention_bf16

        base total  new total  in a run  count  base median  new median  API call
            2.64 s     11.8 s   +9.21 s     30      88.0 ms      395 ms  cudaStreamSynchronize
            150 µs     150 µs     +0 ns     30      5.00 µs     5.00 µs  cudaLaunchKernel

        Warning: names that differ only by a counter are compared as one
        Warning: with one run a side, runs are assumed to differ by 5%; `record --repeat 5` measures that
        Of the ranges, 2 slower, 1 faster, 0 undecided, 0 same, at a threshold of 10% over 1 and 1 runs.
        The GPU operation that changed most is attention_fp32: +12.0 s in a run; it is new.
        The API call that changed most is cudaStreamSynchronize: +9.21 s in a run; mostly by its duration, whose mean went from 88.0 ms to 395 ms.
        The gate FAILS: 4 failed, 0 undecided, 1 passed. The step is slower.
    "#]]
        .assert_eq(&sandbox.viewer("diff b.json a.json --fail-above 10%").run().stdout);
}

#[test]
fn a_range_off_the_path_fails_only_if_it_is_named() {
    let sandbox = pair(on_gpu(5, "attention", 100), on_gpu(12, "attention", 100));
    assert_eq!(
        judged(&sandbox, "a.json b.json"),
        "passes, step undecided, run undecided, cause none"
    );
    assert_eq!(gate(&sandbox, "a.json b.json --range forward")["passed"], false);
    assert_eq!(checked(&sandbox, "range = 'forward'", "b.json --baseline a.json")["passed"], false);
}

#[test]
fn time_that_only_moves_within_a_step_passes() {
    let split = |first_ms: u64, second_ms: u64| {
        move |run: u64| {
            repeated(STEPS, |program, _| {
                program.range("step", |program| {
                    program.work("sort", first_ms * MS + 10 * run);
                    program.work("search", second_ms * MS);
                })
            })
        }
    };
    assert_eq!(gate(&thrice(split(10, 90), split(15, 75)), "a b")["passed"], true);
    assert_eq!(gate(&thrice(split(10, 20), split(15, 15)), "a b")["passed"], true);
    let lost = thrice(split(10, 90), split(15, 90));
    assert_eq!(judged(&lost, "a b"), "fails, step same, run same, cause sort");
}

/// After each step's range, `log` does something.
fn logging(log: impl Fn(&mut Program, u64)) -> Program {
    repeated(2 * STEPS, |program, number| {
        program.range("step", |program| program.work("forward", 20 * MS));
        log(program, number);
    })
}

#[test]
fn work_between_steps_counts_for_the_steps_range() {
    let sandbox = pair(logging(|_, _| ()), logging(|program, _| program.now += 30 * MS));
    sandbox.viewer("baseline a.json -o kept.json").ok();
    for base in ["a.json", "kept.json"] {
        for (flags, passes) in [("", false), ("--range step", false), ("--range forward", true)] {
            let diff = gate(&sandbox, &format!("{base} b.json {flags}"));
            let figures = json!([diff["passed"], diff["step"]["base_ns"], diff["step"]["new_ns"]]);
            assert_eq!(figures, json!([passes, 20e6, 50e6]), "{flags}");
        }
        for (rule, passes) in [("", false), ("range = 'step'", false), ("range = 'forward'", true)]
        {
            let check = checked(&sandbox, rule, &format!("b.json --baseline {base}"));
            assert_eq!(
                json!([check["passed"], check["step"]["verdict"]]),
                json!([passes, "slower"]),
                "{rule}"
            );
        }
    }
    let printed = sandbox.viewer("check b.json --baseline a.json --rules rules").ok().stdout;
    assert!(
        printed.starts_with("The step (step, start to start) went from 20.0 ms to 50.0 ms"),
        "{printed}"
    );
}

#[test]
fn a_pause_in_every_tenth_step_fails_and_one_stall_does_not() {
    let pausing = |period: u64, ms: u64| {
        logging(move |program, number| {
            if number % period == 5 {
                program.work("save", ms * MS);
            }
        })
    };
    let sandbox = pair(logging(|_, _| ()), pausing(10, 300));
    assert_eq!(judged(&sandbox, "a.json b.json"), "fails, step slower, run slower, cause save");
    assert_eq!(
        gate(&pair(logging(|_, _| ()), pausing(1000, 500)), "a.json b.json")["passed"],
        true
    );
}

fn after_set_up(set_up_ms: u64, steps: u64) -> Program {
    let mut program = Program::new();
    program.work("build index", set_up_ms * MS);
    (0..steps).for_each(|_| program.work("step", 20 * MS));
    program
}

#[test]
fn a_slower_start_fails_the_run_unless_it_is_skipped_and_more_steps_do_not() {
    let sandbox =
        thrice(|run| after_set_up(100 + run, STEPS), |run| after_set_up(2000 + run, STEPS));
    assert_eq!(judged(&sandbox, "a b"), "fails, step same, run slower, cause build index");
    sandbox.viewer("baseline a -o kept.json").ok();
    assert_eq!(gate(&sandbox, "kept.json b --skip 2")["run"]["verdict"], "same");

    let longer =
        thrice(|run| after_set_up(500 + run, STEPS), |run| after_set_up(500 + run, 3 * STEPS));
    for words in ["a b --strict", "b a --strict"] {
        assert_eq!(judged(&longer, words), "passes, step same, run same, cause none");
    }
}

#[test]
fn kernels_alone_are_judged_and_keep_their_identity_when_their_lines_move() {
    let solver = |lines: [u64; 2], relax_ms: u64, product: &str| {
        let program = repeated(STEPS, |program, _| {
            program.launch(&format!("nvkernel_main_F1L{}_2", lines[0]), relax_ms * MS);
            program.launch(&format!("nvkernel_main_F1L{}_4", lines[1]), 9 * MS);
            program.synchronize();
        });
        json!({ "deviceProperties": [{ "id": 0, "name": product }], "traceEvents": program.events() })
    };
    let sandbox = Sandbox::default();
    std::fs::write(sandbox.path("a.json"), solver([204, 210], 2, "A100").to_string()).unwrap();
    std::fs::write(sandbox.path("b.json"), solver([210, 216], 8, "V100").to_string()).unwrap();
    let diff = gate(&sandbox, "a.json b.json");
    assert_eq!(outline(&diff), "fails, step slower, run slower, cause nvkernel_main_F1L210_2");
    assert_eq!(diff["gpu_operations"].as_array().unwrap().len(), 2);
    assert_eq!(judged(&sandbox, "b.json a.json"), "passes, step faster, run faster, cause none");

    let told = |words: &str| sandbox.viewer(words).ok().stdout;
    assert!(told("diff a.json b.json").contains("The GPUs differ: A100 before, V100 now."));
    assert!(!told("diff a.json a.json").contains("GPUs differ"));
}

/// A file for each rank, with no word of the job's size. A rank leaves `halo` when its neighbours
/// have entered it, and all leave `residual` together.
fn save_stencil(sandbox: &Sandbox, prefix: &str, start: u64, late_ms: u64) {
    let mut ranks = Vec::from_iter((0..6).map(|_| Program::starting_at(start)));
    for step in 0..STEPS {
        let now = ranks[0].now;
        let work = |rank: usize| {
            (10 + if rank == 1 { late_ms } else { 0 }) * MS + (7 * rank as u64 + 13 * step) % 50
        };
        let swept = Vec::from_iter((0..ranks.len()).map(|rank| now + work(rank)));
        let end = swept.iter().max().unwrap() + 70;
        for (rank, program) in ranks.iter_mut().enumerate() {
            let neighbours = &swept[rank.saturating_sub(1)..swept.len().min(rank + 2)];
            program.range("timestep", |program| {
                program.range("sweep", |program| program.now = swept[rank]);
                program
                    .range("halo", |program| program.now = neighbours.iter().max().unwrap() + 50);
                program.range("residual", |program| program.now = end);
            });
        }
    }
    for (rank, program) in ranks.iter().enumerate() {
        let trace = json!({ "distributedInfo": { "rank": rank }, "traceEvents": program.events() });
        let path = sandbox.path(format!("{prefix}{rank}.json"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, trace.to_string()).unwrap();
    }
}

#[test]
fn a_folder_of_ranks_is_one_run_and_the_cause_is_not_their_wait() {
    let sandbox = Sandbox::default();
    save_stencil(&sandbox, "a/", MS, 0);
    save_stencil(&sandbox, "b/", MS, 20);
    let diff = gate(&sandbox, "a b");
    assert_eq!(outline(&diff), "fails, step slower, run slower, cause sweep");
    assert_eq!(diff["runs"], json!([1, 1]));
    let added_ms = diff["cause"]["added_ns"].as_f64().unwrap() / 1e6;
    assert!((added_ms / (20 * STEPS) as f64 - 1.0).abs() < 0.05, "{added_ms}");

    save_stencil(&sandbox, "a/again-", 9000 * MS, 0);
    assert_eq!(gate(&sandbox, "a b")["runs"], json!([2, 1]));
}

#[test]
fn no_cause_is_negative() {
    let stalling = |run: u64| {
        repeated(40, |program, number| {
            program.work("load", if number % 20 == 5 { 100 * MS } else { MS + run })
        })
    };
    let even = |run: u64| repeated(40, |program, _| program.work("load", 3 * MS + run));
    let sandbox = thrice(stalling, even);
    assert_eq!(judged(&sandbox, "a b"), "passes, step faster, run faster, cause none");
    assert_eq!(gate(&sandbox, "a/0.json b/0.json")["cause"], Value::Null);
}

#[test]
fn a_guessed_step_that_became_a_part_of_one_excuses_nothing() {
    let querying = |queries: u64| {
        repeated(STEPS, move |program, _| {
            (0..queries).for_each(|_| program.work("query", 10 * MS));
            program.work("render", 10 * MS);
        })
    };
    for queries in [2, 5, 20] {
        assert_eq!(gate(&thrice(|_| querying(1), |_| querying(queries)), "a b")["passed"], false);
    }
}

#[test]
fn samples_alone_are_judged_and_name_the_function() {
    let sandbox = Sandbox::default();
    for (name, features_ms) in [("a", 100), ("b", 4000)] {
        let mut script = Script::default();
        script.spend(features_ms, State::Running, "main features");
        script.spend(300, State::Running, "main fit");
        script.save(&sandbox, name);
    }
    assert_eq!(judged(&sandbox, "a b"), "fails, step none, run slower, cause features()");
    assert_eq!(judged(&sandbox, "b a"), "passes, step none, run faster, cause none");
}

#[test]
fn samples_name_the_function_between_the_steps() {
    let sandbox = Sandbox::default();
    for (name, log_ms) in [("a", 0), ("b", 30)] {
        let mut script = Script::default();
        for _ in 0..STEPS {
            script.step();
            script.spend(log_ms, State::Sleep, "main log_metrics");
        }
        script.save(&sandbox, name);
    }
    assert_eq!(judged(&sandbox, "a b"), "fails, step slower, run slower, cause log_metrics()");
}
