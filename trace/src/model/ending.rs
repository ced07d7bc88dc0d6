//! How a process ended, and until when it is known to have lived.

use crate::index::ProcessIndex;
use nvtx_protocol::record::Ended;
use std::fmt;

/// The names of Linux's signals from 1 on. A trace may be read on another system.
const SIGNALS: [&str; 15] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2",
    "PIPE", "ALRM", "TERM",
];

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// It ran its exit handlers, or was a worker that ended as workers do.
    Exited,
    Running,
    /// It called `exec`, and the new program is in the trace too.
    Replaced,
    /// With the cause, if `record` saw it.
    CutShort(Option<Death>),
    /// Recording stopped before the process did, or the file is cut.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Death {
    Signal(u8),
    /// `_exit`, with this code.
    Code(u8),
    /// The kernel's `SIGKILL`, for lack of memory.
    OutOfMemory,
}

impl Death {
    /// How a pool ends its idle workers.
    pub const TERMINATED: Self = Self::Signal(15);

    fn of(ended: Ended) -> Option<Self> {
        if ended.out_of_memory {
            return Some(Self::OutOfMemory);
        }
        let status = ended.status?;
        Some(match status & 0x7f {
            0 => Self::Code((status >> 8) as u8),
            signal => Self::Signal(signal as u8),
        })
    }
}

impl fmt::Display for Death {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(out, "_exit({code})"),
            Self::OutOfMemory => write!(out, "SIGKILL (out of memory)"),
            Self::Signal(number) => match SIGNALS.get(usize::from(number).wrapping_sub(1)) {
                Some(name) => write!(out, "SIG{name}"),
                None => write!(out, "signal {number}"),
            },
        }
    }
}

/// What the rest of the trace says of a process.
pub(super) struct Circumstances {
    pub is_running: bool,
    pub was_replaced: bool,
    pub recording_stopped: bool,
    /// Its file ends early, and so may lack the process's end.
    pub is_file_cut: bool,
    pub has_traced_parent: bool,
    /// The last time at which `record` saw the processes that it watches, on the monotonic clock.
    pub watched_until_ns: u64,
    /// The time now, on that clock.
    pub now_ns: u64,
}

impl Ending {
    /// Also returns the last time at which the process is known to have lived, on its monotonic
    /// clock. That is zero if only its own records tell.
    pub(super) fn of(process: &ProcessIndex, around: Circumstances) -> (Self, u64) {
        let description = process.description.clone().unwrap_or_default();
        let death = process.ended.and_then(Death::of);
        let is_usual_for_worker = match death {
            // Python's forked workers always leave by `_exit`.
            None | Some(Death::Code(0)) => description.forked,
            Some(Death::TERMINATED) => description.forked || around.has_traced_parent,
            Some(_) => false,
        };
        let watched_until = if description.watched { around.watched_until_ns } else { 0 };
        let until =
            process.ended.map_or(watched_until.max(process.sampled_until_ns), |ended| ended.ns);
        let until = description.seen.map_or(until, |(ns, _)| ns);
        if process.exit_ticks.is_some() {
            (Self::Exited, 0)
        } else if description.seen.is_some_and(|(_, ran_on)| ran_on) {
            (Self::Unknown, until)
        } else if around.is_running && process.ended.is_none() {
            // Once recording has stopped, an open range may have ended unseen.
            (Self::Running, if around.recording_stopped { 0 } else { around.now_ns })
        } else if around.was_replaced {
            (Self::Replaced, 0)
        } else if around.recording_stopped || around.is_file_cut && process.ended.is_none() {
            (Self::Unknown, 0)
        } else if is_usual_for_worker && !description.buffered && !process.has_open_ranges() {
            (Self::Exited, until)
        } else {
            (Self::CutShort(death), until)
        }
    }
}
