//! Auxiliary events: counter samples, lock steps, memory changes and submitted events. They must be
//! sorted over a whole process, so the index keeps their records for the model to lay out.

use super::logs::SampleLog;
use super::memory_rows::{BlockRow, ResidentRow};
use super::samples::{ThreadRuns, Ticks};
use crate::spill::Table;
use nvtx_protocol::aux_events::{LockStep, MemoryChange, Submitted, TimeSync};
use std::sync::Arc;

/// One process's records. A `u32` beside one is the number of the thread that wrote it.
#[derive(Default)]
pub struct AuxRecords {
    pub syncs: Vec<(u32, TimeSync)>,
    pub submitted: Vec<(u32, Submitted)>,
    pub samples: SampleLog,
    pub locks: Vec<(u32, LockStep)>,
    pub memory: Vec<MemoryChange>,
    pub sampled: Vec<(Arc<Ticks>, ThreadRuns)>,
    pub resident: Table<ResidentRow>,
    pub blocks: Table<BlockRow>,
}
