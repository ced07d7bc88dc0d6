//! The options that choose events. They mean the same in every command.

use super::fields::{Condition, Suffix, field};
use super::fold_numbers;
use crate::Map;
use crate::meter::Meter;
use crate::model::{
    DomainId, Mark, Node, Operation, Range, Resource, Site, Style, Trace, Visitor, Warning,
    payload_of,
};
use nvtx_protocol::payload::Value;
use nvtx_protocol::selector::{DEFAULT_DOMAIN, Selector};
use nvtx_protocol::site::Payload;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Clone, Default)]
pub struct Filter {
    /// Events that start at or after this time.
    pub from_ns: Option<u64>,
    /// Events that start before this time.
    pub to_ns: Option<u64>,
    /// An event must match one of these, if there are any. So for `domains`.
    pub ranges: Vec<Selector>,
    pub domains: Vec<String>,
    /// Leaves out the first instances of each name in each process.
    pub skip: usize,
    pub min_duration_ns: u64,
    pub group: bool,
    /// All must hold for an event's payload.
    pub conditions: Vec<Condition>,
    /// Fields of the payload whose values become part of the name.
    pub group_by: Vec<String>,
    pub attribute: super::Attribute,
}

impl Filter {
    /// Whether a range may be kept while one inside it is not.
    pub fn hides_children(&self) -> bool {
        self.to_ns.is_some()
            || !self.ranges.is_empty()
            || self.skip > 0
            || self.min_duration_ns > 0
            || !self.conditions.is_empty()
    }

    fn fields(&self) -> impl Iterator<Item = &String> {
        self.conditions.iter().map(|condition| &condition.field).chain(&self.group_by)
    }
}

/// Orders the instances of one name. The thread and depth break ties.
type Turn = (u64, usize, u32);
type NameInProcess = (usize, DomainId, Style, Arc<str>);

/// A filter made ready for one trace.
pub struct Selection<'a> {
    trace: &'a Trace,
    filter: &'a Filter,
    window: std::ops::Range<u64>,
    wanted_domains: Vec<bool>,
    matched: Vec<AtomicBool>,
    /// For each field that the filter names, whether some payload had it.
    found_fields: Vec<AtomicBool>,
    /// The last instance of each name that is skipped.
    skipped_until: Map<NameInProcess, Turn>,
}

impl<'a> Selection<'a> {
    pub fn new(trace: &'a Trace, filter: &'a Filter, meter: &dyn Meter) -> Self {
        let is_wanted = |name: &Arc<str>| {
            filter.domains.is_empty()
                || filter.domains.iter().any(|wanted| names_domain(wanted, name))
        };
        let mut selection = Self {
            trace,
            filter,
            window: filter.from_ns.unwrap_or(0)..filter.to_ns.unwrap_or(u64::MAX),
            wanted_domains: trace.domains.iter().map(is_wanted).collect(),
            matched: filter.ranges.iter().map(|_| AtomicBool::new(false)).collect(),
            found_fields: filter.fields().map(|_| AtomicBool::new(false)).collect(),
            skipped_until: Map::default(),
        };
        if filter.skip > 0 {
            selection.skipped_until = selection.first_instances(meter);
        }
        selection
    }

    /// Wraps a visitor so that it sees only the chosen events, under their grouped names.
    pub fn apply<V: Visitor>(&'a self, inner: V) -> Filtered<'a, V> {
        Filtered { selection: self, inner }
    }

    /// Selectors and domains that matched nothing. Ask after a walk.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        let unmatched = self
            .filter
            .ranges
            .iter()
            .zip(&self.matched)
            .filter(|(_, matched)| !matched.load(Ordering::Relaxed));
        let ranges =
            unmatched.map(|(selector, _)| format!("no event matches the selector {selector}"));
        let is_absent =
            |wanted: &&String| !self.trace.domains.iter().any(|name| names_domain(wanted, name));
        let domains = self
            .filter
            .domains
            .iter()
            .filter(is_absent)
            .map(|wanted| format!("the trace has no domain {wanted}"));
        let missing = self
            .filter
            .fields()
            .zip(&self.found_fields)
            .filter(|(_, found)| !found.load(Ordering::Relaxed));
        let fields = missing.map(|(name, _)| format!("no payload has a field {name}"));
        ranges.chain(domains).chain(fields).map(|message| Warning {
            code: "no_match".into(),
            count: 1,
            message,
        })
    }

