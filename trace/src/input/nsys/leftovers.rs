//! The tables of events that are not read.

use super::database::{CALLS, CUDA_EVENTS, Database, SYNCHRONIZATION, TABLES};
use super::diagnostics::DIAGNOSTICS;
use super::gpu::PAGE_FAULTS;
use crate::input::error::Cause;
use crate::input::notes::Notes;

/// How the names begin of the tables that hold no events of the program: names, enumerations,
/// settings, nsys's own work, and the indexes that `nsys stats` leaves behind.
const BOOKKEEPING: [&str; 19] = [
    "ANALYSIS_",
    "ENUM_",
    "EXPORT_META_DATA",
    "GENERIC_EVENT_",
    "META_DATA_",
    "MPI_COMMUNICATORS",
    "MPI_RANKS",
    "NIC_ID_MAP",
    "NVTX_EVENTS_",
    "NVTX_PARENT",
    "NVTX_PAYLOAD_",
    "PROCESSES",
    "PROFILER_OVERHEAD",
    "ProcessStreams",
    "StringIds",
    "TARGET_INFO_",
    "ThreadNames",
    "UnwindMethodType",
    "sqlite_",
];

/// For the tables whose names do not say what they hold.
const MEANINGS: [(&str, &str); 3] = [
    ("COMPOSITE_EVENTS", "CPU samples"),
    ("SCHED_EVENTS", "thread switches"),
    ("OSRT_API", "C library calls"),
];

fn is_unread(table: &str) -> bool {
    let faults = PAGE_FAULTS.map(|faults| faults.table);
    let mut read =
        TABLES.iter().chain(&[CALLS, CUDA_EVENTS, SYNCHRONIZATION, DIAGNOSTICS]).chain(&faults);
    !read.any(|name| *name == table) && !BOOKKEEPING.iter().any(|start| table.starts_with(start))
}

pub fn note_leftovers(database: &Database, notes: &mut Notes) -> Result<(), Cause> {
    for table in database.tables()?.into_iter().filter(|table| is_unread(table)) {
        let what = match MEANINGS.iter().find(|(name, _)| *name == table) {
            Some((_, meaning)) => format!("{meaning} ({table})"),
            None => table.clone(),
        };
        notes.unread(&what, database.row_count(&table)?);
    }
    Ok(())
}
