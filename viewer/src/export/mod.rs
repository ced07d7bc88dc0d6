//! A trace in other formats.

mod events;
mod html;
mod jsonl;
mod sqlite;
mod svg;

pub use html::write_html;
pub use jsonl::write_jsonl;
pub use sqlite::write_sqlite;
pub use svg::write_svg;
