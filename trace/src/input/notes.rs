//! What an importer tells the user beside the events: what it left out, and what the profiler that
//! wrote the file warned of.

use super::error::Cause;
use crate::warning::{Code, Warning, tally};
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use nvtx_protocol::limits;
use nvtx_protocol::record::Record;

/// A profiler may warn of each event. Past this many messages, the rest are only counted.
const MOST_MESSAGES: usize = 20;

#[derive(Default)]
pub struct Notes {
    unread: IndexMap<String, u64, RandomState>,
    /// The profiler's own messages.
    messages: IndexSet<String, RandomState>,
    /// Those of them that say that it lost events.
    losses: IndexSet<String, RandomState>,
    /// The importer's own.
    warnings: Vec<Warning>,
}

impl Notes {
    /// Counts data that the file holds, and that no importer reads yet.
    pub fn unread(&mut self, what: &str, count: u64) {
        match self.unread.get_mut(what) {
            Some(sum) => *sum += count,
            None if count == 0 => {}
            None => _ = self.unread.insert(what.into(), count),
        }
    }

    pub fn pass_on(&mut self, profiler: &str, message: &str) {
        self.messages.insert(format!("{profiler} says: {}", one_line(message)));
    }

    /// `whom` names the processes that the message is about.
    pub fn pass_on_about(&mut self, profiler: &str, whom: &str, message: &str) {
        let whom = one_line(whom);
        self.messages.insert(format!("{profiler} says of {whom}: {}", one_line(message)));
    }

    pub fn pass_on_loss(&mut self, profiler: &str, message: &str) {
        self.losses.insert(format!("{profiler} says: {}", one_line(message)));
    }

    pub fn warn(&mut self, code: Code, message: String) {
        self.warnings.push(Warning::new(code, message, 1));
    }

    fn into_warnings(mut self) -> Vec<Warning> {
        for (code, messages) in
            [(Code::ProfilerLoss, self.losses), (Code::ProfilerWarning, self.messages)]
        {
            let beyond = messages.len().saturating_sub(MOST_MESSAGES);
            let rest = (beyond > 0).then(|| format!("the file has more such warnings: {beyond}"));
            let shown = messages.into_iter().take(MOST_MESSAGES).chain(rest);
            self.warnings.extend(shown.map(|message| Warning::new(code, message, 1)));
        }
        if !self.unread.is_empty() {
            let counts = self.unread.iter().map(|(what, count)| (what.as_str(), *count));
            self.warnings.push(Warning::new(Code::UnreadData, tally(counts), 1));
        }
        self.warnings
    }

    /// The records for one of the trace's processes. A trace without any has no place for them, so
    /// they become the reason to refuse the file.
    pub fn into_records(self, has_processes: bool) -> Result<Vec<Record>, Cause> {
        let warnings = self.into_warnings();
        if !has_processes && !warnings.is_empty() {
            let messages = Vec::from_iter(warnings.iter().map(Warning::message));
            return Err(Cause::NothingRead(messages.join(". ")));
        }
        let record =
            |warning: Warning| Record::Warning { code: warning.code, message: warning.subject };
        Ok(warnings.into_iter().map(record).collect())
    }
}

/// On one line, and cut to the limit for names.
fn one_line(message: &str) -> String {
    let line = Vec::from_iter(message.split_whitespace()).join(" ");
    String::from_utf8_lossy(limits::cut(line.as_bytes(), limits::NAME_BYTES)).into()
}
