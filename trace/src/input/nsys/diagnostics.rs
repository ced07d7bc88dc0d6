//! Passes on nsys's own warnings and errors, with the processes that they are about.

use super::database::{ids, number, text};
use super::import::Import;
use crate::input::error::Cause;
use indexmap::IndexMap;
use std::collections::BTreeSet;

pub const DIAGNOSTICS: &str = "DIAGNOSTIC_EVENT";
/// In `ENUM_DIAGNOSTIC_SEVERITY_LEVEL`.
const WARNING_AND_ERROR: &str = "2, 3";
/// The pid of a diagnostic about the whole session.
const NO_PROCESS: u32 = 0;
/// The other processes of a diagnostic are only counted.
const MOST_NAMED: usize = 3;

/// The interface in a message such as `No NVTX events collected. Does the process use NVTX?`.
fn unused_interface(message: &str) -> Option<&str> {
    let (_, question) = message.split_once(" collected. Does the ")?;
    question.trim_end().strip_suffix('?')?.split_once(" use ").map(|(_, interface)| interface)
}

impl Import<'_> {
    /// nsys warns of each interface that a process did not use, even in a shell or a helper. That
    /// matters only where it explains what a process of the trace lacks, or why there is none.
    fn is_worth_telling(&self, pid: u32, message: &str) -> bool {
        let is_shown = self.processes.is_empty() || self.processes.contains_key(&pid);
        unused_interface(message).is_none_or(|name| is_shown && matches!(name, "NVTX" | "CUDA"))
    }

    /// A trace's only process needs no pid. Without it, the same message of many ranks is shown once.
    fn title(&self, pid: u32) -> String {
        let program = self.database.program(pid);
        match self.processes.contains_key(&pid) {
            true if self.processes.len() == 1 => program,
            true => format!("{program} {pid}"),
            false => format!("{program} {pid} (not in the trace)"),
        }
    }

    pub(super) fn diagnostics(&mut self) -> Result<(), Cause> {
        let columns = self.database.columns(DIAGNOSTICS, "globalPid, text");
        let query =
            format!("SELECT {columns} FROM {DIAGNOSTICS} WHERE severity IN ({WARNING_AND_ERROR})");
        let mut messages = IndexMap::<String, BTreeSet<u32>>::new();
        self.database.each(DIAGNOSTICS, &query, |row| {
            let (pid, _) = ids(number(row, 0)?);
            let message = text(row, 1)?;
            if self.is_worth_telling(pid, &message) {
                let pids = messages.entry(message).or_default();
                pids.extend((pid != NO_PROCESS).then_some(pid));
            }
            Ok(())
        })?;
        for (message, pids) in messages {
            let named = pids.iter().take(MOST_NAMED).map(|pid| self.title(*pid));
            let whom = Vec::from_iter(named).join(", ");
            match pids.len() {
                0 => self.notes.pass_on("nsys", &message),
                1..=MOST_NAMED => self.notes.pass_on_about("nsys", &whom, &message),
                count => {
                    let whom = format!("{whom} and {} more", count - MOST_NAMED);
                    self.notes.pass_on_about("nsys", &whom, &message);
                }
            }
        }
        Ok(())
    }
}
