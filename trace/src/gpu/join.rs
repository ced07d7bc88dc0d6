//! The steps of the join, for one process.

use super::calls::place_calls;
use super::launches::{Delays, Launches, by_correlation};
use super::operation::Operation;
use super::process::GpuProcess;
use super::tracks::Tracks;
use super::unfinished::{Tail, Unfinished, find_unfinished};
use super::work::{PlacedWork, place_work};
use crate::index::GpuRecords;
use crate::spill::Table;
use std::mem::take;

pub struct Joined {
    /// In order of start.
    pub calls: Table<Operation>,
    pub work: PlacedWork,
    pub unfinished: Unfinished,
}

/// Takes the calls and the operations out of `records`.
pub fn join(
    process: GpuProcess,
    records: &mut GpuRecords,
    tail: Tail,
    tracks: &mut impl Tracks,
) -> Joined {
    let rows = take(&mut records.launches);
    let delays = Delays::new(take(&mut records.delays));
    let (calls, sorted) =
        rayon::join(|| place_calls(process, &rows, &delays, tracks), || by_correlation(&rows));
    drop(rows);
    let mut launches = Launches::new(&sorted);
    let work = place_work(process, records, &mut launches, tracks);
    let unfinished = find_unfinished(process, records, launches, tail, tracks);
    Joined { calls, work, unfinished }
}
