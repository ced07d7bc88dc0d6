//! Writes a job as one of our traces, with every kind of record that holds text.
//!
//! It also plants words that belong to no event, which no cut may have: earlier names of threads,
//! unused labels of enums, stale bytes in payloads, settings, selectors and warnings.

use super::job::{END_NS, Event, Job, Kind, SAMPLE_INTERVAL_NS, USER, sample_times};
use nvtx_protocol::aux_events::{
    Change, CounterValue, Heap, LockStep, MemoryChange, PayloadCopy, Reference, Region, RegionName,
    Sample, Step, Submitted,
};
use nvtx_protocol::definition::{
    Counter, Defined, Definition, Entry, Enum, EnumValue, Scale, Schema, Semantics,
};
use nvtx_protocol::evolution::Variant;
use nvtx_protocol::frame::{ChunkId, Frame};
use nvtx_protocol::gpu::{Dim3, GpuName, Kernel, Launch, Operation, PmSample, PmSamples, Work};
use nvtx_protocol::header::{Description, Header};
use nvtx_protocol::headers::{
    FIRST_CHOSEN_ID, blob_type, entry_flag, entry_type, schema_role, schema_type,
};
use nvtx_protocol::measured::{KernelValues, Measured, Metric};
use nvtx_protocol::record::{self, ClockPair, Head, HeadClock, NamedThread, Record, Setting};
use nvtx_protocol::sampling::{Function, SampledThread, Sampler, Samples, Stack, State, Tick};
use nvtx_protocol::writer::{self, ThreadWriter};
use nvtx_protocol::{encode, fingerprint, site};

/// The monotonic and the Unix time at which the job begins.
pub const LOST_TICKS: u64 = 25;
const MONOTONIC_NS: u64 = 5_000_000_000;
const WALL_NS: u64 = 1_800_000_000_000_000_000;
const TICKS_PER_NS: u64 = 2;
const TEXT_BYTES: usize = 64;

fn ticks(ns: u64) -> u64 {
    TICKS_PER_NS * (MONOTONIC_NS + ns)
}

fn pair(ns: u64) -> ClockPair {
    ClockPair { ticks: ticks(ns), ns: MONOTONIC_NS + ns }
}

/// Only the first process begins with the job, so a cut without it must still know that time.
fn head(job: &Job, process: usize, tid: u32) -> Head {
    let origin_ns = process as u64 * END_NS / 4;
    let own = &job.processes[process];
    Head {
        host: own.host.clone(),
        program: own.program.clone(),
        pid: Job::pid(process),
        tid,
        clock: HeadClock { origin: pair(origin_ns), latest: pair(END_NS) },
        wall_ns: WALL_NS + origin_ns,
        boot: fingerprint(&own.host),
        ..Head::default()
    }
}

fn entry(name: &str, kind: u64, flags: u64) -> Entry {
    let detail = if kind == entry_type::CSTRING { TEXT_BYTES as u64 } else { 0 };
    Entry { name: name.into(), kind, flags, detail, ..Entry::default() }
}

/// An array of characters, with something stale after the text's end.
fn buffer(text: &str, stale: &str) -> Vec<u8> {
    let mut bytes = format!("{text}\0{stale}").into_bytes();
    bytes.resize(TEXT_BYTES, 0);
    bytes
}

struct Writer<'a> {
    job: &'a mut Job,
    out: Vec<u8>,
    /// Those that the current thread has yet to write.
    records: Vec<Record>,
    /// Numbers all that needs a number.
    serial: u32,
}

pub fn write(job: &mut Job) -> Vec<u8> {
    let out = Header::encode(1, &Description { job: Some(job.word()), ..Description::default() });
    let mut writer = Writer { job, out, records: Vec::new(), serial: 0 };
    (0..writer.job.threads.len()).for_each(|thread| writer.thread(thread));
    // One sampler for each host.
    [0..2, 2..3].into_iter().for_each(|processes| writer.sampler(processes));
    writer.out
}

