//! C and C++ programs, through each of NVIDIA's headers and libraries.

use nvtx_tests::{Build, Exported, Puppet, Run, Sandbox, program};
use serde_json::json;

fn check_core_calls(events: &Exported) {
    let outline = |name| {
        let event = events.one(name);
        (event.style.as_str(), event.domain.as_str(), event.depth, event.category_name.as_deref())
    };
    assert_eq!(outline("outer"), ("push_pop", "", 0, None));
    assert_eq!(outline("wide 🚀"), ("push_pop", "", 1, None));
    assert_eq!(outline("ex"), ("push_pop", "", 2, Some("narrow")));
    assert_eq!(outline("registered"), ("push_pop", "dömain", 0, Some("narrow in domain")));
    assert_eq!(outline("domain mark"), ("", "dömain", 0, Some("wide in domain")));
    assert_eq!(outline("named later"), ("", "", 0, Some("wide")));
    for name in ["start", "wide start", "start ex"] {
        assert_eq!(outline(name), ("start_end", "", 0, None));
    }
    assert_eq!((events.one("ex").color, events.one("ex").category), (Some(0xff33_6699), Some(1)));
    assert_eq!((events.one("outer").color, events.one("outer").category), (None, None));
    assert!(events.one("registered").end_ns >= events.one("wide 🚀").end_ns);
    assert_eq!([&events.one("mark").kind, &events.one("wide mark").kind], ["mark", "mark"]);

    for (name, payload) in [
        ("UNSIGNED_INT64", json!(u64::MAX)),
        ("INT64", json!(i64::MIN)),
        ("DOUBLE", json!(0.1)),
        ("UNSIGNED_INT32", json!(u32::MAX)),
        ("INT32", json!(-7)),
        ("FLOAT", json!(1.5)),
    ] {
        assert_eq!(
            events.named(name).iter().map(|mark| &mark.payload).collect::<Vec<_>>(),
            [&payload; 3]
        );
    }

    let (outer, worker, handed) =
        (events.one("outer"), events.one("on worker"), events.one("handed over"));
    assert_eq!((outer.tid, outer.thread.as_deref()), (outer.pid, Some("named by worker")));
    assert_eq!((worker.depth, worker.thread.as_deref()), (0, Some("wörker")));
    assert_eq!(events.one("before the OS name").thread.as_deref(), Some("os name"));
    assert_eq!(
        (handed.tid, handed.end_tid, handed.domain.as_str()),
        (outer.tid, Some(worker.tid), "dömain")
    );
    let resource = events.one("resource");
    assert_eq!(
        (resource.kind.as_str(), resource.identifier, resource.end_ns.is_some()),
        ("resource", 77, true)
    );
    assert_eq!(events.0.len(), 33);
    assert!(events.0.iter().all(|event| outer.contains(event)));
}

#[test]
fn every_core_call_is_recorded_from_c_and_cpp_on_every_header() {
    let on = |version| Build::new("core_calls.c").headers(version);
    let builds = [
        on(11),
        on(12),
        on(13),
        on(11).as_cpp(),
        on(12).as_cpp(),
        on(13).as_cpp(),
        on(11).on_v2_library(),
    ];
    for build in builds {
        let sandbox = Sandbox::default();
        assert_eq!(sandbox.traced(build.finish()).ok().silently(), "");
        check_core_calls(&sandbox.export());
        assert_eq!(sandbox.stats().warning_counts(), []);
    }
}

#[test]
fn each_sink_and_clock_records_the_same() {
    let no_spare_tls = ("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=0");
    for (variable, value) in
        [("NVTX_TRACE_SINK", "stream"), ("NVTX_TRACE_CLOCK", "monotonic"), no_spare_tls]
    {
        let sandbox = Sandbox::default();
        sandbox.traced(program("core_calls.c")).env(variable, value).ok().silently();
        check_core_calls(&sandbox.export());
    }
}

#[test]
fn calls_before_and_after_main_and_at_thread_exit_are_recorded() {
    for (version, sink) in [(11, "mapped"), (12, "mapped"), (13, "mapped"), (13, "stream")] {
        let sandbox = Sandbox::default();
        let program = Build::new("lifetimes.cpp").headers(version).finish();
        sandbox.traced(program).env("NVTX_TRACE_SINK", sink).ok().silently();
        let stats = sandbox.stats();
        let once = [
            "static constructor",
            "static destructor",
            "exit handler",
            "library destructor",
            "thread destructor",
            "popped by a destructor",
        ];
        assert_eq!(
            (once.map(|name| stats.count(name)), stats.count("key destructor")),
            ([1; 6], 4)
        );
        assert_eq!(stats.warning_counts(), []);
        if version > 11 {
            let events = sandbox.export();
            let scoped = events.one("scoped");
            assert_eq!(
                (scoped.domain.as_str(), scoped.color, &scoped.payload),
                ("wrapper", Some(0xff01_0203), &json!(4))
            );
            assert!(events.one("main").contains(events.one("unique")));
        }
    }
}

