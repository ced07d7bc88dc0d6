//! The reader takes anything: what is intact comes back, and the rest is counted.

use nvtx_analysis::explain::Explanation;
use nvtx_analysis::filter::Filter;
use nvtx_analysis::job::Job;
use nvtx_analysis::stats::{Breakdown, Stats};
use nvtx_protocol::frame::{ChunkId, Frame};
use nvtx_protocol::header::Header;
use nvtx_protocol::record::{Head, OpenRange, Record};
use nvtx_tests::{Puppet, Run, Sandbox, program};
use nvtx_trace::model::Trace;
use nvtx_viewer::timeline::Timeline;
use nvtx_viewer::{export, report};

/// Several chunks, threads, domains and kinds of event.
fn sample(sandbox: &Sandbox, sink: &str) -> Vec<u8> {
    let mut command = sandbox.traced("sh");
    command.args(["-c", "$0 && $1"]).arg(program("core_calls.c")).arg(Puppet::path());
    Puppet::play(
        command.env("NVTX_TRACE_SINK", sink).env("NVTX_TRACE_JOB", "a"),
        "push all; start long; numbered 600; end 0; pop",
    )
    .silently();
    std::fs::read(sandbox.path("trace.msgpack")).unwrap()
}

/// Makes every output. Returns each finished event without its times, and the warnings' codes.
fn read(sandbox: &Sandbox, bytes: &[u8]) -> Option<(Vec<String>, Vec<String>)> {
    let path = sandbox.path("changed");
    let _ = std::fs::remove_file(&path);
    std::fs::write(&path, bytes).unwrap();
    let (trace, filter, mut sink) =
        (Trace::open(&[path], &()).ok()?, Filter::default(), std::io::sink());
    let stats = Stats::of(&trace, &filter, Breakdown::Tree, &());
    let job = Job::new(&trace, &filter, &());
    let explanation = Explanation::of_job(&job, &filter);
    report::write_summary(&mut sink, &trace, &stats, Some(&job), &explanation, false).unwrap();
    export::write_svg(&mut sink, &trace, &Timeline::of(&trace, &filter, &()), &filter).unwrap();
    let middle = trace.span.0.midpoint(trace.span.1);
    Timeline::coarse(&trace, &Filter { from_ns: Some(middle / 2), ..filter }, middle..middle + 1);
    let rows =
        stats.rows.iter().filter_map(|row| Some(format!("{} x{}", row.name, row.summary?.count)));
    Some((
        rows.collect(),
        stats.walk_result.warnings.into_iter().map(|warning| warning.code).collect(),
    ))
}

#[test]
fn a_trace_cut_at_any_byte_gives_what_is_before_the_cut() {
    let sandbox = Sandbox::default();
    let bytes = sample(&sandbox, "stream");
    let (header, (whole, _)) =
        (Header::parse(&bytes).unwrap().length, read(&sandbox, &bytes).unwrap());
    let mut most = 0;
    for length in 0..bytes.len() {
        let result = read(&sandbox, &bytes[..length]);
        assert_eq!(result.is_some(), length >= header, "{length}");
        let Some((rows, warnings)) = result else { continue };
        assert!(rows.len() >= most && rows.iter().all(|row| whole.contains(row)), "{length}");
        assert!(
            warnings.iter().any(|code| code == "trace_cut" || code == "process_cut_short"),
            "{length}: {warnings:?}"
        );
        most = rows.len();
    }
    assert_eq!(most, whole.len());
}

#[test]
fn random_damage_never_gives_a_made_up_event_or_a_silent_loss() {
    let mut random = fastrand::Rng::with_seed(5);
    for sink in ["mapped", "stream"] {
        let sandbox = Sandbox::default();
        let bytes = sample(&sandbox, sink);
        let (whole, _) = read(&sandbox, &bytes).unwrap();
        for round in 0..1500 {
            let mut damaged = bytes.clone();
            let at = random.usize(..bytes.len());
            let span = at..(at + (1 << random.u32(..8))).min(bytes.len());
            match round % 3 {
                0 => random.fill(&mut damaged[span]),
                1 => damaged[at] ^= 1 << random.u32(..8),
                _ => drop(damaged.drain(span)),
            }
            // A file that is also cut has no checksum to show damage in its last chunk.
            damaged.resize(bytes.len(), 0);
            let Some((rows, warnings)) = read(&sandbox, &damaged) else {
                assert!(at <= 12, "only the version can make a trace unreadable");
                continue;
            };
            assert!(rows.iter().all(|row| whole.contains(row)), "{sink}, round {round}");
            assert!(rows.len() == whole.len() || !warnings.is_empty(), "{sink}, round {round}");
        }
    }
}

#[test]
fn damage_inside_chunks_that_have_no_checksum_never_panics() {
    let (sandbox, mut random) = (Sandbox::default(), fastrand::Rng::with_seed(6));
    let mut bytes = sample(&sandbox, "stream");
    for at in 0..bytes.len() {
        if let Some(frame) = Frame::parse(&bytes[at..]) {
            bytes[at..][..53].copy_from_slice(&Frame { seal: None, ..frame }.encode());
        }
    }
    for _ in 0..2000 {
        let mut damaged = bytes.clone();
        (0..random.u32(1..6)).for_each(|_| damaged[random.usize(13..bytes.len())] = random.u8(..));
        assert!(read(&sandbox, &damaged).is_some());
    }
}

