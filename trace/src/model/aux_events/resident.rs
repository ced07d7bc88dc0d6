//! Turns the sampler's readings of a process's memory into counters.

use crate::index::ResidentRow;
use crate::model::layout::Layout;
use crate::model::memory::{CGROUP_LIMIT, MACHINE_LIMIT};
use crate::model::tables::{Point, Series};
use crate::model::{EventKind, Gauge, Site, TrackGroupKind};
use crate::spill::Table;
use nvtx_protocol::memory::{AVAILABLE, RESIDENT, RESIDENT_FILES};
use nvtx_protocol::site::Payload;

const KIB: u64 = 1024;

/// `first_call_ns` is the process's first call, on the monotonic clock.
pub fn lay_out(readings: Table<ResidentRow>, first_call_ns: u64, layout: &mut Layout) {
    let offset_ns = (layout.origin_ns as i64).saturating_sub_unsigned(first_call_ns);
    let [mut resident, mut files, mut available] = [(); 3].map(|()| Table::<Point>::default());
    let mut last_room = None;
    for row in readings.into_rows() {
        let time_ns = row.ns.saturating_add_signed(offset_ns);
        let point =
            |kib: u64| Point::new(time_ns, Some(Payload::Unsigned(kib.saturating_mul(KIB))));
        resident.push(point(row.resident_kib));
        files.extend(row.file_kib().map(point));
        available.extend(row.room().map(|room| point(room.available_kib)));
        last_room = row.room().or(last_room);
    }
    let room = last_room.unwrap_or_default();
    let limit = if room.is_cgroup { CGROUP_LIMIT } else { MACHINE_LIMIT };
    for (name, description, max, samples) in [
        (RESIDENT, "what the process holds in RAM", None, resident),
        (RESIDENT_FILES, "the part of its resident memory that is mapped from files", None, files),
        (AVAILABLE, limit, Some(room.limit_kib as f64 * KIB as f64), available),
    ] {
        if samples.is_empty() {
            continue;
        }
        let group = layout.track_group(TrackGroupKind::Scope, 0, "memory");
        let gauge = Gauge {
            unit: "byte".into(),
            description: description.into(),
            min: Some(0.0),
            max,
            ..Gauge::default()
        };
        let site = Site::plain(group, EventKind::Counter, name.into());
        layout.tables.series.push(Series { samples, ..Series::new(site, gauge) });
    }
}
