//! One event's details for the page: sections of terms and texts, and a link to its launch or its
//! kernel. Numbers are text, since JavaScript would round a 64-bit integer.

use super::TraceView;
use crate::report::{gpu, metrics};
use crate::text;
use crate::timeline::{Direction, Located, Source, Track, TrackKind};
use foldhash::HashMap;
use nvtx_analysis::gpu::Attribution;
use nvtx_protocol::payload::Value as Data;
use nvtx_trace::model::{EventKind, Operation, Range, Site, payload_of};
use serde_json::{Value, json};
use std::cmp::Reverse;

const FIELD_COLUMNS: usize = 1000;
const OPERATIONS_LISTED: usize = 8;

type Section = (String, Vec<[String; 2]>);

fn fields(title: &str, payload: Option<&Data>) -> Option<Section> {
    let Some(Data::Fields(fields)) = payload else { return None };
    let lines = fields.iter().map(|(name, value)| {
        [name.to_string(), text::shortened(&value.to_string(), FIELD_COLUMNS).into()]
    });
    Some((title.into(), lines.collect()))
}

/// Without its label, which would fill an exported file.
fn place(Located { track, row, span }: Located) -> Value {
    json!({ "track": track, "row": row, "start": span.start })
}

impl TraceView {
    /// `own` is the event's site and range from [`nvtx_trace::model::Trace::look_up`], if it found
    /// them.
    pub fn event_details(
        &self,
        found: Located,
        own: Option<&(Site, Range)>,
        attribution: Option<&Attribution>,
    ) -> Option<Value> {
        let (track, span) = (&self.timeline.tracks[found.track], found.span);
        let payload = own.and_then(|(site, range)| payload_of(site, range.payload));
        let mut sections = Vec::from_iter(fields("Payload", payload.as_deref()));
        let (mut work, mut busy_ns) = (Vec::new(), None);
        if let Some((attribution, kind)) =
            attribution.zip(track.kind.event_kind().filter(|kind| kind.is_range()))
        {
            let plain = Range {
                start_ns: span.start,
                end_ns: span.start + span.duration,
                end_thread: Some(track.thread),
                ..Range::default()
            };
            let mut shares = Vec::new();
            let used = attribution.use_of(
                &Site::plain(track.thread, kind, "".into()),
                own.map_or(&plain, |(_, range)| range),
                |share| shares.push(share),
            );
            work = self.work(
                shares
                    .iter()
                    .flat_map(|share| attribution.operations(share))
                    .map(|(_, operation)| operation),
            );
            busy_ns = used.gpu_ns;
            sections.extend(
                Some(("GPU".into(), gpu::detail_lines(&used)))
                    .filter(|(_, lines)| !lines.is_empty()),
            );
        }
        if let Some((measurement, range)) =
            own.and_then(|(site, range)| Some((site.measurement()?, range)))
        {
            sections.push(("Metrics".into(), metrics::detail_lines(measurement, range, busy_ns)));
            sections.extend(metrics::kernel_details(measurement));
        }
        let link = self.autograd_link(found, own.map(|(site, _)| site)).map(|(sequence, link)| {
            sections.insert(
                0,
                ("Autograd".into(), vec![["Sequence number".into(), sequence.to_string()]]),
            );
            link
        });
        let payload =
            payload.filter(|value| value.number().is_some()).map(|value| value.to_string());
        (payload.is_some() || !sections.is_empty()).then(
            || json!({ "payload": payload, "sections": sections, "work": work, "link": link }),
        )
    }

    /// The operations that take the longest, added up by name, each with the place of its longest.
    fn work(&self, operations: impl Iterator<Item = Operation>) -> Vec<Value> {
        let (gpus, mut by_name) =
            (self.trace.gpus(), HashMap::<&str, (u64, u64, Operation)>::default());
        for operation in operations {
            let (count, total_ns, longest) =
                by_name.entry(&gpus.site(&operation).name).or_insert((0, 0, operation));
            (*count, *total_ns) = (*count + 1, total_ns.saturating_add(operation.duration_ns()));
            if operation.duration_ns() > longest.duration_ns() {
                *longest = operation;
            }
        }
        let mut all: Vec<_> = by_name.into_values().collect();
        all.sort_by_key(|(_, total_ns, longest)| (Reverse(*total_ns), longest.start_ns));
        let entry = |(count, total_ns, longest): (u64, u64, Operation)| {
            let found =
                self.locate(gpus.site(&longest).thread, TrackKind::GpuWork, longest.start_ns)?;
            Some(json!({ "count": count, "total": total_ns, "longest": place(found) }))
        };
        all.into_iter().take(OPERATIONS_LISTED).filter_map(entry).collect()
    }

