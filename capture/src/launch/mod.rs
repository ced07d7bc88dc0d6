//! Runs a program under the recording library, or samples one that already runs.

mod annotator;
mod attach;
mod child;
mod library;
#[allow(unsafe_code)]
mod os;
mod processes;
mod record;
mod repeat;
mod sampling;
mod traces;
mod unpack;
mod watcher;
mod witness;

pub use attach::{Attachment, attach};
pub use child::exit_as;
pub use library::library_path;
pub use record::{JobOptions, Recording};
pub use repeat::{alternate, repeat};
pub use sampling::SAMPLE_COMMAND;
pub use witness::{WITNESS_COMMAND, witness};
