//! Lists that may be larger than memory. Once all of them together reach a limit, further pages go
//! to a temporary file.

mod cursor;
mod entries;
mod list;
mod page;
mod sort;

pub use cursor::{Cursor, Rows};
pub use entries::{Entries, Key};
pub use list::Table;
pub use page::{Plain, keep_in_memory};
pub use sort::{Sorter, merged};
