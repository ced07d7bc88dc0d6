//! Our own cost: held to a budget, recorded, and told.

use nvtx_tests::*;
use serde_json::Value;
use std::path::PathBuf;

fn benchmark() -> PathBuf {
    Build::new("../bench/ranges.c").flags(&["-O2"]).finish()
}

fn instructions(case: &str, ranges: u64) -> u64 {
    let sandbox = Sandbox::default();
    let mut callgrind = sandbox.traced("valgrind");
    callgrind.args(["--tool=callgrind", "--callgrind-out-file=counts"]).arg(benchmark());
    callgrind.args([case, &ranges.to_string(), "1"]).ok();
    assert_eq!(sandbox.stats().warnings.len(), 0);
    let counts = std::fs::read_to_string(sandbox.path("counts")).unwrap();
    counts.lines().find_map(|line| line.strip_prefix("totals: ")).unwrap().parse().unwrap()
}

/// The counts cover the program's loop, NVTX's stubs and the taking of chunks, but no start-up.
#[test]
fn the_hot_path_keeps_within_its_instruction_budget() {
    const RANGES: u64 = 200_000;
    let budgets = [
        ("repeated", 195),
        ("registered", 230),
        ("mix", 335),
        ("new", 375),
        ("marks", 110),
        ("start-end", 195),
        ("payload", 335),
    ];
    let counted = budgets.map(|(case, budget)| {
        (case, (instructions(case, 2 * RANGES) - instructions(case, RANGES)) / RANGES, budget)
    });
    assert!(counted.iter().all(|(_, count, budget)| count <= budget), "{counted:?}");
}

fn overhead(sandbox: &Sandbox) -> Value {
    let printed = sandbox.viewer("stats trace.msgpack --format json").ok().stdout;
    serde_json::from_str::<Value>(&printed).unwrap()["overhead"].take()
}

#[test]
fn each_stall_for_room_is_recorded() {
    let sandbox = Sandbox::default();
    sandbox.traced(benchmark()).args(["repeated", "1000000", "1"]).ok();
    let count = "print(open('trace.msgpack', 'rb').read().count(b'\\x81\\xa4head'))";
    let chunks: u64 =
        sandbox.untraced(python()).args(["-c", count]).ok().stdout.trim().parse().unwrap();
    let overhead = overhead(&sandbox);
    let [stalls, all, longest, end] =
        ["stalls", "stalled_ns", "longest_stall_ns", "longest_stall_end_ns"]
            .map(|key| overhead[key].as_u64().unwrap());
    // The chunk that reaches an aligned place may be made ready in two steps.
    assert!(chunks > 10 && (chunks..=chunks + 1).contains(&stalls), "{overhead} of {chunks}");
    assert!(
        all / stalls <= longest && longest < all && 0 < longest && longest <= end,
        "{overhead}"
    );
}

#[test]
fn the_summary_warns_of_short_ranges_only() {
    let summary_of = |script: &str| {
        let sandbox = Sandbox::default();
        Puppet::play(&mut sandbox.traced(Puppet::path()), script).silently();
        sandbox.viewer("trace.msgpack").ok().stdout
    };
    let short = summary_of("burst 5000; timed-sleep 1");
    assert!(short.contains("warning: 5,000 ranges are too short to time well (burst)"), "{short}");
    let long = summary_of(&"timed-sleep 1; ".repeat(1001));
    assert!(long.contains("Recording stalled a thread") && !long.contains("warning"), "{long}");
}
