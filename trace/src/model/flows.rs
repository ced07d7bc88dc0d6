//! Arrows between threads. Their ends may lie in two processes, so they are joined last.

use super::layout::Layout;
use crate::index::FlowEndRow;
use crate::spill::{Sorter, Table};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// What one thread did at `from_ns` let another go on at `to_ns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Flow {
    /// An index into [`super::Trace::track_groups`], as is `to_thread`.
    pub from_thread: u32,
    pub to_thread: u32,
    pub from_ns: u64,
    pub to_ns: u64,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct PlacedEnd {
    id: u64,
    time_ns: u64,
    thread: u32,
    is_target: u32,
}

/// The ends of all processes so far.
#[derive(Default)]
pub(super) struct FlowEnds(Table<PlacedEnd>);

impl FlowEnds {
    pub fn add(&mut self, rows: Table<FlowEndRow>, layout: &Layout) {
        self.0.extend(rows.into_rows().map(|row| PlacedEnd {
            id: row.id,
            time_ns: layout.process.clock.ns(row.ticks),
            thread: layout.thread(row.thread) as u32,
            is_target: (!row.is_source()).into(),
        }));
    }

    /// In order of `to_ns`. An end whose partner is lost is left out.
    pub fn join(self) -> Table<Flow> {
        let ends = Table::sorted(self.0.into_rows(), |end| (end.id, end.is_target));
        let mut flows =
            Sorter::new(|flow: &Flow| (flow.to_ns, flow.to_thread, flow.from_ns, flow.from_thread));
        for (from, to) in ends.iter().zip(ends.iter().skip(1)) {
            if from.id == to.id && from.is_target < to.is_target {
                flows.push(Flow {
                    from_thread: from.thread,
                    to_thread: to.thread,
                    from_ns: from.time_ns,
                    to_ns: to.time_ns,
                });
            }
        }
        flows.finish()
    }
}
