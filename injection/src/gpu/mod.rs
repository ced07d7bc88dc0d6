//! GPU work and device state. Nothing here runs, and no thread starts, unless a setting asks.

mod activity;
mod calls;
mod devices;
mod monitor;
mod names;
mod pm_sampling;
mod profiler_api;
pub mod proton;
mod telemetry;
mod ticks;
mod warning;

pub use monitor::{start, tracing, write_name};
