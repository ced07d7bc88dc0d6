//! Applies a [`Filter`] to the events of one trace.
//!
//! ```text
//! walk --> Filtered --> the site's Decision --> the event's time, --> payload --> inner visitor
//!             |         (name, domain, track)   duration and --skip   (--where)         ^
//!             +------------------------------ a plain site -----------------------------+
//! ```
//!
//! Millions of events come from a few *sites*, each a name on a thread. So all that depends only on
//! the site is decided once, and kept in its memo. A *plain* site is one whose events are all kept
//! as they are. They pass at the cost of one test.

use super::Filter;
use super::fields::{field, with_fields};
use super::warm_up::{InstanceOrder, NameInProcess, last_skipped, name_in_process};
use foldhash::HashMap;
use nvtx_trace::model::{
    Covered, DomainId, EventClass, EventKind, Mark, Node, Operation, Range, Resource, SampleDetail,
    Site, Trace, Visitor, WalkResult, payload_of,
};
use nvtx_trace::protocol::payload::Value;
use nvtx_trace::protocol::site::Payload;
use nvtx_trace::{Code, Progress, Warning};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

const ALL_TIME: std::ops::Range<u64> = 0..u64::MAX;

impl Filter {
    /// Shows the chosen events to one visitor for each core. The warnings include the filter's own.
    pub(crate) fn walk<V: Visitor>(
        &self,
        trace: &Trace,
        make: impl Fn() -> V,
        progress: &dyn Progress,
    ) -> (Vec<V>, WalkResult) {
        let selection = Selection::new(trace, self, progress);
        let (visitors, mut result) = trace.walk(|| selection.apply(make()), progress);
        result.warnings.extend(selection.warnings());
        (visitors.into_iter().map(|visitor| visitor.inner).collect(), result)
    }
}

/// A filter made ready for one trace.
pub struct Selection<'a> {
    trace: &'a Trace,
    filter: &'a Filter,
    window: std::ops::Range<u64>,
    wanted_domains: Vec<bool>,
    /// For each of the filter's selectors, whether some event matched it.
    matched: Vec<AtomicBool>,
    /// For each field that the filter names, whether some payload had it.
    found_fields: Vec<AtomicBool>,
    /// The last instance of each name that is skipped.
    skipped_until: HashMap<NameInProcess, InstanceOrder>,
    /// The time inside the chosen ranges, once a sample has needed it. `None` if the filter
    /// keeps samples wherever they are.
    sampled: OnceLock<Option<Covered>>,
}

impl<'a> Selection<'a> {
    pub fn new(trace: &'a Trace, filter: &'a Filter, progress: &dyn Progress) -> Self {
        Self {
            trace,
            filter,
            window: filter.window(),
            wanted_domains: trace.domains.iter().map(|name| filter.wants_domain(name)).collect(),
            matched: filter.ranges.iter().map(|_| AtomicBool::new(false)).collect(),
            found_fields: filter.fields().map(|_| AtomicBool::new(false)).collect(),
            skipped_until: last_skipped(trace, filter, progress),
            sampled: OnceLock::new(),
        }
    }

    fn time_of_ranges(&self) -> Option<&Covered> {
        let find = || {
            let (visitors, _) = self.trace.walk(|| self.apply(Covered::default()), &());
            Covered::joined(visitors.into_iter().map(|visitor| visitor.inner))
        };
        let is_needed = || self.filter.chooses_ranges() && !self.filter.names_states();
        self.sampled
            .get_or_init(|| (!self.trace.samples().is_empty() && is_needed()).then(find))
            .as_ref()
    }

    /// The parts of a thread's time whose samples are kept: those in the window, and inside a chosen
    /// range if the filter chooses ranges.
    pub fn sampled_times(&self, thread: usize) -> Vec<std::ops::Range<u64>> {
        let std::ops::Range { start, end } = self.window;
        match self.time_of_ranges() {
            Some(ranges) => ranges.within(thread, start, end).collect(),
            None => vec![self.window.clone()],
        }
    }

