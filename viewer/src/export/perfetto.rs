//! Perfetto's protobuf format. The messages declare only the fields that we write.

use super::events::{Body, Event, distinct_ids};
use super::tracks::{Edge, Sink, Track, annotations, lay_out};
use foldhash::HashSet;
use indexmap::IndexSet;
use nvtx_analysis::filter::{Filter, Selection};
use nvtx_trace::model::{EventKind, Stretch, Trace};
use nvtx_trace::{Progress, Warning};
use prost::Message;
use serde_json::Value;
use std::io::{self, Write};

/// Offsets that keep the uuids of threads and processes apart from those of tracks, which count
/// from one.
const THREADS: u64 = 1 << 40;
const PROCESSES: u64 = 1 << 41;

/// A packet's flags.
const BEGINS_INTERNING: u32 = 1;
const NEEDS_INTERNED: u32 = 2;

/// Each field is its number, name, protobuf type and Rust type. A repeated one follows a `;`.
macro_rules! messages {
    ($($name:ident {
        $($tag:literal $field:ident: $kind:ident $type:ty),*
        $(; $list_tag:literal $list:ident: $item:ty)?
    })*) => {$(
        #[derive(Message)]
        struct $name {
            $(#[prost($kind, optional, tag = $tag)] $field: Option<$type>,)*
            $(#[prost(message, repeated, tag = $list_tag)] $list: Vec<$item>,)?
        }
    )*};
}

messages! {
    File { "1" packet: message Packet }
    Packet {
        "8" timestamp: uint64 u64,
        "10" sequence: uint32 u32,
        "11" event: message TrackEvent,
        "12" interned: message Interned,
        "13" flags: uint32 u32,
        "60" track: message Descriptor,
        "66" sample: message Sample
    }
    Sample { "2" pid: uint32 u32, "3" tid: uint32 u32, "4" stack: uint64 u64 }
    Interned {
        "5" function: message Text,
        "6" frame: message Frame,
        "7" stack: message Callstack,
        "17" path: message Text,
        "19" mapping: message Mapping
    }
    Text { "1" id: uint64 u64, "2" text: string String }
    Frame { "1" id: uint64 u64, "2" function: uint64 u64, "3" mapping: uint64 u64, "4" address: uint64 u64 }
    Mapping { "1" id: uint64 u64, "7" path: uint64 u64 }
    Descriptor {
        "1" uuid: uint64 u64,
        "2" name: string String,
        "3" process: message Process,
        "4" thread: message Thread,
        "5" parent: uint64 u64,
        "8" counter: message Counter
    }
    Process { "1" pid: uint32 u32, "6" name: string String }
    Thread { "1" pid: uint32 u32, "2" tid: uint32 u32, "5" name: string String }
    Counter { "6" unit: string String }
    TrackEvent {
        "9" kind: uint32 u32,
        "11" track: uint64 u64,
        "22" category: string String,
        "23" name: string String,
        "44" value: double f64;
        "4" annotations: Annotation
    }
    Annotation {
        "2" truth: bool bool,
        "3" unsigned: uint64 u64,
        "4" signed: int64 i64,
        "5" float: double f64,
        "6" text: string String,
        "10" name: string String
    }
}

#[derive(Message)]
struct Callstack {
    #[prost(uint64, tag = "1")]
    id: u64,
    /// The outermost first.
    #[prost(uint64, repeated, packed = "false", tag = "2")]
    frames: Vec<u64>,
}

fn annotation((name, value): (String, Value)) -> Annotation {
    let named = Annotation { name: Some(name), ..Annotation::default() };
    match value {
        Value::Bool(truth) => Annotation { truth: Some(truth), ..named },
        Value::Number(number) if number.is_i64() => Annotation { signed: number.as_i64(), ..named },
        Value::Number(number) if number.is_u64() => {
            Annotation { unsigned: number.as_u64(), ..named }
        }
        Value::Number(number) => Annotation { float: number.as_f64(), ..named },
        Value::String(text) => Annotation { text: Some(text), ..named },
        other => Annotation { text: Some(other.to_string()), ..named },
    }
}

struct Writer<'a> {
    trace: &'a Trace,
    out: &'a mut dyn Write,
    buffer: Vec<u8>,
    /// Each track's uuid, at its id minus one.
    uuids: Vec<u64>,
    /// Each track group's pid and tid.
    ids: Vec<(u32, u32)>,
    /// The uuids of the threads and processes that the file has.
    introduced: HashSet<u64>,
    /// These three are what the samples so far have used.
    modules: IndexSet<&'a str>,
    functions: HashSet<u32>,
    stacks: HashSet<u32>,
}

impl Writer<'_> {
    fn packet(&mut self, packet: Packet) -> io::Result<()> {
        self.buffer.clear();
        File { packet: Some(Packet { sequence: Some(1), ..packet }) }.encode(&mut self.buffer)?;
        self.out.write_all(&self.buffer)
    }

    fn describe(&mut self, uuid: u64, track: Descriptor) -> io::Result<()> {
        self.packet(Packet {
            track: Some(Descriptor { uuid: Some(uuid), ..track }),
            ..Packet::default()
        })
    }

    fn intern(&mut self, interned: Interned) -> io::Result<()> {
        self.packet(Packet {
            interned: Some(interned),
            flags: Some(NEEDS_INTERNED),
            ..Packet::default()
        })
    }

    /// Names a track group and its process, the first time that something lies on it.
    fn introduce(&mut self, group: usize) -> io::Result<()> {
        let trace = self.trace;
        let (pid, tid) = self.ids[group];
        let process_uuid = PROCESSES + trace.track_groups[group].process as u64;
        if self.introduced.insert(process_uuid) {
            let name = Some(trace.process_of(group).program.clone());
            let process = Some(Process { pid: Some(pid), name });
            self.describe(process_uuid, Descriptor { process, ..Descriptor::default() })?;
        }
        let thread_uuid = THREADS + group as u64;
        if self.introduced.insert(thread_uuid) {
            let name = trace.track_groups[group].name.as_deref().map(String::from);
            let thread = Some(Thread { pid: Some(pid), tid: Some(tid), name });
            self.describe(thread_uuid, Descriptor { thread, ..Descriptor::default() })?;
        }
        Ok(())
    }

    /// Returns the id of a function's frame.
    fn intern_function(&mut self, index: u32) -> io::Result<u64> {
        let id = u64::from(index) + 1;
        if self.functions.insert(index) {
            let all = self.trace.samples();
            let module_name = &all.functions[index as usize].module;
            let (module, is_new) = self.modules.insert_full(module_name);
            let module = Some(module as u64 + 1);
            let frame = Some(id);
            self.intern(Interned {
                function: Some(Text { id: frame, text: Some(all.title(index)) }),
                frame: Some(Frame { id: frame, function: frame, mapping: module, address: frame }),
                path: is_new.then(|| Text { id: module, text: Some(module_name.clone()) }),
                mapping: is_new.then_some(Mapping { id: module, path: module }),
                stack: None,
            })?;
        }
        Ok(id)
    }

    fn intern_stack(&mut self, stack: u32) -> io::Result<()> {
        if !self.stacks.insert(stack) {
            return Ok(());
        }
        let frames = self.trace.samples().frames(stack);
        let mut frames: Vec<_> =
            frames.map(|frame| self.intern_function(frame.function)).collect::<io::Result<_>>()?;
        frames.reverse();
        let stack = Some(Callstack { id: stack.into(), frames });
        self.intern(Interned { stack, ..Interned::default() })
    }

    /// As the samples of `perf`, of which Perfetto draws flame graphs.
    fn samples(&mut self, selection: &Selection) -> io::Result<()> {
        for own in self.trace.samples().threads.iter().filter(|own| !own.is_idle()) {
            let (pid, tid) = self.ids[own.thread];
            let times = selection.sampled_times(own.thread).into_iter();
            let stretches =
                times.flat_map(|times| own.stretches(own.ticks_in(times.start, times.end)));
            for Stretch { stack, ticks, .. } in stretches.filter(|one| one.stack != 0) {
                self.introduce(own.thread)?;
                self.intern_stack(stack)?;
                for tick in ticks {
                    self.packet(Packet {
                        timestamp: Some(own.time_ns(tick)),
                        sample: Some(Sample {
                            pid: Some(pid),
                            tid: Some(tid),
                            stack: Some(stack.into()),
                        }),
                        flags: Some(NEEDS_INTERNED),
                        ..Packet::default()
                    })?;
                }
            }
        }
        Ok(())
    }
}

