//! The bandwidth of copies and of NCCL's collectives.

use super::attribution::Attribution;
use crate::filter::{Given, field};
use crate::job::GpuClass;
use foldhash::HashMap;
use nvtx_trace::model::{DomainId, Operation, Range, Site, Trace};
use nvtx_trace::protocol::gpu::{DIRECTIONS, MEMORY_KINDS, Memcpy, Work};
use nvtx_trace::protocol::payload::Value;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Traffic {
    pub count: u64,
    pub bytes: u64,
    pub total_ns: u64,
}

/// Copies of one kind whose size is known.
#[derive(Serialize)]
pub struct CopyRow {
    pub direction: &'static str,
    pub source: Option<&'static str>,
    pub destination: Option<&'static str>,
    #[serde(flatten)]
    pub traffic: Traffic,
    pub bytes_per_second: Option<f64>,
}

/// Collectives of one kind and group size whose size is known.
#[derive(Serialize)]
pub struct CollectiveRow {
    pub name: &'static str,
    pub ranks: u64,
    #[serde(flatten)]
    pub traffic: Traffic,
    pub bytes_per_second: Option<f64>,
    /// What crosses one link, as nccl-tests defines it, so that it compares with the hardware's.
    pub bus_bytes_per_second: Option<f64>,
}

/// Each is recognised by its name in lower case, without underscores. `reduce` must come last.
const COLLECTIVES: [(&str, &str); 8] = [
    ("allreduce", "all_reduce"),
    ("allgather", "all_gather"),
    ("reducescatter", "reduce_scatter"),
    ("alltoall", "all_to_all"),
    ("broadcast", "broadcast"),
    ("send", "send"),
    ("recv", "recv"),
    ("reduce", "reduce"),
];

/// In these, NCCL's own range gives the size of one rank's part, and the whole is that of all ranks.
const SIZED_BY_PART: [&str; 3] = ["all_gather", "reduce_scatter", "all_to_all"];

/// A direction and two kinds of memory, as CUPTI numbers them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CopyKind {
    direction: u8,
    source: Option<u8>,
    destination: Option<u8>,
}

/// Adds up what GPU operations say of their own size.
#[derive(Clone, Default)]
pub struct Transfers {
    copies: BTreeMap<CopyKind, Traffic>,
    /// By name and number of ranks.
    collectives: BTreeMap<(&'static str, u64), Traffic>,
}

/// A communicator's process and id.
type Communicator = (usize, i128);

/// Adds up NCCL's own ranges. Only the range that made a communicator gives its number of ranks.
#[derive(Clone, Default)]
pub struct NcclRanges {
    pub domain: Option<DomainId>,
    ranks: HashMap<Communicator, u64>,
    calls: HashMap<(&'static str, Communicator), Traffic>,
}

impl Traffic {
    fn add(&mut self, other: Self) {
        self.count += other.count;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
    }

