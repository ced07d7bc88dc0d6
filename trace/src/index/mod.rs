//! Opens a trace: gathers what each chunk says of its process. A large chunk's tally stands in for
//! its events, which only the model's walks decode.

mod aux_records;
mod build;
mod cache;
mod chunk_summary;
mod definitions;
mod gpu_records;
mod load_stats;
mod logs;
mod memory_rows;
mod name_sample;
mod opening;
mod process_index;
mod reading;
mod sampled_jobs;
mod sampled_processes;
mod samples;

pub use aux_records::AuxRecords;
pub use build::index;
pub use cache::cache_folder;
pub use definitions::Definitions;
pub use gpu_records::GpuRecords;
pub use load_stats::LoadStats;
pub use logs::{FlowEndRow, LaunchRow, OperationLog, OperationShape, SampleLog, SampleRow};
pub use memory_rows::{BlockRow, ResidentRow};
pub use process_index::{Contents, ProcessIndex};
pub use reading::{Reading, Scope, ThreadKey};
pub use sampled_jobs::{SampledJob, sampled_jobs};
pub use samples::{Runs, SampleIndex, SampleReading, ThreadRuns, Ticks};
