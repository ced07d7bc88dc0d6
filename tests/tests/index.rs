//! Tallies, the cache and windows spare decoding, and change no answer.

use nvtx_analysis::filter::{Filter, Selection};
use nvtx_analysis::stats::{Breakdown, Stats};
use nvtx_protocol::fingerprint;
use nvtx_protocol::frame::{FRAME_BYTES, Frame};
use nvtx_protocol::record::Record;
use nvtx_protocol::tally::{SMALLEST_TALLIED, Tally};
use nvtx_tests::{Event, Puppet, Run, Sandbox};
use nvtx_trace::input::{Piece, Scan, open_all};
use nvtx_trace::model::{Mark, Range, Reading, Site, Trace, Visitor, payload_of};
use nvtx_trace::{Code, Progress};
use nvtx_viewer::page::TraceView;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

type Window = std::ops::Range<u64>;
const ALL: Window = 0..u64::MAX;

/// Threads, domains that interleave, ranges of every length, and by the seed stray ends or a kill.
fn random_script(seed: u64) -> String {
    let (mut random, mut lines) = (fastrand::Rng::with_seed(seed), Vec::new());
    let (mut depths, mut thread, mut open, mut started) = ([[0; 2]; 3], 0, Vec::new(), 0);
    for step in 0..260 {
        let domain = random.usize(0..2);
        let (name, depth) = (["-", "io"][domain], &mut depths[thread][domain]);
        lines.push(match random.u8(0..14) {
            0 => {
                thread = random.usize(0..3);
                format!("on {thread}")
            }
            1..=3 if *depth < 5 => {
                *depth += 1;
                format!("event p A {name} {} 0 1 {step} range {}", step % 3, step % 7)
            }
            1..=6 if *depth > 0 => {
                *depth -= 1;
                format!("pop {name}")
            }
            7 => {
                open.push(started);
                started += 1;
                format!("start job {step}")
            }
            8 if !open.is_empty() => {
                format!("end {}", open.swap_remove(random.usize(..open.len())))
            }
            9 => format!("mark note {step}; category io 2 kind {step}; name worker {step}"),
            10 => format!("numbered {}", random.u32(0..5000)),
            _ => format!("burst {}", random.u32(0..16_000)),
        });
    }
    match seed % 3 {
        0 => lines.push("raise 9".into()),
        // As many ends as starts, but not of the same ranges.
        1 => lines.extend(["start never ended; end 0".into()]),
        _ => {}
    }
    lines.extend(open.iter().map(|id| format!("end {id}")));
    lines.join("; ")
}

fn recorded(seed: u64, flags: &str) -> (Sandbox, PathBuf) {
    let sandbox = Sandbox::default();
    Puppet::play(&mut sandbox.record(flags, Puppet::path()), &random_script(seed));
    let path = sandbox.path("trace.msgpack");
    (sandbox, path)
}

/// With `cache`, no large chunk is decoded unless it must be.
fn open(path: &Path, cache: Option<&Path>) -> Trace {
    let (uses_tallies, cache_folder) = (cache.is_some(), cache.map(Path::to_owned));
    let mut reading =
        Reading { sampled_bytes: 1, uses_tallies, cache_folder, ..Reading::default() };
    Trace::read(open_all(&[path.into()]).unwrap().0, &mut reading, &()).unwrap()
}

/// Adds up a hash of all that is known of each event in its window. It tells the walk of none.
struct Digest {
    window: Window,
    count: u64,
    sum: u64,
}

impl Visitor for Digest {
    type Memo = Option<u64>;

    fn range(&mut self, site: &Site, memo: &mut Option<u64>, range: &Range) {
        if self.window.contains(&range.start_ns) {
            let Site { thread, name, domain, kind, category_name, .. } = site;
            let of_site = *memo
                .get_or_insert_with(|| fingerprint((thread, name, domain, kind, category_name)));
            let Range { identity, start_ns, end_ns, end_thread, child_ns, depth, .. } = *range;
            let payload = payload_of(site, range.payload).map(|value| value.to_string());
            let place = (identity.id, identity.parent, depth, end_thread);
            let hash = fingerprint((of_site, place, start_ns, end_ns, child_ns, payload));
            (self.count, self.sum) = (self.count + 1, self.sum.wrapping_add(hash));
        }
    }