    fn rate(self) -> Option<f64> {
        (self.total_ns > 0).then(|| 1e9 * self.bytes as f64 / self.total_ns as f64)
    }
}

fn collective(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase().replace('_', "");
    COLLECTIVES.iter().find(|(part, _)| name.contains(part)).map(|(_, known)| *known)
}

fn integer(payload: &Value, name: &str) -> Option<i128> {
    field(payload, name)?.1.integer()
}

/// The size of one element of a type, by PyTorch's name for it.
fn element_bytes(dtype: &str) -> Option<u64> {
    Some(match dtype {
        "Byte" | "Char" | "Bool" => 1,
        "Half" | "BFloat16" | "Short" | "UInt16" => 2,
        "Float" | "Int" | "UInt32" | "ComplexHalf" => 4,
        "Double" | "Long" | "UInt64" | "ComplexFloat" => 8,
        "ComplexDouble" => 16,
        _ if dtype.starts_with("Float8") => 1,
        _ => return None,
    })
}

/// The collective, its ranks and its bytes, from what the PyTorch profiler adds to NCCL's kernels.
fn described(payload: &Value) -> Option<(&'static str, u64, u64)> {
    let text = |name| Some(field(payload, name)?.1.to_string());
    let name = collective(&text("Collective name")?)?;
    let elements = integer(payload, "In msg nelems").max(integer(payload, "Out msg nelems"))?;
    let bytes = u64::try_from(elements).ok()?.checked_mul(element_bytes(&text("dtype")?)?)?;
    Some((name, integer(payload, "Group size")?.try_into().ok()?, bytes))
}

fn copy_row((kind, traffic): (CopyKind, Traffic)) -> CopyRow {
    // Kind zero is unknown.
    let memory = |kind: Option<u8>| MEMORY_KINDS.get(usize::from(kind.filter(|kind| *kind > 0)?));
    CopyRow {
        direction: DIRECTIONS.get(usize::from(kind.direction)).unwrap_or(&""),
        source: memory(kind.source).copied(),
        destination: memory(kind.destination).copied(),
        traffic,
        bytes_per_second: traffic.rate(),
    }
}

fn collective_row(((name, ranks), traffic): ((&'static str, u64), Traffic)) -> CollectiveRow {
    // A rank's own part crosses no link. An all-reduce is a reduce-scatter and an all-gather.
    let share_of_others = ranks.saturating_sub(1) as f64 / ranks.max(1) as f64;
    let factor = match name {
        "all_reduce" => 2.0 * share_of_others,
        _ if SIZED_BY_PART.contains(&name) => share_of_others,
        _ => 1.0,
    };
    let bytes_per_second = traffic.rate();
    let bus_bytes_per_second = bytes_per_second.map(|rate| rate * factor);
    CollectiveRow { name, ranks, traffic, bytes_per_second, bus_bytes_per_second }
}

impl Transfers {
    pub fn add(&mut self, site: &Site, operation: &Operation) {
        let Some(gpu) = site.gpu() else { return };
        let traffic = |bytes| Traffic { count: 1, bytes, total_ns: operation.duration_ns() };
        match gpu.work {
            Work::Memcpy(Memcpy { direction, bytes: bytes @ 1.. }) => {
                let source = gpu.properties.source;
                let kind = CopyKind { direction, source, destination: gpu.properties.destination };
                self.copies.entry(kind).or_default().add(traffic(bytes));
            }
            Work::Kernel(_) if gpu.properties.arguments.contains("Collective name") => {
                if let Some((name, ranks, bytes)) = site.data().and_then(described) {
                    self.collectives.entry((name, ranks)).or_default().add(traffic(bytes));
                }
            }
            _ => {}
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (kind, more) in other.copies {
            self.copies.entry(kind).or_default().add(more);
        }
        for (kind, more) in other.collectives {
            self.collectives.entry(kind).or_default().add(more);
        }
    }

    /// Each list has the longest total first.
    pub fn rows(mut self, nccl: NcclRanges) -> (Vec<CopyRow>, Vec<CollectiveRow>) {
        for ((name, communicator), mut traffic) in nccl.calls {
            let Some(&ranks) = nccl.ranks.get(&communicator) else { continue };
            if SIZED_BY_PART.contains(&name) {
                traffic.bytes = traffic.bytes.saturating_mul(ranks);
            }
            self.collectives.entry((name, ranks)).or_default().add(traffic);
        }
        let mut copies = Vec::from_iter(self.copies.into_iter().map(copy_row));
        let mut collectives = Vec::from_iter(self.collectives.into_iter().map(collective_row));
        copies.sort_by_key(|row| Reverse(row.traffic.total_ns));
        collectives.sort_by_key(|row| Reverse(row.traffic.total_ns));
        (copies, collectives)
    }
}

impl NcclRanges {
    pub fn new(trace: &Trace) -> Self {
        let domain = trace.domains.iter().position(|name| &**name == "NCCL");
        Self { domain: domain.map(|index| index as DomainId), ..Self::default() }
    }

    /// `None` if the range is no call of NCCL whose size and time are known.
    pub fn see(
        &mut self,
        trace: &Trace,
        attribution: &Attribution,
        site: &Site,
        range: &Range,
    ) -> Option<()> {
        let payload = site.data().filter(|_| Some(site.domain) == self.domain)?;
        let process = trace.track_groups[site.thread].process;
        let communicator = (process, integer(payload, "NCCL communicator ID")?);
        if let Some(ranks) = integer(payload, "No. of ranks") {
            self.ranks.insert(communicator, ranks.try_into().ok()?);
        }
        let name = collective(&site.name)?;
        let bytes = integer(payload, "Message size")?.try_into().ok()?;
        // Inside a group, a call launches nothing, and the group's one kernel has no single size.
        let total_ns = attribution
            .shares(site, range)
            .flat_map(|share| attribution.operations(&share).map(|(_, operation)| operation))
            .filter(|operation| {
                GpuClass::of(&Given::default(), trace.gpus().site(operation))
                    == GpuClass::Communication
            })
            .map(|operation| operation.duration_ns())
            .reduce(u64::saturating_add)?;
        let traffic = Traffic { count: 1, bytes, total_ns };
        self.calls.entry((name, communicator)).or_default().add(traffic);
        Some(())
    }

    pub fn merge(&mut self, other: Self) {
        self.ranks.extend(other.ranks);
        for (call, more) in other.calls {
            self.calls.entry(call).or_default().add(more);
        }
    }
}
