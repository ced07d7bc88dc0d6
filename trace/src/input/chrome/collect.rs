//! Takes the file's events as they come, and puts each where it waits for the rest.

use super::activity::{Meaning, Memory};
use super::edges::{Edges, async_group};
use super::event::Event;
use super::flows::Flows;
use super::gpu_work::{GpuWork, Undecided};
use super::jax;
use super::owners::{Owners, short_text};
use super::slice::{Role, Slice, UNFINISHED};
use super::span::Span;
use super::unread::{UnreadCounts, note_value, phase_name};
use crate::input::notes::Notes;
use crate::input::process_writer::CounterName;
use crate::json::Raw;
use crate::spill::Entries;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use nvtx_protocol::limits;
use nvtx_protocol::memory::{ALLOCATED, RESERVED, counter_name};

#[derive(Default)]
pub struct Collector {
    pub owners: Owners,
    /// Grouped by thread.
    pub slices: Entries,
    pub edges: Edges,
    pub flows: Flows,
    pub gpu: GpuWork,
    pub counters: IndexSet<CounterName, RandomState>,
    /// Of the slices and edges.
    pub span: Span,
    /// The process that PyTorch's events were last in.
    pub main: Option<usize>,
    /// Events that lack a time.
    pub untimed: u64,
    /// Events whose arguments are past the limit.
    pub oversized: u64,
    pub unread_fields: UnreadCounts,
    pub notes: Notes,
}

impl Collector {
    pub fn event(&mut self, event: &Event, meaning: Meaning) {
        match (event.phase, meaning) {
            (b'M', _) => self.owners.name(event),
            (_, Meaning::Ignored) => {}
            (_, Meaning::Unread(what)) => self.notes.unread(what, 1),
            (
                b'X' | b'B' | b'E' | b'b' | b'e' | b'n' | b'S' | b'F' | b'i' | b'I' | b'R' | b'C',
                meaning,
            ) => match event.start_ns {
                Some(start_ns) => self.timed(event, meaning, start_ns),
                None => self.untimed += 1,
            },
            (b's' | b't' | b'f', _) => match event.start_ns {
                Some(time_ns) => {
                    let thread = self.owners.thread(event.pid.bare(), event.tid.bare());
                    let process = self.owners.threads[thread as usize].process;
                    self.flows.add_event(event, (process, thread), time_ns)
                }
                None => self.untimed += 1,
            },
            // Some writers end their list with an empty object.
            (0, _) if event.start_ns.is_none() && event.name.0.is_empty() => {}
            (phase, _) => self.notes.unread(phase_name(phase), 1),
        }
    }

    /// Takes a value from beside the list of events.
    pub fn describe(&mut self, key: Raw, value: Raw) {
        self.owners.describe(key, value);
        note_value(&mut self.notes, key, value);
    }

    fn thread_of(&mut self, event: &Event, meaning: &Meaning) -> u32 {
        let (pid, tid) = (event.pid.bare(), event.tid.bare());
        let is_host = matches!(meaning, Meaning::Host(_));
        // PyTorch gives its overhead and some of Python's frames no process, and files counters
        // under their GPU.
        let lacks_process = is_host && matches!(pid, b"0" | b"-1")
            || matches!(meaning, Meaning::DeviceCounter | Meaning::KernelCounters);
        match self.main {
            Some(main) if lacks_process => {
                let pid = self.owners.processes.get_index(main).map(|(pid, _)| pid.clone());
                self.owners.thread(&pid.unwrap_or_default(), tid)
            }
            _ => {
                let thread = self.owners.thread(pid, tid);
                if is_host {
                    self.main = Some(self.owners.threads[thread as usize].process);
                }
                thread
            }
        }
    }

