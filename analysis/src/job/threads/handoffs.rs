//! Finds where one thread of a rank waits for another, from ends that coincide.
//!
//! ```text
//! host     [ compute ]············[ compute ]············[ compute ]
//! helper     [ all-reduce ······ ]  [ all-reduce ······ ]
//! ```
//!
//! A stretch that ends just as a range of another thread does may be chance. It is a wait if its name
//! says that it could be, or if most stretches in the same place of the loop end so. A helper that is in no range
//! is idle, and starts again when the host tells it to.

use super::super::channels::{EARLY_NS, Event, Pairing, Series};
use super::super::ranks::Rank;
use super::super::roles::{self, Role};
use super::super::spans::{Span, Spans};
use super::{Handoff, NameId, Stretch, Thread, Threads};
use crate::keyed::{Keyed, place};
use foldhash::{HashMap, HashSet};
use nvtx_trace::model::Flow;

/// A shorter stretch is no wait, and a thread wakes within about this time.
const WAKING_NS: u64 = 100_000;
/// On a busy machine it may take this part of the wait.
const WAKING_PARTS: u64 = 10;
/// To count as evidence, it takes at most this long, and this share of the other thread's time from one end
/// to the next. All other threads together get at most the last share, so that chance stays small.
const LONGEST_WAKING_NS: f64 = 1e6;
const CLOSE_SHARE: f64 = 0.05;
const CLOSE_SHARE_OF_ALL: f64 = 0.2;
/// A place of the loop waits if this share of its time ends closely.
const LEAST_RELEASED: f64 = 0.6;
const ENDS_SEARCHED: usize = 128;

/// The end of one instance.
#[derive(Clone, Copy)]
struct End {
    ns: u64,
    thread: usize,
    instance: usize,
    /// The time since the thread's end before.
    spacing_ns: u64,
}

/// A time in which a thread may have waited.
struct Candidate {
    span: Span,
    stretch: Stretch,
    release: Option<End>,
}

struct Finder<'a> {
    names: &'a Threads,
    threads: &'a [Thread],
    /// In order of time.
    ends: Vec<End>,
}

fn communicates(role: Option<Role>) -> bool {
    matches!(role, Some(Role::Communication | Role::Wait))
}

fn length_ns(span: Span) -> u64 {
    span.1 - span.0
}

impl<'a> Finder<'a> {
    fn new(names: &'a Threads, threads: &'a [Thread]) -> Self {
        let mut ends = Vec::new();
        for (thread, own) in threads.iter().enumerate() {
            let lasting =
                own.instances.iter().enumerate().filter(|(_, one)| length_ns(one.span) > 0);
            ends.extend(lasting.map(|(instance, one)| End {
                ns: one.span.1,
                thread,
                instance,
                spacing_ns: 0,
            }));
        }
        ends.sort_by_key(|end| end.ns);
        // Ranges that end together count as one end.
        let mut before = vec![(0, 0); threads.len()];
        for end in &mut ends {
            let (last_ns, spacing_ns) = &mut before[end.thread];
            if end.ns - *last_ns > WAKING_NS {
                *spacing_ns = end.ns - *last_ns;
            }
            *last_ns = end.ns;
            end.spacing_ns = *spacing_ns;
        }
        Self { names, threads, ends }
    }

    fn name(&self, end: &End) -> NameId {
        self.threads[end.thread].instances[end.instance].name
    }

    fn span(&self, end: &End) -> Span {
        self.threads[end.thread].instances[end.instance].span
    }

    /// The ends of other threads within a span, the latest first.
    fn ends_in(&self, thread: usize, span: Span) -> impl Iterator<Item = &End> + Clone {
        let after = self.ends.partition_point(|end| end.ns <= span.1 + EARLY_NS);
        let inside = self.ends[..after].iter().rev().take_while(move |end| end.ns > span.0);
        // What only begins as the wait ends is its effect.
        let may_be_cause =
            move |end: &&End| end.ns <= span.1 || self.span(end).0 + EARLY_NS < span.1;
        inside.take(ENDS_SEARCHED).filter(move |end| end.thread != thread).filter(may_be_cause)
    }

    fn release(&self, thread: usize, span: Span, name: Option<NameId>) -> Option<End> {
        let waking_ns = (length_ns(span) / WAKING_PARTS).max(WAKING_NS.min(length_ns(span) / 2));
        let near = self.ends_in(thread, (span.1 - waking_ns, span.1));
        // Threads that do the same work end it at about the same time.
        let does_the_same = |end: &&End| {
            Some(self.name(end)) == name && 2 * length_ns(self.span(end)) > length_ns(span)
        };
        let alike = Vec::from_iter(near.clone().filter(does_the_same).map(|end| end.thread));
        near.copied().find(|end| !alike.contains(&end.thread))
    }

    fn is_close(&self, candidate: &Candidate) -> bool {
        let share = CLOSE_SHARE.min(CLOSE_SHARE_OF_ALL / (self.threads.len() - 1) as f64);
        candidate.release.is_some_and(|end| {
            let waking_ns = candidate.span.1.saturating_sub(end.ns) as f64;
            waking_ns <= LONGEST_WAKING_NS.min(share * end.spacing_ns as f64)
        })
    }