    /// Whether a thread's state was seen by a sample that is kept. If not, its stack shows
    /// code that the filter has cut away.
    fn keeps_state(&self, thread: usize, state: &Range) -> bool {
        let has_sample = |times| self.trace.samples().has_one_within(thread, times);
        // A state of no length still holds the sample at its start.
        let end_ns = state.end_ns.saturating_add(u64::from(state.duration_ns() == 0));
        let end_ns = end_ns.min(self.window.end);
        match self.time_of_ranges() {
            Some(ranges) => ranges.within(thread, state.start_ns, end_ns).any(has_sample),
            None => state.end_ns <= self.window.end || has_sample(state.start_ns..end_ns),
        }
    }

    /// Wraps a visitor so that it sees only the chosen events, under their grouped names.
    pub fn apply<V: Visitor>(&'a self, inner: V) -> Filtered<'a, V> {
        Filtered { selection: self, inner, is_in_window: self.window == ALL_TIME }
    }

    /// How a site's events are shown, if some between two times may be chosen.
    pub fn shown(&self, site: &Site, (from_ns, to_ns): (u64, u64)) -> Option<Site> {
        let decision = self.decide(site, false);
        let Decision { admitted, grouped, .. } = decision.as_ref().unwrap_or(&PLAIN);
        (*admitted && from_ns < self.window.end && to_ns >= self.window.start)
            .then(|| grouped.as_ref().unwrap_or(site).clone())
    }

    /// Selectors and domains that matched nothing. Ask after a walk.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        let selectors = unseen(self.filter.ranges.iter(), &self.matched);
        // A walk may have seen nothing of other times.
        let when = if self.window == ALL_TIME { "" } else { " of that time" };
        let selectors =
            selectors.map(move |text| format!("no event{when} matches the selector {text}"));
        let domains = self.filter.absent_domains(self.trace.domains.iter().map(|name| &**name));
        let fields = unseen(self.filter.fields(), &self.found_fields);
        let fields = fields.map(|name| format!("no payload has a field {name}"));
        let warn = |cause| Warning::new(Code::NoMatch, cause, 1);
        let warnings = selectors.map(warn).chain(domains).chain(fields.map(warn));
        warnings.filter(|_| !self.filter.is_repeated)
    }

    /// Whether the filter chooses a name, as it was recorded or as it is grouped. Every selector is
    /// tried, so that none is wrongly said to match nothing.
    fn admits(&self, domain: DomainId, name: &str, grouped: &str) -> bool {
        let mut is_chosen = self.filter.ranges.is_empty();
        let domain_name = &self.trace.domains[domain as usize];
        for (selector, matched) in self.filter.ranges.iter().zip(&self.matched) {
            if selector.matches(name, domain_name)
                || grouped != name && selector.matches(grouped, domain_name)
            {
                matched.store(true, Ordering::Relaxed);
                is_chosen = true;
            }
        }
        is_chosen && self.wanted_domains[domain as usize]
    }

    /// The site under which an event is shown, or `None` if its payload fails a condition.
    #[cold]
    fn by_payload(&self, site: &Site, shown: &Site, number: Option<Payload>) -> Option<Site> {
        let payload = payload_of(site, number);
        let mut values = Vec::new();
        for (name, is_found) in self.filter.fields().zip(&self.found_fields) {
            let value = payload.as_deref().and_then(|payload| field(payload, name));
            if value.is_some() {
                is_found.store(true, Ordering::Relaxed);
            }
            values.push(value);
        }
        let (tested, grouping) = values.split_at(self.filter.conditions.len());
        for (condition, found) in self.filter.conditions.iter().zip(tested) {
            if !found.is_some_and(|(_, value)| condition.holds_for(value)) {
                return None;
            }
        }
        let mut site = shown.clone();
        let group = grouping.iter().flatten().map(|&(name, value)| (name.into(), value.clone()));
        let group = Vec::from_iter(group);
        if group.is_empty() {
            return Some(site);
        }
        Arc::make_mut(site.details.get_or_insert_default()).group = Some(Value::Fields(group));
        // The fields may hold a user's name, which is taken out before they join the site's name.
        let mut site = self.trace.hidden_site(&site).unwrap_or(site);
        let group = site.details.as_ref().and_then(|details| details.group.as_ref());
        if let Some(Value::Fields(group)) = group {
            site.name = with_fields(&site.name, group).into();
        }
        Some(site)
    }

