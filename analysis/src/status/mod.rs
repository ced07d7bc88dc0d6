//! Where each process of a job is now, or was at its end, and who holds up the others.

mod look;
mod report;
mod suspects;
mod watch;

pub use report::{
    OpenRange, ProcessStatus, Reason, StackFrame, Status, StepStatus, Suspect, ThreadStatus,
};
pub use watch::{Here, Watch};
