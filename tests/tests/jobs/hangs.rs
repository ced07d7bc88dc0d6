//! Jobs that hang, and jobs that only seem to. `status`, `ranks` and `explain` must agree on each.

use super::sampled::Script;
use super::{assert_adds_up, assert_explains, codes, json_of, ns, row_ms, rows};
use nvtx_protocol::record::Setting;
use nvtx_protocol::sampling::State;
use nvtx_tests::{Run, Sandbox};
use serde_json::{Value, json};

const SIZE: u32 = 4;
const STEPS: u64 = 20;
/// When every rank is killed, unless a test says otherwise.
const LIMIT_MS: u64 = 5000;
const SIGKILL: i32 = 9;
const SIGTERM: i32 = 15;

const SWEEP: &str = "main sweep";
const HALO: &str = "main exchange libmpi:MPI_Sendrecv";
const STRAY_RECEIVE: &str = "main exchange libmpi:MPI_Recv";
const ALL_REDUCE: &str = "main residual libmpi:MPI_Allreduce";
const BARRIER: &str = "main finish libmpi:MPI_Barrier";

/// The library's calls spin, so the thread runs in them too.
fn run(script: &mut Script, range: &'static str, ms: u64, stack: &str) {
    script.range(range, |script| script.spend(ms, State::Running, stack));
}

fn steps(script: &mut Script, count: u64) {
    for _ in 0..count {
        script.range("step", |script| {
            run(script, "sweep", 20, SWEEP);
            run(script, "halo", 3, HALO);
            run(script, "allreduce", 2, ALL_REDUCE);
        });
    }
}

fn stay(script: &mut Script, state: State, stack: &str) {
    script.spend(LIMIT_MS - script.now_ms(), state, stack);
}

/// Begins one more step, and stays in that range of it.
fn stay_in_step(script: &mut Script, range: &'static str, stack: &str) {
    script.enter("step");
    let parts = [("sweep", 20, SWEEP), ("halo", 3, HALO)];
    for (name, ms, stack) in parts.into_iter().take_while(|(name, ..)| *name != range) {
        run(script, name, ms, stack);
    }
    script.enter(range);
    stay(script, State::Running, stack);
}

fn job(size: u32, course: impl Fn(&mut Script, u32)) -> Sandbox {
    let sandbox = Sandbox::default();
    std::fs::create_dir(sandbox.path("job")).unwrap();
    for rank in 0..size {
        let mut script = Script::default();
        script.rank = Some((rank, size)).filter(|_| size > 1);
        script.signal = Some(SIGTERM);
        course(&mut script, rank);
        script.save(&sandbox, &format!("job/{rank}.msgpack"));
    }
    sandbox
}

/// A job whose ranks all make their steps, and then end as they are told.
fn after_steps(end: impl Fn(&mut Script, u32)) -> Sandbox {
    job(SIZE, |script, rank| {
        steps(script, STEPS);
        end(script, rank);
    })
}

/// Checks that all three commands give these reasons, from traces and from summaries, and returns
/// what `status` prints.
#[track_caller]
fn assert_agree(sandbox: &Sandbox, reasons: Value, hangs: bool) -> String {
    let status = json_of(sandbox, "status job");
    assert_eq!(status["reasons"], reasons, "{status:#}");
    assert_eq!(status["all_held"], hangs && reasons == json!([]), "{status:#}");
    let briefly = |all: &Value| {
        Vec::from_iter(rows(all).iter().map(|one| json!([one["rank"], one["reason"]])))
    };
    sandbox.viewer("reduce job -o summaries.jsonl").ok();
    for input in ["job", "summaries.jsonl"] {
        let ranks = json_of(sandbox, &format!("ranks {input}"));
        assert_eq!(briefly(&ranks["stopped"]), briefly(&reasons), "{input}");
        let explained = sandbox.explain(input);
        assert_adds_up(&explained);
        let place = codes(&explained).iter().position(|code| *code == "hang");
        assert_eq!(place, hangs.then_some(0), "{input}: {explained:#}");
        if hangs {
            assert_eq!(explained["findings"][0]["rank"], reasons[0]["rank"], "{input}");
        }
    }
    sandbox.viewer("status job").ok().stdout
}

