//! What runs beside a recorded program, in a process of its own.
//!
//! [`launch`] starts the program under the recording library, or attaches to one that runs. Where the
//! library cannot write the trace itself, [`spool`] ships its chunks there. [`listen`] receives the
//! streams of many hosts. [`sampler`] looks at the program's threads from outside, and [`snapshot`]
//! saves its slow moments. Messages for the user go to the `log` facade.

mod job;
pub mod launch;
pub mod listen;
mod output_folder;
pub mod sampler;
pub mod snapshot;
pub mod spool;
