//! However a process ends, each event whose call had returned is in the trace.

use nvtx_tests::{Puppet, Run, Sandbox, program, signal, wait_until};
use nvtx_trace::model::{Mark, Range, Site, Trace, Visitor};
use std::os::unix::process::ExitStatusExt;

const SIGKILL: i32 = 9;
const WORK: &str =
    "push outer; on 1; name helper; push waiting; on 0; push inner; start request; burst 1000";

#[track_caller]
fn check_cut_short(sandbox: &Sandbox) {
    let stats = sandbox.stats();
    assert_eq!(stats.count("burst"), 1000);
    assert_eq!(stats.warning_counts(), [("process_cut_short", 1), ("unfinished_ranges", 4)]);
    let summary = sandbox.viewer("trace.msgpack").ok().stdout;
    for words in [
        "was cut short",
        "inside outer > inner",
        "started request",
        "helper (tid ",
        "inside waiting",
    ] {
        assert!(summary.contains(words), "{words:?} in {summary}");
    }
}

#[test]
fn no_abrupt_ending_loses_an_event() {
    for ending in ["_exit 3", "exec-shell exit 4", "abort", "segfault", "raise 15", "raise 9"] {
        let script = format!("{WORK}; {ending}");
        let untraced =
            Puppet::play(&mut Sandbox::default().untraced(Puppet::path()), &script).status;
        for under_record in [false, true] {
            let sandbox = Sandbox::default();
            let mut command = if under_record {
                sandbox.record("--sink stream", Puppet::path())
            } else {
                sandbox.traced(Puppet::path())
            };
            let status = Puppet::play(&mut command, &script).status;
            assert_eq!(
                (status.code(), status.signal()),
                (untraced.code(), untraced.signal()),
                "{ending}"
            );
            check_cut_short(&sandbox);
        }
    }
}

#[test]
fn a_kill_of_the_whole_tree_loses_nothing() {
    for sink in ["mapped", "stream"] {
        let sandbox = Sandbox::default();
        let mut puppet =
            Puppet::start(&mut sandbox.record(&format!("--sink {sink}"), Puppet::path()));
        puppet.tell(WORK);
        signal(-puppet.id(), SIGKILL);
        // Standard error closes when the last of our processes has ended.
        assert_eq!(puppet.finish("").status.signal(), Some(SIGKILL));
        check_cut_short(&sandbox);
    }
}

#[test]
fn a_running_process_can_be_read_at_any_moment() {
    for sink in ["mapped", "stream"] {
        let sandbox = Sandbox::default();
        let mut puppet = Puppet::start(sandbox.traced(Puppet::path()).env("NVTX_TRACE_SINK", sink));
        puppet.tell(WORK);
        wait_until(|| sandbox.stats().count("burst") == 1000);
        assert_eq!(
            sandbox.stats().warning_counts(),
            [("process_running", 1), ("unfinished_ranges", 4)]
        );
        assert!(sandbox.viewer("trace.msgpack").ok().stdout.contains("is still running"));

        puppet.begin(&"burst 20000; sleep 5; ".repeat(100));
        let mut seen = 0;
        wait_until(|| {
            let stats = sandbox.stats();
            assert!(stats.count("burst") >= seen && stats.warnings.len() == 2, "{stats:?}");
            seen = stats.count("burst");
            seen == 2_001_000
        });
    }
}

#[test]
fn a_stream_that_ends_abruptly_without_record_is_flagged() {
    let sandbox = Sandbox::default();
    let mut puppet = Puppet::start(sandbox.traced(Puppet::path()).env("NVTX_TRACE_SINK", "stream"));
    puppet.tell("burst 1000");
    wait_until(|| sandbox.stats().count("burst") == 1000);
    puppet.finish("_exit 0");
    assert_eq!(
        sandbox.stats().warning_counts(),
        [("process_cut_short", 1), ("stream_tail_lost", 1)]
    );
}

