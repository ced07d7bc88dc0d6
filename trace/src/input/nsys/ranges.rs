//! The rows of `NVTX_EVENTS`.

use super::database::{bytes, ids, number, text};
use super::import::Import;
use crate::input::error::Cause;
use crate::json::Cursor;
use nvtx_protocol::limits;
use nvtx_protocol::record::Record;
use nvtx_protocol::site::{Attributes, Kind, Payload};
use nvtx_protocol::writer::Event;
use std::collections::{BTreeMap, BTreeSet};

const TABLE: &str = "NVTX_EVENTS";
/// In `ENUM_NSYS_EVENT_TYPE`.
const MARKS_AND_RANGES: &str = "34, 59, 60, 70, 71";

fn is_usable(json: &[u8]) -> bool {
    json.len() <= limits::ARGUMENT_BYTES && Cursor::new(json).value().is_ok()
}

impl Import<'_> {
    pub(super) fn ranges(&mut self) -> Result<(), Cause> {
        let database = self.database;
        let name = format!("coalesce({}, text)", database.string("textId"));
        let (start, end) = (database.time("start"), database.time("end"));
        // nsys gives the times that it makes up for an open range on the system's clock.
        let raw_clock = database
            .one::<i64>("TARGET_INFO_SESSION_START_TIME", "systemClockNs", "1")
            .filter(|ns| *ns > 0)
            .map(|ns| ns as u64);
        let duration =
            database.one::<i64>("ANALYSIS_DETAILS", "max(duration)", "1").unwrap_or(0).max(0)
                as u64;
        let raw_from = raw_clock.filter(|ns| *ns > duration).unwrap_or(i64::MAX as u64);
        let json = database.columns(TABLE, "jsonText");
        let binary = database.columns(TABLE, "binaryData");
        let query = format!(
            "SELECT globalTid, iif({start} >= {raw_from}, {start} - {raw_from}, {start}) AS began, {end}, eventType, {name}, domainId, category, color,
                    endGlobalTid, uint64Value, coalesce(int64Value, uint32Value, int32Value), coalesce(doubleValue, floatValue), {json}, length({binary})
             FROM {TABLE} WHERE eventType IN ({MARKS_AND_RANGES}) ORDER BY globalTid, began, end IS NOT NULL, end DESC, rowid"
        );
        let (mut foreign_ends, mut last) = (BTreeMap::<_, Vec<_>>::new(), None);
        // By pid and id, the domains that are used and have no name yet.
        let mut unnamed = BTreeSet::new();
        database.each(TABLE, &query, |row| {
            let own = ids(number(row, 0)?);
            if let Some((thread, out)) =
                last.replace(own).filter(|last| *last != own).map(|last| self.thread(last))
            {
                thread.finish(out)?;
            }
            let kind = match number(row, 3)? {
                34 => Kind::Mark,
                59 | 70 => Kind::Push,
                _ => Kind::Start,
            };
            let (unsigned, signed, float): (Option<i64>, Option<i64>, Option<f64>) =
                (row.get(9)?, row.get(10)?, row.get(11)?);
            let payload = unsigned
                .map(|value| Payload::Unsigned(value as u64))
                .or(signed.map(Payload::Signed))
                .or(float.map(Payload::Float));
            let color = row.get::<_, Option<i64>>(7)?.map(|color| color as u32);
            let attributes = Attributes {
                kind,
                domain: u32::from(number(row, 5)? as u16),
                category: number(row, 6)? as u32,
                color,
                payload_type: payload.is_some().into(),
            };
            if attributes.domain != 0 {
                unnamed.insert((own.0, attributes.domain));
            }
            let end = row
                .get::<_, Option<i64>>(2)?
                .map(|end| end.max(0) as u64)
                .filter(|end| *end < raw_from);
            let ender = Some(ids(number(row, 8)?)).filter(|ender| {
                kind == Kind::Start && ender.0 == own.0 && ![0, own.1].contains(&ender.1)
            });
            let (name, start) = (bytes(row, 4)?, number(row, 1)?);
            let arguments =
                Some(bytes(row, 12)?).filter(|json| is_usable(json)).unwrap_or_default();
            if arguments.is_empty() && number(row, 13)? > 0 {
                self.notes.unread("extended NVTX payloads", 1);
            }
            let (thread, out) = self.thread(own);
            let id = thread.event(
                out,
                Event { attributes, name, start, payload, arguments },
                end.filter(|_| ender.is_none()),
            )?;
            ender
                .zip(end)
                .into_iter()
                .for_each(|(ender, end)| foreign_ends.entry(ender).or_default().push((end, id)));
            Ok(())
        })?;
        for (ender, ends) in foreign_ends {
            let (thread, out) = self.thread(ender);
            thread.finish(out).and_then(|()| thread.end_others(out, &ends))?;
        }

        let query = format!(
            "SELECT globalTid, eventType, {name}, domainId, category, {start} FROM {TABLE} WHERE eventType NOT IN ({MARKS_AND_RANGES})"
        );
        database.each(TABLE, &query, |row| {
            let ((pid, tid), name, domain, ticks) = (
                ids(number(row, 0)?),
                text(row, 2)?,
                u32::from(number(row, 3)? as u16),
                number(row, 5)?,
            );
            let record = match number(row, 1)? {
                33 => Record::Category { domain, id: number(row, 4)? as u32, name, ticks },
                39 => Record::ThreadName { tid, name, ticks },
                75 if name.is_empty() => return Ok(()),
                75 => {
                    unnamed.remove(&(pid, domain));
                    Record::Domain { id: domain, name }
                }
                // The end of a domain.
                76 => return Ok(()),
                other => {
                    self.notes.unread(&format!("{TABLE} of type {other}"), 1);
                    return Ok(());
                }
            };
            self.record(pid, &record)
        })?;
        // Without a name, their ranges would pass for those of the default domain, and nest with them.
        unnamed.into_iter().try_for_each(|(pid, id)| {
            self.record(pid, &Record::Domain { id, name: format!("(domain {id})") })
        })
    }

    pub(super) fn thread_names(&mut self) -> Result<(), Cause> {
        let database = self.database;
        database.each(
            "ThreadNames",
            &format!(
                "SELECT globalTid, {} FROM ThreadNames ORDER BY priority DESC",
                database.string("nameId")
            ),
            |row| {
                let (pid, tid) = ids(number(row, 0)?);
                if self.processes.contains_key(&pid) {
                    self.record(pid, &Record::ThreadName { tid, name: text(row, 1)?, ticks: 0 })
                } else {
                    Ok(())
                }
            },
        )
    }
}
