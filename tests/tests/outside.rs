//! PyTorch, DALI and Nsight Systems. `scripts/test-outside` runs these.

use nvtx_tests::{Build, Puppet, Run, Sandbox, cache, program, python, root};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::process::Command;

fn framework(script: &str) -> Vec<OsString> {
    vec![cache("outside/bin/python").into(), root().join("tests/outside").join(script).into()]
}

fn nsys(sandbox: &Sandbox) -> Command {
    let program = std::env::var_os("NSYS").map_or_else(|| cache("nsys-program"), Into::into);
    let mut command = sandbox.untraced(program.canonicalize().unwrap());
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