    /// `None` if all of the site's events are kept as they are.
    #[cold]
    fn decide(&self, site: &Site, is_in_window: bool) -> Option<Decision> {
        let filter = self.filter;
        let grouped = filter.grouped(site);
        let shown = grouped.as_ref().unwrap_or(site);
        let track = (site.thread, site.domain, site.kind);
        let admitted = self.admits(site.domain, &site.name, &shown.name)
            && filter.tracks.as_ref().is_none_or(|kept| kept.contains(&track));
        let skipped_until = match filter.skip {
            0 => None,
            _ => self.skipped_until.get(&name_in_process(self.trace, shown)).copied(),
        };
        let keeps_all = admitted
            && is_in_window
            && skipped_until.is_none()
            && filter.min_duration_ns == 0
            && self.found_fields.is_empty()
            && site.kind != EventKind::ThreadState;
        let keeps_name = matches!(
            site.kind.class(),
            EventClass::Sample | EventClass::GpuOperation | EventClass::GpuApi
        );
        // Paths are told apart by their folders as they were recorded, so grouping comes second.
        let hidden = self.trace.hidden_site(site).map(|hidden| {
            if keeps_name { hidden } else { filter.grouped(&hidden).unwrap_or(hidden) }
        });
        let is_plain = keeps_all && grouped.is_none() && hidden.is_none();
        (!is_plain).then_some(Decision { admitted, skipped_until, grouped, hidden })
    }
}

/// The `items` whose flag in `seen` no core has set.
fn unseen<T>(items: impl Iterator<Item = T>, seen: &[AtomicBool]) -> impl Iterator<Item = T> {
    items.zip(seen).filter(|(_, seen)| !seen.load(Ordering::Relaxed)).map(|(item, _)| item)
}

/// What the filter makes of one site.
struct Decision {
    admitted: bool,
    skipped_until: Option<InstanceOrder>,
    grouped: Option<Site>,
    /// The site as it is shown, if a user's name may have been taken out of it.
    hidden: Option<Site>,
}

static PLAIN: Decision =
    Decision { admitted: true, skipped_until: None, grouped: None, hidden: None };

impl Decision {
    #[inline(always)]
    fn shown<'a>(&'a self, site: &'a Site) -> &'a Site {
        self.hidden.as_ref().or(self.grouped.as_ref()).unwrap_or(site)
    }

    #[inline(always)]
    fn keeps(&self, selection: &Selection, order: InstanceOrder) -> bool {
        self.admitted
            && selection.window.contains(&order.start_ns)
            && self.skipped_until.is_none_or(|until| order > until)
    }
}

/// What [`Filtered`] keeps for each site, around the inner visitor's own memo.
#[derive(Default)]
pub struct FilterMemo<M> {
    /// All of the site's events are kept as they are, and need no test.
    is_plain: bool,
    inner: M,
    decision: Option<Decision>,
}

/// A visitor that passes only the chosen events on to `inner`.
pub struct Filtered<'a, V> {
    selection: &'a Selection<'a>,
    pub inner: V,
    /// All events that can come now start in the window.
    is_in_window: bool,
}

/// What the filter tests of one event.
struct Candidate {
    order: InstanceOrder,
    duration_ns: Option<u64>,
    number: Option<Payload>,
}

impl<V: Visitor> Filtered<'_, V> {
    /// The site's decision, and the inner visitor's memo.
    #[inline(always)]
    fn decided<'m>(
        &self,
        site: &Site,
        FilterMemo { is_plain, inner, decision }: &'m mut FilterMemo<V::Memo>,
    ) -> (&'m Decision, &'m mut V::Memo) {
        if !*is_plain && decision.is_none() {
            *decision = self.selection.decide(site, self.is_in_window);
            *is_plain = decision.is_none();
        }
        (decision.as_ref().unwrap_or(&PLAIN), inner)
    }

    /// Calls `deliver` if the event is chosen, with the site under which it is shown.
    #[inline(never)]
    fn pass_on(
        &mut self,
        site: &Site,
        memo: &mut FilterMemo<V::Memo>,
        Candidate { order, duration_ns, number }: Candidate,
        deliver: impl FnOnce(&mut V, &Site, &mut V::Memo),
    ) {
        let selection = self.selection;
        let (decision, memo) = self.decided(site, memo);
        if decision.keeps(selection, order)
            && duration_ns.is_none_or(|ns| ns >= selection.filter.min_duration_ns)
        {
            let shown = decision.shown(site);
            if selection.found_fields.is_empty() {
                deliver(&mut self.inner, shown, memo);
            } else if let Some(site) = selection.by_payload(site, shown, number) {
                deliver(&mut self.inner, &site, &mut Default::default());
            }
        }
    }
}

