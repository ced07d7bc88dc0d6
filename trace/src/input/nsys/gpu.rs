//! The rows of the tables of GPU work, of waits for it, and of API calls.

use super::cuda_events::{EVENT_COLUMNS, EventIds};
use super::database::{CALLS, SYNCHRONIZATION, TABLES, bytes, ids, number, optional, text};
use super::import::Import;
use crate::input::error::Cause;
use crate::input::process_writer::CounterName;
use foldhash::HashMap;
use nvtx_protocol::aux_events::CounterValue;
use nvtx_protocol::evolution::Variant;
use nvtx_protocol::gpu::{GpuName, Kernel, Launch, Memcpy, Operation, Properties, Work};
use nvtx_protocol::record::Record;
use rusqlite::Row;

/// The `eventClass` under which older exports repeat each call that has a backtrace.
const BACKTRACE_CLASS: u8 = 67;
/// The index in a row of the first column that only its table has.
const OWN: usize = 9;

/// A table of faults on managed memory, with SQL for where they were and how many a row stands for.
#[derive(Clone, Copy)]
pub struct PageFaults {
    pub table: &'static str,
    side: &'static str,
    count: &'static str,
}

pub const PAGE_FAULTS: [PageFaults; 2] = [
    PageFaults { table: "CUDA_UM_CPU_PAGE_FAULT_EVENTS", side: "'CPU'", count: "1" },
    PageFaults {
        table: "CUDA_UM_GPU_PAGE_FAULT_EVENTS",
        side: "'GPU ' || deviceId",
        count: "numberOfPageFaults",
    },
];

/// What the tables before have said that the table of waits needs.
struct Earlier {
    /// The device of each context, by pid and context.
    devices: HashMap<(u32, Option<u32>), u32>,
    events: EventIds,
}

fn number_u32(row: &Row, column: usize) -> Result<u32, Cause> {
    Ok(number(row, column)? as u32)
}

/// nsys counts the kinds from the one after CUPTI's first, and has "unknown" last.
fn memory_kind(row: &Row, column: usize) -> Result<Option<u8>, Cause> {
    Ok(optional::<u8>(row, column)?.map(|kind| kind.wrapping_add(1) % 8))
}

