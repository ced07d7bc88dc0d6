//! Findings that name the user's own line, and `stacks` by the user's code.

use super::sampled::{MODEL, Script, script};
use super::{assert_adds_up, codes, json_of, ns, rows};
use nvtx_protocol::sampling::State::{self, Io, Lock, Running, Sleep};
use nvtx_tests::{Run, Sandbox};
use serde_json::{Value, json};

const STEPS: u64 = 30;
const FORWARD: &str = "main@5 torch.nn.modules.module:_call_impl forward";

fn saved(script: Script) -> Sandbox {
    let sandbox = Sandbox::default();
    script.save(&sandbox, "job.msgpack");
    sandbox
}

/// Each finding's code, function, line, call and cost in milliseconds.
fn findings(script: Script) -> Value {
    let explained = saved(script).explain("job.msgpack");
    assert_adds_up(&explained);
    let briefly = |one: &Value| {
        json!([
            one["code"],
            one["function"],
            one["line"],
            one["call"],
            ns(&one["cost_ns"]) / 1_000_000
        ])
    };
    rows(&explained["findings"]).iter().map(briefly).collect()
}

/// A loop whose steps spend so many milliseconds in each stack.
fn in_each_step(parts: &[(u64, State, &str)]) -> Script {
    script(STEPS, |script, _| {
        script.range("step", |script| {
            parts.iter().for_each(|(ms, state, stack)| script.spend(*ms, *state, stack))
        })
    })
}

#[test]
fn a_script_with_no_loop_is_told_its_line_and_the_call_below_it() {
    let mut etl = Script::default();
    etl.spend(3000, Running, "<module>@1 importlib:_find_and_load pandas.core:<module>");
    etl.spend(900, Running, "<module>@14 features@8 pandas.core.frame:apply pandas.core.apply:run");
    etl.spend(600, Running, "<module>@14 features@8 pandas.core.frame:apply <lambda>@8");
    etl.spend(200, Running, "<module>@15 sklearn.base:fit");
    let explained = etl.explained("no_loop");
    let first = &explained["findings"][0];
    assert_eq!(codes(&explained), ["hot_function"]);
    assert_eq!(
        json!([first["function"], first["file"], first["line"], first["call"], first["cost_ns"]]),
        json!(["features", "__main__.py", 8, "pandas.apply", 1_500_000_000])
    );
}

#[test]
fn a_function_whose_time_is_spread_over_its_lines_counts_whole() {
    let lines = [11, 12, 13].map(|line| format!("main@6 parse@{line}"));
    let spread = in_each_step(&[
        (20, Running, MODEL),
        (4, Running, &lines[0]),
        (5, Running, &lines[1]),
        (3, Running, &lines[2]),
    ]);
    assert_eq!(findings(spread), json!([["hot_function", "parse", 12, null, 360]]));
}

#[test]
fn running_the_model_is_no_finding_unless_one_operator_has_most_of_it() {
    let operator = |name: &str| format!("{MODEL} libtorch_cpu.so!at::_ops::{name}::call");
    let with = |stack: &str, ms| {
        let backward = "main@2 torch.autograd:backward libtorch_cpu.so!at::_ops::mm::call";
        findings(in_each_step(&[(ms, Running, stack), (20, Running, backward)]))
    };
    assert_eq!(with(&operator("addmm"), 40), json!([]));
    assert_eq!(with(&operator("sort_Tensor"), 15), json!([]));
    assert_eq!(
        with(&operator("sort_Tensor"), 40),
        json!([["hot_function", "main", 1, "aten::sort", 1200]])
    );
    assert_eq!(with(&format!("{FORWARD}@21"), 15), json!([]));
    assert_eq!(
        with(&format!("{FORWARD}@21"), 40),
        json!([["hot_function", "forward", 21, null, 1200]])
    );
}

#[test]
fn in_a_librarys_own_loop_what_is_not_the_model_is_named() {
    let trainer = "<module>@36 some.trainer:train";
    let model = format!("{trainer} torch.nn.modules.module:_call_impl");
    let with =
        |ms, stack: &str| findings(in_each_step(&[(10, Running, &model), (ms, Running, stack)]));
    assert_eq!(with(10, trainer), json!([]));
    assert_eq!(
        with(10, &format!("{trainer} some.loggers:upload json:dumps")),
        json!([["hot_function", "<module>", 36, "some.upload", 300]])
    );
}

#[test]
fn a_wait_for_other_ranks_or_the_gpu_is_no_hot_function() {
    let waits = in_each_step(&[
        (10, Running, MODEL),
        (20, Running, "main@7 libmpi.so!MPI_Allreduce"),
        (20, State::Gpu, "main@8 libcuda.so!cuStreamSynchronize"),
    ]);
    assert_eq!(findings(waits), json!([]));
}

#[test]
fn checkpoints_are_named_with_the_line_that_saves() {
    let saving = script(STEPS, |script, number| {
        script.step();
        if number % 10 == 4 {
            script.spend(200, Io, "main@9 keep@31 torch.serialization:save zipfile:write");
        }
    });
    assert_eq!(findings(saving), json!([["checkpoints", "keep", 31, "torch.save", 600]]));
}

