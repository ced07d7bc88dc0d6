//! The critical path and `whatif`. A prediction is compared with the same program, written with the change.

use super::written::{MS, Program, repeated, save_ranks};
use super::{assert_explains, codes, json_of, ns, rows};
use nvtx_tests::{Run, Sandbox};
use serde_json::{Value, json};

const STEPS: u64 = 60;
const ALL_REDUCE: &str = "ncclDevKernel_AllReduce_Sum_f32_RING_LL";

fn steps(mut body: impl FnMut(&mut Program)) -> Program {
    repeated(STEPS, |program, _| program.range("step", &mut body))
}

fn step_ms(answer: &Value, field: &str) -> f64 {
    ns(&answer[field]) as f64 / ns(&answer["steps"]) as f64 / 1e6
}

/// Returns the limit after the change.
#[track_caller]
fn assert_predicts(before: &Program, change: &str, after: &Program) -> Value {
    let answer = json_of(&before.saved(), &format!("whatif job.json {change}"));
    let measured_ms = step_ms(&json_of(&after.saved(), "whatif job.json"), "recorded_ns");
    let predicted_ms = step_ms(&answer, "predicted_ns");
    assert!(
        (predicted_ms / measured_ms - 1.0).abs() < 0.02,
        "{change}: {predicted_ms} for {measured_ms}"
    );
    assert_eq!(answer["replayed_ns"], answer["recorded_ns"]);
    answer["limit"].clone()
}

/// The host prepares, launches, logs while the GPU works, and waits for the result.
fn lockstep([prepare, kernel, log]: [u64; 3]) -> Program {
    steps(|program| {
        program.work("prepare", prepare);
        program.launch("gemm", kernel);
        program.work("log", log);
        program.range("fetch", Program::synchronize);
    })
}

#[test]
fn a_change_gains_only_until_something_else_limits_the_step() {
    let before = lockstep([4 * MS, 12 * MS, 6 * MS]);
    let cases = [
        ("--faster prepare=2", [2 * MS, 12 * MS, 6 * MS], "compute"),
        ("--faster log=inf", [4 * MS, 12 * MS, 0], "compute"),
        ("--faster fetch=inf", [4 * MS, 12 * MS, 6 * MS], "compute"),
        ("--faster log=0.25", [4 * MS, 12 * MS, 24 * MS], "host"),
        ("--faster-gpu matmul=1.5", [4 * MS, 8 * MS, 6 * MS], "compute"),
        ("--faster-gpu ge*=4", [4 * MS, 3 * MS, 6 * MS], "host"),
        ("--faster-gpu gemm=4 --faster log=3 --faster prepare=4", [MS, 3 * MS, 2 * MS], "compute"),
    ];
    for (change, lengths, limit) in cases {
        assert_eq!(assert_predicts(&before, change, &lockstep(lengths)), limit, "{change}");
    }
}

#[test]
fn the_path_leaves_out_work_that_nothing_waits_for() {
    let sandbox = lockstep([4 * MS, 12 * MS, 6 * MS]).saved();
    let explained = sandbox.explain("job.json");
    let large = rows(&explained["path"]).iter().filter(|row| row["share"].as_f64() > Some(0.01));
    let large = large.map(|row| {
        json!([row["kind"], row["name"], (100.0 * row["share"].as_f64().unwrap()).round()])
    });
    assert_eq!(
        Vec::from_iter(large),
        [json!(["compute", "gemm", 75.0]), json!(["host", "prepare", 25.0])]
    );
    let printed = sandbox.viewer("whatif job.json --faster-gpu matmul=4").ok().stdout;
    let snapshot = nvtx_tests::root().join("tests/tests/jobs/snapshots/whatif.txt");
    expect_test::expect_file![snapshot].assert_eq(&printed);
}

#[test]
fn a_host_that_runs_ahead_matters_only_once_the_gpu_catches_up() {
    let queued = |host, kernel| {
        let mut program = steps(|program| {
            program.work("prepare", host);
            program.launch("gemm", kernel);
        });
        program.synchronize();
        program
    };
    let before = queued(5 * MS, 8 * MS);
    assert_eq!(assert_predicts(&before, "--faster prepare=5", &queued(MS, 8 * MS)), "compute");
    assert_eq!(assert_predicts(&before, "--faster-gpu *=4", &queued(5 * MS, 2 * MS)), "host");
}

#[test]
fn communication_counts_only_where_computing_does_not_hide_it() {
    let overlapped = |[backward, transfer]: [u64; 2]| {
        steps(|program| {
            program.launch("forward_gemm", 3 * MS);
            program.stream = 1;
            program.join_streams();
            program.launch(ALL_REDUCE, transfer);
            program.stream = 0;
            program.launch("backward_gemm", backward);
            program.join_streams();
            program.launch("adam", MS);
            program.synchronize();
        })
    };
    let before = overlapped([6 * MS, 10 * MS]);
    assert_eq!(
        assert_predicts(&before, "--faster-gpu backward*=2", &overlapped([3 * MS, 10 * MS])),
        "communication"
    );
    assert_eq!(
        assert_predicts(&before, "--faster-gpu communication=5", &overlapped([6 * MS, 2 * MS])),
        "compute"
    );
    let finding = &before.saved().explain("job.json")["findings"][0];
    let cost_ms = (ns(&finding["cost_ns"]) / STEPS + 500_000) / 1_000_000;
    assert_eq!((&finding["code"], cost_ms), (&json!("exposed_communication"), 4));
}

