//! The tables that describe the session, and the processes, threads and GPUs that rows refer to.

use super::Writer;
use nvtx_trace::model::{Device, Process, TrackGroupKind};
use rusqlite::{Result, params};
use std::collections::BTreeSet;

/// In a global id, these bits are the tid, and as many above them the pid.
const TID_BITS: u32 = 24;
const TID_MASK: i64 = (1 << TID_BITS) - 1;
/// The global id of the machine.
const GLOBAL_VID: i64 = 1 << 48;
/// nsys's number for the property `DeviceEnvironment`.
const ENVIRONMENT_PROPERTY: u32 = 610;

/// The value that all of them have, if they agree on one.
fn agreed<T: PartialEq>(mut values: impl Iterator<Item = Option<T>>) -> Option<T> {
    let first = values.next()?;
    values.all(|value| value == first).then_some(first)?
}

impl Writer<'_> {
    /// Call it after the events are written.
    pub(super) fn describe(&mut self) -> Result<()> {
        let trace = self.trace;
        let version = env!("CARGO_PKG_VERSION");
        self.insert("META_DATA_EXPORT", params!["EXPORT_PRODUCT_VERSION", version])?;
        let start = trace.start_unix_ns as i64;
        self.insert("TARGET_INFO_SESSION_START_TIME (utcEpochNs)", params![start])?;
        let end = trace.span.1 as i64;
        self.insert("ANALYSIS_DETAILS", params![GLOBAL_VID, end, 0, end])?;

        let used = Vec::from_iter((0..self.is_used.len()).filter(|group| self.is_used[*group]));
        let process_of = |group: &usize| trace.track_groups[*group].process;
        let mut processes = Vec::new();
        for groups in used.chunk_by(|a, b| process_of(a) == process_of(b)) {
            processes.push(trace.process_of(groups[0]));
            self.describe_process(groups)?;
        }
        self.describe_machine(&processes)?;
        self.describe_devices(&used)
    }

    fn describe_process(&mut self, groups: &[usize]) -> Result<()> {
        let trace = self.trace;
        let process = trace.process_of(groups[0]);
        let global_tid = self.global_tids[groups[0]];
        let pid = global_tid >> TID_BITS & TID_MASK;
        self.insert("PROCESSES", params![global_tid & !TID_MASK, pid, process.program])?;
        if let Some(rank) = process.rank {
            self.insert("MPI_RANKS", params![global_tid, rank])?;
        }
        for group in groups {
            if let Some(name) = &trace.track_groups[*group].name {
                let name = self.string(name)?;
                self.insert("ThreadNames", params![name, 0, self.global_tids[*group]])?;
            }
        }
        Ok(())
    }

    /// Only the environment has a place for the size of the job, and it holds for the whole file.
    fn describe_machine(&self, processes: &[&Process]) -> Result<()> {
        if let Some(first) = processes.first() {
            self.insert("TARGET_INFO_SYSTEM_ENV (name, value)", params!["Hostname", first.host])?;
        }
        let rank = agreed(processes.iter().map(|process| process.rank));
        let ranked = processes.iter().filter(|process| process.rank.is_some());
        let ranks = agreed(ranked.map(|process| process.ranks));
        let variables = [("RANK", rank), ("WORLD_SIZE", ranks)].into_iter();
        let set = Vec::from_iter(
            variables.filter_map(|(name, value)| Some(format!("{name}={}", value?))),
        );
        if set.is_empty() {
            return Ok(());
        }
        self.insert(
            "TARGET_INFO_SYSTEM_ENV (globalVid, name, nameEnum, value)",
            params![GLOBAL_VID, "DeviceEnvironment", ENVIRONMENT_PROPERTY, set.join("\0")],
        )
    }

    fn describe_devices(&self, used: &[usize]) -> Result<()> {
        let groups = used.iter().map(|group| &self.trace.track_groups[*group]);
        let used = BTreeSet::from_iter(groups.filter_map(|group| match group.kind {
            TrackGroupKind::Gpu(index, _) => Some((group.process, index)),
            _ => None,
        }));
        let is_used = |device: &&Device| used.contains(&(device.process, device.index));
        let mut devices = Vec::from_iter(self.trace.gpus().devices.iter().filter(is_used));
        // nsys's reports join on the number alone, so each may occur only once.
        devices.sort_by_key(|device| device.index);
        for same in devices.chunk_by(|a, b| a.index == b.index) {
            let name = agreed(same.iter().map(|device| device.product.as_ref()));
            let uuid = agreed(same.iter().map(|device| device.uuid.as_ref()));
            self.insert("TARGET_INFO_GPU", params![same[0].index, name, uuid])?;
        }
        Ok(())
    }
}