    /// The times in which a thread waited, or as a helper was idle.
    fn waits(&self, thread: usize) -> Vec<Candidate> {
        let own = &self.threads[thread];
        let mut places = Keyed::<_, Vec<Candidate>>::default();
        for stretch in own.stretches() {
            let name = own.name_of(&stretch);
            let next = stretch.next.map(|next| own.instances[next].name);
            let quiet = Spans::from_iter([stretch.span]).without(&own.brief);
            let long = quiet.iter().filter(|span| length_ns(*span) >= WAKING_NS);
            let candidate =
                |span| Candidate { span, stretch, release: self.release(thread, span, name) };
            places.entry((name, next)).or_default().extend(long.map(candidate));
        }
        let mut waits = Vec::new();
        for ((name, _), candidates) in places {
            let total_ns = |is_meant: &dyn Fn(&&Candidate) -> bool| {
                candidates.iter().filter(is_meant).map(|one| length_ns(one.span)).sum::<u64>()
                    as f64
            };
            let is_shown =
                total_ns(&|one| self.is_close(one)) >= LEAST_RELEASED * total_ns(&|_| true);
            let role = name.and_then(|name| self.names.role(name));
            let is_idle = name.is_none() && thread > 0;
            // Making a batch is a worker's work, however close to another range it ends.
            if thread > 0
                && name.is_some_and(|name| roles::makes_batch(&self.names.name(name).name))
            {
                continue;
            }
            let is_wait = |one: &Candidate| {
                let source = one.release.map(|end| self.names.role(self.name(&end)));
                match (role, source) {
                    (_, None) => is_idle,
                    // What communicates waits for other ranks, and not for a thread beside it.
                    (_, Some(source))
                        if thread > 0 && communicates(role) && communicates(source) =>
                    {
                        false
                    }
                    // Batches go to the host, and never come from it.
                    (Some(Role::Input), Some(Some(Role::Input))) => {
                        one.release.is_some_and(|end| end.thread > 0)
                    }
                    (Some(Role::Communication | Role::Wait), Some(Some(Role::Communication))) => {
                        true
                    }
                    (Some(Role::Input | Role::Wait), _) => is_shown || self.is_close(one),
                    _ => is_shown || is_idle,
                }
            };
            waits.extend(candidates.into_iter().filter(is_wait));
        }
        waits
    }

    /// What an idle helper was waiting for, if not for the host. While the host works, only an end
    /// that comes just before can be that.
    fn awaited_by_helper(&self, thread: usize, idle: Span, host_waits: &Spans) -> Option<End> {
        let is_host_waiting = host_waits.contains(idle.1);
        let from_ns = if is_host_waiting { idle.0 } else { idle.1 - WAKING_NS };
        self.ends_in(thread, (from_ns, idle.1)).next().copied()
    }

    /// A wait for one of several threads that do the same, or that end together, is a wait for them all.
    fn with_peers(&self, thread: usize, span: Span, release: End) -> Vec<End> {
        let mut threads = HashSet::from_iter([release.thread]);
        let peers = self.ends_in(thread, (span.0, release.ns.min(span.1))).filter(|end| {
            let is_peer = self.name(end) == self.name(&release) || end.ns + EARLY_NS >= release.ns;
            is_peer && threads.insert(end.thread)
        });
        peers.copied().chain([release]).collect()
    }
}

/// The starts or the ends of each name's instances on each thread, as series.
#[derive(Default)]
struct Edges {
    series: Keyed<(usize, NameId, bool), ()>,
    times: Vec<Vec<u64>>,
    /// By thread and instance, its index among those of its name.
    numbers: Vec<Vec<u32>>,
}

impl Edges {
    fn event(&mut self, threads: &[Thread], thread: usize, instance: usize, is_end: bool) -> Event {
        if self.numbers.is_empty() {
            for own in threads {
                let mut counts = HashMap::<NameId, u32>::default();
                let number = |name| {
                    let count = counts.entry(name).or_default();
                    std::mem::replace(count, *count + 1)
                };
                self.numbers.push(own.instances.iter().map(|one| one.name).map(number).collect());
            }
        }
        let instances = &threads[thread].instances;
        let name = instances[instance].name;
        let series = place(&mut self.series, (thread, name, is_end), || ());
        if series == self.times.len() {
            let named = instances.iter().filter(|one| one.name == name);
            self.times
                .push(named.map(|one| if is_end { one.span.1 } else { one.span.0 }).collect());
        }
        Event { series: series as u32, index: self.numbers[thread][instance] }
    }

    /// An event's thread and time.
    fn place_of(&self, event: Event) -> (usize, u64) {
        let ((thread, ..), ()) =
            self.series.get_index(event.series as usize).expect("it was added");
        (*thread, self.times[event.series as usize][event.index as usize])
    }
}