    fn timed(&mut self, event: &Event, mut meaning: Meaning, start_ns: i64) {
        let (listed, name) = (self.thread_of(event, &meaning), event.name.bytes());
        self.owners.threads[listed as usize].has_events = true;
        if !event.bind_id.0.is_empty() {
            self.flows.add_bound(event, listed, start_ns);
        }
        let mut slice = Slice {
            role: Role::Nested,
            thread: listed,
            domain: 0,
            label: 0,
            start_ns,
            end_ns: event.length_ns.map_or(UNFINISHED, |length| start_ns + length),
            name: &name,
            arguments: event.arguments.0,
        };
        let mut category = event.category;
        if let Some(track) = &self.owners.threads[listed as usize].track {
            (slice.thread, slice.domain) = (track.thread, track.domain);
            match &*track.style {
                "counter" => {
                    let (name, unit) = track.counter.clone();
                    let counter = CounterName { domain: track.domain, name, unit, is_delta: false };
                    self.span.include(start_ns);
                    return self.sample(slice, counter, event.arguments.field("value"));
                }
                "gpu" => {}
                // As ranges they would count in the program's statistics.
                "state" => {
                    self.notes.unread("sampled states, locks, regions and throttling", 1);
                    return;
                }
                style => {
                    slice.role = if style == "nested" { Role::Nested } else { Role::Async };
                    (meaning, category) = (Meaning::General, event.arguments.field("category"));
                    if event.arguments.field("unfinished").0 == b"true" {
                        self.span.include(slice.end_ns);
                        slice.end_ns = UNFINISHED;
                    }
                }
            }
        }
        self.unread_fields.add(event.unread);
        let thread = &self.owners.threads[slice.thread as usize];
        let process_name = self.owners.processes[thread.process].name.as_deref();
        let times = event.length_ns.map(|length_ns| (start_ns, length_ns));
        match (jax::placed(meaning, process_name), times) {
            (Meaning::Ignored | Meaning::Unread(_), _) => {}
            (Meaning::Memory(memory), _) => self.memory(slice, &memory),
            (Meaning::Call(correlation), Some(times)) => {
                self.gpu.add_call((thread.process, thread.tid), Some(&name), correlation, times)
            }
            (Meaning::Device(activity), Some(times)) => {
                self.gpu.add_operation((thread.process, listed), &name, *activity, times)
            }
            (Meaning::Xla(xla), Some(times)) => {
                let name = name.as_ref().into();
                self.gpu.undecided.push(Undecided { thread: listed, name, xla, times })
            }
            (Meaning::Call(_) | Meaning::Device(_) | Meaning::Xla(_), None) => self.untimed += 1,
            (Meaning::DeviceCounter, _) => {
                // Its process is called `GPU 0 Counters`.
                let device = event.pid.bare().strip_suffix(b"Counters").unwrap_or_default();
                self.counter(event, Slice { name: &[device, &name].concat(), ..slice });
            }
            (Meaning::KernelCounters, _) => {
                self.notes.unread("durations of cuda_profiler_range, which were not measured", 1);
                slice.domain = self.owners.domains.number(b"profiler");
                slice.label = self.owners.categories.number(&category.bytes());
                self.general(event, b'i', slice);
            }
            (meaning @ (Meaning::General | Meaning::Step | Meaning::Host(_)), _) => {
                if let (Meaning::Step, Some(length_ns)) = (&meaning, event.length_ns) {
                    let steps = &mut self.owners.processes[thread.process].steps;
                    let total_ns = steps.entry(short_text(&name)).or_default();
                    *total_ns = total_ns.saturating_add(length_ns);
                }
                if let Meaning::Host(domain) = meaning {
                    slice.domain = self.owners.domains.number(domain.as_bytes());
                }
                slice.label = self.owners.categories.number(&category.bytes());
                let is_pytorch = matches!(meaning, Meaning::Host(_));
                if start_ns == 0 && event.phase == b'X' && (is_pytorch || slice.end_ns == 0) {
                    let slice = self.within_limit(slice);
                    return self.add_doubtful(slice);
                }
                self.general(event, event.phase, slice);
            }
        }
    }

