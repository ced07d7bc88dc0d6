//! Each shape of loop gets its step, and each phase of a run its row.

use super::written::{MS, Program, repeated};
use super::{assert_adds_up, assert_explains, codes, json_of, row_ms};
use nvtx_tests::Run;
use serde_json::{Value, json};

/// The step's name, source and count, and its period in microseconds.
#[track_caller]
fn step_of(program: &Program) -> Value {
    let explained = program.saved().explain("job.json");
    assert_adds_up(&explained);
    let step = &explained["step"];
    json!([
        step["name"],
        step["source"],
        step["count"],
        step["period_ns"].as_f64().map(|ns| ns as u64 / 1000)
    ])
}

fn train(program: &mut Program) {
    program.work("forward", 3 * MS);
    program.work("backward", 6 * MS);
}

#[test]
fn a_step_lasts_until_the_next_begins_however_long_the_gap() {
    for gap in [MS, 90 * MS] {
        let program = repeated(30, |program, _| {
            program.range("step", train);
            program.now += gap;
        });
        assert_eq!(step_of(&program), json!(["step", "range", 30, 9 * MS + gap]));
        assert_eq!(row_ms(&program.saved().explain("job.json"), &["between steps"]), 29 * gap / MS);
    }
}

#[test]
fn the_step_is_found_in_each_shape_of_ranges() {
    let start_end = repeated(30, |program, _| {
        program.start_end_range("step", |program| {
            program.start_end_range("inner", |program| program.now += MS)
        })
    });
    assert_eq!(step_of(&start_end)[2], 30);

    let counted =
        repeated(60, |program, number| program.range(&format!("batch {}", number % 20), train));
    assert_eq!(step_of(&counted), json!(["batch #", "range", 60, 9 * MS]));

    let stages = repeated(30, |program, _| {
        (1..=3).for_each(|stage| program.work(&format!("stage {stage}"), stage * MS))
    });
    assert_eq!(step_of(&stages), json!(["stage 1", "loop", 30, 6 * MS]));

    let layers = repeated(30, |program, _| {
        program.range("step", |program| (0..12).for_each(|_| program.work("layer", MS)))
    });
    assert_eq!(step_of(&layers), json!(["step", "range", 30, 12 * MS]));

    let sends = repeated(6, |program, _| {
        program.work("send", MS);
        program.work("send", MS);
        program.now += 20 * MS;
        program.work("receive", MS);
    });
    assert_eq!(step_of(&sends), json!(["receive", "range", 6, 23 * MS]));

    let epochs = repeated(3, |program, number| {
        program.range(&format!("epoch {number}"), |program| {
            for _ in 0..20 {
                program.work("fetch", MS);
                program.range("update", train);
            }
            program.work("report", 500 * MS);
        })
    });
    assert_eq!(step_of(&epochs), json!(["fetch", "loop", 60, 10 * MS]));
}

#[test]
fn an_epoch_is_no_step_however_many_there_are() {
    for (epochs, names) in [(3, ["a", "b", "c"]), (30, ["epoch", "train", "batch"])] {
        let program = repeated(epochs, |program, _| {
            program.range(names[0], |program| {
                program.range(names[1], |program| (0..20).for_each(|_| program.work(names[2], MS)));
                program.work("report", 5 * MS);
            })
        });
        assert_eq!(step_of(&program), json!([names[2], "range", 20 * epochs, MS]));
    }
    let mut random = fastrand::Rng::with_seed(1);
    let with_ids =
        repeated(50, |program, _| program.range(&format!("job {:016x}", random.u64(..)), train));
    assert_eq!(step_of(&with_ids), json!(["job #", "range", 50, 9 * MS]));
}

#[test]
fn a_serving_engine_names_its_steps_after_each_batch() {
    let vllm = repeated(1, |program, _| {
        program.range("execute_context_1(512)_generation_7(7)", |program| {
            (0..24).for_each(|_| program.work("attention", MS))
        })
    });
    assert_eq!(step_of(&vllm), json!(["execute_…", "declared", 1, 24 * MS]));
    let sglang = repeated(9, |program, number| {
        program
            .work(if number % 3 == 0 { "step[EXTEND bs=1]" } else { "step[DECODE bs=4]" }, 5 * MS)
    });
    assert_eq!(step_of(&sglang), json!(["step[…]", "declared", 9, 5 * MS]));
    let database = repeated(1, |program, _| program.work("execute_query", MS));
    assert_eq!(step_of(&database)[0], Value::Null);
}

#[test]
fn with_no_ranges_the_step_is_the_round_of_the_kernels() {
    let mut model = Program::new();
    model.launch("initialize", 50 * MS);
    for _ in 0..20 {
        let layers = ["norm", "attention", "project", "gelu", "add"].repeat(6);
        for kernel in ["embed"].into_iter().chain(layers).chain(["head", "sample"]) {
            model.launch(kernel, MS);
        }
    }
    assert_eq!(step_of(&model), json!(["embed", "kernels", 20, 33 * MS]));
    let sandbox = model.saved();
    assert_explains(&sandbox, "job.json", "kernels");
    assert_eq!(json_of(&sandbox, "status job.json")["processes"][0]["step"]["count"], 20);

    let checked_now_and_then = repeated(200, |program, number| {
        program.launch("stencil", MS);
        if number % 50 == 49 {
            program.launch("residual", 100);
        }
    });
    assert_eq!(step_of(&checked_now_and_then), json!(["stencil", "kernels", 200, MS]));
    let solver = repeated(100, |program, _| {
        ["spmv", "dot", "axpy", "axpy", "dot"]
            .into_iter()
            .for_each(|kernel| program.launch(kernel, MS))
    });
    assert_eq!(step_of(&solver), json!(["spmv", "kernels", 100, 5 * MS]));
    let logging = repeated(200, |program, number| {
        program.launch("stencil", MS);
        program.keep_pace();
        if number % 20 == 19 {
            program.work("log", 10);
        }
    });
    assert_eq!(step_of(&logging)[2], 200);
    let once = repeated(30, |program, number| program.launch(&"k".repeat(1 + number as usize), MS));
    assert_eq!(step_of(&once)[0], Value::Null);
}

