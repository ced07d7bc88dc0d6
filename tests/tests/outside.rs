//! PyTorch, DALI and Nsight Systems. `scripts/test-outside` runs these.

use nvtx_tests::{Build, Device, Puppet, Run, Sandbox, cache, program, python, root, viewer_path};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::process::Command;

fn framework(script: &str) -> Vec<OsString> {
    vec![cache("outside/bin/python").into(), root().join("tests/outside").join(script).into()]
}

fn nsys_program(sandbox: &Sandbox) -> Command {
    let program = std::env::var_os("NSYS").map_or_else(|| cache("nsys-program"), Into::into);
    sandbox.untraced(program.canonicalize().unwrap())
}

fn nsys(sandbox: &Sandbox) -> Command {
    let mut command = nsys_program(sandbox);
    command
        .args("profile -t nvtx -s none --cpuctxsw=none --export sqlite -f true -o nsys".split(' '));
    command
}

/// How often each (name, domain, style, depth) occurs.
type Counts = BTreeMap<(String, String, String, u32), u64>;

fn counts(rows: impl Iterator<Item = (String, String, String, u32)>) -> Counts {
    rows.fold(Counts::new(), |mut counts, row| {
        *counts.entry(row).or_default() += 1;
        counts
    })
}

fn nsys_counts(sandbox: &Sandbox) -> Counts {
    let printed = sandbox
        .untraced(python())
        .arg(root().join("tests/outside/nsys_ranges.py"))
        .arg("nsys.sqlite")
        .ok()
        .stdout;
    counts(printed.lines().map(|line| serde_json::from_str(line).unwrap()))
}

#[test]
fn our_ranges_agree_with_nsys() {
    let annotated = vec![python().into(), root().join("tests/python/annotated.py").into()];
    // Unchecked, since nsys does not track the depths that push and pop return.
    let core_calls = Build::new("core_calls.c").flags(&["-DUNCHECKED"]).finish();
    let programs = [
        vec![core_calls.into()],
        vec![program("../../examples/training.c").into()],
        annotated,
        framework("torch_model.py"),
    ];
    for words in &programs {
        let sandbox = Sandbox::default();
        sandbox.traced(&words[0]).args(&words[1..]).ok();
        nsys(&sandbox).args(words).ok();
        let ranges = sandbox.export().0.into_iter().filter(|event| event.kind == "range");
        let ours = counts(ranges.map(|range| (range.name, range.domain, range.style, range.depth)));
        println!("{words:?}: {} ranges", ours.values().sum::<u64>());
        assert!(!ours.is_empty());
        assert_eq!(ours, nsys_counts(&sandbox));
    }
}

