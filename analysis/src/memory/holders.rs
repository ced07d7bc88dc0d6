//! The blocks that were alive at some time, by the range that allocated them.

use super::device::Device;
use super::ranges_at::Instant;
use foldhash::HashMap;
use itertools::Itertools;
use nvtx_trace::model::{BlockRow, MemoryMeasure, Trace};
use serde::Serialize;
use std::cmp::Reverse;
use std::sync::Arc;

const EARLIER: &str = "(allocated before the recording)";
const NO_RANGE: &str = "(in no range)";

#[derive(Serialize)]
pub struct Holder {
    pub name: Arc<str>,
    pub bytes: u64,
    /// Unknown for what was allocated before the recording.
    pub blocks: Option<u64>,
}

/// Those of the device's blocks that were alive after the last allocation up to `time_ns`.
pub fn alive_at(trace: &Trace, device: &Device, time_ns: u64) -> Option<Vec<BlockRow>> {
    let all = trace.tables.blocks.get(&device.process);
    let all = all.filter(|_| device.measure() == MemoryMeasure::Allocated)?;
    let mut own = all.iter().filter(|block| block.gpu() == device.gpu).peekable();
    own.peek()?;
    let mut alive = HashMap::default();
    // A release in the same microsecond as the peak may come after it.
    let mut released = Vec::new();
    for block in own.take_while(|block| block.time <= time_ns) {
        if block.bytes < 0 {
            released.push(block.address);
        }
        if block.bytes > 0 || block.time < time_ns {
            released.drain(..).for_each(|address| _ = alive.remove(&address));
        }
        if block.bytes > 0 {
            alive.insert(block.address, block);
        }
    }
    Some(alive.into_values().collect())
}

pub fn instant_of(device: &Device, block: &BlockRow) -> Instant {
    (device.process, block.tid, block.time)
}

/// The largest first. They add up to `total_bytes`.
pub fn holders(
    device: &Device,
    alive: &[BlockRow],
    total_bytes: u64,
    ranges: &HashMap<Instant, Arc<str>>,
) -> Vec<Holder> {
    let name = |block| ranges.get(&instant_of(device, block)).map_or(NO_RANGE.into(), Arc::clone);
    let sizes = alive.iter().map(|block| (name(block), block.bytes.unsigned_abs()));
    let holder = |(name, sizes): (Arc<str>, Vec<u64>)| Holder {
        name,
        blocks: Some(sizes.len() as u64),
        bytes: sizes.into_iter().fold(0, u64::saturating_add),
    };
    let mut all = sizes.into_group_map().into_iter().map(holder).collect_vec();
    let earlier = all.iter().fold(total_bytes, |left, one| left.saturating_sub(one.bytes));
    all.extend((earlier > 0).then(|| Holder {
        name: EARLIER.into(),
        bytes: earlier,
        blocks: None,
    }));
    all.sort_by_key(|one| (Reverse(one.bytes), one.name.clone()));
    all
}
