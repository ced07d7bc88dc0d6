//! The one model behind every report, export and picture. It alone matches pushes with pops.
//!
//! An opened [`Trace`] knows its processes, threads and clocks. It does not keep ranges:
//! [`Trace::walk`] decodes them, in parallel, and hands them to a [`Visitor`].

mod aux_events;
mod bookmark;
mod build;
mod covered;
mod decode;
mod details;
mod ending;
mod event_kind;
mod events;
mod excerpt;
mod flows;
mod glimpse;
mod gpu;
mod gpus;
mod hiding;
mod layout;
mod load_warnings;
mod lookup;
mod measurement;
mod open;
mod overhead;
mod paths;
mod process;
mod route;
mod sample_warnings;
mod samples;
mod shortening;
mod site;
mod stand_ins;
mod state_events;
mod stitch;
mod symbol;
mod tables;
mod trace;
mod track_group;
mod user_names;
mod visitor;
mod walk;
mod walk_result;

pub use crate::gpu::{EventWait, Launch, Operation, UnfinishedKernel};
pub use crate::index::{Reading, Scope, ThreadKey};
pub use bookmark::Bookmark;
pub use covered::Covered;
pub use details::{Details, Gauge, GpuSite, Shape};
pub use ending::{Death, Ending};
pub use event_kind::{EventClass, EventKind};
pub use events::{Identity, Mark, Node, Range, Resource};
pub use excerpt::{Breadth, Chosen, Excerpt, setting_without_names, warning_without_names};
pub use flows::Flow;
pub use glimpse::Glimpse;
pub use gpus::{Device, Gpus};
pub use lookup::{DetailVisitor, EventKey};
pub use measurement::{MeasuredKernel, Measurement, Method};
pub use overhead::Overhead;
pub use process::{DomainId, Process};
pub use samples::{SamplerSummary, Samples, Stretch, ThreadSamples};
pub use site::{Site, payload_of};
pub use state_events::state_color;
pub use trace::Trace;
pub use track_group::{TrackGroup, TrackGroupKind};
pub use visitor::{SampleDetail, Visitor};
pub use walk::Plan;
pub use walk_result::{Unfinished, WalkResult};
