//! A trace in other formats.

mod chrome;
mod columns;
mod events;
mod excerpt;
mod folded;
mod html;
mod jsonl;
mod page;
mod perfetto;
mod self_times;
mod sqlite;
mod svg;
mod tracks;

pub use chrome::write_chrome;
pub use columns::{Column, write_arrow, write_parquet};
pub use excerpt::write_excerpt;
pub use folded::write_folded;
pub use jsonl::write_jsonl;
pub use page::write_page;
pub use perfetto::write_perfetto;
pub use sqlite::write_sqlite;
pub use svg::write_svg;
