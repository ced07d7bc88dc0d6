//! Where each process of a job is now, or was at its end, and who holds up the others.

mod look;
mod processes;
mod progress;
mod report;
mod stacks;
mod suspects;
mod watch;

pub use processes::Here;
pub use report::{OpenRange, ProcessStatus, StackFrame, Status, StepStatus, ThreadStatus};
pub use watch::Watch;
