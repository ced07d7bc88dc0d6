//! An export holds nothing of what its filter cut, and no user's name in a path. A file that was
//! cut short says so.

mod chrome;
mod cut;
mod figures;
mod job;
mod native;
mod paths;
mod recorded;
mod truncated;

use cut::Cut;
use job::{Event, Job, Kind, Origin, USER, WORD_END, WORD_LENGTH, WORD_START};
use nvtx_tests::{Run, Sandbox};
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::{Value, json};
use std::collections::BTreeSet;

type Words = BTreeSet<String>;

/// Every format that `export --help` offers, so that a new one is tested without being asked for.
fn formats(sandbox: &Sandbox) -> Vec<String> {
    let help = sandbox.viewer("export --help").ok().stdout;
    let (_, of_format) = help.split_once("Possible values:").unwrap();
    let (values, _) = of_format.split_once("--output").unwrap();
    let names = values.lines().filter_map(|line| line.trim().strip_prefix("- ")?.split_once(':'));
    let formats = Vec::from_iter(names.map(|(name, _)| name.to_owned()));
    assert!(formats.len() >= 10, "{help}");
    formats
}

fn words_in(bytes: &[u8]) -> Words {
    let words = bytes.windows(WORD_LENGTH).filter(|word| word.starts_with(WORD_START.as_bytes()));
    let whole = words.filter(|word| word.ends_with(WORD_END.as_bytes()));
    whole.map(|word| String::from_utf8_lossy(word).into()).collect()
}

fn words_of<'a>(texts: impl Iterator<Item = &'a String>) -> Words {
    texts.flat_map(|text| words_in(text.as_bytes())).filter(|word| word != USER).collect()
}

/// Writes `out`, and returns its bytes together with whatever they unpack to.
fn export(sandbox: &Sandbox, input: &str, format: &str, arguments: &[String]) -> Vec<u8> {
    let _ = std::fs::remove_file(sandbox.path("out"));
    sandbox.viewer(&format!("export {input} -o out --format {format}")).args(arguments).ok();
    let mut bytes = std::fs::read(sandbox.path("out")).unwrap();
    if format == "parquet" {
        let file = std::fs::File::open(sandbox.path("out")).unwrap();
        let reader = SerializedFileReader::new(file).unwrap();
        for group in (0..reader.num_row_groups()).map(|index| reader.get_row_group(index).unwrap())
        {
            for column in 0..group.num_columns() {
                let pages = group.get_column_page_reader(column).unwrap();
                pages.for_each(|page| bytes.extend(page.unwrap().buffer()));
            }
        }
    }
    if format == "msgpack" {
        // A trace may write a name as the difference from the one before.
        bytes.extend(sandbox.viewer("export out --format jsonl").ok().stdout.bytes());
    }
    bytes
}

/// The texts of a kept event that a format must show.
fn required<'a>(job: &'a Job, cut: &Cut, event: &'a Event, format: &str) -> Vec<&'a String> {
    use Kind::*;
    let is_chosen = cut.chooses(job, event);
    let is_range = matches!(event.kind, Push | StartEnd | Submitted);
    let has_name = match (format, event.kind) {
        ("msgpack", _) if job.origin == Origin::Nsys => true,
        ("msgpack", _) => return job.texts_of(event).collect(),
        ("perfetto" | "html", Sample) => true,
        _ if !is_chosen => false,
        ("jsonl", _) => true,
        // A picture has room for only some names.
        ("svg", _) | (_, Resource) | ("sqlite", Lock | Region) => false,
        ("folded", _) => is_range,
        _ => true,
    };
    Vec::from_iter(has_name.then_some(&event.name))
}

/// The words that an export has and should not, and those that it lacks.
fn faults(job: &Job, cut: &Cut, format: &str, found: &Words) -> (Words, Words) {
    let kept = job.events.iter().filter(|event| cut.chooses(job, event) || cut.covers(job, event));
    // A chosen range is drawn on each GPU that it used, even after the window's end.
    let work = job.events.iter().filter(|one| one.kind == Kind::Kernel && cut.surrounds(job, one));
    let devices = work.map(|kernel| &job.processes[job.threads[kernel.thread].process].device);
    let allowed = words_of(kept.clone().flat_map(|event| job.texts_of(event)).chain(devices));
    let needed = words_of(kept.flat_map(|event| required(job, cut, event, format)));
    (found - &allowed, &needed - found)
}

/// Each event but for the fields that depend on which others the trace has.
fn events(sandbox: &Sandbox, input: &str, arguments: &[String]) -> BTreeSet<String> {
    let lines =
        sandbox.viewer(&format!("export {input} --format jsonl")).args(arguments).ok().stdout;
    let plain = |line| {
        let mut event: Value = serde_json::from_str(line).unwrap();
        ["id", "parent", "depth"].into_iter().for_each(|field| event[field] = Value::Null);
        // A state's span grows and shrinks with the samples beside it.
        (event["kind"] != "thread_state").then(|| event.to_string())
    };
    lines.lines().filter_map(plain).collect()
}

/// Writes the job as the file `whole`.
fn written(seed: u64, origin: Origin) -> (Sandbox, Job) {
    let sandbox = Sandbox::default();
    let mut job = Job::new(seed, origin);
    let bytes =
        if origin == Origin::Chrome { chrome::write(&mut job) } else { native::write(&mut job) };
    std::fs::write(sandbox.path("whole"), bytes).unwrap();
    if origin == Origin::Nsys {
        export(&sandbox, "whole", "sqlite", &[]);
        std::fs::rename(sandbox.path("out"), sandbox.path("whole")).unwrap();
    }
    (sandbox, job)
}

