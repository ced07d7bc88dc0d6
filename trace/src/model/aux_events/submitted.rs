//! Events that the program submitted later, with their own timestamps.

use super::clocks::Origin;
use super::timestamps::TimestampConverter;
use crate::index::Definitions;
use crate::model::layout::Layout;
use crate::model::{EventKind, Range, Site, TrackGroupKind};
use foldhash::HashMap;
use nvtx_protocol::aux_events::Submitted;
use nvtx_protocol::headers::{half_range, schema_role};
use nvtx_protocol::payload::{Decoded, Stamp};
use std::cmp::Reverse;
use std::sync::Arc;

struct Event {
    site: Site,
    role: u64,
    id: Option<u64>,
    start: u64,
    end: Option<u64>,
}

fn read(definitions: &Definitions, thread: u32, given: &Submitted) -> (Origin, Decoded) {
    let Submitted { ticks, domain, scope, base, ref copies } = *given;
    let found = definitions.decode(domain, copies, base);
    (Origin { domain, scope: found.scope(scope.unwrap_or(0)), thread, ticks }, found)
}

pub fn stamps(
    definitions: &Definitions,
    (thread, event): &(u32, Submitted),
) -> impl Iterator<Item = (Origin, Stamp)> {
    let (origin, found) = read(definitions, *thread, event);
    [found.begin, found.end, found.instant].into_iter().flatten().map(move |stamp| (origin, stamp))
}

fn timed_event(
    number: u32,
    given: &Submitted,
    converter: &TimestampConverter,
    layout: &mut Layout,
) -> Option<Event> {
    let process = layout.process;
    let (origin @ Origin { domain, scope, .. }, found) = read(&process.definitions, number, given);
    layout.stats.undecoded += u64::from(found.is_partial);
    let start = match found.begin.or(found.instant).or(found.end) {
        Some(stamp) => layout.time(converter, origin, stamp)?,
        None => process.clock.ns(given.ticks),
    };
    let end = match found.begin.and(found.end) {
        Some(stamp) => Some(layout.time(converter, origin, stamp)?.max(start)),
        None => None,
    };
    let thread = match process.definitions.scope_name(domain, scope) {
        Some(name) => layout.track_group(TrackGroupKind::Scope, 0, &name),
        // Submitted events get their own track, since they need not nest with the thread's other
        // ranges.
        None => layout.track_group(
            TrackGroupKind::Scope,
            found.tid.unwrap_or(layout.threads[layout.thread(number)].tid),
            "submitted",
        ),
    };
    let kind = match (found.role, end) {
        (schema_role::RANGE_PUSHPOP, Some(_)) | (half_range::PUSH | half_range::POP, _) => {
            EventKind::PushPop
        }
        (half_range::START | half_range::END, _) | (_, Some(_)) => EventKind::StartEnd,
        _ => EventKind::Mark,
    };
    let (role, id) = (found.role, found.range_id);
    let site = Site { domain: process.domain(domain), ..Site::plain(thread, kind, "".into()) };
    Some(Event { site: site.with(Arc::new(process.details(domain, found))), role, id, start, end })
}

/// Joins each pop and end to its push or start, and returns all others.
fn joined(mut events: Vec<Event>, layout: &mut Layout) -> Vec<Event> {
    events.sort_by_key(|event| event.start);
    let (mut whole, mut open): (Vec<Event>, HashMap<_, Vec<usize>>) = Default::default();
    for event in events {
        let by_id = event.site.kind == EventKind::StartEnd;
        let key = (
            event.site.domain,
            by_id,
            if by_id { event.id } else { Some(event.site.thread as u64) },
        );
        if let half_range::POP | half_range::END = event.role {
            match open.get_mut(&key).and_then(Vec::pop).map(|index| &mut whole[index]) {
                Some(begun) => {
                    (begun.end, begun.site) =
                        (Some(event.start), begun.site.with(event.site.details.unwrap_or_default()))
                }
                None => {
                    layout.stats.counters
                        [nvtx_protocol::diagnostic::Diagnostic::StrayPop as usize] += 1
                }
            }
            continue;
        }
        if let half_range::PUSH | half_range::START = event.role {
            open.entry(key).or_default().push(whole.len());
        }
        whole.push(event);
    }
    whole
}

pub fn lay_out(given: Vec<(u32, Submitted)>, converter: &TimestampConverter, layout: &mut Layout) {
    let events = given
        .into_iter()
        .filter_map(|(number, event)| timed_event(number, &event, converter, layout))
        .collect();
    let mut events = joined(events, layout);
    let last_ns = events
        .iter()
        .map(|event| event.end.unwrap_or(event.start))
        .fold(layout.process.last_ns, u64::max);
    events.sort_by_key(|event| (event.start, Reverse(event.end.unwrap_or(u64::MAX))));
    let mut stacks: HashMap<_, Vec<(usize, u64)>> = HashMap::default();
    for Event { mut site, start, end, .. } in events {
        let end_ns = if site.kind == EventKind::Mark { start } else { end.unwrap_or(last_ns) };
        let stack = stacks.entry((site.thread, site.domain)).or_default();
        while stack.pop_if(|(_, until)| *until <= start).is_some() {}
        // A range that outlasts the one around it cannot nest, so it is shown as start/end.
        if site.kind == EventKind::PushPop && stack.last().is_some_and(|(_, until)| *until < end_ns)
        {
            site.kind = EventKind::StartEnd;
        }
        let (nests, is_mark) = (site.kind == EventKind::PushPop, site.kind == EventKind::Mark);
        let range = Range {
            start_ns: start,
            end_ns,
            end_thread: end.map(|_| site.thread),
            depth: if nests { stack.len() as u32 } else { 0 },
            ..Range::default()
        };
        let site = layout.tables.add_site(site);
        let row = layout.tables.add_span(
            site,
            range,
            stack.last().filter(|_| nests || is_mark).map(|(row, _)| *row),
        );
        stack.extend(nests.then_some((row, end_ns)));
    }
}