    fn admits(&self, domain: DomainId, names: [&str; 2]) -> bool {
        let (mut any, domain_name) =
            (self.filter.ranges.is_empty(), self.trace.domain_name(domain));
        for (selector, matched) in self.filter.ranges.iter().zip(&self.matched) {
            if selector.matches(names[0], domain_name)
                || self.filter.group && selector.matches(names[1], domain_name)
            {
                matched.store(true, Ordering::Relaxed);
                any = true;
            }
        }
        any && self.wanted_domains[domain as usize]
    }

    /// The site under which an event is shown, or `None` if its payload fails a condition.
    #[cold]
    fn by_payload(&self, site: &Site, number: Option<Payload>) -> Option<Site> {
        let payload = payload_of(site, number);
        let look_up = |(name, found): (&String, &AtomicBool)| {
            field(payload.as_deref()?, name).inspect(|_| found.store(true, Ordering::Relaxed))
        };
        let found: Vec<_> = self.filter.fields().zip(&self.found_fields).map(look_up).collect();
        let (tested, grouping) = found.split_at(self.filter.conditions.len());
        let holds = |(condition, found): (&Condition, &Option<(&str, &Value)>)| {
            found.is_some_and(|(_, value)| condition.holds_for(value))
        };
        let mut site =
            self.filter.conditions.iter().zip(tested).all(holds).then(|| site.clone())?;
        let group: Vec<_> = grouping
            .iter()
            .flatten()
            .map(|(name, value)| (Arc::from(*name), (*value).clone()))
            .collect();
        if !group.is_empty() {
            site.name = format!("{}{}", site.name, Suffix(&group)).into();
            Arc::make_mut(site.details.get_or_insert_default()).group = Some(Value::Fields(group));
        }
        Some(site)
    }

    #[cold]
    fn decide(&self, site: &Site) -> Decision {
        let grouped = self
            .filter
            .group
            .then(|| Site { name: fold_numbers(&site.name).into(), ..site.clone() });
        let shown = grouped.as_ref().unwrap_or(site);
        Decision {
            admitted: self.admits(site.domain, [&site.name, &shown.name]),
            skipped_until: (self.filter.skip > 0)
                .then(|| self.skipped_until.get(&self.name_in_process(shown)).copied())
                .flatten(),
            grouped,
        }
    }

    fn name_in_process(&self, site: &Site) -> NameInProcess {
        (self.trace.threads[site.thread].process, site.domain, site.style, site.name.clone())
    }

    /// Warm-up is counted from the start of the trace, whatever the window.
    fn first_instances(&self, meter: &dyn Meter) -> Map<NameInProcess, Turn> {
        let (visitors, _) = self.trace.walk(
            || FirstInstances { selection: self, places: Map::default(), heaps: Vec::new() },
            meter,
        );
        let mut merged: Map<NameInProcess, BinaryHeap<Turn>> = Map::default();
        for mut visitor in visitors {
            for (name, place) in visitor.places {
                let heap = merged.entry(name).or_default();
                visitor.heaps[place]
                    .drain()
                    .for_each(|turn| keep_first(heap, turn, self.filter.skip));
            }
        }
        merged.into_iter().filter_map(|(name, heap)| Some((name, *heap.peek()?))).collect()
    }
}

fn names_domain(wanted: &str, name: &str) -> bool {
    wanted == name || name.is_empty() && wanted == DEFAULT_DOMAIN
}

fn keep_first(heap: &mut BinaryHeap<Turn>, turn: Turn, count: usize) {
    if heap.len() < count {
        heap.push(turn);
    } else if let Some(mut latest) = heap.peek_mut().filter(|latest| turn < **latest) {
        *latest = turn;
    }
}

struct FirstInstances<'a> {
    selection: &'a Selection<'a>,
    places: Map<NameInProcess, usize>,
    heaps: Vec<BinaryHeap<Turn>>,
}

impl FirstInstances<'_> {
    fn see(&mut self, site: &Site, memo: &mut Option<usize>, turn: Turn) {
        let place = *memo.get_or_insert_with(|| {
            let name = self
                .selection
                .name_in_process(self.selection.decide(site).grouped.as_ref().unwrap_or(site));
            *self.places.entry(name).or_insert_with(|| {
                self.heaps.push(BinaryHeap::new());
                self.heaps.len() - 1
            })
        });
        keep_first(&mut self.heaps[place], turn, self.selection.filter.skip);
    }
}

