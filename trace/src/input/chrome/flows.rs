//! Joins the points of each flow into arrows: `s`, `t` and `f` of an id, and ranges with a `bind_id`.

use super::event::Event;
use crate::spill::Table;
use nvtx_protocol::fingerprint;
use std::collections::BTreeMap;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The kinds of point, in the order that they take within one instant.
const START: u32 = 0;
const STEP: u32 = 1;
/// A range that only takes a `bind_id` in. Several may take the same, so it ends nothing.
const BRANCH: u32 = 2;
const FINISH: u32 = 3;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Point {
    flow: u64,
    time_ns: i64,
    /// The end of its range, or else `time_ns`.
    last_ns: i64,
    thread: u32,
    kind: u32,
}

/// Each end is the index of a thread, and a time.
pub struct Arrow {
    pub from: (u32, i64),
    pub to: (u32, i64),
}

#[derive(Default)]
pub struct Flows(Table<Point>);

impl Flows {
    /// Takes an event of the phase `s`, `t` or `f`.
    pub fn add_event(&mut self, event: &Event, (process, thread): (usize, u32), time_ns: i64) {
        let local = event.id.field("local");
        let global = event.id.field("global");
        let id = [local, global].into_iter().find(|id| !id.0.is_empty()).unwrap_or(event.id);
        let names = [event.category, event.name, event.scope, id].map(|part| part.bare());
        let flow = fingerprint((names, (!local.0.is_empty()).then_some(process)));
        let kind = match event.phase {
            b's' => START,
            b't' => STEP,
            _ => FINISH,
        };
        self.0.push(Point { flow, time_ns, last_ns: time_ns, thread, kind });
    }

    /// Takes an event with a `bind_id`.
    pub fn add_bound(&mut self, event: &Event, thread: u32, time_ns: i64) {
        let kind = match (event.flows_in, event.flows_out) {
            (false, false) => return,
            (false, true) => START,
            (true, true) => STEP,
            (true, false) => BRANCH,
        };
        let last_ns = time_ns + event.length_ns.unwrap_or(0);
        let flow = fingerprint(event.bind_id.bare());
        self.0.push(Point { flow, time_ns, last_ns, thread, kind });
    }

    /// Offers each arrow to `keep`. Returns how many points are part of none that it has kept.
    ///
    /// A flow goes on in its own process if it can, since merged files repeat their ids.
    pub fn join(
        self,
        process_of: impl Fn(u32) -> usize,
        mut keep: impl FnMut(Arrow) -> bool,
    ) -> u64 {
        let mut unused = self.0.len() as u64;
        let points = Table::sorted(self.0.into_rows(), |one| (one.flow, one.time_ns, one.kind));
        // By process, the latest point of the current flow, and whether it is part of an arrow.
        let mut open = BTreeMap::<usize, (Point, bool)>::new();
        let mut current = None;
        for point in points.into_rows() {
            if current.replace(point.flow) != Some(point.flow) {
                open.clear();
            }
            let process = process_of(point.thread);
            let latest = || open.iter().max_by_key(|(_, (from, _))| from.time_ns);
            let source =
                (point.kind != START).then(|| open.get_key_value(&process).or_else(latest));
            let mut is_used = false;
            if let Some((&from_process, &(from, was_used))) = source.flatten() {
                // A range has handed its work over by the time that it ends, or that the work begins.
                let from_ns = from.last_ns.min(point.time_ns);
                is_used =
                    keep(Arrow { from: (from.thread, from_ns), to: (point.thread, point.time_ns) });
                unused -= u64::from(is_used) + u64::from(is_used && !was_used);
                match point.kind {
                    BRANCH => open.insert(from_process, (from, was_used || is_used)),
                    _ => open.remove(&from_process),
                };
            }
            if matches!(point.kind, START | STEP) {
                open.insert(process, (point, is_used));
            }
        }
        unused
    }
}
