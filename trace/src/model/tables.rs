//! The events that a trace keeps in tables, and how a walk hands them out.

use super::{
    Details, EventClass, EventKind, Gauge, Gpus, Identity, Mark, Operation, Range, Samples, Site,
    Visitor,
};
use crate::index::BlockRow;
use crate::spill::Table;
use nvtx_protocol::site::Payload;
use std::collections::BTreeMap;
use std::sync::Arc;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Events between two chances for a walk to empty its visitors.
const DRAIN_INTERVAL: usize = 1 << 14;

/// The auxiliary events as spans and counter series, the GPU work, and the sampler's samples.
#[derive(Default)]
pub struct Tables {
    sites: Vec<Site>,
    /// A parent comes before its children, and nested spans are in order of start.
    spans: Vec<TabledSpan>,
    pub series: Vec<Series>,
    /// By process, in order of time. No walk hands them out.
    pub blocks: BTreeMap<usize, Table<BlockRow>>,
    pub(super) gpus: Gpus,
    pub(super) samples: Samples,
}

struct TabledSpan {
    site: usize,
    parent: Option<usize>,
    range: Range,
}

/// One counter's samples, in order of time.
pub struct Series {
    pub site: Site,
    pub samples: Table<Point>,
}

/// One sample of a counter.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Point {
    pub time_ns: u64,
    bits: u64,
    /// Which variant of [`Payload`] they are, from 1. Zero if it has no value.
    variant: u64,
}

impl Point {
    pub(super) fn new(time_ns: u64, payload: Option<Payload>) -> Self {
        let (variant, bits) = match payload {
            None => (0, 0),
            Some(Payload::Unsigned(value)) => (1, value),
            Some(Payload::Signed(value)) => (2, value as u64),
            Some(Payload::Float(value)) => (3, value.to_bits()),
        };
        Self { time_ns, bits, variant }
    }

    pub fn payload(&self) -> Option<Payload> {
        match self.variant {
            0 => None,
            1 => Some(Payload::Unsigned(self.bits)),
            2 => Some(Payload::Signed(self.bits as i64)),
            _ => Some(Payload::Float(f64::from_bits(self.bits))),
        }
    }
}

impl Series {
    pub fn new(site: Site, gauge: Gauge) -> Self {
        let details = Details { gauge: Some(Box::new(gauge)), ..Details::default() };
        Self { site: Site { details: Some(Arc::new(details)), ..site }, samples: Table::default() }
    }
}

impl Tables {
    pub fn is_empty(&self) -> bool {
        let has_gpus = !self.gpus.devices.is_empty() || !self.gpus.calls.is_empty();
        self.spans.is_empty() && self.series.is_empty() && !has_gpus && self.samples.is_empty()
    }

    pub(super) fn add_site(&mut self, site: Site) -> usize {
        self.sites.push(site);
        self.sites.len() - 1
    }

    /// Returns its number, for its children.
    pub(super) fn add_span(&mut self, site: usize, range: Range, parent: Option<usize>) -> usize {
        if let Some(parent) = parent.map(|parent| &mut self.spans[parent].range) {
            parent.child_ns = parent.child_ns.saturating_add(range.duration_ns());
        }
        self.spans.push(TabledSpan { site, parent, range });
        self.spans.len() - 1
    }

    pub(super) fn times(&self) -> impl Iterator<Item = u64> {
        let ends =
            self.series.iter().flat_map(|series| [series.samples.first(), series.samples.last()]);
        let of_spans = self.spans.iter().flat_map(|span| [span.range.start_ns, span.range.end_ns]);
        let of_gpus = self
            .gpus
            .all()
            .flat_map(|operation| [operation.launch_ns, operation.start_ns, operation.end_ns]);
        let of_samples =
            self.samples.threads.iter().flat_map(|own| <[_; 2]>::from(own.span(&own.all_ticks())));
        of_spans.chain(of_gpus).chain(of_samples).chain(ends.flatten().map(|sample| sample.time_ns))
    }

    pub(super) fn unfinished(&self) -> impl Iterator<Item = (&Site, &Range)> {
        let open = self.spans.iter().filter(|span| !span.range.is_finished());
        open.map(|span| (&self.sites[span.site], &span.range))
            .filter(|(site, _)| matches!(site.kind.class(), EventClass::Range | EventClass::Lock))
    }

    pub(super) fn starting_at(&self, start_ns: u64, visitor: &mut impl Visitor) {
        for span in self.spans.iter().filter(|span| span.range.start_ns == start_ns) {
            visitor.range(&self.sites[span.site], &mut Default::default(), &span.range);
        }
    }

    /// The last visitor gets every event, and `drain` gets all visitors now and then. Ids count
    /// from `first_id`. A thread that only ever waited has its state drawn if it `has_events`.
    pub(super) fn deliver<V: Visitor, E>(
        &self,
        first_id: u64,
        has_events: impl Fn(usize) -> bool,
        visitors: &mut [V],
        drain: &mut impl FnMut(&mut [V]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (last, mut delivered) = (visitors.len() - 1, 0_usize);
        let mut pause = |visitors: &mut [V]| {
            delivered += 1;
            if delivered.is_multiple_of(DRAIN_INTERVAL) { drain(visitors) } else { Ok(()) }
        };
        let mut memos: Vec<V::Memo> = self.sites.iter().map(|_| Default::default()).collect();
        let mut nodes = Vec::with_capacity(self.spans.len());
        let mut ids = first_id..;
        for (TabledSpan { site, parent, range }, id) in self.spans.iter().zip(&mut ids) {
            let identity = Identity { id, parent: parent.map_or(0, |at| first_id + at as u64) };
            let (site, memo, visitor) =
                (&self.sites[*site], &mut memos[*site], &mut visitors[last]);
            if site.kind == EventKind::Mark {
                nodes.push(0);
                visitor.mark(
                    site,
                    memo,
                    &Mark { identity, time_ns: range.start_ns, payload: None },
                );
            } else {
                let node = visitor.enter(site, memo, parent.map(|parent| nodes[parent]));
                nodes.push(node);
                visitor.range(site, memo, &Range { identity, node, ..*range });
            }
            pause(visitors)?;
        }
        for Series { site, samples } in &self.series {
            let mut memo = Default::default();
            for (sample, id) in samples.iter().zip(&mut ids) {
                let identity = Identity { id, parent: 0 };
                visitors[last].sample(
                    site,
                    &mut memo,
                    &Mark { identity, time_ns: sample.time_ns, payload: sample.payload() },
                );
                pause(visitors)?;
            }
        }
        let mut memos: Vec<V::Memo> = self.gpus.sites.iter().map(|_| Default::default()).collect();
        for (operation, id) in self.gpus.all().zip(&mut ids) {
            visitors[last].operation(
                self.gpus.site(&operation),
                &mut memos[operation.site as usize],
                &Operation { id, ..operation },
            );
            pause(visitors)?;
        }
        self.samples.deliver(&mut ids, visitors, has_events, &mut pause)?;
        visitors[last].end_sequence();
        Ok(())
    }
}