#[test]
fn pytorch_operators_nest_under_their_steps() {
    let (sandbox, words) = (Sandbox::default(), framework("torch_model.py"));
    sandbox.traced(&words[0]).args(&words[1..]).ok();
    let tree = sandbox.stats_of("trace.msgpack --group -r tree");
    let mut paths: Vec<String> = Vec::new();
    for row in &tree.ranges {
        let operator = row["name"].as_str().unwrap().split(',').next().unwrap();
        let above = row["parent"].as_u64().map(|parent| format!("{} > ", paths[parent as usize]));
        paths.push(above.unwrap_or_default() + operator);
    }
    let count_at = |path: &str| {
        let rows = tree.ranges.iter().zip(&paths).filter(|(_, found)| *found == path);
        rows.map(|(row, _)| row["count"].as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!(
        ["iter #", "iter # > backward", "iter # > forward > aten::linear > aten::addmm"]
            .map(count_at),
        [5, 5, 10]
    );
    assert_eq!(tree.warning_counts(), []);
}

#[test]
fn the_files_of_real_profilers_are_read() {
    let sandbox = Sandbox::default();
    for (profiler, file) in [("pytorch", "p.json"), ("viztracer", "v.json"), ("jax", "j.json.gz")] {
        let words = framework("profiled.py");
        let ran = sandbox.untraced(&words[0]).args(&words[1..]).args([profiler, file]).ok();
        let stats = sandbox.stats_of(&format!("{file} --range work*"));
        assert_eq!(stats.ranges[0]["count"].to_string(), ran.stdout.trim(), "{profiler}");
        assert_eq!(stats.warning_counts(), [], "{profiler}");
    }
    let pairs = sandbox.viewer("stats p.json -r backward --format csv").ok().stdout;
    assert!(pairs.contains("aten::addmm,AddmmBackward0,8,"), "{pairs}");
    let mut check = sandbox.untraced(python());
    check.arg(root().join("tests/python/check_traces.py")).arg(viewer_path()).arg(".").ok();
}

#[test]
fn the_exports_of_nsys_have_their_ranks() {
    let sandbox = Sandbox::default();
    for rank in ["0", "1"] {
        let mut command = nsys(&sandbox);
        command.arg(Puppet::path()).env("RANK", rank).env("WORLD_SIZE", "2");
        Puppet::play(&mut command, "burst 5");
        std::fs::rename(sandbox.path("nsys.sqlite"), sandbox.path(format!("{rank}.sqlite")))
            .unwrap();
    }
    let job: serde_json::Value =
        sandbox.viewer("ranks . --format json").ok().stdout.parse().unwrap();
    assert_eq!([&job["ranks"][0]["rank"], &job["ranks"][1]["rank"]], [0, 1]);
}

#[test]
fn a_dali_pipeline_has_its_domain_and_named_threads() {
    let (sandbox, words) = (Sandbox::default(), framework("dali_pipeline.py"));
    sandbox.traced(&words[0]).args(&words[1..]).ok();
    let events = sandbox.export();
    let threads: BTreeSet<_> =
        events.0.iter().filter_map(|event| event.thread.as_deref()).collect();
    println!("{} ranges on {threads:?}", events.0.len());
    assert_eq!(threads, ["[DALI] Executor", "python"].into());
    assert!(events.named("[DALI][CPU op] Run Resize").len() >= 5);
    assert!(events.0.iter().all(|event| event.domain == "DALI" && !event.unfinished));
    assert_eq!(sandbox.stats().warning_counts(), []);

    nsys(&sandbox).args(&words).ok();
    let operators = |counts: Counts| {
        counts.into_iter().filter(|((name, ..), _)| name.contains("Resize")).collect::<Counts>()
    };
    let ours = operators(counts(
        events.0.into_iter().map(|range| (range.name, range.domain, range.style, range.depth)),
    ));
    assert!(!ours.is_empty());
    assert_eq!(ours, operators(nsys_counts(&sandbox)));
}

/// Prints the table in `docs/recording.md`.
#[test]
fn we_keep_what_each_ending_makes_nsys_lose() {
    for ending in
        ["exit 0", "_exit 0", "exec-shell true", "abort", "segfault", "raise 15", "raise 9"]
    {
        let kept = [1000, 100_000].map(|ranges| {
            let (sandbox, script) = (Sandbox::default(), format!("burst {ranges}; {ending}"));
            Puppet::play(&mut sandbox.traced(Puppet::path()), &script);
            assert_eq!(sandbox.stats().count("burst"), ranges);
            Puppet::play(nsys(&sandbox).arg(Puppet::path()), &script);
            nsys_counts(&sandbox).values().sum::<u64>()
        });
        println!("{ending}: of 1,000 and 100,000 ranges, nsys keeps {kept:?}");
        assert!(ending != "exit 0" || kept == [1000, 100_000], "nsys does not work here");
    }
}

#[test]
fn the_rust_crate_gives_wide_names_and_locks() {
    let (sandbox, target) = (Sandbox::default(), root().join("target/outside"));
    let printed = |command: &mut Command| command.ok().stdout.trim().to_owned();
    let clang = printed(
        Command::new(cache("outside/bin/python"))
            .args(["-c", "import clang; print(clang.__path__[0])"]),
    );
    Command::new(env!("CARGO"))
        .args(["build", "--locked", "--target-dir"])
        .arg(&target)
        .current_dir(root().join("tests/outside/rust_nvtx"))
        .env("LIBCLANG_PATH", clang + "/native")
        .env(
            "BINDGEN_EXTRA_CLANG_ARGS",
            format!("-I{}", printed(Command::new("cc").arg("-print-file-name=include"))),
        )
        .ok();
    sandbox.traced(target.join("debug/rust-nvtx")).ok().silently();
    let events = sandbox.export();
    let found: Vec<_> = events.0.iter().map(|event| [event.kind.as_str(), &event.name]).collect();
    assert_eq!(
        found,
        [
            ["range", "wide 🦀"],
            ["lock_failure", "Schloß"],
            ["lock_wait", "Schloß"],
            ["lock_hold", "Schloß"]
        ]
    );
    assert!(
        events
            .0
            .iter()
            .all(|event| event.domain == "größe" && event.thread.as_deref() == Some("主"))
    );
}

/// Rows of equal totals may come in any order, and a tenth may round either way.
#[track_caller]
fn assert_same_report(sandbox: &Sandbox, report: &str, database: &str, trace: &str) {
    let rows = |text: String| {
        let records = csv::ReaderBuilder::new()
            .has_headers(false)
            .from_reader(text.trim().as_bytes())
            .into_records()
            .map(Result::unwrap)
            .collect::<Vec<_>>();
        // The numbers that nsys gives its ranges are those of their rows.
        let kept: Vec<_> = records[0]
            .iter()
            .map(|heading| !["RangeId", "ParentId", "RangeStack"].contains(&heading))
            .collect();
        let cells = |record: &csv::StringRecord| {
            record
                .iter()
                .zip(&kept)
                .filter(|(_, kept)| **kept)
                .map(|(cell, _)| cell.trim_start_matches('\'').to_owned())
                .collect()
        };
        let mut rows: Vec<Vec<String>> = records.iter().map(cells).collect();
        rows.sort_by_cached_key(|row| {
            row.iter().filter(|cell| !cell.contains('.')).cloned().collect::<Vec<_>>()
        });
        rows
    };
    let theirs = rows(
        nsys_program(sandbox)
            .args(["stats", "-q", "-f", "csv", "-r", report, database])
            .ok()
            .stdout,
    );
    let ours = rows(sandbox.viewer(&format!("stats {trace} --format csv -r {report}")).ok().stdout);
    println!("{report}: {} rows", theirs.len() - 1);
    assert!(theirs.len() > 1 && ours.len() == theirs.len(), "{ours:?}\n{theirs:?}");
    let is_near = |a: &str, b: &str| {
        a.parse().ok().zip(b.parse().ok()).is_some_and(|(a, b): (f64, f64)| (a - b).abs() < 0.11)
    };
    for (ours, theirs) in ours.iter().zip(&theirs) {
        assert!(
            ours.len() == theirs.len()
                && ours.iter().zip(theirs).all(|(a, b)| a == b || is_near(a, b)),
            "{report}\n{ours:?}\n{theirs:?}"
        );
    }
}

const NVTX_REPORTS: [&str; 4] =
    ["nvtx_sum", "nvtx_pushpop_sum", "nvtx_startend_sum", "nvtx_pushpop_trace"];

#[test]
fn nsys_reads_our_database_and_its_reports_equal_ours() {
    let sandbox = Sandbox::default();
    let rest = "event p A lib 0 0 0 0 outer; push across; launch 5; pop lib; launch 7; pop; start far; launch 3; on 1; end 1; on 0; launch-many 2000; synchronize";
    Puppet::play(
        Device::over("12.9").serve(&mut sandbox.record("--gpu-activity", Device::puppet())),
        &format!("{}; {rest}", Device::WORKLOAD),
    );
    sandbox.viewer("export trace.msgpack -o ours.sqlite").ok();
    for report in NVTX_REPORTS.into_iter().chain(["nvtx_gpu_proj_sum", "nvtx_kern_sum"]) {
        assert_same_report(&sandbox, report, "ours.sqlite", "trace.msgpack");
    }
    let mut profiled = sandbox.untraced(python());
    let profiled = profiled.arg(root().join("tests/python/pytorch_trace.py")).ok().stdout;
    std::fs::write(sandbox.path("a.json"), profiled).unwrap();
    sandbox.viewer("export a.json -o a.sqlite").ok();
    for report in ["api_sum", "gpu_kern_sum", "gpu_mem_time_sum", "gpu_mem_size_sum", "gpu_trace"] {
        assert_same_report(&sandbox, &format!("cuda_{report}"), "a.sqlite", "a.json");
    }
    for (report, cell) in [
        ("cuda_api_gpu_sum", "[CUDA memcpy Host-to-Device]"),
        ("cuda_api_sum", "cuLaunchKernel"),
        ("cuda_api_trace", "cuLaunchKernel"),
        ("cuda_gpu_kern_gb_sum", "gemm"),
        ("cuda_gpu_kern_sum", "gemm"),
        (
            "cuda_gpu_mem_size_sum",
            "0.030,1,0.030,0.030,0.030,0.030,0.000,[CUDA memcpy Host-to-Device]",
        ),
        ("cuda_gpu_mem_time_sum", "[CUDA memset]"),
        ("cuda_gpu_sum", "[CUDA memcpy Peer-to-Peer]"),
        ("cuda_gpu_trace", "[CUDA memcpy Host-to-Device]"),
        ("cuda_kern_exec_sum", "gemm"),
        ("cuda_kern_exec_trace", "gemm"),
        ("nvtx_gpu_proj_trace", "forward"),
    ] {
        let words = ["stats", "-q", "-f", "csv", "-r", report, "ours.sqlite"];
        let printed = nsys_program(&sandbox).args(words).ok().stdout;
        assert!(printed.contains(cell), "{report}: {printed}");
    }
}

#[test]
fn we_read_the_database_of_nsys_and_our_reports_equal_its() {
    let sandbox = Sandbox::default();
    let script = format!(
        "{} && {} {}",
        program("../../examples/training.c").display(),
        python().display(),
        root().join("tests/python/annotated.py").display()
    );
    nsys(&sandbox).args(["sh", "-c", &script]).ok();
    NVTX_REPORTS
        .into_iter()
        .for_each(|report| assert_same_report(&sandbox, report, "nsys.sqlite", "nsys.sqlite"));
    assert_eq!(sandbox.stats_of("nsys.sqlite").warning_counts(), []);
    sandbox.viewer("export nsys.sqlite -o nsys.sqlite").refuses("was left alone");

    Puppet::play(nsys(&sandbox).arg(Puppet::path()), "push open; start never; burst 5; sleep 100");
    let stats = sandbox.stats_of("nsys.sqlite");
    assert_eq!((stats.count("burst"), stats.warning_counts()), (5, vec![("unfinished_ranges", 2)]));
}

#[test]
fn every_python_is_sampled_and_annotated() {
    let _alone = nvtx_tests::sampled::alone();
    for (index, version) in
        ["3.9", "3.10", "3.12", "3.13", "3.14", "3.15", "3.14t"].iter().enumerate()
    {
        let python = cache(&format!("pythons/{version}/bin/python{version}"));
        let ran =
            nvtx_tests::sampled::check_python_stacks(&python, nvtx_tests::sampled::WAYS[index % 2]);
        assert_eq!(ran.stdout.trim(), version[2..].trim_end_matches('t'));
        nvtx_tests::sampled::check_odd_python_stacks(&python, version);
        nvtx_tests::annotated::check_annotated_functions(&python);
    }
}

#[test]
fn pytorchs_stacks_reach_their_roots_and_a_slow_getitem_is_on_top() {
    let (_alone, sandbox) = (nvtx_tests::sampled::alone(), Sandbox::default());
    let words = framework("slow_loader.py");
    sandbox.record("--sample", &words[0]).args(&words[1..]).ok();
    for (words, title) in [("", "all"), ("--state running", "running")] {
        let all = sandbox.stacks(words).0;
        let [total, unseen, cut] =
            ["total_ns", "unseen_ns", "truncated_ns"].map(|field| all[field].as_f64().unwrap());
        println!(
            "{title}: {:.2}% not seen, {:.2}% truncated",
            100.0 * unseen / total,
            100.0 * cut / total
        );
        assert!(cut < 0.01 * (total - unseen) && unseen < 0.02 * total);
    }
    let mut in_worker = BTreeMap::<_, u64>::new();
    let folded = sandbox.folded("");
    for (stack, ns) in folded
        .lines()
        .filter(|line| line.contains(";_worker_loop;"))
        .flat_map(|line| line.rsplit_once(' '))
    {
        *in_worker.entry(stack.rsplit(';').next().unwrap()).or_default() +=
            ns.parse::<u64>().unwrap();
    }
    assert!(
        in_worker.iter().max_by_key(|(_, ns)| **ns).unwrap().0.ends_with("__getitem__"),
        "{in_worker:?}"
    );
}

#[test]
fn each_kind_of_loop_gets_its_steps_and_computes_the_same() {
    // Steps, and the data, forward, backward and optimizer ranges directly inside them.
    for (scene, flags, counts) in [
        ("plain", "torch", [12, 12, 12, 12, 12]),
        ("accumulate", "torch", [4, 12, 12, 12, 4]),
        ("fork", "torch", [12; 5]),
        ("spawn", "torch", [12; 5]),
        ("gan", "torch", [6, 6, 12, 12, 12]),
        ("infer", "torch", [12, 0, 12, 0, 0]),
        ("failing", "torch", [7, 6, 13, 6, 6]),
        ("compiled", "torch,__main__:scale", [36; 5]),
        ("compiled_step", "torch", [12, 0, 12, 12, 12]),
        ("scaled", "torch", [12, 0, 12, 12, 8]),
        ("sampled", "torch", [12; 5]),
        ("timed_out", "torch", [0; 5]),
        ("pickled", "torch", [0; 5]),
        ("communicating", "torch", [1, 0, 1, 0, 0]),
        ("profiled", "torch-ops,torch-modules", [13, 12, 13, 12, 12]),
        ("lightning", "torch", [12; 5]),
        ("hugging_face", "torch", [6, 12, 12, 12, 6]),
    ] {
        let (sandbox, words) = (Sandbox::default(), framework("loops.py"));
        let [alone, ours] = [
            sandbox.untraced(&words[0]),
            sandbox.record(&format!("--annotate {flags}"), &words[0]),
        ]
        .map(|mut command| {
            command.args(&words[1..]).arg(scene).env("GLOO_SOCKET_IFNAME", "lo").run()
        });
        assert!(
            alone.status.success() != (scene == "failing") && alone.status == ours.status,
            "{ours:#?}"
        );
        assert!(scene != "failing" || ours.stderr.starts_with(&alone.stderr), "{ours:#?}");
        assert!(scene == "hugging_face" || alone.stdout == ours.stdout, "{alone:#?} {ours:#?}");
        assert!(
            ["nvtx-trace", "Leaked", "not understood"]
                .iter()
                .all(|word| !ours.stderr.contains(word)),
            "{ours:#?}"
        );
        let (events, stats) = (sandbox.export(), sandbox.stats());
        let steps: BTreeSet<_> = events.named("step").iter().map(|step| step.id).collect();
        let inside = |name| {
            events
                .named(name)
                .iter()
                .filter(|range| name == "step" || steps.contains(&range.parent))
                .count()
        };
        assert_eq!(
            ["step", "data", "forward", "backward", "optimizer"].map(inside),
            counts,
            "{scene}"
        );
        assert_eq!(stats.warning_counts(), [], "{scene}");
        match scene {
            "sampled" => assert!(stats.row("data")["min_ns"].as_u64() >= Some(19_000_000)),
            "pickled" => assert_eq!(stats.count("checkpoint"), 1),
            "compiled_step" => assert!(events.named("eval step").is_empty()),
            _ => {}
        }
        let also = match scene {
            "plain" => &["eval step", "checkpoint", "loss"][..],
            "fork" | "spawn" => &["fetch"],
            "compiled" => &["compile"],
            "communicating" => &["all_reduce", "wait_tensor", "wait"],
            "profiled" => &["ReLU", "aten::tanh"],
            _ => &[],
        };
        assert!(
            also.iter().all(|name| events.names().iter().any(|other| other.starts_with(name))),
            "{scene}"
        );
    }
}

#[test]
fn each_collective_that_pytorch_exports_gets_a_range() {
    let sandbox = Sandbox::default();
    let words = framework("collectives.py");
    let called = sandbox.record("--annotate torch", &words[0]).args(&words[1..]).ok().stdout;
    let events = sandbox.export_of("trace.msgpack --domain torch");
    assert!(called.lines().count() > 40, "{called}");
    assert_eq!(events.names(), called.lines().collect::<Vec<_>>());
}

#[test]
fn programs_do_the_same_in_every_python() {
    for version in ["3.9", "3.10", "3.12", "3.13", "3.14", "3.15", "3.14t"] {
        let python = cache(&format!("pythons/{version}/bin/python{version}"));
        nvtx_tests::guest::check_python_hosts(&python);
    }
}

#[test]
fn pytorch_programs_do_the_same() {
    let words = framework("loops.py");
    for scene in ["plain", "fork", "sampled", "timed_out", "scaled", "pickled"] {
        let host = nvtx_tests::guest::Host::new(&words[0], &[words[1].to_str().unwrap(), scene]);
        assert!(host.check().status.success(), "{scene}");
    }
}

#[test]
fn an_unchanged_script_is_diagnosed() {
    let (_alone, words) = (nvtx_tests::sampled::alone(), framework("gallery.py"));
    for (cause, launcher, range) in [
        ("data_loading", "", "data"),
        ("recompilation", "", "compile"),
        (
            "straggler",
            "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 4",
            "data",
        ),
    ] {
        let sandbox = Sandbox::default();
        sandbox
            .record("--all", &words[0])
            .args(launcher.split_whitespace())
            .arg(&words[1])
            .args([cause, "planted"])
            .env("GLOO_SOCKET_IFNAME", "lo")
            .ok();
        let explained = sandbox.explain("trace.msgpack");
        let first = &explained["findings"][0];
        assert!(
            first["code"] == cause && first["range"] == range && explained["step"]["count"] == 40,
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
    let (_alone, words) = (nvtx_tests::sampled::alone(), framework("stuck.py"));
    for (fault, said) in [
        ("sleep", "Samples.__getitem__"),
        ("stop", "stopped by a signal, in step > data"),
        ("kill", "died of SIGKILL, in step > data"),
        ("skip", "all_reduce 14 times"),
        ("none", ""),
    ] {
        let sandbox = Sandbox::default();
        let mut command = sandbox.record("--annotate torch", &words[0]);
        command.args(
            "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 4"
                .split(' '),
        );
        let _running = nvtx_tests::Running::start(
            command.arg(&words[1]).arg(fault).env("GLOO_SOCKET_IFNAME", "lo"),
        );
        let has_suspect = |status: &serde_json::Value| status["suspects"][0].is_number();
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
            _ => assert!(status["suspects"] == serde_json::json!([2]) && printed.contains(said)),
        }
    }
}
