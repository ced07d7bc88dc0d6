//! The settings of a recording, parsed.

use crate::ncu::Expression;
use crate::selector::Selector;
use crate::trigger::Trigger;
use crate::{CaptureFilter, Output};
use std::path::PathBuf;
use strum::{IntoStaticStr, VariantArray};

pub const SMALLEST_MAX_SIZE: u64 = 64_000;

#[derive(Clone, Copy, Debug, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum SinkKind {
    Mapped,
    Stream,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub config: Option<PathBuf>,
    pub output: Output,
    pub job: Option<String>,
    pub sink: Option<SinkKind>,
    pub max_size: Option<u64>,
    /// At `max_size`, overwrite the oldest events instead of stopping.
    pub keep_newest: bool,
    pub token: Option<String>,
    pub monotonic_clock: bool,
    /// Store every argument. They often hold secrets, and traces get shared.
    pub command_line: bool,
    pub filter: CaptureFilter,
    pub measuring: Measuring,
    /// How often a second `record` samples each thread.
    pub sample_hz: Option<u32>,
    /// What `record` annotates in Python: frameworks, levels of PyTorch, and patterns of functions.
    pub annotate: Vec<String>,
    /// `record` turns on whatever the machine has, and nothing says what it lacks.
    pub all: bool,
    pub snapshot_when: Vec<Trigger>,
    pub snapshot_count: Option<u64>,
    pub snapshot_interval_ns: Option<u64>,
    pub gpu_activity: bool,
    /// The time between samples.
    pub gpu_telemetry_ns: Option<u64>,
    /// The metrics to sample on each GPU. An empty list stands for the usual ones.
    pub pm_sampling: Option<Vec<String>>,
    pub pm_interval_ns: Option<u64>,
    pub cupti_path: Option<PathBuf>,
}

/// Which metrics are taken, and on which ranges.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measuring {
    pub metrics: Vec<String>,
    pub ranges: Vec<Selector>,
    pub include: Vec<Expression>,
    pub exclude: Vec<Expression>,
    pub skip: u64,
    pub count: Option<u64>,
    pub every: Option<u64>,
    pub replay: Replay,
    /// Replay kernels even for one pass, so that each has its own values.
    pub per_kernel: bool,
}

/// How metrics that need several passes get them.
#[derive(Clone, Copy, Debug, Default, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Replay {
    /// Each instance of a range is one pass.
    #[default]
    Instances,
    /// The same, and ranges whose names differ only in numbers count as one.
    Numbered,
    /// CUPTI runs each kernel once for every pass. Refused in a job of many ranks.
    Kernel,
    KernelForced,
}

impl Measuring {
    /// `replay`, or kernel replay where each kernel's values need it.
    pub fn asked_replay(&self) -> Replay {
        if self.per_kernel && self.replay != Replay::KernelForced {
            Replay::Kernel
        } else {
            self.replay
        }
    }

    /// Whether to measure this instance of a range, counting from zero.
    pub fn takes(&self, instance: u64) -> bool {
        let every = self.every.unwrap_or(1);
        instance.checked_sub(self.skip).is_some_and(|after_skip| {
            after_skip % every == 0 && self.count.is_none_or(|count| after_skip / every < count)
        })
    }
}

impl Settings {
    pub fn measures_gpu(&self) -> bool {
        let is_of_cpu = |name: &String| name.starts_with(nvtx_protocol::measured::CPU_PREFIX);
        !self.measuring.metrics.iter().all(is_of_cpu)
    }

    pub fn needs_cupti(&self) -> bool {
        self.gpu_activity
            || self.filter.follows_profiler_api()
            || self.pm_sampling.is_some()
            || self.measures_gpu()
    }

    /// Whether the driver should load the library too, so that it sees CUDA from the start.
    pub fn needs_driver(&self) -> bool {
        self.needs_cupti() || self.gpu_telemetry_ns.is_some()
    }
}