    fn mark(&mut self, site: &Site, memo: &mut Option<u64>, mark: &Mark) {
        let Mark { identity, time_ns: start_ns, payload } = *mark;
        self.range(site, memo, &Range { identity, start_ns, payload, ..Range::default() });
    }
}

#[derive(Default)]
struct BytesRead(AtomicU64);

impl Progress for BytesRead {
    fn advance(&self, bytes: u64) {
        self.0.fetch_add(bytes, Relaxed);
    }
}

/// The events that start in `window`, and what is said of the whole. Unless `is_told`, the walk
/// knows of no window, and decodes everything. It also returns how many bytes that took.
fn answer(trace: &Trace, window: &Window, is_told: bool) -> (String, u64) {
    let (from_ns, to_ns) = (is_told.then_some(window.start), is_told.then_some(window.end));
    let (filter, read) = (Filter { from_ns, to_ns, ..Filter::default() }, BytesRead::default());
    let selection = Selection::new(trace, &filter, &());
    let digest = || Digest { window: if is_told { ALL } else { window.clone() }, count: 0, sum: 0 };
    let (visitors, result) = trace.walk(|| selection.apply(digest()), &read);
    let events = visitors.iter().fold((0, 0_u64), |(count, sum), one| {
        (count + one.inner.count, sum.wrapping_add(one.inner.sum))
    });
    let unfinished = result
        .unfinished
        .iter()
        .map(|one| (&one.site.name, one.range.identity.id, one.range.start_ns, one.range.end_ns));
    let threads = trace.track_groups.iter();
    let threads = threads.map(|one| (one.events, one.last_ns, &one.name));
    let (unfinished, threads) = (Vec::from_iter(unfinished), Vec::from_iter(threads));
    let all = (events, trace.span, threads, result.warnings, unfinished);
    (format!("{all:?}"), read.0.into_inner())
}

fn pieces(path: &Path) -> Vec<Piece> {
    Scan::of(&open_all(&[path.into()]).unwrap().0[0], 0).unwrap().pieces
}

fn body<'a>(bytes: &'a [u8], piece: &Piece) -> &'a [u8] {
    &bytes[piece.part.at as usize..][..piece.part.length as usize]
}

/// Replaces or removes each tally, under a right checksum and seal. Returns how many it had.
fn rewrite_tallies(path: &Path, mut change: impl FnMut(Tally) -> Option<Tally>) -> usize {
    let (bytes, all, mut count) = (std::fs::read(path).unwrap(), pieces(path), 0);
    let mut out = bytes[..all[0].part.at as usize - FRAME_BYTES].to_vec();
    for piece in all {
        let mut body = body(&bytes, &piece).to_vec();
        if let Some(tally) = Tally::find(&body) {
            let encoded = |tally| Record::Tally(Box::new(tally)).encoded();
            body.truncate(body.len() - encoded(tally.clone()).len());
            body.extend(change(tally).map_or(Vec::new(), |tally| encoded(tally.signed(&body))));
            count += 1;
        }
        out.extend(Frame::piece(piece.frame.id, 0, &body, true).encode());
        out.extend(body);
    }
    out.resize(out.len().max(bytes.len()), 0);
    std::fs::write(path, out).unwrap();
    count
}

/// Leaves the trace as the first release would have written it.
fn remove_tallies(path: &Path) -> usize {
    rewrite_tallies(path, |_| None)
}

/// Changes a byte of a large chunk, `place` tenths into it, and leaves the file's time as it was.
fn rot(path: &Path, place: usize) {
    let (mut bytes, time) = (std::fs::read(path).unwrap(), path.metadata().unwrap().modified());
    let large = pieces(path).into_iter().filter(|one| one.part.length as usize > SMALLEST_TALLIED);
    let part = large.min_by_key(|piece| piece.frame.id).unwrap().part;
    bytes[part.at as usize + (part.length as usize - 1) * place / 10] ^= 1;
    std::fs::write(path, bytes).unwrap();
    std::fs::File::open(path).unwrap().set_modified(time.unwrap()).unwrap();
}

fn is_damage_seen_on_opening(trace: &Trace) -> bool {
    trace.warnings.iter().any(|warning| warning.is(Code::DamagedChunks))
}

