//! Real PyTorch on the CPU, and how the library tells steps from its calls.

// The library's own crate cannot hold a test's harness.
#[allow(dead_code)]
#[path = "../../injection/src/python/torch/steps.rs"]
mod steps;

use nvtx_tests::guest::Host;
use nvtx_tests::torch::{check_loop, check_profile, script, torch_python};
use nvtx_tests::{Run, Sandbox};
use steps::{Circumstances, NAMES, Range, Steps, Write};

/// `d`ata, `f` and `g` for two models, `n` for the first without gradients, `b`ackward, `o` and `p`
/// for two optimizers, `c` for one whose closure runs `fb`, and `.` for the end of an epoch.
fn ranges(calls: &str, optimizers: u32) -> String {
    let (mut steps, mut text, mut open) = (Steps::default(), String::new(), Vec::new());
    let write: Write = &mut |range| match range {
        Some(range) => {
            open.push(range);
            text.push(if range == Range::Step {
                '['
            } else {
                NAMES[range as usize].as_bytes()[0].into()
            });
        }
        None => {
            text.extend(matches!(open.pop().unwrap(), Range::Step | Range::EvalStep).then_some(']'))
        }
    };
    fn call(steps: &mut Steps, letter: char, optimizers: u32, write: Write) {
        let phase = match letter {
            '.' => return steps.end_epoch(false, write),
            'd' | 'D' => Range::Data,
            'f' | 'g' | 'n' => Range::Forward,
            'b' => Range::Backward,
            _ => Range::Optimizer,
        };
        let now = Circumstances {
            subject: letter as usize,
            optimizers,
            has_gradients: !"nD".contains(letter),
            is_main_thread: true,
            has_closure: letter == 'c',
        };
        assert!(steps.enter(phase, now, write));
        "fb".chars()
            .filter(|_| letter == 'c')
            .for_each(|inner| call(steps, inner, optimizers, write));
        steps.leave(phase, optimizers, write);
    }
    calls.chars().for_each(|letter| call(&mut steps, letter, optimizers, write));
    text
}

#[test]
fn each_kind_of_loop_gets_its_steps() {
    for (calls, optimizers, expected) in [
        ("dfbodfbo.", 1, "[dfbo][dfbo]"),
        ("dfbdfbodfbdfbo", 1, "[dfbdfbo][dfbdfbo]"),
        ("dfbogbpdfbogbp", 2, "[dfbofbo][dfbofbo]"),
        ("fbopfbop", 2, "[fboo][fboo]"),
        ("dfbodfbo.", 2, "[dfbo][dfbo]"),
        ("fbofbofbofbo", 2, "[fbofbo][fbo][fbo]"),
        ("ddfbo.fbod.dd.dfbo", 1, "[ddfbo][fbo][d][dd][dfbo]"),
        ("dcdc", 1, "[dfbo][dfbo]"),
        ("dfdfbodnnfbo", 1, "[dfdfbo][dfffbo]"),
        ("dfboDnDn.dfbo", 1, "[dfbo]edf]edf][dfbo]"),
        ("dfdf.", 0, "[df][df]"),
        ("fgfgfg", 0, "[ff][ff][ff]"),
        ("fbfb", 0, "[fb][fb"),
    ] {
        assert_eq!(ranges(calls, optimizers), expected, "{calls}");
    }
}

#[track_caller]
fn assert_has_ranges(sandbox: &Sandbox, beginnings: &[&str]) {
    let events = sandbox.export();
    for beginning in beginnings {
        assert!(events.names().iter().any(|name| name.starts_with(beginning)), "{beginning}");
    }
}

#[test]
fn eager_loops_get_their_steps_and_compute_the_same() {
    let plain = check_loop("plain", "torch", [12; 5]);
    assert_has_ranges(&plain, &["eval step", "checkpoint", "loss"]);
    check_loop("accumulate", "torch", [4, 12, 12, 12, 4]);
    check_loop("gan", "torch", [6, 6, 12, 12, 12]);
    check_loop("infer", "torch", [12, 0, 12, 0, 0]);
    check_loop("scaled", "torch", [12, 0, 12, 12, 8]);
}

