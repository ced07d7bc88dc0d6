//! What each thread of a rank did, and when it waited for another.
//!
//! The first thread of a rank is its host: the one that makes the steps. The others are helpers, such as a
//! loader's workers or a thread that communicates. Those that launch GPU work are part of the host.

mod gather;
mod handoffs;
mod loader;
mod prefetch;

use super::channels::EARLY_NS;
use super::outline::RangeName;
use super::roles::{Evidence, Role};
use super::spans::{Span, Spans};
use crate::keyed::Keyed;
use std::cmp::Reverse;

/// An index into [`Threads::names`].
pub type NameId = u32;

#[derive(Clone, Copy)]
pub struct Instance {
    pub span: Span,
    pub name: NameId,
}

/// A time in which one instance is the innermost, or none is open.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub span: Span,
    /// These index the thread's instances. `next` is the one that begins as the stretch ends.
    pub instance: Option<usize>,
    pub next: Option<usize>,
}

/// A thread waited until another had reached some time. The wait is empty if the other was there first.
#[derive(Clone, Copy)]
pub struct Handoff {
    pub wait: Span,
    /// An index into the threads of the same rank.
    pub from: usize,
    pub from_ns: u64,
}

#[derive(Default)]
pub struct Thread {
    /// Its index in the trace. `None` for a loader's workers that were not recorded.
    pub index: Option<usize>,
    /// In order of start, the outer first. Of a name with very many, only the long ones.
    pub instances: Vec<Instance>,
    /// The times of the instances that were left out.
    brief: Spans,
    /// In order of time.
    pub handoffs: Vec<Handoff>,
    /// The job cannot get on without its work.
    pub is_needed: bool,
    /// It makes the batches that the host's input takes.
    pub feeds_input: bool,
}

#[derive(Default)]
pub struct Threads {
    pub names: Keyed<RangeName, Option<(Role, Evidence)>>,
    /// For each of the job's ranks, its host and then its helpers.
    pub of_rank: Vec<Vec<Thread>>,
}

impl Threads {
    pub fn name(&self, name: NameId) -> &RangeName {
        self.names.get_index(name as usize).expect("an instance has a known name").0
    }

    pub fn role(&self, name: NameId) -> Option<Role> {
        self.names[name as usize].map(|(role, _)| role)
    }
}

impl Thread {
    /// From the start of the first instance to the end of the last. Of instances that overlap in
    /// part, the later counts as the inner.
    pub fn stretches(&self) -> Vec<Stretch> {
        let instances = &self.instances;
        let last_ns = instances.iter().map(|instance| instance.span.1).max().unwrap_or(0);
        let mut at_ns = instances.first().map_or(0, |first| first.span.0);
        let mut open = Vec::<usize>::new();
        let mut stretches = Vec::new();
        for next in 0..=instances.len() {
            let until_ns = instances.get(next).map_or(last_ns, |next| next.span.0);
            while at_ns < until_ns {
                while open.pop_if(|top| instances[*top].span.1 <= at_ns).is_some() {}
                let instance = open.last().copied();
                let end_ns = instance.map_or(until_ns, |top| until_ns.min(instances[top].span.1));
                let next = Some(next).filter(|next| end_ns == until_ns && *next < instances.len());
                stretches.push(Stretch { span: (at_ns, end_ns), instance, next });
                at_ns = end_ns;
            }
            open.push(next);
        }
        stretches
    }

    pub fn name_of(&self, stretch: &Stretch) -> Option<NameId> {
        Some(self.instances[stretch.instance?].name)
    }

    /// The times in which it waited for other threads.
    pub fn waits(&self) -> Spans {
        self.handoffs.iter().map(|handoff| handoff.wait).collect()
    }
}

/// A part of a wait of the host, in which one range of a helper held it up.
pub struct Awaited {
    pub span: Span,
    pub name: NameId,
    /// The range in which the host was meanwhile.
    pub inside: Option<NameId>,
}

/// What the host of these threads waited for where it has no range for the wait itself. From the end of each
/// wait back, the time goes to the range that ended last.
pub fn awaited_by_host(threads: &[Thread]) -> Vec<Awaited> {
    let [host, helpers @ ..] = threads else { return Vec::new() };
    let named = |helper: &Thread| {
        let stretches = helper.stretches().into_iter();
        Vec::from_iter(
            stretches.filter_map(|stretch| Some((stretch.span, helper.name_of(&stretch)?))),
        )
    };
    let mut ends = Vec::from_iter(helpers.iter().flat_map(named));
    ends.sort_by_key(|(span, _)| (span.1, Reverse(span.0)));
    let waits = host.waits();
    let mut awaited = Vec::new();
    for stretch in host.stretches().into_iter().filter(|_| !ends.is_empty()) {
        let instance = stretch.instance.map(|instance| host.instances[instance]);
        for (from_ns, mut to_ns) in waits
            .inside(stretch.span)
            .filter(|_| instance.is_none_or(|own| own.span != stretch.span))
        {
            let ended = &ends[..ends.partition_point(|(span, _)| span.1 <= to_ns + EARLY_NS)];
            for &(span, name) in ended.iter().rev().take_while(|(span, _)| span.1 > from_ns) {
                let piece = (span.0.max(from_ns), span.1.min(to_ns));
                if span.1 <= to_ns + EARLY_NS && piece.0 < piece.1 {
                    awaited.push(Awaited {
                        span: piece,
                        name,
                        inside: instance.map(|own| own.name),
                    });
                    to_ns = piece.0;
                }
            }
        }
    }
    awaited
}