impl Sink for Writer<'_> {
    fn track(&mut self, Track { id, site, name }: Track) -> io::Result<()> {
        self.introduce(site.thread)?;
        let thread = THREADS + site.thread as u64;
        self.uuids.push(if name.is_some() { id } else { thread });
        let counter = site.gauge().map(|gauge| Counter { unit: Some(gauge.unit.clone()) });
        if name.is_some() {
            self.describe(
                id,
                Descriptor { name, parent: Some(thread), counter, ..Descriptor::default() },
            )
        } else {
            Ok(())
        }
    }

    fn edge(&mut self, track: u64, edge: Edge, event: &Event) -> io::Result<()> {
        let (site, mut written) = (
            &event.site,
            TrackEvent { track: Some(self.uuids[track as usize - 1]), ..TrackEvent::default() },
        );
        match (edge, event.body) {
            (Edge::End, _) => written.kind = Some(2),
            (_, Body::Sample(sample)) => {
                let Some(value) = sample.payload else { return Ok(()) };
                (written.kind, written.value) = (Some(4), Some(value.as_f64()));
            }
            _ => {
                (written.kind, written.name) = (
                    Some(if site.kind == EventKind::Mark { 3 } else { 1 }),
                    Some(site.name.to_string()),
                );
                written.category =
                    (site.domain != 0).then(|| self.trace.domain_name(site.domain).to_string());
                written.annotations =
                    annotations(self.trace, event).into_iter().map(annotation).collect();
            }
        }
        let timestamp = Some(if edge == Edge::End { event.end_ns() } else { event.start_ns() });
        self.packet(Packet { timestamp, event: Some(written), ..Packet::default() })
    }
}

/// Returns the trace's warnings.
pub fn write_perfetto(
    out: &mut dyn Write,
    trace: &Trace,
    filter: &Filter,
    progress: &dyn Progress,
) -> io::Result<Vec<Warning>> {
    let mut writer = Writer {
        trace,
        out,
        buffer: Vec::new(),
        uuids: Vec::new(),
        ids: distinct_ids(trace),
        introduced: HashSet::default(),
        modules: IndexSet::new(),
        functions: HashSet::default(),
        stacks: HashSet::default(),
    };
    writer.packet(Packet { flags: Some(BEGINS_INTERNING), ..Packet::default() })?;
    if !trace.samples().is_empty() {
        writer.samples(&Selection::new(trace, filter, progress))?;
    }
    lay_out(trace, filter, progress, &mut writer)
}