#[test]
fn any_window_by_tallies_equals_a_full_pass() {
    let sinks = ["", "", "", "--sink stream", "--max-size 3MB --when-full keep-newest"];
    let mut with_little_read = 0;
    for seed in 0..10 {
        let (sandbox, path) = recorded(seed, sinks[seed as usize % sinks.len()]);
        let (full, quick) = (open(&path, None), open(&path, Some(&sandbox.path("cache"))));
        // Only a thread's last chunk may lack its tally, and so have an entry in the cache.
        let files = sandbox.path("cache/index").read_dir().into_iter().flatten();
        for bytes in files.map(|file| std::fs::read(file.unwrap().path()).unwrap()) {
            let entries = rmpv::decode::read_value(&mut &bytes[..]).unwrap();
            assert!(entries.as_array().unwrap().len() <= 3, "seed {seed}");
        }
        let (mut random, (first, last)) = (fastrand::Rng::with_seed(seed), full.span);
        let mut windows = vec![ALL, 0..first + 1, last..u64::MAX, last + 1..last + 2];
        windows.extend((0..8).map(|halvings| {
            let from = random.u64(first..last);
            from..from + ((last - first) >> (2 + halvings))
        }));
        for window in windows {
            let (expected, all) = answer(&full, &window, false);
            let (found, read) = answer(&quick, &window, true);
            assert_eq!(found, expected, "seed {seed}, {window:?}");
            with_little_read += usize::from(read < all / 2);
        }
    }
    assert!(with_little_read > 10, "{with_little_read}");
}

#[test]
fn a_window_decodes_its_own_chunks_and_where_its_parents_began() {
    let sandbox = Sandbox::default();
    let script = "push run; start job; burst 2000000; mark here; burst 2000000; end 0; pop";
    Puppet::play(&mut sandbox.traced(Puppet::path()), script);
    let trace = open(&sandbox.path("trace.msgpack"), Some(&sandbox.path("cache")));
    let here = sandbox.export_of("trace.msgpack --range here").one("here").start_ns;
    let (read, all) = (answer(&trace, &(here..here + 1), true).1, sandbox.size("trace.msgpack"));
    assert!(read < 600_000 && all > 10_000_000, "{read} of {all}");
}

#[test]
fn an_excerpt_has_its_window_and_what_was_named_at_other_times() {
    let (sandbox, _) = recorded(4, "");
    let marks = sandbox.export_of("trace.msgpack --range note*").0;
    let [from, to] = [marks.len() / 2, marks.len() / 2 + 2].map(|at| marks[at].start_ns);
    let window = format!("trace.msgpack --from {from}ns --to {to}ns");
    sandbox.viewer(&format!("export {window} -o cut.msgpack")).ok();
    let [expected, found] = [&window, "cut.msgpack"].map(|words| {
        let events = sandbox.export_of(words).0.into_iter();
        let described =
            |one: Event| (one.start_ns, one.end_ns, one.name, one.thread, one.category_name);
        let mut all = Vec::from_iter(events.map(described));
        all.sort();
        all
    });
    assert!(!found.is_empty() && found == expected);
}

#[test]
fn a_first_release_trace_is_decoded_once_and_no_cache_changes_an_answer() {
    let (sandbox, path) = recorded(2, "");
    assert!(remove_tallies(&path) > 8);
    let (cache, full) = (sandbox.path("cache"), open(&path, None));
    let window = full.span.1 / 2..full.span.1 / 2 + full.span.1 / 20;
    let expected = answer(&full, &window, false).0;
    let check =
        |cache: &Path| assert_eq!(answer(&open(&path, Some(cache)), &window, true).0, expected);
    check(&cache);
    let files =
        || Vec::from_iter(cache.join("index").read_dir().unwrap().map(|one| one.unwrap().path()));
    let (file, mut random) = (files().remove(0), fastrand::Rng::with_seed(7));
    let kept = std::fs::read(&file).unwrap();
    check(&cache);

    for _ in 0..40 {
        let (mut damaged, at) = (kept.clone(), random.usize(..kept.len()));
        match random.u8(0..4) {
            0 => damaged.truncate(at),
            _ => damaged[at] ^= 1 << random.u8(0..8),
        }
        std::fs::write(&file, damaged).unwrap();
        check(&cache);
    }
    // Not even root can make a folder inside a file.
    check(&file);

    let (_other_sandbox, other) = recorded(5, "");
    remove_tallies(&other);
    open(&other, Some(&cache));
    std::fs::rename(files().into_iter().find(|one| *one != file).unwrap(), &file).unwrap();
    check(&cache);

    // With the cache, opening reads no events, and so cannot see this.
    rot(&path, 5);
    assert!(!is_damage_seen_on_opening(&open(&path, Some(&cache))));
    std::fs::write(&path, std::fs::read(&path).unwrap()).unwrap();
    let changed = open(&path, Some(&cache));
    assert!(is_damage_seen_on_opening(&changed));
    assert_eq!(answer(&changed, &window, true).0, answer(&open(&path, None), &window, false).0);
}

