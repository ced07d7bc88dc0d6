//! Decodes one chunk on its own. Ranges that lie wholly inside it go to the visitor; the rest
//! are left for [`super::stitch`].

use super::clock::Segment;
use super::{Details, Mark, Measurement, Process, Range, Resource, Site, Style, Trace, Visitor};
use nvtx_protocol::decode::{self, Body, Item, Malformed};
use nvtx_protocol::limits;
use nvtx_protocol::measured::Metric;
use nvtx_protocol::record::Record;
use nvtx_protocol::site::{Attributes, Kind, Payload};
use std::sync::Arc;

/// A range with what one chunk knows of it.
pub struct Partial {
    pub site: Site,
    pub range: Range,
    /// What its pop or end brought.
    pub closing: Closing,
}

pub type Closing = Option<Arc<Details>>;

#[derive(Default)]
pub struct Leftovers {
    /// Push/pop ranges that were open when the chunk began, outermost first. Some have ended.
    pub carried: Vec<Partial>,
    /// Those that began in the chunk and outlast it, outermost first.
    pub opened: Vec<Partial>,
    pub starts: Vec<(u64, Partial)>,
    /// Ids and times of ends whose start is not earlier in the chunk.
    pub ends: Vec<(u64, u64, Closing)>,
    pub resources: Vec<(u64, Resource)>,
    pub destroyed: Vec<(u64, u64)>,
    pub undecoded: u64,
}

struct Known<M> {
    site: Site,
    memo: M,
    /// Which of the thread's stacks its domain has.
    stack: usize,
}

#[derive(Clone, Copy)]
struct Open {
    site: u32,
    /// One more than its place in [`Leftovers::carried`], or zero.
    carried: u32,
    /// The same for [`Replay::details`].
    details: u32,
    node: u32,
    start_ns: u64,
    child_ns: u64,
    payload: Option<Payload>,
}

impl Open {
    #[inline(always)]
    fn range(&self, end_ns: u64, end_thread: Option<usize>, depth: usize) -> Range {
        let Self { start_ns, child_ns, payload, node, .. } = *self;
        Range { start_ns, end_ns, end_thread, child_ns, depth: depth as u32, payload, node }
    }
}

struct Replay<'a, V: Visitor> {
    process: &'a Process,
    thread: usize,
    visitor: &'a mut V,
    sites: Vec<Known<V::Memo>>,
    stack_of_domain: crate::Map<u32, usize>,
    stacks: Vec<Vec<Open>>,
    /// The stack of each open range, outermost first.
    order: Vec<u32>,
    /// By id, from the chunk's first.
    started: Vec<Option<Open>>,
    id_before_first: u64,
    metrics: Arc<[Metric]>,
    /// For the next event, pop or end.
    closing: Closing,
    /// Of the ranges that began with payloads.
    details: Vec<Closing>,
    leftovers: Leftovers,
}

impl Process {
    pub(super) fn site(&self, thread: usize, attributes: &Attributes, name: Arc<str>) -> Site {
        let Attributes { kind, domain, category, color, .. } = *attributes;
        Site {
            thread,
            style: match kind {
                Kind::Push => Style::PushPop,
                Kind::Start => Style::StartEnd,
                Kind::Mark => Style::Mark,
            },
            name,
            domain: self.domain(domain),
            category: (category != 0).then_some(category),
            category_name: self
                .categories
                .get(&(domain, category))
                .filter(|_| category != 0)
                .cloned(),
            color,
            details: None,
        }
    }

    pub(super) fn domain(&self, id: u32) -> super::DomainId {
        self.domains.get(&id).copied().unwrap_or(0)
    }
}

pub fn own_site(site: &Site, details: Closing) -> Site {
    details.map_or_else(|| site.clone(), |details| site.with(details))
}

pub fn replay<V: Visitor>(trace: &Trace, thread: usize, body: &[u8], visitor: &mut V) -> Leftovers {
    let mut replay = Replay {
        process: trace.process_of(thread),
        thread,
        visitor,
        sites: Vec::new(),
        stack_of_domain: Default::default(),
        stacks: Vec::new(),
        order: Vec::new(),
        started: Vec::new(),
        id_before_first: 0,
        metrics: Arc::default(),
        closing: None,
        details: Vec::new(),
        leftovers: Leftovers::default(),
    };
    // Opening the trace has counted any damage.
    let _ = replay.read(Body::new(body));
    replay.finish()
}