/// A trace of one mark, which is called `large`.
pub fn with_raw_payload(bytes: Vec<u8>) -> Vec<u8> {
    let mut out = Header::encode(1, &Description::default());
    let mut writer = ThreadWriter::new(1, 1, Head::default());
    let copy = PayloadCopy { kind: blob_type::RAW as i64, bytes: bytes.into(), address: None };
    let attributes = site::Attributes { kind: site::Kind::Mark, ..Default::default() };
    let mark =
        writer::Event { attributes, name: b"large", start: 0, payload: None, arguments: &[] };
    writer.begin(&mut out, mark, &encode::payloads(&[copy])).unwrap();
    writer.record(&mut out, &Record::Exit { ticks: 0, threads: Vec::new() }).unwrap();
    writer.finish(&mut out).unwrap();
    out
}

impl Writer<'_> {
    fn next(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    /// Returns its number and its id.
    fn define(&mut self, domain: u32, what: Definition) -> (u32, u64) {
        let number = self.next();
        let id = FIRST_CHOSEN_ID + u64::from(number);
        self.records.push(Record::Define(Defined { number, domain, id, what }));
        (number, id)
    }

    fn object(&mut self, domain: u32, name: &str) -> u32 {
        self.define(domain, Definition::Object(name.into())).0
    }

    fn scope(&mut self, domain: u32, path: &str) -> u64 {
        self.define(domain, Definition::Scope { path: path.into(), parent: 0 }).1
    }

    /// Returns the payload, and the id of its schema.
    fn payload(
        &mut self,
        domain: u32,
        flags: u64,
        fields: Vec<(Entry, Vec<u8>)>,
    ) -> (PayloadCopy, u64) {
        let (entries, bytes): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        let schema = Schema { kind: schema_type::DYNAMIC, flags, entries, ..Schema::default() };
        let (number, id) = self.define(domain, Definition::Schema(schema));
        (PayloadCopy { kind: !i64::from(number), bytes: bytes.concat().into(), address: None }, id)
    }

    fn fields(&mut self, event: &Event) -> Vec<(Entry, Vec<u8>)> {
        let Some(size) = event.size else { return Vec::new() };
        vec![
            (entry("size", entry_type::UINT64, 0), size.to_le_bytes().into()),
            (
                entry(&event.texts[1], entry_type::CSTRING, 0),
                buffer(&event.texts[2], &self.job.word()),
            ),
        ]
    }

    fn describe_process(&mut self, process: usize) {
        let [excluded, selector, cause, unnamed] = [(); 4].map(|()| self.job.word());
        let own = &self.job.processes[process];
        let interpreter = format!("python-{}", own.program);
        let command =
            [&interpreter, &own.script].map(|file| format!("/gpfs/{USER}/My Work/{file}"));
        let product = GpuName { name: own.device.clone(), is_product: true, ..GpuName::default() };
        let description = record::Process {
            command: command.into(),
            filters: vec![Setting { key: "domain_exclude".into(), value: excluded }],
            rank: Some(process as u32),
            ranks: Some(self.job.processes.len() as u32),
            ..record::Process::default()
        };
        let message = format!("cannot load /opt/{USER}/{cause}");
        self.records.extend([
            Record::Process(description),
            Record::GpuName(product),
            Record::Selector { setting: "capture".into(), text: selector, matched: false },
            Record::Warning { code: "gpu_unavailable".into(), message },
            Record::Exit {
                ticks: ticks(END_NS),
                threads: vec![NamedThread { tid: 9, name: unnamed }],
            },
        ]);
        let domains = self.job.domains.iter().cloned().zip(0..).skip(1);
        self.records.extend(domains.map(|(name, id)| Record::Domain { id, name }));
    }

    fn thread(&mut self, thread: usize) {
        let process = self.job.threads[thread].process;
        let tid = self.job.threads[thread].tid;
        if tid == Job::pid(process) {
            self.describe_process(process);
        }
        self.records.extend([
            Record::OsName(self.job.word()),
            Record::ThreadName { tid, name: self.job.word(), ticks: 0 },
            Record::ThreadName { tid, name: self.job.threads[thread].name.clone(), ticks: 1 },
        ]);
        let head = head(self.job, process, tid);
        let mut writer = ThreadWriter::new(process as u64 + 1, thread as u32 + 1, head);
        let own =
            Vec::from_iter(self.job.events.iter().filter(|one| one.thread == thread).cloned());
        self.ranges(&own, &mut writer);
        for (index, event) in own.iter().enumerate() {
            self.other(event, own.get(index + 1), tid);
        }
        self.records.drain(..).for_each(|record| writer.record(&mut self.out, &record).unwrap());
        writer.finish(&mut self.out).unwrap();
    }

    fn ranges(&mut self, events: &[Event], writer: &mut ThreadWriter) {
        let mut edges = Vec::new();
        for (index, event) in events.iter().enumerate() {
            match event.kind {
                Kind::Push | Kind::StartEnd => {
                    edges.extend([(event.start_ns, index), (event.end_ns, index)])
                }
                Kind::Mark => edges.push((event.start_ns, index)),
                _ => {}
            }
        }
        edges.sort_unstable();
        let mut begun = vec![None; events.len()];
        let mut range_id = (events[0].thread as u64 + 1) << record::RANGE_COUNT_BITS;
        for (ns, index) in edges {
            let event = &events[index];
            if let Some(range) = begun[index] {
                writer.end(&mut self.out, range, ticks(ns), &measurement(event)).unwrap();
                continue;
            }
            let is_start = event.kind == Kind::StartEnd;
            range_id += u64::from(is_start);
            begun[index] = Some((self.begin(event, writer), is_start.then_some(range_id)));
        }
    }

    fn begin(&mut self, event: &Event, writer: &mut ThreadWriter) -> u64 {
        let domain = event.domain as u32;
        let category = self.next();
        for (name, ticks) in [(self.job.word(), 0), (event.texts[0].clone(), 1)] {
            self.records.push(Record::Category { domain, id: category, name, ticks });
        }
        let mut details = Vec::new();
        if let Some(label) = event.texts.get(3) {
            let labels = [label.clone(), self.job.word()].into_iter().zip(0..);
            let values = labels.map(|(name, value)| EnumValue { name, value, is_flag: false });
            let (_, labels) =
                self.define(domain, Definition::Enum(Enum { size: 8, values: values.collect() }));
            let mut fields = self.fields(event);
            fields.push((entry("label", labels, 0), vec![0; 8]));
            details = encode::payloads(&[self.payload(domain, 0, fields).0]);
        }
        let kind = match event.kind {
            Kind::Push => site::Kind::Push,
            Kind::StartEnd => site::Kind::Start,
            _ => site::Kind::Mark,
        };
        let written = writer::Event {
            attributes: site::Attributes { kind, domain, category, ..Default::default() },
            name: event.name.as_bytes(),
            start: ticks(event.start_ns),
            payload: None,
            arguments: &[],
        };
        writer.begin(&mut self.out, written, &details).unwrap()
    }

    /// `next` is the event's companion, if its kind has one.
    fn other(&mut self, event: &Event, next: Option<&Event>, tid: u32) {
        let domain = event.domain as u32;
        let [start, end] = [event.start_ns, event.end_ns].map(ticks);
        let name = event.name.clone();
        match event.kind {
            Kind::Kernel => self.kernel(event, tid),
            Kind::Counter => {
                let scale = Scale { unit: event.texts[1].clone(), ..Scale::default() };
                let counter = Counter {
                    name,
                    description: event.texts[2].clone(),
                    scope: self.scope(domain, &event.texts[0]),
                    semantics: Semantics { scale: Some(scale.into()), ..Semantics::default() },
                    ..Counter::default()
                };
                self.sample(event, counter, CounterValue::Int(7));
            }
            Kind::Member => {
                let Some(other) = next.filter(|next| next.kind == Kind::Member) else { return };
                let parts = [event, other].map(|member| member.name.split_once('.').unwrap());
                let fields =
                    parts.map(|(_, field)| (entry(field, entry_type::INT64, 0), vec![1; 8]));
                let (copy, kind) = self.payload(domain, schema_role::COUNTER_GROUP, fields.into());
                let counter = Counter { name: parts[0].0.into(), kind, ..Counter::default() };
                self.sample(event, counter, CounterValue::Data(vec![copy]));
            }
            Kind::Region => {
                let heap = self.object(domain, &next.unwrap().name).into();
                let handle = self.next().into();
                let region = Reference::Handle(handle);
                let changes = [
                    (start, Change::Heap(Heap { handle: heap, address: 0, bytes: None })),
                    (start, Change::Region(Region { heap, handle, address: handle, bytes: 8 })),
                    (start, Change::Name(RegionName { region, name })),
                    (end, Change::Free(region)),
                ];
                let record =
                    |(ticks, change)| Record::Memory(MemoryChange { ticks, domain, change });
                self.records.extend(changes.map(record));
            }
            Kind::Lock => {
                let handle = self.object(domain, &name).into();
                let record = |(ticks, step)| Record::Lock(LockStep { ticks, handle, step });
                self.records.extend([(start, Step::Hold), (end, Step::Release)].map(record));
            }
            Kind::Resource => {
                let id = self.next().into();
                let resource =
                    record::Resource { id, ticks: start, domain, name, ..Default::default() };
                self.records.extend([
                    Record::Resource(resource),
                    Record::ResourceDestroyed { id, ticks: end },
                ]);
            }
            Kind::Submitted => self.submitted(event),
            Kind::GpuCounter => self.records.push(Record::PmSamples(PmSamples {
                device: 0,
                metrics: vec![Metric { name, unit: String::new() }],
                samples: vec![PmSample { start, length: 0, values: vec![1.0] }],
            })),
            _ => {}
        }
    }

    fn sample(&mut self, event: &Event, counter: Counter, value: CounterValue) {
        let (counter, _) = self.define(event.domain as u32, Definition::Counter(counter));
        // It is handed in later, with its own time.
        let timestamp = Some((MONOTONIC_NS + event.start_ns) as i64);
        self.records.push(Record::Sample(Sample {
            ticks: ticks(END_NS),
            counter,
            timestamp,
            value,
        }));
    }

    fn submitted(&mut self, event: &Event) {
        let domain = event.domain as u32;
        let time = |flag, ns: u64| {
            let flags = flag | entry_flag::TIMESTAMP | entry_flag::HIDE;
            (entry("time", entry_type::INT64, flags), (MONOTONIC_NS + ns).to_le_bytes().into())
        };
        let mut fields = self.fields(event);
        let message = entry("message", entry_type::CSTRING, entry_flag::EVENT_MESSAGE);
        fields.extend([
            (message, buffer(&event.name, &self.job.word())),
            time(entry_flag::RANGE_BEGIN, event.start_ns),
            time(entry_flag::RANGE_END, event.end_ns),
        ]);
        let copies = vec![self.payload(domain, schema_role::RANGE_STARTEND, fields).0];
        let scope = Some(self.scope(domain, &event.texts[0]));
        let submitted = Submitted { ticks: ticks(END_NS), domain, scope, base: None, copies };
        self.records.push(Record::Submitted(submitted));
    }

    fn kernel(&mut self, event: &Event, tid: u32) {
        let correlation = self.next();
        let stream = correlation;
        let [name, function] = [&event.name, &event.texts[1]].map(|name| self.object(0, name));
        let launch = Launch {
            correlation,
            tid,
            start: ticks(event.launch_ns),
            length: 5 * TICKS_PER_NS,
            name: Some(function),
            kernel: Some(name),
        };
        let kernel = Kernel { name, grid: Dim3::default(), block: Dim3::default() };
        let operation = Operation {
            correlation,
            device: 0,
            stream,
            start: ticks(event.start_ns),
            length: ticks(event.end_ns) - ticks(event.start_ns),
            work: Variant::Known(Work::Kernel(kernel)),
            properties: None,
            event: None,
        };
        for name in [self.job.word(), event.texts[0].clone()] {
            self.records.push(Record::GpuName(GpuName {
                stream: Some(stream),
                name,
                ..GpuName::default()
            }));
        }
        self.records.extend([Record::Launches(vec![launch]), Record::Operations(vec![operation])]);
    }

    fn sampler(&mut self, processes: std::ops::Range<usize>) {
        let job = &*self.job;
        let mut samples = Samples { after_ns: MONOTONIC_NS, ..Samples::default() };
        let threads = job.threads.iter().enumerate();
        let threads = Vec::from_iter(threads.filter(|(_, one)| processes.contains(&one.process)));
        samples.threads.extend(threads.iter().map(|(_, thread)| SampledThread {
            pid: Job::pid(thread.process),
            since_ns: MONOTONIC_NS,
            tid: thread.tid,
            name: thread.name.clone(),
            program: job.processes[thread.process].program.clone(),
            ..SampledThread::default()
        }));
        let mut before_ns = 0;
        for ns in sample_times() {
            let mut changes = Vec::new();
            for ((thread, _), listing) in threads.iter().zip(0..) {
                let is_now = |one: &&Event| {
                    (one.kind, one.thread, one.start_ns) == (Kind::Sample, *thread, ns)
                };
                let sample = job.events.iter().find(is_now);
                let stack = sample.map_or(0, |sample| stack_of(sample, &mut samples));
                changes.extend([listing, State::code(sample.map(|_| State::Running)), stack]);
            }
            samples.ticks.push(Tick { elapsed_ns: ns - before_ns, changes });
            before_ns = ns;
        }
        samples.cost.lost_ticks = LOST_TICKS;
        let head = Head { program: "sampler".into(), ..head(job, processes.start, 0) };
        let sampler = Sampler {
            interval_ns: SAMPLE_INTERVAL_NS,
            method: "perf".into(),
            ..Sampler::default()
        };
        let records = [Record::Head(head), Record::Sampler(sampler), Record::Samples(samples)];
        let body = records.map(|record| record.encoded()).concat();
        let id = ChunkId { process: 100 + processes.start as u64, thread: 1, sequence: 0 };
        self.out.extend(Frame::piece(id, 0, &body, true).encode());
        self.out.extend(body);
    }
}

