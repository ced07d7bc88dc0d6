//! `max_size`, with `stop` and as a flight recorder.

use nvtx_tests::{Collector, Puppet, Run, Sandbox, wait_until};
use std::process::Command;

const OPEN_THEN_FLOOD: &str = "name main; category net 4 uploads; event p A net 4 255 2 77 whole run; \
    event s A net 4 255 2 78 never ended; start ended late; start ended early; \
    on 1; name idler; push idle; start ended while idle; on 0; end 2; end 3; \
    numbered 1500000; on 2; end 1; on 0; pop net";

fn bounded(sandbox: &Sandbox, size: &str, when_full: &str) -> Command {
    let mut command = sandbox.traced(Puppet::path());
    command.env("NVTX_TRACE_MAX_SIZE", size).env("NVTX_TRACE_WHEN_FULL", when_full);
    command
}

#[test]
fn stop_keeps_the_oldest_and_counts_the_rest() {
    let sandbox = Sandbox::default();
    Puppet::play(&mut bounded(&sandbox, "500kB", "stop"), "numbered 500000; on 1; mark late")
        .says("reached max_size");
    assert!((490_000..=500_000).contains(&sandbox.size("trace.msgpack")));
    let stats = sandbox.stats();
    let kept = stats.ranges.len() as u64;
    assert_eq!([0, kept - 1, kept].map(|number| stats.count(&format!("n {number}"))), [1, 1, 0]);
    assert_eq!(
        2 * kept + stats.warned("unfinished_ranges") + stats.warned("dropped_size_limit"),
        1_000_001
    );
    assert_eq!(stats.warned("process_cut_short"), 0);

    for mut command in [
        sandbox.record("-f --sink stream --max-size 500kB", Puppet::path()),
        bounded(&sandbox, "500kB", "stop"),
    ] {
        let ran = Puppet::play(command.env("NVTX_TRACE_SINK", "stream"), "numbered 500000");
        assert!(
            ran.stderr.contains("reached max_size") && sandbox.size("trace.msgpack") <= 500_000,
            "{ran:?}"
        );
        assert!(sandbox.stats().warned("dropped_chunks") > 0);
    }
}

fn check_flight_record(sandbox: &Sandbox, most_bytes: u64) {
    assert!(sandbox.size("trace.msgpack") <= most_bytes);
    let events = sandbox.export();
    let mut numbers: Vec<u64> =
        events.0.iter().filter_map(|event| event.name.strip_prefix("n ")?.parse().ok()).collect();
    numbers.sort_unstable();
    assert!(numbers[0] > 0 && numbers.len() as u64 > most_bytes / 30);
    assert!(numbers.iter().copied().eq(numbers[0]..1_500_000));

    for (name, payload, unfinished) in [("whole run", 77, false), ("never ended", 78, true)] {
        let kept = events.one(name);
        assert_eq!(
            (kept.domain.as_str(), kept.category_name.as_deref(), kept.color),
            ("net", Some("uploads"), Some(255))
        );
        assert_eq!(
            (kept.payload.as_u64(), kept.thread.as_deref(), kept.unfinished),
            (Some(payload), Some("main"), unfinished)
        );
    }
    assert!(events.one("whole run").contains(events.one("n 1499999")));
    assert!(!events.one("ended late").unfinished);
    assert_eq!(events.one("idle").thread.as_deref(), Some("idler"));
    // Its end is gone, but it must not pass for a range that is still open.
    assert_eq!((events.named("ended while idle").len(), events.named("ended early").len()), (0, 0));
    let stats = sandbox.stats_of("trace.msgpack --group");
    let codes: Vec<_> = stats.warning_counts().into_iter().map(|(code, _)| code).collect();
    assert_eq!(
        codes,
        ["lost_ends", "overwritten_chunks", "self_time_overstated", "unfinished_ranges"]
    );
}

#[test]
fn keep_newest_keeps_the_newest_events_and_all_that_is_open() {
    for (size, bytes) in [("256kB", 256_000), ("4MB", 4_000_000)] {
        let sandbox = Sandbox::default();
        Puppet::play(&mut bounded(&sandbox, size, "keep-newest"), OPEN_THEN_FLOOD).silently();
        check_flight_record(&sandbox, bytes);
    }
}

#[test]
fn keep_newest_works_through_a_stream() {
    let sandbox = Sandbox::default();
    Puppet::play(
        &mut sandbox.record("--sink stream --max-size 1MB --when-full keep-newest", Puppet::path()),
        OPEN_THEN_FLOOD,
    );
    check_flight_record(&sandbox, 1_000_000);

    let sandbox = Sandbox::default();
    sandbox
        .viewer("listen unix:socket --max-size 1MB --when-full keep-newest")
        .refuses("at least 4MB");
    let collector =
        Collector::start(&sandbox, "unix:socket --max-size 4MB --when-full keep-newest");
    Puppet::play(&mut sandbox.record("-o unix:socket", Puppet::path()), OPEN_THEN_FLOOD);
    collector.stop();
    check_flight_record(&sandbox, 4_000_000);
}

#[test]
fn slots_of_killed_processes_are_used_again() {
    let sandbox = Sandbox::default();
    let run = |script: &str| {
        Puppet::play(
            bounded(&sandbox, "64kB", "keep-newest").env("NVTX_TRACE_JOB", "weeks"),
            script,
        )
        .silently()
    };
    for _ in 0..40 {
        run("burst 10; raise 9");
    }
    run("mark newest");
    assert_eq!(
        (sandbox.stats().count("newest"), sandbox.stats().warned("dropped_no_slot")),
        (1, 0)
    );
}

#[test]
fn more_threads_than_slots_is_counted_and_harms_no_other_thread() {
    let sandbox = Sandbox::default();
    let threads: String = (0..8).map(|thread| format!("on {thread}; mark held; ")).collect();
    let mut puppets =
        [(); 2].map(|()| Puppet::start(&mut bounded(&sandbox, "64kB", "keep-newest")));
    puppets.iter_mut().for_each(|puppet| puppet.tell(&threads));
    let stats = sandbox.stats();
    assert_eq!((stats.count("held"), stats.warned("dropped_no_slot")), (15, 1));
}

#[test]
fn a_flight_recorder_can_be_read_while_it_goes_round() {
    let sandbox = Sandbox::default();
    let mut puppet = Puppet::start(&mut bounded(&sandbox, "300kB", "keep-newest"));
    puppet.tell("push outer");
    puppet.begin("numbered 2000000000");
    let mut reads_with_events = 0;
    wait_until(|| {
        let events = sandbox.export();
        let mut numbered: Vec<_> = events
            .0
            .iter()
            .filter_map(|event| {
                Some((event.name.strip_prefix("n ")?.parse::<u64>().unwrap(), event.start_ns))
            })
            .collect();
        numbered.sort_unstable();
        assert!(numbered.is_sorted_by(|a, b| a.0 < b.0 && a.1 <= b.1));
        assert_eq!(sandbox.stats_of("trace.msgpack --group").warned("damaged_chunks"), 0);
        reads_with_events += u32::from(numbered.len() > 1000);
        reads_with_events == 20
    });
}
