//! Reads traces. Data moves one way:
//!
//! 1. [`input`] tells a file's format, imports foreign ones, and finds the chunks.
//! 2. `index` gathers what each chunk says about its process.
//! 3. `gpu` joins GPU work to the calls that launched it.
//! 4. [`model`] turns all that into a [`model::Trace`], whose walks hand out the events.

#![forbid(unsafe_code)]

mod clock;
mod gpu;
mod index;
pub mod input;
mod json;
pub mod model;
mod progress;
mod replay;
pub mod spill;
mod warning;

pub use index::cache_folder;
/// The model exposes some of the format's types, such as payloads.
pub use nvtx_protocol as protocol;
pub use progress::Progress;
pub use warning::{Code, Warning, merge_warnings};
