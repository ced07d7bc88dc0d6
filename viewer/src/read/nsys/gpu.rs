//! The rows of the tables of GPU work, and of the calls that launched it.

use super::{Cause, Import, TABLES, ids, number, text};
use crate::Map;
use nvtx_protocol::definition::{Defined, Definition};
use nvtx_protocol::gpu::{Launch, Operation, Work};
use nvtx_protocol::record::Record;

impl Import<'_> {
    pub(super) fn gpu_work(&mut self) -> Result<(), Cause> {
        let (database, mut names) = (self.database, Map::default());
        let kernel = format!(
            "{}, gridX, gridY, gridZ, blockX, blockY, blockZ",
            database.string("demangledName")
        );
        for (kind, columns) in [kernel.as_str(), "bytes, copyKind", "bytes"].into_iter().enumerate()
        {
            let table = TABLES[kind + 1];
            database.each(table, &format!("SELECT globalPid, correlationId, deviceId, streamId, start, end, {columns} FROM {table}"), |row| {
                let (small, (pid, _)) = (|column| number(row, column).map(|value| value as u32), ids(number(row, 0)?));
                let work = match kind {
                    0 => {
                        let (name, next) = (text(row, 6)?, names.len() as u32);
                        let number = *names.entry((pid, name.clone())).or_insert(next);
                        if number == next {
                            self.record(pid, &Record::Define(Defined { number, domain: 0, id: number.into(), what: Definition::Object(name) }))?;
                        }
                        Work::Kernel(number, [small(7)?, small(8)?, small(9)?], [small(10)?, small(11)?, small(12)?])
                    }
                    1 => Work::Memcpy(small(7)? as u8, number(row, 6)?),
                    _ => Work::Memset(number(row, 6)?),
                };
                let (start, end) = (number(row, 4)?, number(row, 5)?);
                self.record(pid, &Record::Operations(vec![Operation(small(1)?, small(2)?, small(3)?, start, end.saturating_sub(start), work)]))
            })?;
        }
        let table = "CUPTI_ACTIVITY_KIND_RUNTIME";
        database.each(
            table,
            &format!("SELECT globalTid, correlationId, start, end FROM {table}"),
            |row| {
                let ((pid, tid), start) = (ids(number(row, 0)?), number(row, 2)?);
                self.record(
                    pid,
                    &Record::Launches(vec![Launch(
                        number(row, 1)? as u32,
                        tid,
                        start,
                        number(row, 3)?.saturating_sub(start),
                    )]),
                )
            },
        )
    }
}
