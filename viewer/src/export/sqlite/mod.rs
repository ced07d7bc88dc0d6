//! A database with the tables of an Nsight Systems export, so that `nsys stats` and scripts read it.

mod describe;
mod gpu;

use super::events::{Body, Event, arguments, distinct_ids, in_batches};
use foldhash::HashMap;
use nvtx_analysis::filter::Filter;
use nvtx_protocol::site::Payload;
use nvtx_trace::model::{EventKind, SampleDetail, Site, Trace};
use nvtx_trace::{Progress, Warning};
use rusqlite::{Connection, Result, params};
use std::collections::BTreeSet;
use std::sync::Arc;

const CATEGORY: u8 = 33;
const MARK: u8 = 34;
const PUSH_POP: u8 = 59;
const START_END: u8 = 60;
const DOMAIN: u8 = 75;
/// Plain ranges go this many to a statement, which halves their cost.
const ROWS_AT_ONCE: usize = 64;

struct Writer<'a> {
    trace: &'a Trace,
    database: &'a Connection,
    global_tids: Vec<i64>,
    strings: HashMap<Arc<str>, i64>,
    /// Processes, domains and categories whose names are written.
    named: BTreeSet<(usize, u32, u32)>,
    /// For each track group, whether a row refers to it.
    is_used: Vec<bool>,
    last_launch: Option<(usize, u64)>,
    started: i64,
    /// Ranges whose parent may have the same times, and may come in a later batch.
    held_back: Vec<Event>,
}

/// The thread and the end of a finished push/pop range.
fn pop_of(event: &Event) -> Option<(usize, u64)> {
    let is_finished = matches!(event.body, Body::Range(range) if range.is_finished());
    let is_popped = is_finished && event.site.kind == EventKind::PushPop;
    is_popped.then(|| (event.site.thread, event.end_ns()))
}

fn is_plain(event: &Event) -> bool {
    let site = &event.site;
    let has_only_times =
        matches!(event.body, Body::Range(range) if range.is_finished() && range.payload.is_none());
    has_only_times
        && site.kind == EventKind::PushPop
        && site.details.is_none()
        && site.category.is_none()
}