    fn within_limit<'a>(&mut self, slice: Slice<'a>) -> Slice<'a> {
        let is_oversized = slice.arguments.len() > limits::ARGUMENT_BYTES;
        self.oversized += u64::from(is_oversized);
        if is_oversized { Slice { arguments: &[], ..slice } } else { slice }
    }

    fn general(&mut self, event: &Event, phase: u8, slice: Slice) {
        let slice = self.within_limit(slice);
        let process = self.owners.threads[slice.thread as usize].process;
        let (role, group) = match phase {
            b'X' => return self.add(slice),
            b'C' => return self.counter(event, slice),
            b'B' => (Role::Nested, slice.thread.into()),
            b'E' => (Role::End, slice.thread.into()),
            b'b' | b'S' => (Role::Async, async_group(event, process)),
            b'e' | b'F' => (Role::End, async_group(event, process)),
            _ => return self.add(Slice { role: Role::Mark, end_ns: slice.start_ns, ..slice }),
        };
        self.span.include(slice.start_ns);
        self.edges.push(Slice { role, ..slice }, group)
    }

    #[inline]
    fn add(&mut self, slice: Slice) {
        self.span.include(slice.start_ns);
        self.span.include(slice.end_ns);
        slice.push_to(&mut self.slices, slice.thread.into())
    }

    /// For a slice whose start of zero may mean that its time was lost.
    fn add_doubtful(&mut self, slice: Slice) {
        self.span.doubt(slice.end_ns);
        slice.push_to(&mut self.slices, slice.thread.into())
    }

    fn sample(&mut self, at: Slice, counter: CounterName, value: Raw) {
        if value.number::<f64>().is_none() {
            let is_given = !value.0.is_empty();
            self.notes.unread("values of counters that are not numbers", is_given.into());
            return;
        }
        let label = self.counters.insert_full(counter).0 as u32;
        let sample = Slice {
            role: Role::Sample,
            label,
            end_ns: at.start_ns,
            name: &[],
            arguments: value.bare(),
            ..at
        };
        sample.push_to(&mut self.slices, sample.thread.into())
    }

    /// Each of a counter's arguments is a series.
    fn counter(&mut self, event: &Event, at: Slice) {
        self.span.include(at.start_ns);
        let name = [at.name, b" ", event.id.bare()].concat();
        let name = short_text(name.trim_ascii_end());
        event.arguments.fields().for_each(|(key, value)| {
            let name = match key.bare() {
                b"value" | b"" => name.clone(),
                _ => format!("{name}.{}", short_text(&key.bytes())),
            };
            self.sample(
                at,
                CounterName { domain: 0, name, unit: String::new(), is_delta: false },
                value,
            )
        })
    }

    fn memory(&mut self, at: Slice, memory: &Memory) {
        match at.start_ns {
            0 => self.span.doubt(0),
            ns => self.span.include(ns),
        }
        self.gpu.allocating.extend(memory.device);
        if let Some(address) = memory.address {
            let block = Slice {
                role: Role::Block,
                label: memory.device.map_or(0, |index| index.saturating_add(1)),
                end_ns: at.start_ns,
                name: &address.to_le_bytes(),
                arguments: memory.change.bare(),
                ..at
            };
            block.push_to(&mut self.slices, block.thread.into());
        }
        // The files of 2021 have no totals.
        let is_delta = memory.allocated.0.is_empty();
        let series = match is_delta {
            true => &[("allocations", memory.change)][..],
            // The CPU's allocator reserves nothing.
            false if memory.device.is_none() => &[(ALLOCATED, memory.allocated)],
            false => &[(ALLOCATED, memory.allocated), (RESERVED, memory.reserved)],
        };
        series.iter().for_each(|(what, value)| {
            let name = counter_name(memory.device, what);
            self.sample(at, CounterName { domain: 0, name, unit: "byte".into(), is_delta }, *value)
        })
    }
}