#[test]
fn a_range_never_ends_before_it_starts() {
    let push_site = b"\x97\0\0\0\xc0\0\0\xa4late".to_vec();
    let open = Record::Open(vec![OpenRange { site: 0, start: 900, payload: None }]);
    let body =
        [Record::Head(Head::default()).encoded(), push_site, open.encoded(), vec![5]].concat();
    let frame = Frame::piece(ChunkId { process: 1, thread: 1, sequence: 0 }, 0, &body, true);
    let sandbox = Sandbox::default();
    std::fs::write(sandbox.path("trace.msgpack"), [&frame.encode()[..], &body].concat()).unwrap();
    let range = sandbox.export().one("late").clone();
    assert_eq!((range.start_ns, range.end_ns), (900, Some(900)));
}

#[test]
fn damage_costs_one_chunk() {
    let sandbox = Sandbox::default();
    Puppet::play(&mut sandbox.traced(Puppet::path()), "push outer; burst 1000000; pop").silently();
    let mut bytes = std::fs::read(sandbox.path("trace.msgpack")).unwrap();
    bytes[1_500_000] ^= 1;
    bytes[..8].fill(0xff);
    std::fs::write(sandbox.path("trace.msgpack"), bytes).unwrap();
    let stats = sandbox.stats();
    assert!(stats.count("outer") == 1 && (900_000..1_000_000).contains(&stats.count("burst")));
    assert_eq!((stats.warned("damaged_chunks"), stats.warned("damaged_header")), (1, 1));
}

#[test]
fn copies_folders_and_stdin_give_the_same_result() {
    let sandbox = Sandbox::default();
    sample(&sandbox, "mapped");
    let prepare = "zstd -q trace.msgpack -o a.zst && gzip <trace.msgpack >'Odd Name.GZ' && mkdir folder \
        && cp a.zst trace.msgpack folder && echo notes >folder/README && head -c -20 'Odd Name.GZ' >cut.gz";
    sandbox.untraced("sh").args(["-c", prepare]).ok();
    let expected = sandbox.viewer("export --format jsonl trace.msgpack").ok().stdout;
    for trace in ["a.zst", "Odd Name.GZ", "folder"] {
        assert_eq!(sandbox.viewer("export --format jsonl").arg(trace).ok().stdout, expected);
    }
    for pipeline in [
        "cat trace.msgpack | $0 export --format jsonl -",
        "$0 export --format jsonl - <a.zst",
        "$0 export --format jsonl <(cat a.zst)",
    ] {
        assert_eq!(
            sandbox
                .untraced("bash")
                .args(["-c", pipeline])
                .arg(nvtx_tests::viewer_path())
                .ok()
                .stdout,
            expected
        );
    }
    let cut = sandbox.stats_of("cut.gz");
    assert!(cut.warned("trace_cut") == 1 && cut.count("n 0") == 1);
    std::fs::write(sandbox.path("folder/rank1.msgpack"), "").unwrap();
    assert_eq!(sandbox.stats_of("folder").warning_counts(), [("unreadable_file", 1)]);
}

#[test]
fn what_is_no_trace_gets_one_line_and_status_2() {
    let sandbox = Sandbox::default();
    let mut newer = sample(&sandbox, "mapped");
    newer[12] = 2;
    let files: [(&str, &[u8], &str); 5] = [
        ("empty", b"", "it is empty"),
        ("text", b"hello\n", "not an NVTX trace"),
        ("database", b"SQLite format 3\0", "not a usable export of Nsight Systems"),
        ("stub", &newer[..9], "cut short"),
        ("newer", &newer, "format version 2"),
    ];
    for (name, bytes, cause) in files {
        std::fs::write(sandbox.path(name), bytes).unwrap();
        for command in ["", "stats", "export --format svg"] {
            sandbox.viewer(&format!("{command} {name}")).refuses(cause);
        }
    }
    std::fs::create_dir(sandbox.path("folder")).unwrap();
    sandbox.viewer("folder").refuses("holds no NVTX trace");
    sandbox.viewer("absent").refuses("absent: there is no such file");
    sandbox.viewer("/dev/zero").refuses("not an NVTX trace");
    sandbox.viewer("export trace.msgpack --format svg -o trace.msgpack").refuses("is a trace");
}

#[test]
fn a_chunk_past_the_limits_is_refused_without_being_read() {
    let sandbox = Sandbox::default();
    let bytes = sample(&sandbox, "mapped");
    let id = ChunkId { process: 1, thread: 1, sequence: 0 };
    let huge = Frame { used: u32::MAX, capacity: u32::MAX, ..Frame::empty(id, 64) }.encode();
    let endless_array = [&[0x81, 0xa1, b'x', 0xdd][..], &[0xff; 4]].concat();
    let deep_nesting = [&[0x81, 0xa4][..], b"head", &[0x91; 100_000], &[0]].concat();
    let pieces = [endless_array, deep_nesting]
        .map(|body| [&Frame::piece(id, 0, &body, true).encode()[..], &body].concat());
    let (whole, _) = read(&sandbox, &bytes).unwrap();
    for extra in pieces.iter().chain([&huge.to_vec()]) {
        assert_eq!(
            read(&sandbox, &[&bytes[..], extra].concat()),
            Some((whole.clone(), vec!["damaged_chunks".into()]))
        );
    }
}