#[track_caller]
fn assert_says(printed: &str, words: &str) {
    assert!(printed.contains(words), "{printed}");
}

/// Rank 1 receives what nobody sends. Its neighbours wait for it, and rank 3 for them.
fn stray_receive(script: &mut Script, rank: u32) {
    match rank {
        1 => stay_in_step(script, "halo", STRAY_RECEIVE),
        3 => stay_in_step(script, "allreduce", ALL_REDUCE),
        _ => stay_in_step(script, "halo", HALO),
    }
}

#[test]
fn stacks_tell_apart_the_ranks_in_one_range() {
    let sandbox = after_steps(stray_receive);
    let printed = assert_agree(&sandbox, json!([{"rank": 1, "reason": "behind"}]), true);
    assert_says(&printed, "in MPI_Recv from exchange");
    let explained = assert_explains(&sandbox, "job", "hang");
    let cost_ms = ns(&explained["findings"][0]["cost_ns"]) / 1_000_000;
    assert_eq!((cost_ms, row_ms(&explained, &["hung"])), (4476, 4477));
}

#[test]
fn without_stacks_no_rank_that_may_only_wait_is_named() {
    let sandbox = after_steps(|script, rank| {
        script.is_unsampled = true;
        stray_receive(script, rank);
    });
    assert_says(&assert_agree(&sandbox, json!([]), true), "Record with --sample");
}

#[test]
fn a_deadlock_of_all_is_still_told_after_the_kill() {
    let sandbox = after_steps(|script, _| stay_in_step(script, "halo", STRAY_RECEIVE));
    let printed = assert_agree(&sandbox, json!([]), true);
    assert_says(&printed, "No rank got on, and all were in the same place.");
    assert_says(&printed, "\n    MPI_Recv (");
}

#[test]
fn a_rank_that_never_leaves_its_work_is_named_with_or_without_stacks() {
    for is_unsampled in [false, true] {
        let sandbox = after_steps(|script, rank| {
            script.is_unsampled = is_unsampled;
            match rank {
                2 => stay_in_step(script, "sweep", SWEEP),
                _ => stay_in_step(script, "halo", HALO),
            }
        });
        assert_agree(&sandbox, json!([{"rank": 2, "reason": "behind"}]), true);
    }
}

#[test]
fn a_rank_with_fewer_steps_is_named_and_not_those_that_go_on() {
    let sandbox = after_steps(|script, rank| {
        script.is_unsampled = true;
        if rank == 1 {
            script.enter("barrier");
            stay(script, State::Running, BARRIER);
        } else {
            stay_in_step(script, "allreduce", ALL_REDUCE);
        }
    });
    let reason = json!({"rank": 1, "reason": "uneven", "count": STEPS, "usual": STEPS + 1});
    assert_says(&assert_agree(&sandbox, json!([reason]), true), "left the loop after 20 steps");
}

#[test]
fn a_rank_in_one_more_barrier_is_named() {
    let sandbox = after_steps(|script, rank| {
        script.is_unsampled = true;
        run(script, "barrier", 2, BARRIER);
        if rank == 0 {
            script.enter("barrier");
        }
        stay(script, State::Sleep, "main");
    });
    let reason = json!({"rank": 0, "reason": "extra", "range": "barrier", "count": 2, "usual": 1});
    let printed = assert_agree(&sandbox, json!([reason]), true);
    assert_says(&printed, "barrier twice, and the others once");
}

