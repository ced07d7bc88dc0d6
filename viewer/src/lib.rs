//! Reads NVTX traces and tells people what is in them.
//!
//! Data moves one way: [`read`] finds the chunks, [`model`] turns them into ranges, [`analysis`]
//! and [`timeline`] reduce those, and [`report`], [`export`] and [`serve`] present the result,
//! the last two with the [`page`]. All word things through [`text`].
//! [`gate`] compares runs and checks them against rules, and [`ranks`] compares a job's ranks.
//! [`collect`] is the other side of the command: it runs programs and receives their streams.
//! [`device`] asks the machine what it can measure.

pub mod analysis;
pub mod collect;
pub mod device;
pub mod export;
mod extremes;
pub mod gate;
mod keyed;
pub mod message;
pub mod meter;
pub mod model;
pub mod page;
pub mod ranks;
pub mod read;
pub mod report;
pub mod serve;
pub mod text;
pub mod timeline;

pub(crate) type Map<K, V> = foldhash::HashMap<K, V>;
