//! The results of `diff` and `check`, for people and for CI services.

mod flame_graph;
mod format;
mod gpu;
mod histogram;
mod opening;
mod page;
mod remarks;
mod report;
mod services;

pub use format::GateFormat;
pub use page::write_page;
pub use report::GateReport;
pub use services::write_benchmarks;