#[test]
fn a_rank_that_died_before_the_silence_stays_the_suspect() {
    let sandbox = after_steps(|script, rank| {
        if rank == 3 {
            script.enter("step");
            script.enter("sweep");
            script.spend(5, State::Running, SWEEP);
            script.signal = Some(SIGKILL);
        } else {
            stay_in_step(script, "halo", HALO);
        }
    });
    let printed = assert_agree(&sandbox, json!([{"rank": 3, "reason": "dead"}]), true);
    assert_says(&printed, "died of SIGKILL, in step > sweep");
}

#[test]
fn a_job_that_is_killed_at_work_does_not_hang() {
    let in_a_step = after_steps(|script, _| {
        script.enter("step");
        script.enter("sweep");
        script.spend(15, State::Running, SWEEP);
    });
    assert_agree(&in_a_step, json!([]), false);

    // An idle worker that is terminated counts as exited.
    let one_between_steps = after_steps(|script, rank| {
        if rank == 0 {
            script.signal = None;
        } else {
            script.enter("step");
            script.spend(5, State::Running, SWEEP);
        }
    });
    assert_agree(&one_between_steps, json!([]), false);

    let in_its_last_phase = after_steps(|script, rank| {
        if rank == 0 {
            script.enter("save");
            stay(script, State::Running, "main save");
        } else {
            script.signal = None;
        }
    });
    assert_agree(&in_its_last_phase, json!([]), false);
}

#[test]
fn a_crash_in_the_last_phase_is_named_though_nobody_waited() {
    let sandbox = after_steps(|script, rank| {
        script.signal = None;
        if rank == 0 {
            script.enter("save");
            stay(script, State::Running, "main save");
            script.signal = Some(SIGKILL);
        }
    });
    assert_agree(&sandbox, json!([{"rank": 0, "reason": "dead"}]), false);
}

#[test]
fn silence_after_the_recordings_window_is_no_hang() {
    let outside_ranges = |filters: &[Setting]| {
        after_steps(|script, _| {
            script.filters = filters.to_vec();
            stay(script, State::Running, HALO);
        })
    };
    assert_agree(&outside_ranges(&[]), json!([]), true);
    let window = Setting { key: "duration".into(), value: "0.5s".into() };
    assert_agree(&outside_ranges(&[window]), json!([]), false);
}

#[test]
fn a_long_wait_that_ends_well_is_no_hang() {
    let sandbox = after_steps(|script, rank| {
        script.signal = None;
        if rank == 0 {
            run(script, "save", 4000, "main save");
        }
        run(script, "barrier", if rank == 0 { 2 } else { 4002 }, BARRIER);
    });
    assert_agree(&sandbox, json!([]), false);
}

#[test]
fn a_lone_program_hangs_on_a_lock_but_not_while_it_waits_for_requests() {
    let locked = job(1, |script, _| {
        steps(script, STEPS);
        script.enter("step");
        script.enter("sweep");
        stay(script, State::Lock, "main sweep refill");
    });
    let explained = assert_explains(&locked, "job", "lone_hang");
    assert_eq!(explained["findings"][0]["function"], "refill");
    // The hang lies after this window.
    assert!(!codes(&locked.explain("job --to 400ms")).contains(&"hang"));

    let server = job(1, |script, _| {
        steps(script, STEPS);
        stay(script, State::Io, "main asyncio:_run_once selectors:select");
    });
    assert!(!codes(&server.explain("job")).contains(&"hang"));
}

#[test]
fn a_step_that_is_still_open_does_not_make_its_longest_part_the_step() {
    let stuck = job(1, |script, _| {
        for _ in 0..9 {
            script.range("step", |script| {
                run(script, "load", 20, "main load");
                run(script, "sum", 1, "main sum");
            });
        }
        script.enter("step");
        run(script, "load", 20, "main load");
        script.enter("sum");
        stay(script, State::Lock, "main sum");
    });
    assert_eq!(json_of(&stuck, "status job")["processes"][0]["step"]["name"], "step");
    assert_eq!(stuck.explain("job")["step"]["name"], "step");
}
