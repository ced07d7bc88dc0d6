//! What the end-to-end tests share: building programs, running them, and reading the result.

pub mod annotated;
mod build;
mod collector;
mod cores;
mod device;
mod exported;
pub mod guest;
mod kept;
mod puppet;
mod running;
pub mod sampled;
mod sandbox;
pub mod torch;

pub use build::{Build, cache, library, program, python, root, viewer_path};
pub use collector::Collector;
pub use cores::{Alone, alone};
pub use device::{Device, cuda_includes, real_cupti};
pub use exported::{Event, Exported, Stats};
pub use kept::{kept_path, kept_trace};
pub use puppet::Puppet;
pub use running::Running;
pub use sandbox::{Ran, Run, Sandbox, signal, wait_until};