/// The items that go before the range's end.
fn measurement(event: &Event) -> Vec<u8> {
    let Some([metric, kernel]) = event.texts.get(4..) else { return Vec::new() };
    let measured = Measured {
        values: vec![Some(1.0)],
        began: ticks(event.start_ns),
        ended: ticks(event.end_ns),
        kernels: vec![KernelValues { name: 0, duration_ns: None, values: vec![Some(1.0)] }],
        kernel_names: vec![kernel.clone()],
        ..Measured::default()
    };
    let metrics = vec![Metric { name: metric.clone(), unit: String::new() }];
    [Record::Metrics(metrics), Record::Measured(measured)].map(|record| record.encoded()).concat()
}

/// Each stack is one function.
fn stack_of(sample: &Event, samples: &mut Samples) -> u32 {
    let known = samples.functions.iter().position(|function| function.name == sample.name);
    let index = known.unwrap_or_else(|| {
        let function = samples.functions.len() as u32;
        samples.stacks.push(Stack { caller: 0, function, line: 1 });
        samples.functions.push(Function {
            name: sample.name.clone(),
            module: sample.texts[0].clone(),
            file: Some(format!("/projects/{USER}/{}", sample.texts[1])),
            ..Function::default()
        });
        function as usize
    });
    index as u32 + 1
}