#[test]
fn evaluation_is_named_with_the_function_that_fills_it() {
    let evaluating = |passes: u64, metric_ms: u64| {
        findings(script(STEPS, |script, number| {
            script.range("step", |script| {
                script.range("forward", |script| script.spend(10, Running, MODEL));
                script.range("backward", |script| {
                    script.spend(10, Running, "main torch.autograd:backward")
                });
            });
            if number % 10 == 4 {
                for _ in 0..passes {
                    let stack = "main@8 validate@40 torch.nn.modules.module:_call_impl";
                    script.range("step", |script| {
                        script.range("forward", |script| script.spend(10, Running, stack))
                    });
                }
                script.spend(metric_ms, Running, "main@8 validate@41 score@50");
            }
        }))
    };
    assert_eq!(evaluating(4, 0), json!([]));
    assert_eq!(evaluating(30, 0), json!([["evaluation", "validate", 40, null, 900]]));
    assert_eq!(evaluating(4, 500), json!([["evaluation", "score", 50, null, 1620]]));
}

#[test]
fn set_up_ranks_by_its_cost_and_imports_come_last() {
    let after = |ms, stack: &str| {
        let mut script = Script::default();
        script.spend(ms, Io, stack);
        for _ in 0..STEPS {
            script.step();
            script.spend(30, Sleep, "main log@3");
        }
        findings(script)
    };
    let log = json!(["hot_function", "log", 3, null, 900]);
    let import = "<module>@2 importlib:_find_and_load";
    assert_eq!(after(4000, "main index@16"), json!([["start_up", "index", 16, null, 4000], log]));
    assert_eq!(after(4000, import), json!([log]));
    assert_eq!(after(30_000, import), json!([log, ["start_up", "<module>", 2, "import", 30_000]]));
}

#[test]
fn long_work_after_the_last_step_is_named() {
    let mut writing = script(STEPS, |script, _| script.step());
    writing.spend(2000, Running, "main@9 report@70 csv:writerows");
    assert_eq!(findings(writing), json!([["hot_function", "report", 70, "csv.writerows", 2000]]));
}

#[test]
fn a_straggler_is_told_its_line_though_it_only_runs_the_model() {
    let sandbox = Sandbox::default();
    std::fs::create_dir(sandbox.path("job")).unwrap();
    for rank in 0..3 {
        let work_ms = if rank == 1 { 30 } else { 10 };
        let mut own = script(STEPS, |script, _| {
            script.range("step", |script| {
                script.range("forward", |script| {
                    script.spend(work_ms, Running, "<module>@27 torch.nn.modules.module:_call_impl")
                });
                script.range("MPI_Barrier", |script| {
                    script.spend(31 - work_ms, State::Runnable, "<module>@28 libmpi.so!MPI_Barrier")
                });
            })
        });
        own.rank = Some((rank, 3));
        own.save(&sandbox, &format!("job/{rank}.msgpack"));
    }
    sandbox.viewer("reduce job -o summaries.jsonl").ok();
    for input in ["job", "summaries.jsonl"] {
        let explained = sandbox.explain(input);
        let first = &explained["findings"][0];
        // The ranks that spin in the barrier want no core.
        assert_eq!(codes(&explained), ["straggler"], "{input}");
        assert_eq!(
            json!([first["rank"], first["file"], first["line"]]),
            json!([1, "__main__.py", 27])
        );
    }
    let of_rank = |rank| {
        json_of(&sandbox, &format!("stacks job --rank {rank}"))["user_code"][0]["line"].clone()
    };
    assert_eq!([0, 1].map(of_rank), [28, 27]);
    sandbox.viewer("stacks job --rank 5").refuses("no sampled thread");
}

#[test]
fn stacks_leads_with_the_users_code_running_or_waiting() {
    let mut job = Script::default();
    job.spend(300, Sleep, "main@3 fetch@10 requests.api:get socket:recv");
    job.spend(100, Running, "main@4 solve@20 libnvtx_injection.so!push");
    job.spend(50, Lock, "main@5");
    let sandbox = saved(job);
    let names = |words: &str, table: &str, field: &str| {
        let answer = json_of(&sandbox, &format!("stacks job.msgpack {words}"));
        Value::from_iter(rows(&answer[table]).iter().map(|row| row[field].clone()))
    };
    assert_eq!(names("", "user_code", "function"), json!(["main", "fetch", "solve"]));
    assert_eq!(names("", "user_code", "call"), json!([null, "requests.get", null]));
    assert_eq!(names("--sort self", "user_code", "function"), json!(["fetch", "solve", "main"]));
    assert_eq!(
        names("--user-code --sort total", "functions", "name"),
        json!(["main", "fetch", "solve"])
    );
    assert_eq!(names("--tree", "tree", "name"), json!(["main", "fetch", "get", "recv", "solve"]));
    assert_eq!(
        names("--tree --user-code", "tree", "self_ns"),
        json!([50_000_000, 300_000_000, 100_000_000])
    );
    assert_eq!(
        sandbox.viewer("stacks job.msgpack --user-code --format folded").ok().stdout,
        "main 50000000\nmain;fetch 300000000\nmain;solve 100000000\n"
    );
    assert_eq!(names("--thread 7", "user_code", "total_ns")[0], 450_000_000);
    for command in ["stacks job.msgpack", "job.msgpack"] {
        let printed = sandbox.viewer(command).ok().stdout;
        assert!(printed.contains("your function") && !printed.contains("push"), "{printed}");
    }
}
