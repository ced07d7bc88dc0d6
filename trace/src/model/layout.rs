//! Where the auxiliary events and the GPU work of one process are put.

use crate::index::LoadStats;
use crate::model::process::Process;
use crate::model::tables::Tables;
use crate::model::track_group::{TrackGroup, TrackGroupKind};
use foldhash::HashMap;

pub struct Layout<'a> {
    pub process: &'a Process,
    /// The process's index in the trace.
    pub index: usize,
    pub origin_ns: u64,
    pub threads: &'a mut Vec<TrackGroup>,
    pub tables: &'a mut Tables,
    pub stats: &'a mut LoadStats,
    pub synthetic_groups: HashMap<(TrackGroupKind, u32, String), usize>,
}

impl Layout<'_> {
    /// The index of the track group of the thread with the library's `number`.
    pub fn thread(&self, number: u32) -> usize {
        self.threads
            .partition_point(|thread| (thread.process, thread.number) < (self.index, number))
    }

    /// The index of a track group that no recorded thread owns. It is made on first use.
    pub fn track_group(&mut self, kind: TrackGroupKind, tid: u32, name: &str) -> usize {
        let number = TrackGroup::FIRST_SYNTHETIC + self.synthetic_groups.len() as u32;
        *self.synthetic_groups.entry((kind, tid, name.into())).or_insert_with(|| {
            self.threads.push(TrackGroup {
                process: self.index,
                tid,
                name: Some(name.into()),
                events: 0,
                first_ns: 0,
                last_ns: 0,
                is_autograd: kind == TrackGroupKind::Thread && TrackGroup::is_autograd_name(name),
                number,
                kind,
            });
            self.threads.len() - 1
        })
    }
}
