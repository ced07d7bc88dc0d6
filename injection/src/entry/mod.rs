//! The functions that the host calls. They turn its raw arguments into safe values.
//!
//! [`init`] installs the others in NVTX's tables.

mod arguments;
mod callbacks;
mod clocks;
mod counters;
mod excluded;
mod host_memory;
mod init;
mod locks;
mod memory;
mod metrics_api;
mod object_names;
mod payload_copier;
mod payloads;
mod registration;
mod slots;
mod submitted;
pub mod torch_allocator;

pub use arguments::AttributesCall;
pub use callbacks::{domain_mark, domain_pop, domain_push, domain_start, end};
pub use init::start_recording;
