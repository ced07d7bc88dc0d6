//! The records that come in millions, as plain rows of tables.

use crate::spill::Table;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use nvtx_protocol::aux_events::{CounterValue, Sample};
use nvtx_protocol::flow::FlowEnd;
use nvtx_protocol::gpu::{Launch, Operation, Work};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// No definition has this number.
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct LaunchRow {
    pub start: u64,
    pub length: u64,
    pub correlation: u32,
    pub tid: u32,
    name: u32,
    kernel: u32,
}

impl From<Launch> for LaunchRow {
    fn from(Launch { correlation, tid, start, length, name, kernel }: Launch) -> Self {
        let [name, kernel] = [name, kernel].map(|number| number.unwrap_or(NONE));
        Self { start, length, correlation, tid, name, kernel }
    }
}

impl From<LaunchRow> for Launch {
    fn from(LaunchRow { correlation, tid, start, length, name, kernel }: LaunchRow) -> Self {
        let [name, kernel] = [name, kernel].map(|number| (number != NONE).then_some(number));
        Self { start, length, correlation, tid, name, kernel }
    }
}

/// What many operations have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct OperationShape {
    pub device: u32,
    pub stream: u32,
    /// `None` if only a newer release knows it.
    pub work: Option<Work>,
    pub properties: Option<u32>,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct OperationRow {
    pub start: u64,
    pub length: u64,
    /// One more than the id of the event that it waits for, or zero.
    event: u64,
    pub correlation: u32,
    /// An index into [`OperationLog::shapes`].
    pub shape: u32,
}

impl OperationRow {
    pub fn event(&self) -> Option<u32> {
        Some(self.event.checked_sub(1)? as u32)
    }
}

#[derive(Default)]
pub struct OperationLog {
    pub rows: Table<OperationRow>,
    pub shapes: IndexSet<OperationShape, RandomState>,
}

impl OperationLog {
    pub fn push(&mut self, operation: Operation) {
        let Operation { correlation, device, stream, start, length, work, properties, event } =
            operation;
        let shape = OperationShape { device, stream, work: work.known(), properties };
        self.rows.push(OperationRow {
            start,
            length,
            event: event.map_or(0, |id| u64::from(id) + 1),
            correlation,
            shape: self.shapes.insert_full(shape).0 as u32,
        });
    }
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct FlowEndRow {
    pub ticks: u64,
    pub id: u64,
    /// The number of the thread that wrote it.
    pub thread: u32,
    is_source: u32,
}

impl FlowEndRow {
    pub fn new(thread: u32, FlowEnd { ticks, id, is_source }: FlowEnd) -> Self {
        Self { ticks, id, thread, is_source: is_source.into() }
    }

    pub fn is_source(&self) -> bool {
        self.is_source != 0
    }
}

const INT: u16 = 0;
const FLOAT: u16 = 1;
const NO_VALUE: u16 = 2;
const DATA: u16 = 3;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SampleRow {
    ticks: u64,
    timestamp: i64,
    /// The number's bits, the reason for its lack, or where in [`SampleLog::data`] its data is.
    value: u64,
    data_bytes: u32,
    counter: u32,
    thread: u32,
    kind: u16,
    has_timestamp: u16,
}

/// The samples of a process's counters.
#[derive(Default)]
pub struct SampleLog {
    pub rows: Table<SampleRow>,
    data: Table<u8>,
}

impl SampleLog {
    pub fn push(&mut self, thread: u32, Sample { ticks, counter, timestamp, value }: Sample) {
        let before = self.data.len();
        let (kind, value) = match value {
            CounterValue::Int(number) => (INT, number as u64),
            CounterValue::Float(number) => (FLOAT, number.to_bits()),
            CounterValue::None(reason) => (NO_VALUE, reason.into()),
            CounterValue::Data(copies) => {
                self.data.extend_from_slice(&rmp_serde::to_vec(&copies).unwrap_or_default());
                (DATA, before as u64)
            }
        };
        self.rows.push(SampleRow {
            ticks,
            timestamp: timestamp.unwrap_or(0),
            value,
            data_bytes: (self.data.len() - before) as u32,
            counter,
            thread,
            kind,
            has_timestamp: timestamp.is_some().into(),
        });
    }

    /// A row's sample, and the number of the thread that wrote it.
    pub fn sample(&self, row: SampleRow) -> (u32, Sample) {
        let value = match row.kind {
            INT => CounterValue::Int(row.value as i64),
            FLOAT => CounterValue::Float(f64::from_bits(row.value)),
            NO_VALUE => CounterValue::None(row.value as u8),
            _ => {
                let at = row.value as usize;
                let bytes = Vec::from_iter(self.data.rows(at..at + row.data_bytes as usize));
                CounterValue::Data(rmp_serde::from_slice(&bytes).unwrap_or_default())
            }
        };
        let timestamp = (row.has_timestamp != 0).then_some(row.timestamp);
        (row.thread, Sample { ticks: row.ticks, counter: row.counter, timestamp, value })
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, Sample)> {
        self.rows.iter().map(|row| self.sample(row))
    }
}