fn check_cuts(seeds: std::ops::Range<u64>, origin: Origin) {
    for seed in seeds {
        let (sandbox, job) = written(seed, origin);
        let formats = formats(&sandbox);
        for cut in Cut::all(&job, &mut fastrand::Rng::with_seed(seed)) {
            let arguments = cut.arguments(&job);
            for format in &formats {
                let case = format!("seed {seed}, {format}, {arguments:?}");
                let found = words_in(&export(&sandbox, "whole", format, &arguments));
                let (leaked, lost) = faults(&job, &cut, format, &found);
                assert!(
                    leaked.is_empty() && lost.is_empty(),
                    "{case}: has {leaked:?}, lacks {lost:?}"
                );
                if format == "msgpack" {
                    let lost =
                        &events(&sandbox, "whole", &arguments) - &events(&sandbox, "out", &[]);
                    assert!(lost.is_empty(), "{case}: {lost:#?}");
                }
            }
        }
    }
}

#[test]
fn a_cut_of_our_trace_has_what_was_kept_and_nothing_else() {
    check_cuts(0..3, Origin::Native);
}

#[test]
fn a_cut_of_chrome_json_has_what_was_kept_and_nothing_else() {
    check_cuts(3..4, Origin::Chrome);
}

#[test]
fn a_cut_of_an_nsys_export_has_what_was_kept_and_nothing_else() {
    check_cuts(4..5, Origin::Nsys);
}

/// The leak is planted by exporting everything, and judging that as if it had been cut.
#[test]
fn a_leak_is_seen_in_every_format_and_a_whole_export_names_no_user() {
    for origin in [Origin::Native, Origin::Chrome] {
        let (sandbox, job) = written(5, origin);
        assert!(words_in(&std::fs::read(sandbox.path("whole")).unwrap()).contains(USER));
        let cut = &Cut::all(&job, &mut fastrand::Rng::with_seed(5))[0];
        for format in formats(&sandbox) {
            let found = words_in(&export(&sandbox, "whole", &format, &[]));
            let (leaked, _) = faults(&job, cut, &format, &found);
            assert!(!leaked.is_empty() && !found.contains(USER), "{origin:?} {format}: {leaked:?}");
        }
    }
}

/// What `write_page` has put into a page.
fn page_data(sandbox: &Sandbox, input: &str, arguments: &[String]) -> Value {
    let page = String::from_utf8(export(sandbox, input, "html", arguments)).unwrap();
    let data = &page[page.find("{\"info\":").unwrap()..];
    serde_json::Deserializer::from_str(data).into_iter().next().unwrap().unwrap()
}

#[test]
fn a_range_keeps_the_work_that_autograd_launched_for_it() {
    let event = |name, category, tid, ts, dur, correlation| {
        let args = json!({ "correlation": correlation, "device": 0, "stream": 7 });
        json!({ "ph": "X", "name": name, "cat": category, "pid": 1, "tid": tid, "ts": ts, "dur": dur, "args": args })
    };
    let events = json!([
        event("step", "cpu_op", 1, 0, 100, 0),
        event("cudaLaunchKernel", "cuda_runtime", 1, 10, 1, 1),
        event("forward", "kernel", 7, 12, 3, 1),
        event("autograd::engine::evaluate_function: MmBackward0", "cpu_op", 2, 40, 20, 0),
        event("cudaLaunchKernel", "cuda_runtime", 2, 50, 1, 2),
        event("backward", "kernel", 7, 52, 5, 2),
    ]);
    let sandbox = Sandbox::default();
    std::fs::write(sandbox.path("whole"), events.to_string()).unwrap();
    export(&sandbox, "whole", "msgpack", &["--range=step".into()]);
    assert_eq!(sandbox.stats_of("out").row("step")["gpu_ns"], 8000);
}

#[test]
fn a_payload_that_outgrows_its_chunk_costs_only_itself() {
    let sandbox = Sandbox::default();
    std::fs::write(sandbox.path("whole"), native::with_raw_payload(vec![200; 4 << 20])).unwrap();
    export(&sandbox, "whole", "msgpack", &[]);
    let stats = sandbox.stats_of("out");
    assert_eq!((stats.count("large"), stats.warning_counts()), (1, vec![("dropped_payloads", 1)]));
}

#[test]
fn an_export_for_nsys_has_the_ranks_where_nsys_keeps_them() {
    let (sandbox, job) = written(6, Origin::Native);
    let query = "import sqlite3; ask = sqlite3.connect('out').execute
print(ask('SELECT globalTid >> 24 & 0xffffff, rank FROM MPI_RANKS').fetchall())
print(ask('SELECT value FROM TARGET_INFO_SYSTEM_ENV WHERE nameEnum = 610').fetchone()[0].split('\\0'))";
    let ranks = |arguments: &[String]| {
        export(&sandbox, "whole", "sqlite", arguments);
        sandbox.untraced("python3").args(["-c", query]).ok().stdout
    };
    assert_eq!(ranks(&[]), "[(100, 0), (200, 1), (300, 2)]\n['WORLD_SIZE=3']\n");
    let last = job.events.iter().rfind(|event| event.kind == Kind::Call).unwrap();
    assert_eq!(
        ranks(&[format!("--range={}", last.name)]),
        "[(300, 2)]\n['RANK=2', 'WORLD_SIZE=3']\n"
    );
}
