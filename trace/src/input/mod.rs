//! From the paths that a user names to the chunks inside them. Nothing here decodes a chunk's body.

mod chrome;
mod error;
mod folders;
mod importer;
mod liveness;
mod names;
mod notes;
mod nsys;
mod open;
mod pieces;
mod process_writer;
mod recordings;
mod scan;
mod scratch;
mod sniff;
mod source;
mod xla_folders;

pub use chrome::{CHROME_EXPORT_START, CHROME_TRACK};
pub use error::{Cause, ReadError};
pub use folders::{allow_many_files, distinct_traces_in, open_all};
pub use importer::{Extent, Importer};
pub use names::{SPOOL_FOLDER_PREFIX, files_for, siblings};
pub use open::{from_file, holds_recording};
pub use pieces::{Part, Piece, RawChunk, append_range, assemble};
pub use process_writer::UNKNOWN_HOST;
pub use recordings::recordings;
pub use scan::{Scan, find_frame, stable_frame};
pub use sniff::{Format, decompressed};
pub use source::Source;