#[test]
fn the_writer_thread_does_not_keep_a_process_alive() {
    let sandbox = Sandbox::default();
    let ran = Puppet::play(
        sandbox.traced(Puppet::path()).env("NVTX_TRACE_SINK", "stream"),
        "burst 10; pthread_exit",
    );
    assert!(ran.status.success());
    assert_eq!((sandbox.stats().count("burst"), sandbox.stats().warnings.len()), (10, 0));
}

const KILLED_THREADS: usize = 4;
/// `TEST_KILLS` asks for another number, as `scripts/test --full` does.
const USUAL_KILLS: u32 = 100;
/// More marks than fit in a thread's first chunk.
const SEVERAL_CHUNKS_OF_MARKS: u64 = 1000;

/// What a trace holds of one thread of `killed.c`, whose marks carry the numbers from 1.
#[derive(Default, Clone, Copy)]
struct Numbers {
    count: u64,
    sum: u64,
}

#[derive(Default)]
struct Marks([Numbers; KILLED_THREADS]);

impl Visitor for Marks {
    type Memo = ();

    fn range(&mut self, _: &Site, (): &mut (), _: &Range) {}

    fn mark(&mut self, site: &Site, (): &mut (), mark: &Mark) {
        let Some(nvtx_protocol::site::Payload::Unsigned(number)) = mark.payload else {
            panic!("{mark:?}")
        };
        let thread: usize = site.name.strip_prefix("mark ").unwrap().parse().unwrap();
        self.0[thread].count += 1;
        self.0[thread].sum += number;
    }
}

/// Checks the trace of one kill, and returns how many marks had returned in the busiest thread.
fn check_killed_trace(sandbox: &Sandbox) -> u64 {
    let trace = Trace::open(&[sandbox.path("trace.msgpack")], &()).unwrap();
    let (visitors, findings) = trace.walk(Marks::default, &());
    let mut codes = Vec::from_iter(findings.warnings.iter().map(|warning| warning.code.as_str()));
    codes.sort_unstable();
    // A kill may leave no range open. Without `record`, that looks like a worker's usual `_exit`.
    assert!(
        matches!(
            codes[..],
            [] | ["process_cut_short"] | ["process_cut_short", "unfinished_ranges"]
        ),
        "{:?}",
        findings.warnings
    );

    let counters = std::fs::read(sandbox.path("confirmed")).unwrap();
    let confirmed = Vec::from_iter(counters.as_chunks().0.iter().copied().map(u64::from_ne_bytes));
    assert_eq!(confirmed.len(), KILLED_THREADS);
    for (thread, &returned) in confirmed.iter().enumerate() {
        let count: u64 = visitors.iter().map(|marks| marks.0[thread].count).sum();
        let sum: u64 = visitors.iter().map(|marks| marks.0[thread].sum).sum();
        // The kill may fall between a mark and its confirmation.
        assert!(count == returned || count == returned + 1, "{count} of {returned}");
        assert_eq!(sum, count * (count + 1) / 2);
    }
    confirmed.into_iter().max().unwrap()
}

fn kill_at_random_instants(command: impl Fn(&Sandbox) -> std::process::Command) {
    let kills = std::env::var("TEST_KILLS").map_or(USUAL_KILLS, |text| text.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(9);
    let mut most_marks = 0;
    for _ in 0..kills {
        let sandbox = Sandbox::default();
        let microseconds = random.u32(..4000) >> random.u32(..6);
        command(&sandbox).args(["confirmed", &microseconds.to_string()]).ok();
        let marks = check_killed_trace(&sandbox);
        assert!(marks > 0, "the kill came before any mark");
        most_marks = most_marks.max(marks);
    }
    assert!(most_marks > SEVERAL_CHUNKS_OF_MARKS, "every kill came within {most_marks} marks");
}

#[test]
fn kills_at_random_instants_lose_nothing() {
    kill_at_random_instants(|sandbox| sandbox.traced(program("killed.c")));
}

#[test]
fn kills_at_random_instants_lose_nothing_from_a_stream_under_record() {
    kill_at_random_instants(|sandbox| sandbox.record("--sink stream", program("killed.c")));
}
