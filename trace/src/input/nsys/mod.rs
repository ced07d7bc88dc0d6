//! Imports an SQLite export of Nsight Systems.

mod cuda_events;
mod database;
mod diagnostics;
mod gpu;
mod import;
mod leftovers;
mod ranges;
mod ranks;
mod session;

use super::error::Cause;
use super::importer::{Extent, Importer};
use super::process_writer::UNKNOWN_HOST;
use database::Database;
use import::Import;
use leftovers::note_leftovers;
use nvtx_protocol::fingerprint;
use nvtx_protocol::header::{Description, Header};
use nvtx_protocol::record::Head;
use ranks::Ranks;
use std::io::Write;
use std::path::Path;

pub struct NsysExport;

impl Importer for NsysExport {
    fn recognises(&self, start: &[u8]) -> bool {
        start.starts_with(b"SQLite format 3")
    }

    fn import(&self, path: &Path, out: &mut dyn Write) -> Result<Extent, Cause> {
        let database = &Database::open(path)?;
        let wall_ns = database
            .one::<i64>("TARGET_INFO_SESSION_START_TIME", "utcEpochNs", "1")
            .map_or(0, |session_ns| session_ns.saturating_sub(database.lead_ns))
            .max(0) as u64;
        let host: String = database
            .one("TARGET_INFO_SYSTEM_ENV", "value", "name = 'Hostname'")
            .unwrap_or(UNKNOWN_HOST.into());
        // The same export must get the same ids each time, so that a copy of it is recognised.
        let id = fingerprint((wall_ns, &host, path.metadata()?.len()));
        let ranks = Ranks::read(database)?;
        // The ranks' files in one folder are one run.
        let job = ranks.job();
        out.write_all(&Header::encode(id, &Description { job, ..Description::default() }))?;
        let head = Head { boot: id, host, wall_ns, ..Head::default() };
        let mut import = Import {
            database,
            out,
            head,
            threads: Default::default(),
            processes: Default::default(),
            notes: Default::default(),
        };
        import.ranges()?;
        import.gpu_work()?;
        import.thread_names()?;
        note_leftovers(database, &mut import.notes)?;
        import.diagnostics()?;
        import.finish(&ranks).map(|()| Extent::Whole)
    }

    fn is_recording(&self, path: &Path, _: &[u8]) -> bool {
        match Database::open(path) {
            Ok(database) => !database.is_ours(),
            // One that is compressed or damaged may still be the only copy.
            Err(cause) => matches!(cause, Cause::Sqlite(_)),
        }
    }
}