impl Visitor for FirstInstances<'_> {
    type Memo = Option<usize>;

    fn range(&mut self, site: &Site, memo: &mut Self::Memo, range: &Range) {
        self.see(site, memo, (range.start_ns, site.thread, range.depth));
    }

    fn mark(&mut self, site: &Site, memo: &mut Self::Memo, mark: &Mark) {
        self.see(site, memo, (mark.time_ns, site.thread, 0));
    }
}

pub struct Decision {
    admitted: bool,
    skipped_until: Option<Turn>,
    grouped: Option<Site>,
}

impl Decision {
    #[inline(always)]
    fn keeps(&self, selection: &Selection, turn: Turn) -> bool {
        self.admitted
            && selection.window.contains(&turn.0)
            && self.skipped_until.is_none_or(|until| turn > until)
    }
}

pub struct Filtered<'a, V> {
    selection: &'a Selection<'a>,
    pub inner: V,
}

impl<V: Visitor> Visitor for Filtered<'_, V> {
    type Memo = (Option<Decision>, V::Memo);

    #[inline(always)]
    fn enter(
        &mut self,
        site: &Site,
        (decision, memo): &mut Self::Memo,
        parent: Option<Node>,
    ) -> Node {
        let decision = decision.get_or_insert_with(|| self.selection.decide(site));
        self.inner.enter(decision.grouped.as_ref().unwrap_or(site), memo, parent)
    }

    #[inline(always)]
    fn range(&mut self, site: &Site, (decision, memo): &mut Self::Memo, range: &Range) {
        let decision = decision.get_or_insert_with(|| self.selection.decide(site));
        if decision.keeps(self.selection, (range.start_ns, site.thread, range.depth))
            && range.duration_ns() >= self.selection.filter.min_duration_ns
        {
            let site = decision.grouped.as_ref().unwrap_or(site);
            if self.selection.found_fields.is_empty() {
                self.inner.range(site, memo, range);
            } else if let Some(site) = self.selection.by_payload(site, range.payload) {
                self.inner.range(&site, &mut Default::default(), range);
            }
        }
    }

    #[inline(always)]
    fn mark(&mut self, site: &Site, (decision, memo): &mut Self::Memo, mark: &Mark) {
        let decision = decision.get_or_insert_with(|| self.selection.decide(site));
        if decision.keeps(self.selection, (mark.time_ns, site.thread, 0)) {
            let site = decision.grouped.as_ref().unwrap_or(site);
            if self.selection.found_fields.is_empty() {
                self.inner.mark(site, memo, mark);
            } else if let Some(site) = self.selection.by_payload(site, mark.payload) {
                self.inner.mark(&site, &mut Default::default(), mark);
            }
        }
    }

    fn sample(&mut self, site: &Site, (decision, memo): &mut Self::Memo, sample: &Mark) {
        let decision = decision.get_or_insert_with(|| self.selection.decide(site));
        if decision.keeps(self.selection, (sample.time_ns, site.thread, 0))
            && self.selection.filter.conditions.is_empty()
        {
            self.inner.sample(site, memo, sample);
        }
    }

    fn operation(&mut self, site: &Site, (decision, memo): &mut Self::Memo, operation: &Operation) {
        let decision = decision.get_or_insert_with(|| self.selection.decide(site));
        if decision.keeps(self.selection, (operation.start_ns, site.thread, 0))
            && operation.duration_ns() >= self.selection.filter.min_duration_ns
        {
            if self.selection.found_fields.is_empty() {
                self.inner.operation(site, memo, operation);
            } else if let Some(site) = self.selection.by_payload(site, None) {
                self.inner.operation(&site, &mut Default::default(), operation);
            }
        }
    }

    fn resource(&mut self, resource: &Resource) {
        if self.selection.window.contains(&resource.created_ns)
            && self.selection.admits(resource.domain, [&resource.name; 2])
        {
            self.inner.resource(resource);
        }
    }

    fn stretch_ends(&mut self) {
        self.inner.stretch_ends();
    }
}
