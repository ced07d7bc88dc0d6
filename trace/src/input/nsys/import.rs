//! The trace that an import writes: one stream of chunks for each thread of the export.

use super::database::Database;
use super::ranks::Ranks;
use super::session::recorded_span;
use crate::input::error::Cause;
use crate::input::notes::Notes;
use crate::input::process_writer::{PROCESS_THREAD, ProcessWriter};
use nvtx_protocol::fingerprint;
use nvtx_protocol::record::{Head, Process, Record};
use nvtx_protocol::writer::ThreadWriter;
use nvtx_settings::rank::Placement;
use std::collections::BTreeMap;
use std::io::Write;

pub struct Import<'a> {
    pub database: &'a Database,
    pub out: &'a mut dyn Write,
    /// The fields that the heads of all chunks share.
    pub head: Head,
    /// By pid and tid.
    pub threads: BTreeMap<(u32, u32), ThreadWriter>,
    /// By pid.
    pub processes: BTreeMap<u32, ProcessWriter>,
    pub notes: Notes,
}

/// The id in the trace of a process, and the head of one of its threads.
fn head_of(database: &Database, shared: &Head, (pid, tid): (u32, u32)) -> (u64, Head) {
    let program = database.program(pid);
    (fingerprint((shared.boot, pid)), Head { pid, tid, program, ..shared.clone() })
}

impl Import<'_> {
    pub fn thread(&mut self, ids: (u32, u32)) -> (&mut ThreadWriter, &mut dyn Write) {
        self.process(ids.0);
        let number = PROCESS_THREAD + 1 + self.threads.len() as u32;
        let thread = self.threads.entry(ids).or_insert_with(|| {
            let (process, head) = head_of(self.database, &self.head, ids);
            ThreadWriter::new(process, number, head)
        });
        (thread, &mut *self.out)
    }

    pub fn process(&mut self, pid: u32) -> (&mut ProcessWriter, &mut dyn Write) {
        let process = self.processes.entry(pid).or_insert_with(|| {
            let (process, head) = head_of(self.database, &self.head, (pid, 0));
            ProcessWriter::new(process, head)
        });
        (process, &mut *self.out)
    }

    pub fn record(&mut self, pid: u32, record: &Record) -> Result<(), Cause> {
        let (process, out) = self.process(pid);
        Ok(process.record(out, record)?)
    }

    pub fn finish(mut self, ranks: &Ranks) -> Result<(), Cause> {
        ranks.tell(&mut self.notes);
        let mut warnings = self.notes.into_records(!self.processes.is_empty())?;
        let recorded = recorded_span(self.database);
        for (pid, mut process) in self.processes {
            warnings.drain(..).try_for_each(|warning| process.record(self.out, &warning))?;
            let command = Vec::from_iter(self.database.command(pid));
            let Placement { rank, size } = ranks.of(pid);
            process.finish(
                self.out,
                Process { command, rank, ranks: size, recorded, ..Process::default() },
                0,
            )?;
        }
        Ok(self.threads.values_mut().try_for_each(|thread| thread.finish(self.out))?)
    }
}
