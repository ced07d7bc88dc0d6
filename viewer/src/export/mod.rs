//! A trace in other formats.

mod jsonl;
mod svg;

pub use jsonl::write_jsonl;
pub use svg::write_svg;
