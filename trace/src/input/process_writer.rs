//! Writes what an importer knows of a whole process: its names, its counters and its GPU work.

use foldhash::HashMap;
use nvtx_protocol::aux_events::{CounterValue, Sample};
use nvtx_protocol::definition::{Counter, Defined, Definition, Scale, Semantics};
use nvtx_protocol::gpu::{CudaEvent, Launch, Operation, Properties};
use nvtx_protocol::headers::counter_flag;
use nvtx_protocol::limits;
use nvtx_protocol::memory::Block;
use nvtx_protocol::record::{Head, Process, Record};
use nvtx_protocol::writer::ThreadWriter;
use std::io::{self, Write};

/// Calls and operations are written this many to a record.
const BATCH: usize = 4096;

/// The number of the thread that a [`ProcessWriter`] writes as. Real threads get higher ones.
pub const PROCESS_THREAD: u32 = 1;
/// The host of an imported trace that names none.
pub const UNKNOWN_HOST: &str = "unknown host";

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CounterName {
    pub domain: u32,
    pub name: String,
    pub unit: String,
    /// Each value is the change since the last.
    pub is_delta: bool,
}

pub struct ProcessWriter {
    writer: ThreadWriter,
    /// These three hold the numbers of definitions.
    names: HashMap<Box<[u8]>, u32>,
    properties: HashMap<Properties, u32>,
    counters: HashMap<CounterName, u32>,
    calls: Vec<Launch>,
    operations: Vec<Operation>,
    events: Vec<CudaEvent>,
    blocks: Vec<Block>,
    /// By the name of a counter.
    limits: HashMap<String, f64>,
}

impl ProcessWriter {
    pub fn new(process: u64, head: Head) -> Self {
        let writer = ThreadWriter::new(process, PROCESS_THREAD, Head { tid: 0, ..head });
        let (names, properties, counters, calls, operations, events, blocks, limits) =
            Default::default();
        Self { writer, names, properties, counters, calls, operations, events, blocks, limits }
    }

    /// Gives a counter its upper limit, before its first sample.
    pub fn set_limit(&mut self, counter: String, limit: f64) {
        self.limits.insert(counter, limit);
    }

    pub fn record(&mut self, out: &mut dyn Write, record: &Record) -> io::Result<()> {
        self.writer.record(out, record)
    }

    fn define(&mut self, out: &mut dyn Write, domain: u32, what: Definition) -> io::Result<u32> {
        let number = (self.names.len() + self.properties.len() + self.counters.len()) as u32;
        let defined = Defined { number, domain, id: number.into(), what };
        self.record(out, &Record::Define(defined)).map(|()| number)
    }

    /// The number of a kernel's or a function's name.
    pub fn name(&mut self, out: &mut dyn Write, name: &[u8]) -> io::Result<u32> {
        if let Some(number) = self.names.get(name) {
            return Ok(*number);
        }
        let text = String::from_utf8_lossy(limits::cut(name, limits::NAME_BYTES));
        let number = self.define(out, 0, Definition::Object(text.into()))?;
        self.names.insert(name.into(), number);
        Ok(number)
    }

    pub fn properties(&mut self, out: &mut dyn Write, given: &Properties) -> io::Result<u32> {
        if let Some(number) = self.properties.get(given) {
            return Ok(*number);
        }
        let number = self.define(out, 0, Definition::Operation(given.clone()))?;
        self.properties.insert(given.clone(), number);
        Ok(number)
    }

    pub fn sample(
        &mut self,
        out: &mut dyn Write,
        name: &CounterName,
        ticks: u64,
        value: CounterValue,
    ) -> io::Result<()> {
        if !self.counters.contains_key(name) {
            let flags = if name.is_delta { counter_flag::DELTA } else { 0 };
            let max = self.limits.get(&name.name).copied();
            let scale =
                Some(Box::new(Scale { flags, unit: name.unit.clone(), max, ..Scale::default() }));
            let semantics = Semantics { scale, ..Semantics::default() };
            let counter = Counter { name: name.name.clone(), semantics, ..Counter::default() };
            let number = self.define(out, name.domain, Definition::Counter(counter))?;
            self.counters.insert(name.clone(), number);
        }
        let sample = Sample { ticks, counter: self.counters[name], timestamp: None, value };
        self.record(out, &Record::Sample(sample))
    }

    pub fn call(&mut self, out: &mut dyn Write, call: Launch) -> io::Result<()> {
        self.calls.push(call);
        self.write_batches(out, BATCH)
    }

    pub fn operation(&mut self, out: &mut dyn Write, operation: Operation) -> io::Result<()> {
        self.operations.push(operation);
        self.write_batches(out, BATCH)
    }

    pub fn cuda_event(&mut self, out: &mut dyn Write, event: CudaEvent) -> io::Result<()> {
        self.events.push(event);
        self.write_batches(out, BATCH)
    }

    pub fn block(&mut self, out: &mut dyn Write, block: Block) -> io::Result<()> {
        self.blocks.push(block);
        self.write_batches(out, BATCH)
    }

    fn write_batches(&mut self, out: &mut dyn Write, least: usize) -> io::Result<()> {
        if self.calls.len() >= least {
            self.writer.record(out, &Record::Launches(std::mem::take(&mut self.calls)))?;
        }
        if self.operations.len() >= least {
            self.writer.record(out, &Record::Operations(std::mem::take(&mut self.operations)))?;
        }
        if self.events.len() >= least {
            self.writer.record(out, &Record::CudaEvents(std::mem::take(&mut self.events)))?;
        }
        if self.blocks.len() >= least {
            self.writer.record(out, &Record::Blocks(std::mem::take(&mut self.blocks)))?;
        }
        Ok(())
    }

    /// Ranges that are still open last until `ticks`.
    pub fn finish(mut self, out: &mut dyn Write, process: Process, ticks: u64) -> io::Result<()> {
        self.write_batches(out, 1)?;
        self.record(out, &Record::Process(process))?;
        self.record(out, &Record::Exit { ticks, threads: Vec::new() })?;
        self.writer.finish(out)
    }
}