// A method left to its default here would silently drop a kind of event.
#[deny(clippy::missing_trait_methods)]
impl<V: Visitor> Visitor for Filtered<'_, V> {
    type Memo = FilterMemo<V::Memo>;

    fn reads_arguments(&self) -> bool {
        !self.selection.found_fields.is_empty() || self.inner.reads_arguments()
    }

    fn reads_samples(&self) -> SampleDetail {
        self.inner.reads_samples()
    }

    fn window(&self) -> std::ops::Range<u64> {
        self.selection.window.clone()
    }

    #[inline(always)]
    fn enter(&mut self, site: &Site, memo: &mut Self::Memo, parent: Option<Node>) -> Node {
        if memo.is_plain {
            return self.inner.enter(site, &mut memo.inner, parent);
        }
        let (decision, memo) = self.decided(site, memo);
        self.inner.enter(decision.shown(site), memo, parent)
    }

    #[inline(always)]
    fn range(&mut self, site: &Site, memo: &mut Self::Memo, range: &Range) {
        if memo.is_plain {
            return self.inner.range(site, &mut memo.inner, range);
        }
        let selection = self.selection;
        let range = *range;
        let order = InstanceOrder::new(site, range.start_ns, range.depth);
        let tested =
            Candidate { order, duration_ns: Some(range.duration_ns()), number: range.payload };
        self.pass_on(site, memo, tested, move |inner, site, memo| {
            if site.kind != EventKind::ThreadState || selection.keeps_state(site.thread, &range) {
                inner.range(site, memo, &range);
            }
        });
    }

    #[inline(always)]
    fn mark(&mut self, site: &Site, memo: &mut Self::Memo, mark: &Mark) {
        if memo.is_plain {
            return self.inner.mark(site, &mut memo.inner, mark);
        }
        let mark = *mark;
        let order = InstanceOrder::new(site, mark.time_ns, 0);
        let tested = Candidate { order, duration_ns: None, number: mark.payload };
        self.pass_on(site, memo, tested, move |inner, site, memo| inner.mark(site, memo, &mark));
    }

    /// Counters keep their names, and have no payload that could meet a condition.
    fn sample(&mut self, site: &Site, memo: &mut Self::Memo, sample: &Mark) {
        let (decision, memo) = self.decided(site, memo);
        if decision.keeps(self.selection, InstanceOrder::new(site, sample.time_ns, 0))
            && self.selection.filter.conditions.is_empty()
        {
            self.inner.sample(decision.hidden.as_ref().unwrap_or(site), memo, sample);
        }
    }

    fn operation(&mut self, site: &Site, memo: &mut Self::Memo, operation: &Operation) {
        let selection = self.selection;
        let (decision, memo) = self.decided(site, memo);
        if decision.keeps(selection, InstanceOrder::new(site, operation.start_ns, 0))
            && operation.duration_ns() >= selection.filter.min_duration_ns
        {
            let shown = decision.hidden.as_ref().unwrap_or(site);
            if selection.found_fields.is_empty() {
                self.inner.operation(shown, memo, operation);
            } else if let Some(site) = selection.by_payload(site, shown, None) {
                self.inner.operation(&site, &mut Default::default(), operation);
            }
        }
    }

    /// A resource has no payload that could meet a condition.
    fn resource(&mut self, resource: &Resource) {
        if self.selection.window.contains(&resource.created_ns)
            && self.selection.admits(resource.domain, &resource.name, &resource.name)
            && self.selection.filter.conditions.is_empty()
        {
            let name = self.selection.trace.shown_name(&resource.name).into();
            self.inner.resource(&Resource { name, ..*resource });
        }
    }

    fn begin_sequence(&mut self, starts: std::ops::RangeInclusive<u64>) {
        let window = &self.selection.window;
        self.is_in_window = window.contains(starts.start()) && window.contains(starts.end());
        self.inner.begin_sequence(starts);
    }

    fn end_sequence(&mut self) {
        self.is_in_window = self.selection.window == ALL_TIME;
        self.inner.end_sequence();
    }
}