/// The handoffs that a Chrome trace has as arrows, each with its thread. One has waited if its thread was in no range.
fn recorded(rank: &Rank, threads: &[Thread]) -> Vec<(usize, Handoff)> {
    let lanes = HashMap::from_iter(
        threads.iter().enumerate().filter_map(|(lane, own)| Some((own.index? as u32, lane))),
    );
    let busy = Vec::from_iter(
        threads
            .iter()
            .map(|own| Spans::from_iter(own.instances.iter().map(|one| one.span)).or(&own.brief)),
    );
    let handoff = |flow: Flow| {
        let thread = *lanes.get(&flow.to_thread)?;
        let from = *lanes.get(&flow.from_thread).filter(|_| flow.from_ns <= flow.to_ns)?;
        let is_idle =
            busy[thread].inside((flow.from_ns.saturating_sub(1), flow.to_ns)).next().is_none();
        let since_ns =
            busy[thread].last_end_before(flow.from_ns).filter(|_| is_idle && thread == 0);
        let wait = since_ns.map_or((flow.to_ns, flow.to_ns), |ns| (ns, flow.from_ns));
        Some((thread, Handoff { wait, from, from_ns: flow.from_ns }))
    };
    rank.trace.flows.iter().filter_map(handoff).collect()
}

/// Fills in the handoffs of one rank's threads.
pub fn find(names: &Threads, rank: &Rank, threads: &mut [Thread]) {
    if threads.len() < 2 {
        return;
    }
    let finder = Finder::new(names, threads);
    let mut handoffs = vec![Vec::<Handoff>::new(); threads.len()];
    let mut edges = Edges::default();
    let mut seen = Vec::new();
    // Each is a thread, its instance, and the thread whose wait that ended.
    let mut releasers = HashSet::default();
    let mut awaited_names = HashSet::default();
    let mut input_names = HashSet::default();
    let mut host_waits = Spans::default();
    for (thread, own) in threads.iter().enumerate() {
        for Candidate { span, stretch, release } in finder.waits(thread) {
            let release = match stretch.instance {
                None if thread > 0 => finder.awaited_by_helper(thread, span, &host_waits),
                _ => release,
            };
            // Two threads cannot wait for each other at once, and the host is believed first.
            if release
                .zip(stretch.instance)
                .is_some_and(|(end, instance)| releasers.contains(&(thread, instance, end.thread)))
            {
                continue;
            }
            let Some(release) = release else {
                handoffs[thread].push(Handoff { wait: span, from: 0, from_ns: span.1 });
                continue;
            };
            let wait = (span.0, release.ns.min(span.1));
            let ended = stretch.instance.map(|instance| (instance, true));
            let ended = ended.filter(|(instance, _)| own.instances[*instance].span == span);
            let begun = stretch.next.filter(|_| span.1 == stretch.span.1).map(|next| (next, false));
            for end in finder.with_peers(thread, span, release) {
                releasers.insert((end.thread, end.instance, thread));
                handoffs[thread].push(Handoff { wait, from: end.thread, from_ns: end.ns });
                if let Some((instance, is_end)) = ended.or(begun) {
                    let sink = edges.event(threads, thread, instance, is_end);
                    let source = edges.event(threads, end.thread, end.instance, true);
                    seen.push(Pairing { sink, source });
                }
            }
            if thread == 0 {
                awaited_names.insert(finder.name(&release));
                let role = own.name_of(&stretch).and_then(|name| names.role(name));
                input_names.extend((role == Some(Role::Input)).then(|| finder.name(&release)));
            }
        }
        if thread == 0 {
            host_waits = handoffs[0].iter().map(|handoff| handoff.wait).collect();
        } else if let Some(first) = own.instances.first() {
            let start_ns = first.span.0;
            let last_ns = own.instances.iter().map(|one| one.span.1).max().unwrap_or(start_ns);
            handoffs[thread].push(Handoff { wait: (0, start_ns), from: 0, from_ns: start_ns });
            handoffs[thread].push(Handoff {
                wait: (last_ns, u64::MAX),
                from: 0,
                from_ns: u64::MAX,
            });
        }
    }

    for (thread, handoff) in recorded(rank, threads) {
        handoffs[thread].push(handoff);
    }
    handoffs[0].extend(super::prefetch::handoffs(names, threads));
    let steps = rank.steps.as_ref().map_or(1, |steps| steps.count());
    let series = Series { sinks: &edges.times, sources: &edges.times, steps };
    let observed = std::collections::BTreeSet::from_iter(seen.iter().copied());
    for pairing in series.completed(seen).into_iter().filter(|one| !observed.contains(one)) {
        let (thread, ns) = edges.place_of(pairing.sink);
        let (from, from_ns) = edges.place_of(pairing.source);
        handoffs[thread].push(Handoff { wait: (ns, ns), from, from_ns });
    }
    for (index, (own, mut handoffs)) in threads.iter_mut().zip(handoffs).enumerate() {
        handoffs.sort_by_key(|handoff| handoff.wait);
        own.handoffs = handoffs;
        let own_names = HashSet::from_iter(own.instances.iter().map(|one| one.name));
        let makes_batches = own_names
            .iter()
            .any(|name| input_names.contains(name) || roles::makes_batch(&names.name(*name).name));
        own.feeds_input = index > 0 && makes_batches;
        own.is_needed = own.feeds_input || !own_names.is_disjoint(&awaited_names);
    }
}
