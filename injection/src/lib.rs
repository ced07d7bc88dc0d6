//! The library that a process loads through `NVTX_INJECTION64_PATH`.
//!
//! An NVTX call arrives in `entry`. `thread_state` finds the calling thread's `recorder`,
//! which writes the event into a chunk that it got from the `sink`. Imports go the same way.
//!
//! The library runs inside someone else's program, the host. A call may come from a signal handler,
//! from inside `malloc`, or from a child forked at any instant. So it never uses the host's
//! allocator or thread-local variables (whose first use allocates), and every wait has a time
//! limit.

mod call;
mod config;
mod definitions;
#[allow(unsafe_code)]
mod entry;
mod event;
mod gpu;
mod hash_trie;
mod heap_addresses;
mod measuring;
#[allow(unsafe_code)]
mod os;
mod process;
mod python;
mod rank;
mod recorder;
mod registry;
mod report;
mod sink;
mod started_ranges;
mod startup;
#[allow(unsafe_code)]
mod thread_state;
mod validate;
mod window;