#[test]
fn modules_share_one_trace_and_racing_threads_lose_nothing() {
    let plugins =
        [11, 12, 13].map(|version| Build::new("plugin.c").headers(version).shared().finish());
    // The headers of CUDA 11 let initialisation overlap itself.
    for version in [11; 10].into_iter().chain([12, 13]) {
        let sandbox = Sandbox::default();
        sandbox
            .traced(Build::new("modules.c").headers(version).finish())
            .args(&plugins)
            .ok()
            .silently();
        let stats = sandbox.stats();
        assert_eq!(
            ["raced", "across modules", "loaded", "unloaded"].map(|name| stats.count(name)),
            [1600, 6, 6, 6]
        );
        assert_eq!(
            (stats.row("across modules")["domain"].as_str(), stats.warnings.len()),
            (Some("shared"), 0)
        );
    }
}

#[test]
fn bad_calls_are_counted_and_the_rest_of_them_kept() {
    let sandbox = Sandbox::default();
    assert_eq!(sandbox.traced(program("bad_calls.c")).ok().silently(), "");
    let expected = [
        ("names_cut", 3),
        ("null_pointers", 18),
        ("short_structs", 33),
        ("stray_ends", 6),
        ("stray_pops", 3),
        ("unfinished_ranges", 1),
        ("unknown_attribute_types", 6),
        ("unknown_handles", 12),
    ];
    assert_eq!(sandbox.stats().warning_counts(), expected);
    let events = sandbox.export();
    let longest = "x".repeat(65_535);
    for name in [
        "ended twice",
        "odd types",
        "not \u{fffd} UTF-8",
        "not \u{fffd} a character",
        "at the end of a page",
        &longest,
    ] {
        assert_eq!(events.named(name).len(), 3, "{name:.30}");
    }
    assert_eq!(events.named("in no domain")[0].domain, "(unknown domain)");
    assert_eq!(events.named("").iter().filter(|event| event.category == Some(5)).count(), 30);
    let open = events.one("never popped");
    assert_eq!((open.unfinished, open.end_ns, open.end_tid), (true, None, None));
}

#[test]
fn past_the_nesting_limit_later_ranges_are_still_recorded() {
    let sandbox = Sandbox::default();
    let ran = Puppet::play(
        &mut sandbox.traced(Puppet::path()),
        "nest 20000; burst 5; results; unnest 20001",
    );
    let depths: Vec<i32> = ran.silently().lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(depths, (-1..20_000).rev().collect::<Vec<_>>());
    let stats = sandbox.stats();
    assert_eq!(
        stats.warning_counts(),
        [("dropped_nesting", 8192), ("stray_pops", 1), ("unfinished_ranges", 8192)]
    );
    assert_eq!((stats.count("burst"), stats.count("nested")), (5, 20_000 - 8192));
    assert_eq!(sandbox.stats_of("trace.msgpack -r tree").count("nested"), 20_000 - 8192);
}

#[test]
fn a_sleep_is_timed_within_a_thousandth_even_if_a_kill_follows() {
    let check = |ending: &str, clock: &str| {
        let sandbox = Sandbox::default();
        let mut command = sandbox.traced(Puppet::path());
        let ran = Puppet::play(
            command.env("NVTX_TRACE_CLOCK", clock),
            &format!("mark loaded; timed-sleep 1000; {ending}"),
        );
        let bounds: Vec<f64> =
            ran.stdout.split_whitespace().map(|ns| ns.parse().unwrap()).collect();
        let reported = sandbox.export().one("sleep").duration_ns() as f64;
        println!("{ending} on {clock}: {reported} ns, and the monotonic clock read {bounds:?}");
        assert!(bounds[0] * 0.999 <= reported && reported <= bounds[1] * 1.001);
    };
    std::thread::scope(|scope| {
        for (ending, clock) in [("exit 0", "auto"), ("raise 9", "auto"), ("raise 9", "monotonic")] {
            scope.spawn(move || check(ending, clock));
        }
    });
}

#[test]
fn valgrind_finds_no_error() {
    for (source, sink) in [
        ("core_calls.c", "mapped"),
        ("core_calls.c", "stream"),
        ("bad_calls.c", "mapped"),
        ("heap_names.c", "mapped"),
    ] {
        let sandbox = Sandbox::default();
        let mut valgrind = sandbox.traced("valgrind");
        valgrind.args([
            "-q",
            "--error-exitcode=9",
            "--leak-check=full",
            "--errors-for-leak-kinds=definite",
            "--show-leak-kinds=definite",
        ]);
        valgrind.arg(program(source)).env("NVTX_TRACE_SINK", sink).ok().silently();
        assert!(!sandbox.stats().ranges.is_empty());
    }
}

#[test]
fn a_name_that_changes_in_place_is_never_taken_for_the_old_one() {
    let sandbox = Sandbox::default();
    sandbox.traced(program("heap_names.c")).ok().silently();
    let stats = sandbox.stats();
    assert!(stats.ranges.len() > 1000 && stats.ranges.iter().all(|row| row["count"] == 16 * 4));
}

#[test]
fn each_of_many_domains_has_its_own_stack() {
    let sandbox = Sandbox::default();
    let pushes = (0..1200).map(|call| format!("event p A d{} 0 0 0 0 x; ", call / 3));
    let script: String =
        pushes.chain((0..1200).map(|call| format!("pop d{}; ", call / 3))).collect();
    let ran = Puppet::play(&mut sandbox.traced(Puppet::path()), &format!("results; {script}"));
    assert_eq!(ran.silently(), ["0\n1\n2\n".repeat(400), "2\n1\n0\n".repeat(400)].concat());
    let stats = sandbox.stats();
    assert_eq!((stats.ranges.len(), stats.count("x"), stats.warnings.len()), (400, 1200, 0));
}
