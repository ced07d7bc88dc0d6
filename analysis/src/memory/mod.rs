//! How much memory each device of each rank holds: its peak, what held that, and whether it grows.
//!
//! ```text
//! counters ──▶ device ──┬─▶ peak ────▶ holders     the blocks that were alive then
//!              one curve└─▶ growth ──▶ origin      the range and the line that take what is kept
//! ```

mod device;
mod growth;
mod holders;
mod leaking_line;
mod leaking_range;
mod origin;
mod outlook;
mod peaks;
mod ranges_at;
mod report;
mod rises;
mod survey;
mod troubles;

pub use growth::Growth;
pub use holders::Holder;
pub use origin::Origin;
pub use outlook::{Limit, Outlook};
pub use peaks::Peaks;
pub use report::{DeviceMemory, MemoryReport};
pub use troubles::{Trouble, troubles};