    /// The innermost range of each domain that is open on a thread at a time.
    fn ranges_at(&self, thread: usize, time: u64) -> Vec<Value> {
        let tracks = self.timeline.tracks.iter().enumerate();
        let own = tracks.filter(|(_, track)| track.thread == thread && track.kind.shows_ranges());
        let innermost = |(track, found): (usize, &Track)| {
            found.rows.iter().enumerate().rev().find_map(|(row, spans)| {
                Some(place(Located {
                    track,
                    row,
                    span: self.timeline.longest_in(spans, time, time)?,
                }))
            })
        };
        own.filter_map(innermost).collect()
    }

    fn locate(&self, thread: usize, kind: TrackKind, start: u64) -> Option<Located> {
        let (track, found) = self
            .timeline
            .tracks
            .iter()
            .enumerate()
            .find(|(_, track)| (track.thread, track.kind) == (thread, kind))?;
        found.rows.iter().enumerate().find_map(|(row, spans)| {
            Some(Located {
                track,
                row,
                span: self
                    .timeline
                    .nearest(spans, start, Direction::Next, None)
                    .filter(|span| span.start == start)?,
            })
        })
    }

    /// The GPUs' operations and waits, with those of one launch together.
    pub fn launches(&self) -> impl Iterator<Item = Vec<Operation>> {
        let launch = |one: &Operation| one.launch().map(|call| (call.thread, call.start_ns));
        [&self.trace.gpus().operations, &self.trace.gpus().syncs].into_iter().flat_map(move |all| {
            let mut rest = all.iter().peekable();
            std::iter::from_fn(move || {
                let mut together = vec![rest.next()?];
                let own = launch(&together[0]);
                while let Some(next) = rest.next_if(|next| own.is_some() && launch(next) == own) {
                    together.push(next);
                }
                Some(together)
            })
        })
    }

    /// For each of the operations of one launch, and for that call: where it is drawn, and its
    /// details.
    pub fn linked(&self, launched: &[Operation]) -> Vec<(Located, Value)> {
        let (gpus, launch) = (self.trace.gpus(), launched[0].launch());
        let track = if self.trace.unnamed_launch(&launched[0]).is_some() {
            TrackKind::Launch
        } else {
            TrackKind::ApiCall
        };
        let call = launch.and_then(|launch| self.locate(launch.thread, track, launch.start_ns));
        let ranges = launch.map(|launch| self.ranges_at(launch.thread, launch.start_ns));
        let link = |title: &str, other| json!({ "title": title, "found": self.located(other) });
        let (mut all, mut of_call) = (Vec::new(), None);
        for operation in launched {
            let site = gpus.site(operation);
            let is_wait = site.kind == EventKind::Sync;
            let (title, back, forth) = match is_wait {
                true => ("Wait", "Go to its call", "Go to the wait"),
                false => ("Operation", "Go to its launch", "Go to its GPU work"),
            };
            let mut section = fields(title, site.data()).unwrap_or_default();
            let delay = operation.launch_delay_ns().filter(|_| !is_wait);
            section.1.extend(delay.map(|ns| ["Queued for".into(), text::duration(ns as f64)]));
            let own = self.locate(site.thread, TrackKind::of(site.kind), operation.start_ns);
            of_call.get_or_insert_with(|| match launched.len() {
                1 => json!({ "sections": [section], "link": own.map(|own| link(forth, own)), "ranges": ranges }),
                count => json!({
                    "sections": [("Launch", [["Operations".into(), text::count(count as u64)]])],
                    "link": own.map(|own| link(forth, own)),
                    "ranges": ranges,
                    "work": self.work(launched.iter().copied()),
                }),
            });
            let details = json!({ "sections": [section], "link": call.map(|call| link(back, call)), "ranges": ranges });
            all.extend(own.map(|own| (own, details)));
        }
        all.extend(call.zip(of_call));
        all
    }

    pub(super) fn event_details_at(&self, found: Located) -> Option<Value> {
        let (kind, start) = (self.timeline.tracks[found.track].kind, found.span.start);
        if let Source::Operations = kind.properties().source {
            let is_near = |operation: &Operation| {
                operation.start_ns == start
                    || operation.launch().is_some_and(|launch| launch.start_ns == start)
            };
            let near = self.launches().filter(|launched| launched.iter().any(is_near));
            let mut near = near.flat_map(|launched| self.linked(&launched));
            return near.find(|(place, _)| *place == found).map(|(_, event_details)| event_details);
        }
        let own = self
            .event_key(found)
            .and_then(|key| self.trace.look_up(key, start + found.span.duration));
        self.event_details(
            found,
            own.as_ref(),
            Attribution::new(&self.trace, self.filter.attribute).as_ref(),
        )
    }
}
