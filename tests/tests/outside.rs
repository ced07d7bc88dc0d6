//! What needs very large packages: PyTorch's CUDA build, trainers, JAX, DALI, Nsight Systems and each
//! Python. `scripts/test-outside` runs these.

use nvtx_tests::torch::{self, check_loop, check_profile, torch_python};
use nvtx_tests::{Build, Device, Puppet, Run, Sandbox, cache, program, python, root};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::process::Command;

fn framework(script: &str) -> Vec<OsString> {
    vec![torch_python().into(), torch::script(script).into()]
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
fn the_files_of_viztracer_and_jax_are_read() {
    check_profile("viztracer", "v.json");
    check_profile("jax", "j.json.gz");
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
        Command::new(torch_python()).args(["-c", "import clang; print(clang.__path__[0])"]),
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
    let _alone = nvtx_tests::alone();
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
fn operators_get_their_ranges_again_after_the_programs_own_profiler() {
    let events = check_loop("profiled", "torch-ops,torch-modules", [13, 12, 13, 12, 12]).export();
    assert!(events.names().iter().any(|name| name.starts_with("aten::tanh")));
}

#[test]
fn the_loops_of_trainers_get_their_steps_and_compute_the_same() {
    check_loop("lightning", "torch", [12; 5]);
    check_loop("hugging_face", "torch", [6, 12, 12, 12, 6]);
}

#[test]
fn programs_do_the_same_in_every_python() {
    for version in ["3.9", "3.10", "3.12", "3.13", "3.14", "3.15", "3.14t"] {
        let python = cache(&format!("pythons/{version}/bin/python{version}"));
        nvtx_tests::guest::check_python_hosts(&python);
    }
}
