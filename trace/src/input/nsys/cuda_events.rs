//! The rows that say into which stream each CUDA event was put.

use super::database::{CUDA_EVENTS, ids, number, optional};
use super::import::Import;
use crate::input::error::Cause;
use foldhash::HashMap;
use nvtx_protocol::gpu::CudaEvent;
use rusqlite::Row;

/// The columns that name an event, both here and in the table of waits. Newer exports have the second,
/// which tells one recording of the event from the next.
pub const EVENT_COLUMNS: &str = "eventId, eventSyncId";

/// The trace's id for each pid and pair of [`EVENT_COLUMNS`].
#[derive(Default)]
pub struct EventIds(HashMap<(u32, u32, u64), u32>);

fn key(pid: u32, row: &Row, column: usize) -> Result<Option<(u32, u32, u64)>, Cause> {
    let event = optional::<u32>(row, column)?.filter(|id| *id != u32::MAX);
    let recording = number(row, column + 1)?;
    Ok(event.map(|event| (pid, event, recording)))
}

impl EventIds {
    /// That of the event which a row names from `column` on, if it was ever put into a stream.
    pub fn awaited(&self, pid: u32, row: &Row, column: usize) -> Result<Option<u32>, Cause> {
        Ok(key(pid, row, column)?.and_then(|key| self.0.get(&key).copied()))
    }
}

impl Import<'_> {
    pub(super) fn cuda_events(&mut self) -> Result<EventIds, Cause> {
        let database = self.database;
        let names = format!("globalPid, correlationId, streamId, {EVENT_COLUMNS}");
        let query = format!("SELECT {} FROM {CUDA_EVENTS}", database.columns(CUDA_EVENTS, &names));
        let mut known = HashMap::default();
        database.each(CUDA_EVENTS, &query, |row| {
            let (pid, _) = ids(number(row, 0)?);
            let Some(key) = key(pid, row, 3)? else { return Ok(()) };
            let unused = known.len() as u32;
            let event = CudaEvent {
                correlation: number(row, 1)? as u32,
                stream: number(row, 2)? as u32,
                event: *known.entry(key).or_insert(unused),
                ticks: None,
            };
            let (process, out) = self.process(pid);
            Ok(process.cuda_event(out, event)?)
        })?;
        Ok(EventIds(known))
    }
}