#[test]
fn loaders_get_their_ranges_and_give_the_same() {
    for scene in ["fork", "spawn"] {
        let events = check_loop(scene, "torch", [12; 5]).export();
        let batches = events.named("make batch");
        let main = events.named("step")[0].pid;
        assert_eq!(batches.len(), 12, "{scene}");
        assert!(batches.iter().all(|batch| batch.pid != main), "{scene}");
    }
    let sampled = check_loop("sampled", "torch", [12; 5]).stats();
    assert!(sampled.row("data")["min_ns"].as_u64() >= Some(19_000_000));
}

#[test]
fn compiled_loops_get_their_steps_and_compute_the_same() {
    assert_has_ranges(&check_loop("compiled", "torch,__main__:scale", [36; 5]), &["compile"]);
    let whole_step = check_loop("compiled_step", "torch", [12, 0, 12, 12, 12]);
    assert!(whole_step.export().named("eval step").is_empty());
    let communicating = check_loop("communicating", "torch", [1, 0, 1, 0, 0]);
    assert_has_ranges(&communicating, &["all_reduce", "wait_tensor", "wait"]);
}

#[test]
fn exceptions_signals_pickling_and_the_profiler_work_as_without_annotation() {
    check_loop("failing", "torch", [7, 6, 13, 6, 6]);
    check_loop("timed_out", "torch", [0; 5]);
    assert_eq!(check_loop("pickled", "torch", [0; 5]).stats().count("checkpoint"), 1);
    let profiled = check_loop("profiled", "torch-modules", [13, 12, 13, 12, 12]);
    assert_has_ranges(&profiled, &["ReLU"]);
}

#[test]
fn each_collective_that_pytorch_exports_gets_a_range() {
    let sandbox = Sandbox::default();
    let called = sandbox.record_torch("--annotate torch").arg(script("collectives.py")).ok().stdout;
    let events = sandbox.export_of("trace.msgpack --domain torch");
    assert!(called.lines().count() > 30, "{called}");
    assert_eq!(events.names(), called.lines().collect::<Vec<_>>());
}

#[test]
fn guests_do_the_same_with_and_without_perf_events() {
    let loops = script("loops.py");
    for scene in ["plain", "fork", "sampled", "timed_out", "scaled", "pickled"] {
        let host = Host::new(torch_python(), &[loops.to_str().unwrap(), scene]);
        assert!(host.check().status.success(), "{scene}");
    }
}

#[test]
fn the_file_of_pytorchs_profiler_is_read() {
    let sandbox = check_profile("pytorch", "p.json");
    let pairs = sandbox.viewer("stats p.json -r backward --format csv").ok().stdout;
    assert!(pairs.contains("aten::addmm,AddmmBackward0,8,"), "{pairs}");
}

/// The tests that run alone. The harness goes by name, so here they follow each other.
mod timed {
    use nvtx_analysis::job::roles::{Evidence, Role, role_of};
    use nvtx_tests::torch::{TORCHRUN, script, torch_python};
    use nvtx_tests::{Run, Running, Sandbox, alone};
    use serde_json::{Value, json};
    use std::collections::BTreeMap;

    #[test]
    fn stacks_reach_their_roots_and_a_slow_getitem_is_on_top() {
        let _alone = alone();
        let sandbox = Sandbox::default();
        sandbox.record_torch("--sample").arg(script("slow_loader.py")).ok();
        for words in ["", "--state running"] {
            let all = sandbox.stacks(words).0;
            let [total, unseen, cut] =
                ["total_ns", "unseen_ns", "truncated_ns"].map(|field| all[field].as_f64().unwrap());
            let shares = format!(
                "stacks {words}: {:.2}% not seen, {:.2}% truncated",
                100.0 * unseen / total,
                100.0 * cut / total
            );
            println!("{shares}");
            assert!(cut < 0.01 * (total - unseen) && unseen < 0.02 * total, "{shares}");
        }
        let mut in_worker = BTreeMap::<_, u64>::new();
        // The worker also waits, where the model is slower than it is.
        let folded = sandbox.folded("--state running");
        for line in folded.lines().filter(|line| line.contains(";_worker_loop;")) {
            let (stack, ns) = line.rsplit_once(' ').unwrap();
            let innermost = stack.rsplit(';').next().unwrap();
            *in_worker.entry(innermost).or_default() += ns.parse::<u64>().unwrap();
        }
        let (hottest, _) = in_worker.iter().max_by_key(|(_, ns)| **ns).unwrap();
        assert!(hottest.ends_with("__getitem__"), "{in_worker:?}");
    }

