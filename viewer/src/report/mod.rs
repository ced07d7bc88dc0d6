//! Answers as text, for people and for scripts.

mod backward;
pub mod compare;
mod counters;
pub mod explain;
mod format;
pub mod gpu;
pub mod memory;
pub mod metrics;
mod nsys;
mod overhead;
mod path;
mod rank_verdict;
pub mod ranks;
mod screen;
mod service;
pub mod stacks;
mod stats;
mod stats_csv;
mod stats_json;
pub mod status;
mod step;
mod summary;
mod table;
pub mod whatif;

pub use backward::write_backward;
pub use format::Format;
pub use nsys::{CudaReport, NsysReport};
pub use stats::{further_tables, write_stats};
pub use stats_json::Document;
pub use summary::write_summary;
pub use table::{Column, Table};

use crate::text;
use nvtx_trace::Warning;
use std::io::{self, Write};

pub fn write_warnings(out: &mut dyn Write, warnings: &[Warning]) -> io::Result<()> {
    warnings.iter().try_for_each(|warning| {
        writeln!(
            out,
            "warning: {} [{}]",
            text::printable(&warning.message()),
            text::printable(&warning.code)
        )
    })
}
