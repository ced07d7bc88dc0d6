//! Who is blamed in a job of several ranks, and at what cost.

use super::written::{MS, repeated, save_ranks};
use super::{assert_explains, codes, json_of, ns, rows};
use nvtx_tests::{Run, Sandbox};
use serde_json::json;

/// Four ranks work in `name` for as long as `work` says of a rank and a step, and then meet in `meeting`.
fn job(steps: u64, [name, meeting]: [&str; 2], work: impl Fn(u64, u64) -> u64) -> Sandbox {
    let rank = |rank| {
        repeated(steps, |program, step| {
            let longest = (0..4).map(|other| work(other, step)).max().unwrap();
            program.range("step", |program| {
                program.work(name, work(rank, step));
                program.work(meeting, longest - work(rank, step) + 500);
            });
        })
    };
    let sandbox = Sandbox::default();
    save_ranks(&sandbox, "ranks", &Vec::from_iter((0..4).map(rank)));
    sandbox
}

fn rank_2_is_slow(rank: u64, _: u64) -> u64 {
    if rank == 2 { 30 * MS } else { 10 * MS }
}

#[test]
fn no_name_hides_a_straggler_in_traces_or_in_summaries() {
    let explained = assert_explains(
        &job(30, ["attention", "all_reduce"], rank_2_is_slow),
        "ranks",
        "straggler",
    );
    assert_eq!(
        (&explained["run"]["rank"], ns(&explained["findings"][0]["cost_ns"])),
        (&json!(2), 580_000_000)
    );
    for names in [
        ["unpack_recv_buffer", "x"],
        ["broadcast_mul", "barrier"],
        ["prepare allreduce", "compute"],
    ] {
        let sandbox = job(30, names, rank_2_is_slow);
        assert_eq!(json_of(&sandbox, "ranks ranks")["stragglers"], json!([2]), "{names:?}");
        sandbox.viewer("reduce ranks -o summaries.jsonl").ok();
        for input in ["ranks", "summaries.jsonl"] {
            let explained = sandbox.explain(input);
            assert_eq!(codes(&explained), ["straggler"], "{names:?}");
            assert_eq!(
                (&explained["findings"][0]["range"], &explained["run"]["rank"]),
                (&json!(names[0]), &json!(2))
            );
        }
    }
}

#[test]
fn each_late_rank_gets_its_own_cause() {
    let rank = |rank: u64| {
        repeated(30, |program, _| {
            program.range("step", |program| {
                program.work("pack", if rank == 1 { 30 * MS } else { 10 * MS });
                program.work("solve", if rank == 2 { 25 * MS } else { 10 * MS });
                program.work("meet", [21, 1, 6, 21, 21][rank as usize] * MS);
            })
        })
    };
    let sandbox = Sandbox::default();
    save_ranks(&sandbox, "ranks", &Vec::from_iter((0..5).map(rank)));
    let message = sandbox.explain("ranks")["findings"][0]["message"].to_string();
    assert!(message.contains("Rank 1 is late, in pack. Rank 2 is late, in solve."), "{message}");
}

#[test]
fn the_user_can_say_where_ranks_wait() {
    let sandbox = job(30, ["a", "b"], rank_2_is_slow);
    assert_eq!(json_of(&sandbox, "ranks ranks --wait a")["waiting_ranges"], json!(["a"]));
    assert_eq!(sandbox.explain("ranks --wait b")["findings"][0]["rank"], 2);
    assert_ne!(sandbox.explain("ranks --wait a")["findings"][0]["rank"], 2);
}

#[test]
fn one_stall_counts_once_wherever_it_falls() {
    for stalled in [7, 60, 61, 333] {
        let sandbox = job(400, ["compute", "exchange"], |rank, step| {
            if (rank, step) == (1, stalled) { 10_007 * MS } else { 7 * MS }
        });
        let report = json_of(&sandbox, "ranks ranks");
        assert_eq!(
            (&report["stragglers"], &report["cost_ns"]),
            (&json!([1]), &json!(1e10)),
            "{stalled}"
        );
        let explained = sandbox.explain("ranks");
        assert_eq!(
            (codes(&explained), ns(&explained["findings"][0]["cost_ns"])),
            (vec!["straggler"], 10_000_000_000)
        );
    }
}

#[test]
fn a_delay_that_recurs_is_seen_though_other_ranks_have_small_ones() {
    let sandbox = job(50, ["sweep", "residual"], |rank, step| match (rank, step % 10) {
        (0, 9) => 160 * MS,
        (1.., 3) if step / 10 % 3 + 1 == rank => 22 * MS,
        _ => 10 * MS,
    });
    assert_eq!(json_of(&sandbox, "ranks ranks")["stragglers"], json!([0]));
}

#[test]
fn work_that_ends_with_a_collective_is_still_work() {
    let rank = |rank: u64| {
        repeated(30, |program, _| {
            program.range("step", |program| {
                program.range("gradients", |program| {
                    program.now += [2, 50][rank as usize] * MS;
                    // Rank 0 leaves the collective just before rank 1.
                    program.work("MPI_Allreduce", [49 * MS, MS + 100][rank as usize]);
                    program.now += 50;
                });
                program.work("update", [MS + 100, MS][rank as usize]);
            })
        })
    };
    let sandbox = Sandbox::default();
    save_ranks(&sandbox, "ranks", &[0, 1].map(rank));
    let report = json_of(&sandbox, "ranks ranks");
    assert_eq!(report["stragglers"], json!([1]));
    assert!(!rows(&report["waiting_ranges"]).contains(&json!("gradients")), "{report:#}");
}

#[test]
fn a_parameter_server_is_no_pipeline() {
    let server: &[(&str, u64)] = &[("MPI_Recv", 25), ("apply", 8), ("MPI_Send", 1)];
    let worker: &[(&str, u64)] = &[("gradient", 24), ("MPI_Send", 1), ("MPI_Recv", 9)];
    let rank = |parts: &[(&str, u64)]| {
        repeated(30, |program, _| {
            program.range("step", |program| {
                parts.iter().for_each(|(name, ms)| program.work(name, ms * MS))
            })
        })
    };
    let sandbox = Sandbox::default();
    save_ranks(&sandbox, "ranks", &[server, worker, worker, worker].map(rank));
    let explained = sandbox.explain("ranks");
    assert!(!codes(&explained).contains(&"pipeline_bubble"), "{explained:#}");
}

#[test]
fn the_last_stage_is_not_blamed_for_waiting_for_its_first_input() {
    const STAGES: u64 = 4;
    const MICROBATCHES: u64 = 4;
    const WORK: u64 = 5 * MS;
    let stage = |stage: u64| {
        repeated(30, |program, step| {
            program.range("step", |program| {
                // Real stages wake a little sooner or later each time.
                let waking = 20 + (step * 7 + stage * 13) % 10 * 40;
                let end = program.now + (STAGES + MICROBATCHES) * WORK;
                for batch in 0..MICROBATCHES {
                    if stage > 0 {
                        program.work(
                            "recv_activations",
                            if batch == 0 { stage * WORK + waking } else { 20 },
                        );
                    }
                    program.work("forward", WORK);
                }
                program.work("MPI_Barrier", end - program.now);
            })
        })
    };
    let sandbox = Sandbox::default();
    save_ranks(&sandbox, "ranks", &Vec::from_iter((0..STAGES).map(stage)));
    assert_eq!(json_of(&sandbox, "ranks ranks")["stragglers"], json!([]));
}
