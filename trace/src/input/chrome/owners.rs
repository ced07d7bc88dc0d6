//! The file's processes and threads, and what it says of them. Their ids may be any text.

use super::activity::id;
use super::event::Event;
use crate::json::Raw;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use nvtx_protocol::limits;
use std::collections::{BTreeMap, BTreeSet};

/// The name of the metadata event in which our exports say what a track stands for.
pub const CHROME_TRACK: &str = "nvtx_track";

#[derive(Default)]
pub struct Process {
    /// Zero if the file has a name in its place.
    pub pid: u32,
    pub name: Option<String>,
    pub host: Option<String>,
    pub rank: Option<u32>,
    pub ranks: Option<u32>,
    /// By name, the total time of the ranges that are marked as steps.
    pub steps: BTreeMap<String, i64>,
}

impl Process {
    /// Training and evaluation may both be marked. The one that takes longer is the step.
    pub fn step(&self) -> Option<String> {
        self.steps.iter().max_by_key(|(_, total_ns)| **total_ns).map(|(name, _)| name.clone())
    }
}

pub struct Thread {
    pub process: usize,
    /// Zero if the file has a name in its place.
    pub tid: u32,
    pub name: Option<String>,
    /// Set if it is a track of one of our exports.
    pub track: Option<Box<Track>>,
    /// Whether it has any event but flows and names.
    pub has_events: bool,
}

/// What a track of one of our exports stands for.
pub struct Track {
    /// The index of the real thread.
    pub thread: u32,
    pub domain: u32,
    pub style: String,
    /// The name and the unit of a counter.
    pub counter: (String, String),
}

/// Numbers names from one. The empty name is zero.
#[derive(Default)]
pub struct Names(IndexSet<Box<[u8]>, RandomState>);

#[derive(Default)]
pub struct Owners {
    pub processes: IndexMap<Box<[u8]>, Process, RandomState>,
    /// By pid and tid, with a zero byte between them.
    pub threads: IndexMap<Box<[u8]>, Thread, RandomState>,
    key: Vec<u8>,
    pub domains: Names,
    pub categories: Names,
    /// What holds for each process that does not say otherwise.
    pub shared: Process,
    /// The Unix time from which the file's times count.
    pub base_ns: i64,
    /// Each GPU's index and product name.
    pub devices: Vec<(u32, String)>,
    /// The indexes of all GPUs that the file lists, even without a name.
    pub listed_devices: BTreeSet<u32>,
    /// The index of each GPU, and the bytes of its memory.
    pub device_bytes: Vec<(u32, u64)>,
    /// AMD's tracer wrote the GPU work.
    pub is_rocm: bool,
}

impl Names {
    #[inline]
    pub fn number(&mut self, name: &[u8]) -> u32 {
        if name.is_empty() {
            return 0;
        }
        self.0.get_index_of(name).unwrap_or_else(|| self.0.insert_full(name.into()).0) as u32 + 1
    }

    pub fn name(&self, number: u32) -> String {
        short_text(&self.0[number as usize - 1])
    }
}

/// Cut to the limit for names.
pub fn short_text(name: &[u8]) -> String {
    String::from_utf8_lossy(limits::cut(name, limits::NAME_BYTES)).into()
}

fn name_in(value: Raw) -> Option<String> {
    Some(short_text(&value.bytes())).filter(|name| !name.is_empty())
}

/// A number, or else a name.
fn identity(given: &[u8]) -> (u32, Option<String>) {
    id(Raw(given)).map_or_else(|| (0, name_in(Raw(given))), |number| (number, None))
}

impl Owners {
    pub fn process(&mut self, pid: &[u8]) -> usize {
        self.processes.get_index_of(pid).unwrap_or_else(|| {
            let (number, name) = identity(pid);
            self.processes
                .insert_full(pid.into(), Process { pid: number, name, ..Process::default() })
                .0
        })
    }

    #[inline]
    pub fn thread(&mut self, pid: &[u8], tid: &[u8]) -> u32 {
        self.key.clear();
        [pid, &[0], tid].into_iter().for_each(|part| self.key.extend_from_slice(part));
        let index = self.threads.get_index_of(&self.key[..]).unwrap_or_else(|| {
            let (process, (tid, name)) = (self.process(pid), identity(tid));
            self.threads
                .insert_full(
                    self.key[..].into(),
                    Thread { process, tid, name, track: None, has_events: false },
                )
                .0
        });
        index as u32
    }

    pub fn is_our_export(&self) -> bool {
        self.threads.values().any(|thread| thread.track.is_some())
    }

    /// Takes a value from beside the list of events.
    pub fn describe(&mut self, key: Raw, value: Raw) {
        match key.bare() {
            b"baseTimeNanoseconds" => self.base_ns = value.number().unwrap_or(0),
            b"host_name" => self.shared.host = name_in(value),
            b"distributedInfo" => {
                self.shared.rank = value.field("rank").number();
                self.shared.ranks = value.field("world_size").number();
            }
            b"deviceProperties" | b"computeProperties" => {
                let named = |gpu: Raw| gpu.field("id").number().zip(name_in(gpu.field("name")));
                self.devices = value.items().filter_map(named).collect();
                let sized =
                    |gpu: Raw| gpu.field("id").number().zip(gpu.field("totalGlobalMem").number());
                self.device_bytes = value.items().filter_map(sized).collect();
                self.listed_devices =
                    value.items().filter_map(|gpu| gpu.field("id").number()).collect();
            }
            b"roctracer_version" | b"hip_runtime_version" => self.is_rocm = true,
            _ => {}
        }
    }

    /// Takes a metadata event.
    pub fn name(&mut self, event: &Event) {
        let (pid, tid, name) =
            (event.pid.bare(), event.tid.bare(), name_in(event.arguments.field("name")));
        match event.name.bare() {
            b"process_name" => {
                let process = self.process(pid);
                self.processes[process].name = name;
            }
            b"thread_name" => {
                // PyTorch writes `thread 1262 (pt_autograd_0)`.
                let prefix = format!("thread {} (", short_text(tid));
                let own =
                    name.as_deref().and_then(|name| name.strip_prefix(&prefix)?.strip_suffix(')'));
                let thread = self.thread(pid, tid) as usize;
                self.threads[thread].name = own.map(String::from).or(name);
            }
            other if other == CHROME_TRACK.as_bytes() => self.track(pid, tid, event.arguments),
            _ => {}
        }
    }

    fn track(&mut self, pid: &[u8], tid: &[u8], about: Raw) {
        let (text, process) = (|key| name_in(about.field(key)), self.process(pid));
        let process = &mut self.processes[process];
        (process.host, process.rank, process.ranks) =
            (text("host"), about.field("rank").number(), about.field("ranks").number());
        let thread = self.thread(pid, &[b"group ", about.field("group").bare()].concat());
        let real = &mut self.threads[thread as usize];
        (real.tid, real.name) = (about.field("tid").number().unwrap_or(0), text("thread"));
        let domain = self.domains.number(&about.field("domain").bytes());
        let [style, counter, unit] =
            ["style", "counter", "unit"].map(|key| text(key).unwrap_or_default());
        let shown = self.thread(pid, tid) as usize;
        self.threads[shown].track =
            Some(Box::new(Track { thread, domain, style, counter: (counter, unit) }));
    }
}
