//! What samples add: functions for the time in no range, steps with no range, and the threads' states.

use super::{assert_explains, codes, ns, row_ms};
use nvtx_protocol::frame::{COUNTS_THREAD, ChunkId, Frame};
use nvtx_protocol::header::{Description, Header};
use nvtx_protocol::record::{ClockPair, Ended, Head, HeadClock, Process, Record, Setting};
use nvtx_protocol::sampling::{Function, SampledThread, Sampler, Samples, Stack, State, Tick};
use nvtx_protocol::site::{Attributes, Kind};
use nvtx_protocol::writer::{Event, ThreadWriter};
use nvtx_tests::Sandbox;
use serde_json::{Value, json};

const NS_PER_MS: u64 = 1_000_000;
const ORIGIN_NS: u64 = 1000 * NS_PER_MS;
const PID: u32 = 7;
pub const MODEL: &str = "main torch.nn.modules.module:_call_impl";

/// A Python thread that is sampled once a millisecond.
#[derive(Default)]
pub struct Script {
    /// The name, start and end of each range, in milliseconds.
    ranges: Vec<(&'static str, u64, Option<u64>)>,
    samples: Samples,
    /// Its rank, and the job's size.
    pub rank: Option<(u32, u32)>,
    /// The signal that ends it. With none, it exits.
    pub signal: Option<i32>,
    pub is_unsampled: bool,
    /// The settings that left events out.
    pub filters: Vec<Setting>,
}

impl Script {
    pub fn now_ms(&self) -> u64 {
        self.samples.ticks.len() as u64
    }

    /// A function is `name` in the user's script, `module:name` in Python's own library or, with a
    /// dot in the module, in a package, and `library.so!name` in native code.
    fn function(&mut self, text: &str) -> u32 {
        if let Some((module, name)) = text.split_once('!') {
            let native =
                Function { name: name.into(), module: module.into(), ..Function::default() };
            return number_of(&mut self.samples.functions, native);
        }
        let (module, name) = text.split_once(':').unwrap_or(("__main__", text));
        let is_installed = module.contains('.');
        let folder = if is_installed { "site-packages/" } else { "" };
        let function = Function {
            name: name.into(),
            module: module.into(),
            file: Some(format!("{folder}{module}.py")),
            scope: None,
            is_system: module != "__main__" && !is_installed,
        };
        number_of(&mut self.samples.functions, function)
    }

    /// `stack` has the outermost function first. Each is on line 1, or on the one after an `@`.
    pub fn spend(&mut self, ms: u64, state: State, stack: &str) {
        let mut caller = 0;
        for text in stack.split(' ') {
            let (text, line) = text.split_once('@').unwrap_or((text, "1"));
            let frame =
                Stack { caller, function: self.function(text), line: line.parse().unwrap() };
            caller = 1 + number_of(&mut self.samples.stacks, frame);
        }
        let tick =
            || Tick { elapsed_ns: NS_PER_MS, changes: vec![0, State::code(Some(state)), caller] };
        self.samples.ticks.extend(std::iter::repeat_with(tick).take(ms as usize));
    }

    /// Begins a range that never ends.
    pub fn enter(&mut self, name: &'static str) {
        self.ranges.push((name, self.now_ms(), None));
    }

    pub fn range(&mut self, name: &'static str, body: impl FnOnce(&mut Self)) {
        let place = self.ranges.len();
        self.enter(name);
        body(self);
        self.ranges[place].2 = Some(self.now_ms());
    }

    pub fn step(&mut self) {
        self.range("step", |script| script.spend(20, State::Running, MODEL));
    }

    pub fn explained(self, snapshot: &str) -> Value {
        let sandbox = Sandbox::default();
        self.save(&sandbox, "job.msgpack");
        assert_explains(&sandbox, "job.msgpack", snapshot)
    }