    /// Of rank 0's time in each scene of `blocking.py`, the 400 ms for which rank 1 is late.
    #[test]
    fn each_wait_for_another_rank_is_communication() {
        const LEAST_NS: u64 = 250_000_000;
        let _alone = alone();
        let sandbox = Sandbox::default();
        let launcher = TORCHRUN.replace("node 4", "node 2");
        let mut unrecorded = sandbox.untraced(torch_python());
        unrecorded.env("GLOO_SOCKET_IFNAME", "lo");
        let [alone, ours] = [unrecorded, sandbox.record_torch("--annotate torch,blocking:scene_*")]
            .map(|mut command| command.args(launcher.split(' ')).arg(script("blocking.py")).ok());
        assert!(ours.stdout == alone.stdout && ours.stdout.ends_with("lost\n"), "{ours:#?}");
        assert!(!ours.stderr.contains("not understood"), "{ours:#?}");

        let mut events = sandbox.export().0;
        events.retain(|event| event.rank == Some(0));
        let role = Some((Role::Communication, Evidence::Recorded));
        let waits = events
            .iter()
            .filter(|one| role_of(&Default::default(), &one.name, &one.domain) == role);
        let scenes = Vec::from_iter(events.iter().filter(|one| one.name.contains(".scene_")));
        assert_eq!(scenes.len(), 13);
        for (index, scene) in scenes.into_iter().enumerate() {
            let span = scene.start_ns..scene.start_ns + scene.duration_ns();
            let inside = waits.clone().filter(|wait| span.contains(&wait.start_ns));
            let longest = inside.map(|wait| wait.duration_ns()).max();
            assert!(longest > Some(LEAST_NS), "scene {index}, {}: {longest:?}", scene.name);
        }
        let mut passes =
            events.iter().filter(|one| ["backward", "all_reduce gradients"].contains(&&*one.name));
        assert!(passes.all(|one| !one.unfinished));
    }

    #[test]
    fn an_unchanged_script_is_diagnosed() {
        let _alone = alone();
        for (cause, launcher, range) in [
            ("data_loading", "", "data"),
            ("recompilation", "", "compile"),
            ("straggler", TORCHRUN, "data"),
        ] {
            let sandbox = Sandbox::default();
            let mut command = sandbox.record_torch("--all");
            command.args(launcher.split_whitespace());
            command.arg(script("gallery.py")).args([cause, "planted"]).ok();
            let explained = sandbox.explain("trace.msgpack");
            let first = &explained["findings"][0];
            assert!(
                first["code"] == cause
                    && first["range"] == range
                    && explained["step"]["count"] == 40,
                "{explained:#}"
            );
            assert!(
                cause != "straggler"
                    || first["rank"] == 2 && first["function"] == "Samples.__getitem__",
                "{explained:#}"
            );
        }
    }

    #[test]
    fn status_names_the_gloo_rank_at_fault_and_nobody_in_a_healthy_job() {
        let _alone = alone();
        for (fault, said) in [
            ("sleep", "Samples.__getitem__"),
            ("stop", "stopped by a signal, in step > data"),
            ("kill", "died of SIGKILL, in step > data"),
            ("skip", "all_reduce 14 times"),
            ("none", ""),
        ] {
            let sandbox = Sandbox::default();
            let mut command = sandbox.record_torch("--annotate torch");
            command.args(TORCHRUN.split(' ')).arg(script("stuck.py")).arg(fault);
            let _running = Running::start(&mut command);
            let has_suspect = |status: &Value| status["suspects"][0].is_number();
            let status = sandbox.status_when(|status| {
                has_suspect(status)
                    || fault == "none" && status["processes"][0]["step"]["count"].as_u64() > Some(5)
            });
            let printed = sandbox.viewer("status trace.msgpack").ok().stdout;
            println!("{printed}");
            match fault {
                "none" => assert!(
                    !has_suspect(&status)
                        && (0..100).all(|_| !has_suspect(&sandbox.status("trace.msgpack")))
                ),
                _ => assert!(status["suspects"] == json!([2]) && printed.contains(said)),
            }
        }
    }
}
