//! Counters of the GPU and the CPU. It knows nothing of NVTX or of traces.
//!
//! NVIDIA's libraries are loaded at run time, and only when asked for. A [`Catalog`] knows a chip's
//! metrics and needs no GPU; a [`Gpu`] measures them; [`cpu`] reads the calling thread's.
//!
//! A GPU has few counters, so a set of metrics may need several passes over the same work. All
//! passes for one set of values are a series. Each pass is either another instance of the range, or
//! a replay of each kernel by CUPTI.

pub mod activity;
mod catalog;
mod client;
mod context_profiler;
pub mod cpu;
mod device;
mod error;
mod gpu;
mod held_work;
mod host;
mod image;
mod kernel_totals;
pub mod locate;
mod measurement;
mod metric;
mod metric_set;
#[allow(unsafe_code)]
pub mod nvidia;
mod other_clients;
pub mod permission;
mod plan;
mod pm_sampler;
mod presets;
mod raw_data;
mod request;
mod scheduler;
pub mod self_test;
mod spelling;
pub mod telemetry;
mod timebase;
mod tracer;

pub use catalog::{Catalog, Description, Kind};
pub use client::Arrival;
pub use error::MetricsError;
pub use gpu::{Gpu, GpuMeasurement, driver, has_proton, watch_other_clients};
pub use host::Host;
pub use image::Image;
pub use measurement::Measurement;
pub use metric::Metric;
pub use metric_set::MetricSet;
pub use plan::Plan;
pub use pm_sampler::{PmRequest, PmSample};
pub use presets::{GPU_TIME, preset_names};
pub use request::{KernelValues, Method, MetricValues, Replay, Request};
