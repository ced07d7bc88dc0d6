//! GPU work: the ranges that launched it, how busy it kept each device, and what it moved.

mod attribution;
mod autograd;
mod backward;
mod chosen;
mod devices;
mod idle;
mod time_split;
mod transfers;
mod unfinished;

pub use attribution::{Attribution, DeviceShare, GpuUse};
pub use backward::{BackwardRow, Operator, backward_pairs, backward_rows, sequence_number};
pub use chosen::chosen_operations;
pub(crate) use devices::{Coverage, survey};
pub use devices::{DeviceRow, Gap, GpuSummary};
pub use time_split::TimeSplit;
pub use transfers::{CollectiveRow, CopyRow};
pub use unfinished::{UnfinishedRow, unfinished_of, unfinished_rows};
