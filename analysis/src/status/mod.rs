//! Where each process of a job is now, or was at its end, and who holds up the others.

mod look;
mod processes;
mod progress;
mod report;
mod suspects;
mod watch;

pub use processes::Here;
pub use report::{
    OpenRange, ProcessStatus, Reason, StackFrame, Status, StepStatus, Suspect, ThreadStatus,
};
pub use watch::Watch;
