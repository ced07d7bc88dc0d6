//! Which of a trace's counters measure memory. They are known by their names, so that they still are
//! after an export.

use super::tables::{Point, Series};
use super::{Trace, TrackGroupKind};
use crate::spill::Table;
use nvtx_protocol::memory::{
    ALLOCATED, AVAILABLE, PEAK_ALLOCATED, RESERVED, RESIDENT, RESIDENT_FILES, parts_of_counter,
};

/// The descriptions of the counter of available memory.
pub(super) const CGROUP_LIMIT: &str = "what is left under the cgroup's limit";
pub(super) const MACHINE_LIMIT: &str = "what is left of the machine's memory";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemoryMeasure {
    Resident,
    /// The part of that which is mapped from files.
    ResidentFiles,
    /// What is left for the process and its descendants.
    Available {
        is_cgroup: bool,
    },
    /// What a framework's allocator has given out.
    Allocated,
    /// The most of that since the sample before.
    PeakAllocated,
    /// What that allocator has taken from the driver.
    Reserved,
    /// What the driver has given to the process since the recording began.
    FromDriver,
}

#[derive(Clone, Copy)]
pub struct MemoryCounter<'a> {
    pub process: usize,
    /// `None` for the host.
    pub gpu: Option<u32>,
    pub measure: MemoryMeasure,
    /// The limit of available memory, or the size of a GPU.
    pub limit_bytes: Option<u64>,
    points: &'a Table<Point>,
}

impl<'a> MemoryCounter<'a> {
    pub(super) fn of(trace: &Trace, series: &'a Series) -> Option<Self> {
        let group = &trace.track_groups[series.site.thread];
        let gauge = series.site.gauge().filter(|gauge| gauge.unit == "byte" && !gauge.is_delta)?;
        let is_of_driver = matches!(group.kind, TrackGroupKind::Gpu(..));
        let (gpu, measure) = match &*series.site.name {
            RESIDENT => (None, MemoryMeasure::Resident),
            RESIDENT_FILES => (None, MemoryMeasure::ResidentFiles),
            AVAILABLE => {
                (None, MemoryMeasure::Available { is_cgroup: gauge.description == CGROUP_LIMIT })
            }
            name => match parts_of_counter(name)? {
                (gpu, ALLOCATED) if is_of_driver => (gpu, MemoryMeasure::FromDriver),
                (gpu, ALLOCATED) => (gpu, MemoryMeasure::Allocated),
                (gpu, PEAK_ALLOCATED) => (gpu, MemoryMeasure::PeakAllocated),
                (gpu, RESERVED) => (gpu, MemoryMeasure::Reserved),
                _ => return None,
            },
        };
        let limit_bytes = gauge.max.map(|bytes| bytes as u64);
        Some(Self { process: group.process, gpu, measure, limit_bytes, points: &series.samples })
    }

    /// Times and bytes in order, from the last that is not after `from_ns`.
    pub fn since(self, from_ns: u64) -> impl Iterator<Item = (u64, u64)> + 'a {
        let mut cursor = self.points.cursor();
        let first = cursor.partition_point(0, |point| point.time_ns <= from_ns).saturating_sub(1);
        let points = cursor.rows(first..usize::MAX);
        points.filter_map(|point| Some((point.time_ns, point.payload()?.as_f64() as u64)))
    }
}

impl Trace {
    pub fn memory_counters(&self) -> impl Iterator<Item = MemoryCounter<'_>> {
        self.tables.series.iter().filter_map(|series| MemoryCounter::of(self, series))
    }
}
