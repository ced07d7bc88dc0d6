//! Applies a [`Filter`] to the events of one trace.

use super::Filter;
use super::fields::{Condition, Suffix, field};
use super::warm_up::{InstanceOrder, NameInProcess, last_skipped, name_in_process};
use foldhash::HashMap;
use nvtx_trace::model::{
    Covered, DomainId, EventClass, EventKind, Mark, Node, Operation, Range, Resource, SampleDetail,
    Site, Trace, Visitor, payload_of,
};
use nvtx_trace::protocol::payload::Value;
use nvtx_trace::protocol::site::Payload;
use nvtx_trace::{Code, Progress, Warning};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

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

    /// Whether a thread's state was seen by a sample that is kept. Else its stack is of what was cut.
    fn keeps_state(&self, thread: usize, state: &Range) -> bool {
        let has_sample = |times| self.trace.samples().has_one_within(thread, times);
        let end_ns = state.end_ns.saturating_add(u64::from(state.duration_ns() == 0));
        let end_ns = end_ns.min(self.window.end);
        match self.time_of_ranges() {
            Some(ranges) => ranges.within(thread, state.start_ns, end_ns).any(has_sample),
            None => state.end_ns <= self.window.end || has_sample(state.start_ns..end_ns),
        }
    }

    /// Wraps a visitor so that it sees only the chosen events, under their grouped names.
    pub fn apply<V: Visitor>(&'a self, inner: V) -> Filtered<'a, V> {
        Filtered { selection: self, inner, is_in_window: self.window == (0..u64::MAX) }
    }

    /// How a site's events are shown, if some within `span` may be chosen.
    pub fn shown(&self, site: &Site, span: (u64, u64)) -> Option<Site> {
        let decision = self.decide(site, false);
        let Decision { admitted, grouped, .. } = decision.as_ref().unwrap_or(&PLAIN);
        (*admitted && span.0 < self.window.end && span.1 >= self.window.start)
            .then(|| grouped.as_ref().unwrap_or(site).clone())
    }

    /// Selectors and domains that matched nothing. Ask after a walk.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        let unmatched = self
            .filter
            .ranges
            .iter()
            .zip(&self.matched)
            .filter(|(_, matched)| !matched.load(Ordering::Relaxed));
        // A walk may have seen nothing of other times.
        let when = if self.window == (0..u64::MAX) { "" } else { " of that time" };
        let ranges = unmatched
            .map(move |(selector, _)| format!("no event{when} matches the selector {selector}"));
        let domains = self.filter.absent_domains(self.trace.domains.iter().map(|name| &**name));
        let missing = self
            .filter
            .fields()
            .zip(&self.found_fields)
            .filter(|(_, found)| !found.load(Ordering::Relaxed));
        let fields = missing.map(|(name, _)| format!("no payload has a field {name}"));
        let warn = |cause| Warning::new(Code::NoMatch, cause, 1);
        let all = ranges.map(warn).chain(domains).chain(fields.map(warn));
        all.filter(|_| !self.filter.is_repeated)
    }

    fn admits(&self, domain: DomainId, names: [&str; 2]) -> bool {
        let mut any = self.filter.ranges.is_empty();
        let domain_name = &self.trace.domains[domain as usize];
        for (selector, matched) in self.filter.ranges.iter().zip(&self.matched) {
            if selector.matches(names[0], domain_name)
                || names[1] != names[0] && selector.matches(names[1], domain_name)
            {
                matched.store(true, Ordering::Relaxed);
                any = true;
            }
        }
        any && self.wanted_domains[domain as usize]
    }

    /// The site under which an event is shown, or `None` if its payload fails a condition.
    #[cold]
    fn by_payload(&self, site: &Site, shown: &Site, number: Option<Payload>) -> Option<Site> {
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
            self.filter.conditions.iter().zip(tested).all(holds).then(|| shown.clone())?;
        let group: Vec<_> = grouping
            .iter()
            .flatten()
            .map(|(name, value)| (Arc::from(*name), (*value).clone()))
            .collect();
        if group.is_empty() {
            return Some(site);
        }
        Arc::make_mut(site.details.get_or_insert_default()).group = Some(Value::Fields(group));
        let mut site = self.trace.hidden_site(&site).unwrap_or(site);
        if let Some(Value::Fields(group)) = site.details.as_ref().and_then(|own| own.group.as_ref())
        {
            site.name = format!("{}{}", site.name, Suffix(group)).into();
        }
        Some(site)
    }

    /// `None` if all of the site's events are kept as they are.
    #[cold]
    fn decide(&self, site: &Site, is_in_window: bool) -> Option<Decision> {
        let filter = self.filter;
        let grouped = filter.grouped(site);
        let shown = grouped.as_ref().unwrap_or(site);
        let admitted = self.admits(site.domain, [&site.name, &shown.name])
            && (filter.tracks.as_ref())
                .is_none_or(|kept| kept.contains(&(site.thread, site.domain, site.kind)));
        let skipped_until = (filter.skip > 0)
            .then(|| self.skipped_until.get(&name_in_process(self.trace, shown)).copied())
            .flatten();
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
pub struct Memo<M> {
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
        Memo { is_plain, inner, decision }: &'m mut Memo<V::Memo>,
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
        memo: &mut Memo<V::Memo>,
        Candidate { order, duration_ns, number }: Candidate,
        deliver: impl FnOnce(&mut V, &Site, &mut V::Memo),
    ) {
        let (selection, (decision, memo)) = (self.selection, self.decided(site, memo));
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
    type Memo = Memo<V::Memo>;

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
        let (range, order) = (*range, InstanceOrder::new(site, range.start_ns, range.depth));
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
        let (mark, order) = (*mark, InstanceOrder::new(site, mark.time_ns, 0));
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
        let (selection, (decision, memo)) = (self.selection, self.decided(site, memo));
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

    /// It has no payload that could meet a condition.
    fn resource(&mut self, resource: &Resource) {
        if self.selection.window.contains(&resource.created_ns)
            && self.selection.admits(resource.domain, [&resource.name; 2])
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
        self.is_in_window = self.selection.window == (0..u64::MAX);
        self.inner.end_sequence();
    }
}