#[test]
fn damage_under_a_tally_is_found_and_costs_the_same_events() {
    for (place, is_seen_on_opening) in [(0, true), (5, false), (10, true)] {
        let (sandbox, path) = recorded(2, "");
        rot(&path, place);
        let (full, quick) = (open(&path, None), open(&path, Some(&sandbox.path("cache"))));
        assert_eq!(is_damage_seen_on_opening(&quick), is_seen_on_opening);
        let [expected, found] = [full, quick].map(|trace| {
            let (visitors, result) = trace.walk(|| Digest { window: ALL, count: 0, sum: 0 }, &());
            (visitors.iter().map(|one| one.count).sum::<u64>(), result.warnings)
        });
        assert!(expected.1.iter().any(|warning| warning.is(Code::DamagedChunks)));
        assert_eq!(found, expected);
    }
}

#[test]
fn a_tally_that_lies_crashes_nothing_and_changes_no_count_of_the_whole() {
    let (sandbox, path) = recorded(2, "");
    let (original, filter) = (std::fs::read(&path).unwrap(), Filter::default());
    let count = |trace: &Trace| {
        let rows = Stats::of(trace, &filter, Breakdown::Names, &()).rows;
        rows.iter().find(|row| &*row.name == "burst").unwrap().summary.unwrap().count
    };
    let expected = count(&open(&path, None));
    for seed in 0..10 {
        let mut random = fastrand::Rng::with_seed(seed);
        std::fs::write(&path, &original).unwrap();
        rewrite_tallies(&path, |mut tally| {
            let Tally { ids, starts, ends, first_ticks, last_ticks, open, .. } = &mut tally;
            let open = open.iter_mut().flat_map(|push| [&mut push.id, &mut push.start_ticks]);
            for field in [ids, starts, ends, first_ticks, last_ticks].into_iter().chain(open) {
                let lies = [0, 1, u64::MAX, *field / 2, field.saturating_add(1 << 22)];
                *field = lies.get(random.usize(..30)).copied().unwrap_or(*field);
            }
            Some(tally)
        });
        let trace = std::sync::Arc::new(open(&path, Some(&sandbox.path("cache"))));
        assert_eq!(count(&trace), expected, "seed {seed}");
        let from = random.u64(..50_000_000);
        answer(&trace, &(from..from + 1_000_000), true);
        nvtx_analysis::explain::Explanation::of(&trace, &filter, &());
        TraceView::coarse(trace.clone(), filter.clone(), from..from + 1000).info();
        TraceView::new(trace, filter.clone(), &()).info();
    }
}

#[test]
fn the_cache_drops_its_oldest_files_at_its_limit() {
    let (sandbox, path) = recorded(2, "");
    remove_tallies(&path);
    let folder = sandbox.path("cache/index");
    std::fs::create_dir_all(&folder).unwrap();
    for (name, seconds) in [("older", 1), ("newer", 2)] {
        let file = std::fs::File::create(folder.join(name)).unwrap();
        file.set_len(40 << 20).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds)).unwrap();
    }
    open(&path, Some(&sandbox.path("cache")));
    assert_eq!(["older", "newer"].map(|name| folder.join(name).exists()), [false, true]);
}

#[test]
fn ever_new_names_are_told_from_a_sample_of_the_chunks() {
    for (script, are_many) in [("numbered 2000000", true), ("numbered 20000; burst 3000000", false)]
    {
        let sandbox = Sandbox::default();
        Puppet::play(&mut sandbox.traced(Puppet::path()), script);
        let mut reading = Reading { sampled_bytes: 4 << 20, ..Reading::default() };
        let sources = open_all(&[sandbox.path("trace.msgpack")]).unwrap().0;
        let trace = Trace::read(sources, &mut reading, &()).unwrap();
        assert_eq!(trace.has_mostly_unique_names(), are_many, "{script}");
    }
}
