//! The part of measuring that all threads of a process share.

use super::tables::InstanceCounts;
use nvtx_devices::cpu::StartCounts;
use nvtx_devices::{GpuMeasurement, MetricSet, MetricsError};
use nvtx_protocol::fingerprint;
use nvtx_protocol::record::Record;
use nvtx_settings::fold::fold_numbers;
use nvtx_settings::rank::Placement;
use nvtx_settings::{self as settings, Replay, Settings};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

pub const REPLAY_REFUSED: &str = "kernel replay can hang the collectives of a job of many ranks, so \
    passes are spread over instances; set metric_replay to kernel-forced to replay all the same";

pub struct ProcessMetrics {
    pub settings: &'static settings::Measuring,
    pub set: MetricSet,
    /// Whether a range has matched: for each selector, and then each expression to include.
    matched: Vec<AtomicBool>,
    /// For each start/end range that an expression names, how many are open.
    open_members: Vec<AtomicU32>,
    instances: InstanceCounts,
}

/// An open range that is measured or captured, or that an expression names.
#[derive(Default)]
pub struct WatchedRange {
    /// When we began to set its measurement up. `None` if it is not measured itself.
    pub began: Option<u64>,
    pub cpu: Option<StartCounts>,
    pub gpu: Option<Result<GpuMeasurement, MetricsError>>,
    /// The members of expressions that it counts as while it is open.
    pub members: Vec<usize>,
    /// It keeps the recording window open.
    pub captures: bool,
}

/// `None` if kernel replay was asked for in a job of many ranks, which it could hang.
pub fn allowed_replay(asked: Replay, placement: Placement) -> Option<nvtx_devices::Replay> {
    match asked {
        Replay::Instances | Replay::Numbered => Some(nvtx_devices::Replay::Instances),
        Replay::Kernel if placement.has_peers() => None,
        Replay::Kernel | Replay::KernelForced => Some(nvtx_devices::Replay::Kernels),
    }
}

impl ProcessMetrics {
    /// `None` if there is nothing to measure.
    pub fn new(all: &'static Settings, placement: Placement) -> Option<Self> {
        let settings = Some(&all.measuring).filter(|settings| !settings.metrics.is_empty())?;
        let replay = match allowed_replay(settings.asked_replay(), placement) {
            Some(nvtx_devices::Replay::Kernels) if settings.per_kernel => {
                nvtx_devices::Replay::KernelsAlways
            }
            allowed => allowed.unwrap_or(nvtx_devices::Replay::Instances),
        };
        let members =
            settings.include.iter().chain(&settings.exclude).map(|one| one.members()).sum();
        Some(Self {
            settings,
            set: MetricSet::new(&settings.metrics, replay, all.cupti_path.as_deref()),
            matched: (0..settings.ranges.len() + settings.include.len())
                .map(|_| AtomicBool::new(false))
                .collect(),
            open_members: (0..members).map(|_| AtomicU32::new(0)).collect(),
            instances: InstanceCounts::default(),
        })
    }

    /// Counts an instance of the range, and says whether `metric_skip`, `metric_count` and
    /// `metric_every` let it be measured. `step 1` and `step 2` are instances of one range.
    pub fn samples_instance(&self, name: &str, domain: &str) -> bool {
        let settings = self.settings;
        (settings.skip, settings.count, settings.every) == (0, None, None)
            || settings.takes(self.instances.next(fingerprint((fold_numbers(name), domain))))
    }

    /// Equal for ranges that may share a series of passes. Unless the user says that numbers do
    /// not matter, `layer 1` and `layer 2` are different work.
    pub fn series_key(&self, name: &str, domain: &str) -> u64 {
        match self.settings.replay {
            Replay::Numbered => fingerprint((fold_numbers(name), domain)),
            _ => fingerprint((name, domain)),
        }
    }

    /// The record to write, if this was the selector's first match.
    pub fn mark_matched(&self, index: usize) -> Option<Record> {
        let flag = self.matched.get(index)?;
        (!flag.load(Relaxed) && !flag.swap(true, Relaxed)).then(|| self.selectors().nth(index))?
    }

    pub fn selectors(&self) -> impl Iterator<Item = Record> {
        let ranges = self.settings.ranges.iter().map(|one| ("metric_ranges", one.to_string()));
        let included = self.settings.include.iter().map(|one| ("nvtx_include", one.to_string()));
        ranges.chain(included).zip(&self.matched).map(|((setting, text), matched)| {
            Record::Selector { setting: setting.into(), text, matched: matched.load(Relaxed) }
        })
    }

    pub fn open(&self, members: &[usize]) {
        members.iter().for_each(|member| _ = self.open_members[*member].fetch_add(1, Relaxed));
    }

    pub fn close(&self, members: &[usize]) {
        members.iter().for_each(|member| _ = self.open_members[*member].fetch_sub(1, Relaxed));
    }

    pub(super) fn are_open(&self, members: std::ops::Range<usize>) -> bool {
        !members.is_empty() && self.open_members[members].iter().all(|open| open.load(Relaxed) > 0)
    }
}
