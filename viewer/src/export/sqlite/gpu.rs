//! The tables of GPU work, of waits for it, and of API calls.

use super::Writer;
use crate::text;
use nvtx_protocol::gpu::{Kernel, Memcpy, Work};
use nvtx_trace::model::{Operation, Site};
use rusqlite::{Result, ToSql, params};
use std::sync::Arc;

/// nsys counts the kinds from the one after CUPTI's first, and has "unknown" last.
fn memory_kind(kind: Option<u8>) -> Option<i64> {
    kind.map(|kind| (i64::from(kind) + 7) % 8)
}

impl Writer<'_> {
    fn call(
        &mut self,
        thread: usize,
        name: &Arc<str>,
        times: [u64; 2],
        correlation: u32,
    ) -> Result<()> {
        self.is_used[thread] = true;
        let (name, [start, end]) = (self.string(name)?, times.map(|ns| ns as i64));
        self.insert(
            "CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId)",
            params![start, end, self.global_tids[thread], correlation, name],
        )
    }

    pub(super) fn operation(&mut self, site: &Site, operation: &Operation) -> Result<()> {
        let &Operation { start_ns, end_ns, correlation, .. } = operation;
        let Some(gpu) = site.gpu() else {
            return self.call(site.thread, site.symbol(), [start_ns, end_ns], correlation);
        };
        if let Some(launch) = self.trace.unnamed_launch(operation) {
            // The nodes of a graph share one launch.
            let key = (launch.thread, launch.start_ns);
            if self.last_launch.replace(key) != Some(key) {
                self.call(
                    launch.thread,
                    &"launch".into(),
                    [launch.start_ns, launch.end_ns],
                    correlation,
                )?;
            }
        }
        let (known, number) = (&gpu.properties, |value: Option<u32>| value.map(i64::from));
        let mut fields = vec![
            ("start", Some(start_ns as i64)),
            ("end", Some(end_ns as i64)),
            ("deviceId", Some(self.trace.gpus().devices[gpu.device].index.into())),
            ("contextId", number(known.context)),
            ("greenContextId", number(known.green_context)),
            ("streamId", Some(gpu.stream.into())),
            ("correlationId", Some(correlation.into())),
            ("globalPid", Some(self.global_tids[site.thread] >> 24 << 24)),
        ];
        let table = match gpu.work {
            Work::Kernel(Kernel { grid, block, .. }) => {
                let sides = [grid.sides(), block.sides()]
                    .concat()
                    .into_iter()
                    .map(|side| (side > 0).then_some(side.into()));
                fields.extend(
                    ["gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ"]
                        .into_iter()
                        .zip(sides),
                );
                let dynamic = known.dynamic_shared_bytes;
                let fixed = known.static_shared_bytes();
                fields.extend([
                    ("demangledName", Some(self.string(&site.name)?)),
                    ("shortName", Some(self.string(&text::function_name(&site.name).into())?)),
                    ("mangledName", Some(self.string(site.symbol())?)),
                    ("registersPerThread", number(known.registers)),
                    ("staticSharedMemory", number(fixed)),
                    ("dynamicSharedMemory", number(dynamic)),
                    ("graphId", number(known.graph)),
                ]);
                "KERNEL"
            }
            Work::Memcpy(Memcpy { direction, bytes }) => {
                fields.extend([
                    ("bytes", Some(bytes as i64)),
                    ("copyKind", Some(direction.into())),
                    ("srcKind", memory_kind(known.source)),
                    ("dstKind", memory_kind(known.destination)),
                ]);
                "MEMCPY"
            }
            Work::Memset(bytes) => {
                fields.extend([
                    ("bytes", Some(bytes as i64)),
                    ("memKind", memory_kind(known.destination)),
                ]);
                "MEMSET"
            }
            Work::Graph(id) => {
                fields.push(("graphId", Some(id.into())));
                "GRAPH_TRACE"
            }
            Work::Sync(kind) => {
                fields.push(("syncType", Some(kind.into())));
                "SYNCHRONIZATION"
            }
        };
        let (columns, values): (Vec<_>, Vec<_>) =
            fields.iter().map(|(name, value)| (*name, value as &dyn ToSql)).unzip();
        self.insert(&format!("CUPTI_ACTIVITY_KIND_{table} ({})", columns.join(", ")), &values)
    }
}
