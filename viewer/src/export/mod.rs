//! A trace in other formats.

mod html;
mod jsonl;
mod svg;

pub use html::write_html;
pub use jsonl::write_jsonl;
pub use svg::write_svg;