    pub fn save(mut self, sandbox: &Sandbox, name: &str) {
        let pair = |ns| ClockPair { ticks: ORIGIN_NS + ns, ns: ORIGIN_NS + ns };
        let end = pair(self.now_ms() * NS_PER_MS);
        let (rank, ranks) = self.rank.unzip();
        let number = 1 + rank.unwrap_or(0);
        let pid = PID * number;
        let process_id = u64::from(pid);
        let head = Head {
            pid,
            tid: pid,
            clock: HeadClock { origin: pair(0), latest: end },
            ..Head::default()
        };
        let mut out = Header::encode(number.into(), &Description::default());
        let mut thread = ThreadWriter::new(process_id, 1, head.clone());
        let process =
            Process { rank, ranks, watched: true, filters: self.filters, ..Process::default() };
        thread.record(&mut out, &Record::Process(process)).unwrap();
        for (name, start_ms, end_ms) in self.ranges {
            let attributes = Attributes { kind: Kind::Push, ..Attributes::default() };
            let ticks = |ms| ORIGIN_NS + ms * NS_PER_MS;
            let start = ticks(start_ms);
            let event =
                Event { attributes, name: name.as_bytes(), start, payload: None, arguments: &[] };
            thread.event(&mut out, event, end_ms.map(ticks)).unwrap();
        }
        if self.signal.is_none() {
            let exit = Record::Exit { ticks: end.ticks, threads: Vec::new() };
            thread.record(&mut out, &exit).unwrap();
        }
        thread.finish(&mut out).unwrap();
        if self.signal.is_some() {
            let ended = Record::Ended(Ended { ns: end.ns, status: self.signal });
            append_chunk(
                &mut out,
                (process_id, COUNTS_THREAD),
                &[Record::Counts(Vec::new()), ended],
            );
        }

        // Each sample falls in the middle of its millisecond.
        self.samples.after_ns = ORIGIN_NS - NS_PER_MS / 2;
        self.samples.threads.push(SampledThread {
            pid,
            tid: pid,
            since_ns: ORIGIN_NS,
            ..SampledThread::default()
        });
        let sampler =
            Sampler { interval_ns: NS_PER_MS, method: "perf".into(), ..Sampler::default() };
        let records = [
            Record::Head(Head { pid: 1, ..head }),
            Record::Sampler(sampler),
            Record::Samples(self.samples),
        ];
        if !self.is_unsampled {
            append_chunk(&mut out, (process_id + 1, 1), &records);
        }
        std::fs::write(sandbox.path(name), out).unwrap();
    }
}

fn append_chunk(out: &mut Vec<u8>, (process, thread): (u64, u32), records: &[Record]) {
    let body = Vec::from_iter(records.iter().flat_map(Record::encoded));
    out.extend(Frame::piece(ChunkId { process, thread, sequence: 0 }, 0, &body, true).encode());
    out.extend(body);
}

fn number_of<T: PartialEq>(known: &mut Vec<T>, item: T) -> u32 {
    let place = known.iter().position(|other| *other == item).unwrap_or(known.len());
    if place == known.len() {
        known.push(item);
    }
    place as u32
}

pub fn script(steps: u64, mut turn: impl FnMut(&mut Script, u64)) -> Script {
    let mut script = Script::default();
    script.spend(300, State::Running, "importlib:_find_and_load");
    script.spend(200, State::Io, "main build_index");
    for number in 0..steps {
        turn(&mut script, number);
    }
    script
}

#[test]
fn time_in_no_range_gets_its_function() {
    let logging = script(30, |script, _| {
        script.step();
        script.spend(30, State::Sleep, "main log_metrics");
    });
    let explained = logging.explained("functions");
    let found =
        [&["imports"][..], &["start-up", "build_index()"], &["between steps", "log_metrics()"]]
            .map(|names| row_ms(&explained, names));
    assert_eq!((found, codes(&explained)), ([300, 200, 900], vec!["hot_function"]));
}

#[test]
fn a_loop_that_waits_for_a_queue_waits_for_its_input() {
    let prefetching = script(30, |script, _| {
        script.step();
        script.spend(40, State::Lock, "main queue:get");
    });
    let explained = prefetching.explained("queue");
    assert_eq!(
        (codes(&explained), ns(&explained["findings"][0]["cost_ns"]) / NS_PER_MS),
        (vec!["data_loading"], 1200)
    );
}

#[test]
fn an_event_loop_is_idle_only_while_it_waits_for_its_sockets() {
    let server = script(30, |script, _| {
        script.step();
        script.spend(50, State::Sleep, "asyncio:_run_once handle fetch_features");
        script.spend(100, State::Io, "asyncio:_run_once selectors:select");
    });
    let explained = server.explained("event_loop");
    assert_eq!(
        [row_ms(&explained, &["waiting for requests"]), row_ms(&explained, &["between steps"])],
        [3000, 1500]
    );
}

#[test]
fn with_no_range_the_step_is_the_round_of_the_stacks() {
    let solver = script(25, |script, _| {
        script.spend(4, State::Running, "main assemble");
        script.spend(16, State::Running, "main solve");
    });
    let step = &solver.explained("stacks")["step"];
    assert_eq!(
        json!([step["name"], step["source"], step["count"], step["period_ns"]]),
        json!(["assemble", "stacks", 25, 20e6])
    );

    let mut random = fastrand::Rng::with_seed(1);
    let too_fast_to_see = script(1000, |script, _| {
        script.spend(1, State::Running, if random.bool() { "main assemble" } else { "main solve" })
    });
    assert_eq!(too_fast_to_see.explained("no_period")["step"], Value::Null);
}

#[test]
fn a_wait_for_a_core_or_the_gil_is_claimed_once_and_evidence_keeps_its_true_times() {
    for (state, code) in [(State::Runnable, "cpu_starved"), (State::Gil, "gil_contention")] {
        let starved = script(30, |script, _| {
            script.range("step", |script| {
                script.range("load batch", |script| {
                    script.spend(12, state, "main decode");
                    script.spend(8, State::Running, "main decode");
                });
                script.spend(10, State::Running, MODEL);
            });
        });
        let explained = starved.explained(code);
        let costs = [0, 1].map(|place| ns(&explained["findings"][place]["cost_ns"]) / NS_PER_MS);
        assert_eq!((codes(&explained), costs), (vec![code, "data_loading"], [360, 240]));
        assert!(
            explained["findings"][1]["message"].as_str().unwrap().contains("spends 20.0 ms a step")
        );
    }
}