impl Import<'_> {
    pub(super) fn gpu_work(&mut self) -> Result<(), Cause> {
        let database = self.database;
        let earlier = &mut Earlier { devices: HashMap::default(), events: self.cuda_events()? };
        let shape = "gridX, gridY, gridZ, blockX, blockY, blockZ, registersPerThread, \
                     staticSharedMemory, dynamicSharedMemory";
        let columns =
            [database.string("demangledName"), database.columns(TABLES[1], shape)].join(", ");
        self.operations(TABLES[1], &columns, earlier, |import, pid, row, properties| {
            let side = |at| number_u32(row, OWN + at);
            let (grid, block) =
                ([side(1)?, side(2)?, side(3)?].into(), [side(4)?, side(5)?, side(6)?].into());
            let (fixed, dynamic) = (optional::<u32>(row, OWN + 8)?, optional(row, OWN + 9)?);
            properties.registers = optional(row, OWN + 7)?;
            properties.shared_bytes = fixed.map(|fixed| fixed.saturating_add(dynamic.unwrap_or(0)));
            properties.dynamic_shared_bytes = dynamic;
            let (process, out) = import.process(pid);
            Ok(Work::Kernel(Kernel { name: process.name(out, bytes(row, OWN)?)?, grid, block }))
        })?;
        let columns = database.columns(TABLES[2], "bytes, copyKind, srcKind, dstKind");
        self.operations(TABLES[2], &columns, earlier, |_, _, row, properties| {
            (properties.source, properties.destination) =
                (memory_kind(row, OWN + 2)?, memory_kind(row, OWN + 3)?);
            Ok(Work::Memcpy(Memcpy {
                direction: number(row, OWN + 1)? as u8,
                bytes: number(row, OWN)?,
            }))
        })?;
        let columns = database.columns(TABLES[3], "bytes, memKind");
        self.operations(TABLES[3], &columns, earlier, |_, _, row, properties| {
            properties.destination = memory_kind(row, OWN + 1)?;
            Ok(Work::Memset(number(row, OWN)?))
        })?;
        // By default nsys records a graph's launch as one row, without its kernels.
        self.operations(TABLES[4], "graphId", earlier, |_, _, row, properties| {
            properties.graph = None;
            Ok(Work::Graph(number_u32(row, OWN)?))
        })?;
        let columns = database.columns(SYNCHRONIZATION, &format!("syncType, {EVENT_COLUMNS}"));
        self.operations(SYNCHRONIZATION, &columns, earlier, |_, _, row, _| {
            Ok(Work::Sync(number(row, OWN)? as u8))
        })?;
        self.calls()?;
        self.page_faults()?;
        self.device_names()
    }

    /// `work` gets a row's pid, finds `columns` from [`OWN`] on, and completes the properties.
    fn operations(
        &mut self,
        table: &str,
        columns: &str,
        earlier: &mut Earlier,
        mut work: impl FnMut(&mut Self, u32, &Row, &mut Properties) -> Result<Work, Cause>,
    ) -> Result<(), Cause> {
        let database = self.database;
        let (start, end) = (database.time("start"), database.time("end"));
        let common =
            "globalPid, correlationId, deviceId, streamId, contextId, greenContextId, graphId";
        let query = format!(
            "SELECT {start}, {end}, {}, {columns} FROM {table}",
            database.columns(table, common)
        );
        database.each(table, &query, |row| {
            let ((pid, _), start) = (ids(number(row, 2)?), number(row, 0)?);
            let id = |column| Ok::<_, Cause>(optional::<u32>(row, column)?.filter(|id| *id != 0));
            let mut properties = Properties {
                context: id(6)?,
                green_context: id(7)?,
                graph: id(8)?,
                ..Properties::default()
            };
            let (work, listed) = (work(self, pid, row, &mut properties)?, number_u32(row, 4)?);
            let known = *earlier.devices.entry((pid, properties.context)).or_insert(listed);
            let event = match work {
                Work::Sync(_) => earlier.events.awaited(pid, row, OWN + 1)?,
                _ => None,
            };
            let (process, out) = self.process(pid);
            let operation = Operation {
                correlation: number_u32(row, 3)?,
                // The table of waits has device 0 for all.
                device: if table == SYNCHRONIZATION && properties.context.is_some() {
                    known
                } else {
                    listed
                },
                stream: number_u32(row, 5)?,
                start,
                length: number(row, 1)?.saturating_sub(start),
                work: Variant::Known(work),
                properties: Some(process.properties(out, &properties)?),
                event,
            };
            Ok(process.operation(out, operation)?)
        })
    }

    fn calls(&mut self) -> Result<(), Cause> {
        let (database, table) = (self.database, CALLS);
        let (start, end) = (database.time("start"), database.time("end"));
        let name = database.string(&database.columns(table, "nameId"));
        let is_call = format!("{} IS NOT {BACKTRACE_CLASS}", database.columns(table, "eventClass"));
        let identity = "printf('%d %d', globalTid, correlationId)";
        let query = format!(
            "SELECT globalTid, correlationId, {start}, {end}, {name} FROM {table}
             WHERE {is_call} OR {identity} NOT IN (SELECT {identity} FROM {table} WHERE {is_call})"
        );
        database.each(table, &query, |row| {
            let ((pid, tid), start) = (ids(number(row, 0)?), number(row, 2)?);
            let (process, out) = self.process(pid);
            // Our exports say `launch` where the function's name was not recorded.
            let name = Some(bytes(row, 4)?).filter(|name| !matches!(*name, b"" | b"launch"));
            let call = Launch {
                correlation: number_u32(row, 1)?,
                tid,
                start,
                length: number(row, 3)?.saturating_sub(start),
                name: name.map(|name| process.name(out, name)).transpose()?,
                kernel: None,
            };
            Ok(process.call(out, call)?)
        })
    }

    /// The faults on managed memory become counters.
    fn page_faults(&mut self) -> Result<(), Cause> {
        let (database, start) = (self.database, self.database.time("start"));
        for PageFaults { table, side, count } in PAGE_FAULTS {
            database.each(
                table,
                &format!("SELECT globalPid, {start}, {side}, {count} FROM {table}"),
                |row| {
                    let name = format!("{} page faults", text(row, 2)?);
                    let counter =
                        CounterName { domain: 0, name, unit: String::new(), is_delta: true };
                    let (process, out) = self.process(ids(number(row, 0)?).0);
                    Ok(process.sample(
                        out,
                        &counter,
                        number(row, 1)?,
                        CounterValue::Int(number(row, 3)? as i64),
                    )?)
                },
            )?;
        }
        Ok(())
    }

    fn device_names(&mut self) -> Result<(), Cause> {
        let (database, table) = (self.database, "TARGET_INFO_GPU");
        let query = format!("SELECT {} FROM {table}", database.columns(table, "id, name, uuid"));
        let (pids, numbering) =
            (Vec::from_iter(self.processes.keys().copied()), "TARGET_INFO_CUDA_DEVICE");
        database.each(table, &query, |row| {
            let (id, name, uuid) = (number_u32(row, 0)?, text(row, 1)?, text(row, 2)?);
            for pid in pids.iter().filter(|_| !name.is_empty()) {
                // A process may see only some of the machine's devices, under numbers of its own.
                let own = |condition: String| database.one(numbering, "cudaId", &condition);
                let device = match own(format!("pid = {pid}")) {
                    Some(_) => own(format!("pid = {pid} AND gpuId = {id}")),
                    None => Some(id),
                };
                let uuid = Some(uuid.clone()).filter(|uuid| !uuid.is_empty());
                let named = |device| GpuName {
                    device,
                    stream: None,
                    name: name.clone(),
                    uuid,
                    is_product: true,
                    multiprocessor: None,
                };
                device
                    .map(named)
                    .map_or(Ok(()), |name| self.record(*pid, &Record::GpuName(name)))?;
            }
            Ok(())
        })
    }
}