#[test]
fn a_host_that_only_queues_its_steps_does_not_set_their_pace() {
    let mut program = repeated(50, |program, _| {
        program.range("step", |program| program.launch("solve", 10 * MS))
    });
    program.synchronize();
    assert_eq!(step_of(&program), json!(["step", "range", 50, 10 * MS]));

    let reading_the_loss = repeated(400, |program, number| {
        program.range("step", |program| program.launch("solve", 10 * MS));
        if number % 10 == 9 {
            program.synchronize();
        }
    });
    assert_eq!(step_of(&reading_the_loss), json!(["step", "range", 400, 10 * MS]));
    assert_eq!(codes(&reading_the_loss.saved().explain("job.json")), [""; 0]);
}

#[test]
fn evaluation_is_told_by_what_it_does() {
    let forward = |program: &mut Program| program.work("forward", 3 * MS);
    for name_of_pass in ["step", "anything"] {
        let program = repeated(3, |program, _| {
            for _ in 0..10 {
                program.range("step", train);
            }
            program.range("phase", |_| {});
            for _ in 0..20 {
                if name_of_pass == "step" {
                    program.range("step", forward)
                } else {
                    forward(program)
                }
            }
        });
        let explained = program.saved().explain("job.json");
        assert_adds_up(&explained);
        let found =
            (&explained["step"]["count"], row_ms(&explained, &["evaluation"]), codes(&explained));
        assert_eq!(found, (&json!(30), 180, vec![]), "{name_of_pass}");
    }

    let more_batches_than_training = repeated(3, |program, _| {
        (0..20).for_each(|_| program.range("train_step", train));
        (0..50).for_each(|_| program.range("eval_step", forward));
    });
    assert_eq!(step_of(&more_batches_than_training), json!(["train_step", "range", 60, 9 * MS]));

    let renamed = repeated(90, |program, number| {
        program.range("a", |program| {
            program.work("b", 3 * MS);
            if number % 30 < 10 {
                program.work("c", 6 * MS);
            }
        })
    });
    let explained = renamed.saved().explain("job.json");
    assert_eq!((row_ms(&explained, &["passes without c"]), codes(&explained)), (180, vec![]));

    let rollouts = repeated(10, |program, _| {
        (0..4).for_each(|_| program.range("step", forward));
        program.range("step", train);
    });
    let explained = assert_explains(&rollouts.saved(), "job.json", "rollouts");
    assert_eq!(
        (&explained["step"]["count"], row_ms(&explained, &["passes without gradients"])),
        (&json!(10), 120)
    );
}

#[test]
fn a_server_is_idle_between_requests_and_a_loop_is_not() {
    let mut random = fastrand::Rng::with_seed(1);
    let server = repeated(200, |program, _| {
        program.work("request", 2 * MS);
        program.now += (-(random.f64().ln()) * 30_000.0) as u64;
    });
    let explained = assert_explains(&server.saved(), "job.json", "server");
    assert!(codes(&explained).is_empty() && row_ms(&explained, &["steps"]) == 400);

    let two_workers = repeated(60, |program, number| {
        program.gpu_work("step", "model", 70 * MS);
        program.now += if number % 2 == 1 { 900 * MS } else { 100 };
    });
    let explained = two_workers.saved().explain("job.json");
    assert_eq!(
        (codes(&explained), row_ms(&explained, &["waiting for requests"])),
        (vec!["gpu_idle"], 0)
    );
}

#[test]
fn threads_may_take_turns_at_the_steps_or_make_them_side_by_side() {
    let in_turn = repeated(40, |program, number| {
        program.tid = 1 + number as u32 % 4;
        program.range("step", train);
    });
    assert_eq!(step_of(&in_turn), json!(["step", "range", 40, 9 * MS]));
    let mut together = Program::new();
    for tid in 1..=4 {
        together.tid = tid;
        together.now = MS + u64::from(tid);
        (0..40).for_each(|_| together.range("step", train));
    }
    assert_eq!(step_of(&together), json!(["step", "range", 40, 9 * MS]));
    assert_eq!(together.saved().explain("job.json")["step"]["threads"], 4);
}

#[test]
fn every_command_takes_the_same_step() {
    let sandbox = repeated(30, |program, _| {
        program.range("step", |program| (0..2).for_each(|_| program.work("half", 4 * MS)))
    })
    .saved();
    for (flag, name, count) in [("", "step", 30), ("--step half", "half", 60)] {
        let step = &json_of(&sandbox, &format!("explain job.json {flag}"))["step"];
        assert_eq!((&step["name"], &step["count"]), (&json!(name), &json!(count)));
        assert_eq!(
            json_of(&sandbox, &format!("diff job.json job.json {flag}"))["step"]["new_ns"],
            step["period_ns"]
        );
        let status = &json_of(&sandbox, &format!("status job.json {flag}"))["processes"][0]["step"];
        assert_eq!((&status["name"], &status["count"]), (&step["name"], &step["count"]));
        assert!(
            sandbox
                .viewer(&format!("job.json {flag}"))
                .ok()
                .stdout
                .contains(&format!("ran {count} times"))
        );
    }
    sandbox.viewer("explain job.json --step nothing").refuses("no finished range matches nothing");
}
