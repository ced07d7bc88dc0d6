//! Writes a program's trace as PyTorch's profiler would. Times are microseconds.

use nvtx_tests::Sandbox;
use serde_json::{Value, json};

pub const MS: u64 = 1000;
const LAUNCH_US: u64 = 5;
const STREAMS: usize = 2;
const FIRST_STREAM: usize = 7;

/// A host thread with its clock, and the streams of a GPU.
pub struct Program {
    events: Vec<Value>,
    pub now: u64,
    pub tid: u32,
    /// The stream that launches go to.
    pub stream: usize,
    /// When each stream will have done all that is queued.
    free: [u64; STREAMS],
    serial: u64,
}

impl Program {
    pub fn starting_at(now: u64) -> Self {
        Self { events: Vec::new(), now, tid: 1, stream: 0, free: [0; STREAMS], serial: 0 }
    }

    pub fn new() -> Self {
        Self::starting_at(MS)
    }

    fn add(&mut self, category: &str, name: &str, start: u64, arguments: Value) {
        let length = self.now - start;
        self.events.push(json!({ "ph": "X", "cat": category, "name": name, "pid": 1, "tid": self.tid, "ts": start, "dur": length, "args": arguments }));
    }

    pub fn range(&mut self, name: &str, body: impl FnOnce(&mut Self)) {
        let start = self.now;
        let place = self.events.len();
        body(self);
        self.add("user_annotation", name, start, json!({}));
        // Of ranges with equal times, the first in the file is the outer.
        self.events[place..].rotate_right(1);
    }

    pub fn start_end_range(&mut self, name: &str, body: impl FnOnce(&mut Self)) {
        self.serial += 1;
        let id = self.serial;
        let edge = |phase, ts| json!({ "ph": phase, "cat": "job", "name": name, "id": id, "pid": 1, "tid": 1, "ts": ts });
        self.events.push(edge("b", self.now));
        body(self);
        self.events.push(edge("e", self.now));
    }

    pub fn work(&mut self, name: &str, length: u64) {
        self.range(name, |program| program.now += length);
    }

    fn enqueue(&mut self, call: &str, category: &str, name: &str, length: u64, bytes: Option<u64>) {
        self.serial += 1;
        self.now += LAUNCH_US;
        self.add("cuda_runtime", call, self.now - LAUNCH_US, json!({ "correlation": self.serial }));
        let start = self.free[self.stream].max(self.now);
        self.free[self.stream] = start + length;
        let stream = FIRST_STREAM + self.stream;
        let arguments =
            json!({ "correlation": self.serial, "device": 0, "stream": stream, "bytes": bytes });
        self.events.push(json!({ "ph": "X", "cat": category, "name": name, "pid": 0, "tid": stream, "ts": start, "dur": length, "args": arguments }));
    }

    pub fn launch(&mut self, kernel: &str, length: u64) {
        self.enqueue("cudaLaunchKernel", "kernel", kernel, length, None);
    }

    /// `memory` is `Pinned` or `Pageable`. It moves 2.4 GB/s, a fifth of what pinning is taken to reach.
    pub fn upload(&mut self, memory: &str, length: u64) {
        let name = format!("Memcpy HtoD ({memory} -> Device)");
        self.enqueue("cudaMemcpyAsync", "gpu_memcpy", &name, length, Some(2400 * length));
    }

    /// The host does something else until the GPU is done.
    pub fn keep_pace(&mut self) {
        self.now = self.free.into_iter().fold(self.now, u64::max);
    }

    /// What is launched next waits for all that the other streams have been given.
    pub fn join_streams(&mut self) {
        self.free[self.stream] = self.free.into_iter().max().unwrap();
    }

    pub fn synchronize(&mut self) {
        let start = self.now;
        self.keep_pace();
        self.serial += 1;
        self.add(
            "cuda_runtime",
            "cudaStreamSynchronize",
            start,
            json!({ "correlation": self.serial }),
        );
    }

    /// A range in which the GPU is busy throughout.
    pub fn gpu_work(&mut self, name: &str, kernel: &str, length: u64) {
        self.range(name, |program| {
            program.launch(kernel, length - LAUNCH_US);
            program.keep_pace();
        });
    }

    pub fn events(&self) -> &[Value] {
        &self.events
    }

    pub fn save(&self, sandbox: &Sandbox, name: &str) {
        std::fs::write(sandbox.path(name), json!({ "traceEvents": self.events }).to_string())
            .unwrap();
    }

    /// As `job.json` in a new sandbox.
    pub fn saved(&self) -> Sandbox {
        let sandbox = Sandbox::default();
        self.save(&sandbox, "job.json");
        sandbox
    }
}

/// Each program is a rank, with its file in `folder`.
pub fn save_ranks(sandbox: &Sandbox, folder: &str, ranks: &[Program]) {
    std::fs::create_dir_all(sandbox.path(folder)).unwrap();
    for (rank, program) in ranks.iter().enumerate() {
        let trace = json!({ "distributedInfo": { "rank": rank, "world_size": ranks.len() }, "traceEvents": program.events });
        std::fs::write(sandbox.path(format!("{folder}/{rank}.json")), trace.to_string()).unwrap();
    }
}

pub fn repeated(times: u64, mut turn: impl FnMut(&mut Program, u64)) -> Program {
    let mut program = Program::new();
    for number in 0..times {
        turn(&mut program, number);
    }
    program
}
