//! Samples the states and stacks of a tree of processes, from outside and without root.
//!
//! At each tick `/proc` tells what every thread is doing. A blocked thread's stack is read where it
//! lies. A running one's registers come from a perf event, where those are allowed. Python's frames
//! are read from the interpreter's memory. No thread is ever stopped, traced, signalled or written to.

mod access;
mod attached;
mod block;
mod chunk;
mod descriptors;
mod elf;
mod frames;
mod loaded_image;
mod looks;
mod memory;
mod modules;
mod observation;
#[allow(unsafe_code)]
mod os;
mod peek;
mod proc_files;
mod process;
mod python;
mod run;
mod symbol_table;
mod symbols;
mod thread;
mod tree;
mod unwind;
mod wait_reason;
mod window;
mod writer;

pub use access::{check_access, is_forbidden, ptrace_scope};
pub use attached::{Attached, End};
pub use block::Block;
pub use peek::{Peeker, is_stopped};
pub use run::{Job, note_early_end, sample};