impl<V: Visitor> Replay<'_, V> {
    fn read(&mut self, mut body: Body) -> Result<(), Malformed> {
        let Some(Item::Record(first)) = body.next_item()? else { return Err(Malformed) };
        let Some(Record::Head(head)) = decode::record(first)? else { return Err(Malformed) };
        self.id_before_first = head.range_id;
        let (clock, mut ticks, mut segment) = (&self.process.clock, head.ticks, Segment::default());
        let mut after = |elapsed: u64| {
            ticks = ticks.saturating_add(elapsed);
            clock.ns_near(ticks, &mut segment)
        };
        while let Some(item) = body.next_item()? {
            match item {
                Item::Pop { elapsed } => {
                    let stack = self.order.pop().ok_or(Malformed)?;
                    self.pop(stack as usize, after(elapsed));
                }
                Item::PopAt { position, elapsed } if position < self.order.len() => {
                    let stack = self.order.remove(position);
                    self.pop(stack as usize, after(elapsed));
                }
                Item::PopAt { .. } => return Err(Malformed),
                Item::Event { site, elapsed, payload } => {
                    self.event(site, after(elapsed), payload, 0)?
                }
                Item::End { id_offset, elapsed } => self.end(id_offset, after(elapsed)),
                Item::Site => self.define(body.site()),
                Item::Payloads(encoded) => self.payloads(encoded),
                Item::Record(encoded) => self.record(decode::record(encoded)?)?,
            }
        }
        Ok(())
    }

    #[cold]
    fn payloads(&mut self, encoded: &[u8]) {
        let Ok(copies) = decode::payloads(encoded) else { return self.leftovers.undecoded += 1 };
        let domain = self.process.definitions.domain_of(&copies);
        let found = self.process.definitions.decode(domain, &copies, None);
        self.leftovers.undecoded += u64::from(found.is_partial);
        let measurement = self.closing.take().and_then(|details| details.measurement.clone());
        self.closing =
            Some(Arc::new(Details { measurement, ..self.process.details(domain, found) }));
    }

    fn define(&mut self, (attributes, name): (&Attributes, &[u8])) {
        let site = self.process.site(self.thread, attributes, String::from_utf8_lossy(name).into());
        let stack = *self.stack_of_domain.entry(attributes.domain).or_insert_with(|| {
            self.stacks.push(Vec::new());
            self.stacks.len() - 1
        });
        self.sites.push(Known { site, memo: Default::default(), stack });
    }

    #[inline(always)]
    fn event(
        &mut self,
        index: usize,
        now: u64,
        payload: Option<Payload>,
        carried: u32,
    ) -> Result<(), Malformed> {
        let Known { site, memo, stack } = self.sites.get_mut(index).ok_or(Malformed)?;
        let mut details = 0;
        if let Some(own) = self.closing.take_if(|_| true) {
            rarely();
            if site.style == Style::Mark {
                self.visitor.mark(
                    &site.with(own),
                    &mut Default::default(),
                    &Mark { time_ns: now, payload },
                );
                return Ok(());
            }
            self.details.push(Some(own));
            details = self.details.len() as u32;
        }
        let open = |node| Open {
            site: index as u32,
            carried,
            details,
            node,
            start_ns: now,
            child_ns: 0,
            payload,
        };
        match site.style {
            Style::PushPop if self.order.len() == limits::OPEN_RANGES => return Err(Malformed),
            Style::PushPop => {
                self.order.push(*stack as u32);
                let stack = &mut self.stacks[*stack];
                let node = self.visitor.enter(site, memo, stack.last().map(|parent| parent.node));
                stack.push(open(node));
            }
            Style::StartEnd => self.started.push(Some(open(self.visitor.enter(site, memo, None)))),
            _ => self.visitor.mark(site, memo, &Mark { time_ns: now, payload }),
        }
        Ok(())
    }

    #[inline(always)]
    fn pop(&mut self, stack: usize, now: u64) {
        let stack = &mut self.stacks[stack];
        let Some(open) = stack.pop() else { return };
        let range = open.range(now, Some(self.thread), stack.len());
        if let Some(parent) = stack.last_mut() {
            parent.child_ns = parent.child_ns.saturating_add(range.duration_ns());
        }
        if open.carried == 0 {
            self.emit(&open, &range);
        } else {
            let carried = &mut self.leftovers.carried[open.carried as usize - 1];
            (carried.range, carried.closing) = (range, self.closing.take());
        }
    }

    #[inline(always)]
    fn emit(&mut self, open: &Open, range: &Range) {
        if self.closing.is_some() || open.details != 0 {
            return self.emit_with_details(open.site, open.details, *range);
        }
        let Known { site, memo, .. } = &mut self.sites[open.site as usize];
        self.visitor.range(site, memo, range);
    }

    #[cold]
    fn emit_with_details(&mut self, site: u32, details: u32, range: Range) {
        let opening = details.checked_sub(1).and_then(|at| self.details[at as usize].take());
        let site =
            own_site(&own_site(&self.sites[site as usize].site, opening), self.closing.take());
        self.visitor.range(&site, &mut Default::default(), &range);
    }

    fn end(&mut self, id_offset: i64, now: u64) {
        let place = (self.started.len() as u64).wrapping_add_signed(id_offset);
        match self.started.get_mut(place.wrapping_sub(1) as usize).and_then(Option::take) {
            Some(open) => self.emit(&open, &open.range(now, Some(self.thread), 0)),
            None => self.leftovers.ends.push((
                self.id_before_first.wrapping_add(place),
                now,
                self.closing.take(),
            )),
        }
    }

    fn record(&mut self, record: Option<Record>) -> Result<(), Malformed> {
        let clock = &self.process.clock;
        match record {
            Some(Record::Open(ranges)) => {
                for range in ranges {
                    let known = self
                        .sites
                        .get(range.0 as usize)
                        .filter(|known| known.site.style == Style::PushPop);
                    let site = known.ok_or(Malformed)?.site.clone();
                    self.event(
                        range.0 as usize,
                        clock.ns(range.1),
                        range.2,
                        self.leftovers.carried.len() as u32 + 1,
                    )?;
                    // A placeholder: its pop, or the chunk's end, writes the real one.
                    let range = Range::default();
                    self.leftovers.carried.push(Partial { site, range, closing: None });
                }
            }
            Some(Record::Resource(given)) => {
                let resource = Resource {
                    thread: self.thread,
                    name: given.name,
                    domain: self.process.domain(given.domain),
                    identifier_type: given.identifier_type,
                    identifier: given.identifier,
                    created_ns: clock.ns(given.ticks),
                    destroyed_ns: None,
                };
                self.leftovers.resources.push((given.id, resource));
            }
            Some(Record::ResourceDestroyed { id, ticks }) => {
                self.leftovers.destroyed.push((id, clock.ns(ticks)))
            }
            Some(Record::Metrics(metrics)) => self.metrics = metrics.into(),
            Some(Record::Measured(measured)) => {
                let measurement = Measurement::new(self.process, self.metrics.clone(), measured);
                Arc::make_mut(self.closing.get_or_insert_default()).measurement = Some(measurement);
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(mut self) -> Leftovers {
        let partial = |open: &Open, depth| Partial {
            site: own_site(
                &self.sites[open.site as usize].site,
                open.details.checked_sub(1).and_then(|at| self.details[at as usize].clone()),
            ),
            range: open.range(open.start_ns, None, depth),
            closing: None,
        };
        let mut depths = vec![0; self.stacks.len()];
        for stack in self.order.iter().map(|stack| *stack as usize) {
            let open = &self.stacks[stack][depths[stack]];
            match open.carried.checked_sub(1) {
                Some(place) => {
                    self.leftovers.carried[place as usize] = partial(open, depths[stack])
                }
                None => self.leftovers.opened.push(partial(open, depths[stack])),
            }
            depths[stack] += 1;
        }
        let numbered = self.started.iter().zip(1_u64..);
        let still_open = numbered.filter_map(|(open, place)| {
            Some((self.id_before_first.wrapping_add(place), partial(open.as_ref()?, 0)))
        });
        self.leftovers.starts.extend(still_open);
        self.visitor.stretch_ends();
        self.leftovers
    }
}

/// Tells the compiler that the branch which calls it is seldom taken.
#[cold]
fn rarely() {}
