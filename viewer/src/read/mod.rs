//! From what a user names to the chunks inside it. Nothing here looks into a chunk's body.

mod nsys;
mod pieces;
mod scan;
mod source;

pub use pieces::{Part, RawChunk, assemble};
pub use scan::{Piece, Scan, find_frame, stable_frame};
pub use source::{Cause, ReadError, Source, allow_many_files, is_trace, open_all, siblings};