impl Writer<'_> {
    fn insert(&self, target: &str, values: &[&dyn rusqlite::ToSql]) -> Result<()> {
        let marks = ",?".repeat(values.len());
        self.database
            .prepare_cached(&format!("INSERT INTO {target} VALUES ({})", &marks[1..]))?
            .execute(values)
            .map(drop)
    }

    fn string(&mut self, text: &Arc<str>) -> Result<i64> {
        let next = self.strings.len() as i64;
        let id = *self.strings.entry(text.clone()).or_insert(next);
        if id == next {
            self.insert("StringIds", params![id, &**text]).map(|()| id)
        } else {
            Ok(id)
        }
    }

    fn name_context(&mut self, site: &Site) -> Result<()> {
        let (trace, target) =
            (self.trace, "NVTX_EVENTS (start, eventType, text, globalTid, domainId, category)");
        let (process, global) =
            (trace.track_groups[site.thread].process, self.global_tids[site.thread]);
        self.is_used[site.thread] = true;
        if site.domain != 0 && self.named.insert((process, site.domain, 0)) {
            self.insert(
                target,
                params![
                    0,
                    DOMAIN,
                    &**trace.domain_name(site.domain),
                    global,
                    site.domain,
                    None::<u32>
                ],
            )?;
        }
        match site.category.zip(site.category_name.as_deref()) {
            Some((id, name)) if self.named.insert((process, site.domain, id)) => {
                self.insert(target, params![0, CATEGORY, name, global, site.domain, id])
            }
            _ => Ok(()),
        }
    }

    /// Of two ranges with the same times, only the order of the rows tells which is the parent: the
    /// first. But a batch has children first, and the last to end may still lack their parents.
    fn batch(&mut self, events: &[Event]) -> Result<()> {
        let mut last_pops = vec![0; self.global_tids.len()];
        for (thread, end_ns) in events.iter().filter_map(pop_of) {
            last_pops[thread] = end_ns.max(last_pops[thread]);
        }
        let ends_last =
            |event: &&Event| pop_of(event).is_some_and(|(thread, ns)| ns == last_pops[thread]);
        let (last, others): (Vec<_>, Vec<_>) = events.iter().partition(ends_last);
        self.held_back.extend(last.into_iter().cloned());
        self.write_parents_first(others)
    }

    fn write_parents_first(&mut self, mut events: Vec<&Event>) -> Result<()> {
        // A thread's ids follow the order in which its ranges began.
        events.sort_by_key(|event| event.identity().id);
        let mut plain = Vec::new();
        let mut others = Vec::new();
        for together in events.chunk_by(|a, b| a.start_ns() == b.start_ns()) {
            // Plain ranges are written first, so none may be the child of a range that is not.
            let count = together.iter().take_while(|event| is_plain(event)).count();
            plain.extend_from_slice(&together[..count]);
            others.extend_from_slice(&together[count..]);
        }
        let (groups, rest) = plain.as_chunks::<ROWS_AT_ONCE>();
        let rows = format!(",({PUSH_POP},?,?,?,?,?,?)").repeat(ROWS_AT_ONCE);
        let columns = "eventType, start, end, text, globalTid, domainId, color";
        let insert = format!("INSERT INTO NVTX_EVENTS ({columns}) VALUES {}", &rows[1..]);
        let mut statement = self.database.prepare_cached(&insert)?;
        for group in groups {
            for (Event { site, body }, at) in group.iter().zip((0..).step_by(6)) {
                let Body::Range(range) = body else { continue };
                self.name_context(site)?;
                statement.raw_bind_parameter(at + 1, range.start_ns as i64)?;
                statement.raw_bind_parameter(at + 2, range.end_ns as i64)?;
                statement.raw_bind_parameter(at + 3, &*site.name)?;
                statement.raw_bind_parameter(at + 4, self.global_tids[site.thread])?;
                statement.raw_bind_parameter(at + 5, site.domain)?;
                statement.raw_bind_parameter(at + 6, site.color)?;
            }
            statement.raw_execute()?;
        }
        rest.iter().chain(&others).try_for_each(|event| self.event(event))
    }

    fn event(&mut self, event: &Event) -> Result<()> {
        let (site, start, global) =
            (&*event.site, event.start_ns() as i64, self.global_tids[event.site.thread]);
        self.name_context(site)?;
        let (kind, end) = match event.body {
            Body::Operation(operation) => return self.operation(site, &operation),
            Body::Sample(sample) => {
                let (unit, value) =
                    (site.gauge().map(|gauge| &gauge.unit), sample.payload.map(Payload::as_f64));
                return self.insert(
                    "COUNTER_SAMPLES",
                    params![start, global, site.domain, &*site.name, unit, value],
                );
            }
            Body::Range(_) if !site.kind.is_range() => return Ok(()),
            Body::Range(range) => (
                if site.kind == EventKind::PushPop { PUSH_POP } else { START_END },
                range.end_thread.map(|thread| (range.end_ns as i64, thread)),
            ),
            Body::Mark(_) => (MARK, None),
        };
        end.iter().for_each(|(_, thread)| self.is_used[*thread] = true);
        self.started += i64::from(kind == START_END);
        let (id, ender) = (
            (kind == START_END).then_some(self.started),
            end.map(|(_, thread)| self.global_tids[thread]).filter(|ender| *ender != global),
        );
        let (unsigned, signed, float) = match event.number() {
            Some(Payload::Unsigned(value)) => (Some(value as i64), None, None),
            Some(Payload::Signed(value)) => (None, Some(value), None),
            other => (None, None, other.map(Payload::as_f64)),
        };
        let json = arguments(event).map(|object| serde_json::Value::from(object).to_string());
        self.insert(
            "NVTX_EVENTS (start, end, eventType, rangeId, category, color, text, globalTid, \
             endGlobalTid, domainId, uint64Value, int64Value, doubleValue, jsonText)",
            params![
                start,
                end.map(|(end, _)| end),
                kind,
                id,
                site.category,
                site.color,
                &*site.name,
                global,
                ender,
                site.domain,
                unsigned,
                signed,
                float,
                json
            ],
        )
    }
}

/// `path` is an empty file. Returns the trace's warnings.
pub fn write_sqlite(
    path: &std::path::Path,
    trace: &Trace,
    filter: &Filter,
    progress: &dyn Progress,
) -> Result<Vec<Warning>> {
    let database = &Connection::open(path)?;
    database.execute_batch(include_str!("schema.sql"))?;
    let global_tids = distinct_ids(trace)
        .into_iter()
        .map(|(pid, tid)| 1 << 48 | i64::from(pid) << 24 | i64::from(tid))
        .collect();
    let mut writer = Writer {
        trace,
        database,
        global_tids,
        strings: HashMap::default(),
        named: BTreeSet::new(),
        is_used: vec![false; trace.track_groups.len()],
        last_launch: None,
        started: 0,
        held_back: Vec::new(),
    };
    let warnings =
        in_batches(trace, filter, SampleDetail::None, progress, |events, _| writer.batch(events))?;
    let held_back = std::mem::take(&mut writer.held_back);
    writer.write_parents_first(held_back.iter().collect())?;
    writer.describe()?;
    database.execute_batch("COMMIT").map(|()| warnings)
}