#[test]
fn a_faster_model_catches_up_with_a_worker_that_was_always_early() {
    const PREFETCHED: usize = 2;
    let loading = |batch: u64, model: u64| {
        let mut program = Program::new();
        let mut made = vec![program.now];
        let make = |program: &mut Program, made: &mut Vec<u64>| {
            let host_now = program.now;
            program.tid = 2;
            program.now = host_now.max(made[made.len() - 1]) + 1;
            program.work("make batch", batch);
            made.push(program.now);
            program.tid = 1;
            program.now = host_now;
        };
        (0..PREFETCHED).for_each(|_| make(&mut program, &mut made));
        for step in 0..STEPS as usize {
            program.range("ProfilerStep#1", |program| {
                let wait = made[step + 1].saturating_sub(program.now);
                program.work("enumerate(DataLoader)", wait + 50);
                if step + PREFETCHED < STEPS as usize {
                    make(program, &mut made);
                }
                program.work("model", model);
            });
        }
        program
    };
    for batch_ms in [10, 24] {
        let answer =
            json_of(&loading(batch_ms * MS, 25 * MS).saved(), "whatif job.json --faster model=5");
        assert!(
            (step_ms(&answer, "predicted_ns") / batch_ms as f64 - 1.0).abs() < 0.03,
            "{answer:#}"
        );
        assert_eq!(answer["path"][0]["name"], "make batch");
    }
}

#[test]
fn pinning_saves_only_what_pinned_copies_would() {
    let program = steps(|program| {
        program.upload("Pageable", 12 * MS);
        program.launch("gemm", 4 * MS);
        program.synchronize();
    });
    let explained = program.saved().explain("job.json");
    assert_eq!(codes(&explained), ["pageable_copies"]);
    let cost_ms = ns(&explained["findings"][0]["cost_ns"]) as f64 / STEPS as f64 / 1e6;
    assert!((cost_ms - 9.6).abs() < 0.01, "{cost_ms}");
}

#[test]
fn a_slow_gpu_is_blamed_with_its_kernel_and_the_wait_is_told_from_the_transfer() {
    let rank = |rank| {
        let kernel = if rank == 2 { 9 * MS } else { 4 * MS };
        steps(|program| {
            program.launch("gemm", kernel);
            program.launch(ALL_REDUCE, 10 * MS - kernel);
            program.synchronize();
        })
    };
    let sandbox = Sandbox::default();
    save_ranks(&sandbox, "ranks", &Vec::from_iter((0..4).map(rank)));
    let explained = assert_explains(&sandbox, "ranks", "slow_gpu");
    let finding = &explained["findings"][0];
    assert_eq!(
        [&finding["code"], &finding["rank"], &finding["range"]],
        [&json!("straggler"), &json!(2), &json!("gemm")]
    );
    let times =
        ["transfer_ns", "waiting_ns"].map(|field| ns(&explained["collectives"][0][field]) / STEPS);
    assert_eq!(times, [1_000_000, 3_750_000]);
    sandbox.viewer("reduce ranks -o summaries.jsonl").ok();
    assert_eq!(json_of(&sandbox, "ranks summaries.jsonl")["stragglers"], json!([2]));
    let balanced_ms = step_ms(&json_of(&sandbox, "whatif ranks --balance"), "predicted_ns");
    assert!((balanced_ms - 6.25).abs() < 0.02, "{balanced_ms}");
}

#[test]
fn ranks_that_never_wait_for_each_other_cost_nothing() {
    let rank =
        |rank| steps(|program| program.work("solve", if rank == 1 { 30 * MS } else { 10 * MS }));
    let sandbox = Sandbox::default();
    save_ranks(&sandbox, "ranks", &Vec::from_iter((0..4).map(rank)));
    assert_eq!(json_of(&sandbox, "ranks ranks")["cost_ns"].as_f64().unwrap_or(0.0), 0.0);
    assert_eq!(codes(&sandbox.explain("ranks")), [""; 0]);
}

#[test]
fn a_change_that_cannot_be_made_is_refused_with_its_cause() {
    let sandbox = lockstep([MS; 3]).saved();
    for (change, cause) in [
        ("--faster prepare", "lacks =N"),
        ("--faster prepare=twice", "no number"),
        ("--faster prepare=0", "at least"),
        ("--faster prepare=nan", "at least"),
        ("--faster gemm=2", "no range matches gemm"),
        ("--faster-gpu prepare=2", "no GPU operation matches prepare"),
    ] {
        let ran = sandbox.viewer(&format!("whatif job.json {change}")).run();
        assert!(
            ran.status.code() == Some(2) && ran.stderr.contains(cause),
            "{change}: {}",
            ran.stderr
        );
    }
}
