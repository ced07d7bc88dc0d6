//! Each time that a rank communicates, on a thread or on its GPU.

use super::member::Member;
use crate::durations::median;
use crate::job::Job;
use crate::job::roles::{self, Evidence, Role};
use crate::job::threads::Threads;
use crate::job::threads::{Instance, NameId, Thread};
use crate::job::{GpuClass, RangeName, Span, launch_ns, title};
use crate::keyed::{Keyed, place};
use std::collections::BTreeMap;
use std::ops::Range;

/// Exchanges are back to back if their usual gap is below the first of these, and this one's below the second.
const USUAL_GAP_NS: f64 = 100_000.0;
const LONGEST_GAP_NS: u64 = 5_000_000;

/// A part of the step in which ranks were seen to wait for each other.
pub struct Wait {
    pub name: RangeName,
    /// It is not that range, but the time before it in which no other begins or ends.
    pub is_before: bool,
    pub holds_work: bool,
    /// All ranks of a group meet in it.
    pub is_collective: bool,
}

/// What exchanges of one kind have in common, on all ranks.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Label {
    pub title: String,
    /// The process group, where that was recorded.
    pub group: Option<String>,
    /// All its members take part in each one.
    pub is_collective: bool,
    /// What is left of it without the waiting is work, and no transfer.
    pub is_work: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    Thread(u32),
    /// It holds the operation's site.
    Gpu(u32),
}

#[derive(Clone, Copy)]
pub struct Exchange {
    pub span: Span,
    /// When the last of its peers had come. It waited until then.
    pub release_ns: u64,
    /// When the host began it.
    pub launch_ns: u64,
    pub member: u32,
    pub lane: Lane,
    /// An index into [`Exchanges::labels`].
    pub label: u32,
    /// The meeting of several exchanges to which it belongs.
    pub meeting: Option<u32>,
}

#[derive(Default)]
pub struct Exchanges {
    /// By member, in order of launch.
    pub all: Vec<Exchange>,
    pub labels: Keyed<Label, ()>,
    /// Each pair is an exchange and one that must have begun before it can go on. They are in order.
    pub links: Vec<(u32, u32)>,
}

/// How one range's instances make exchanges.
#[derive(Clone, Copy, Default)]
struct Use {
    inside: Option<u32>,
    before: Option<u32>,
    /// A library's collective, which has the same instances on all its ranks.
    is_in_step: bool,
}

/// The time before each instance of a name in which no range begins or ends, but for the step's own, and no wait ends.
fn gaps_before(thread: &Thread, name: NameId, step: Option<NameId>) -> Vec<Span> {
    let others = thread.instances.iter().filter(|one| Some(one.name) != step);
    let mut edges = Vec::from_iter(others.flat_map(|one| [one.span.0, one.span.1]));
    edges.extend(thread.waits().iter().map(|wait| wait.1));
    edges.sort_unstable();
    let gap = |one: &Instance| {
        let own = usize::from(Some(name) != step);
        let before = edges.partition_point(|edge| *edge <= one.span.0).checked_sub(own + 1)?;
        Some((edges[before], one.span.0))
    };
    thread.instances.iter().filter(|one| one.name == name).filter_map(gap).collect()
}

/// Makes one exchange of those that are back to back, as when a rank waits for each neighbour in turn. Times cannot tell
/// their peers apart. The choice is made for each place in the step, so that every step has as many.
fn joined_back_to_back(spans: Vec<Span>, steps: u64) -> Vec<Span> {
    let in_step = (spans.len() as f64 / steps as f64).round().max(1.0) as usize;
    let gaps_ns = Vec::from_iter(spans.windows(2).map(|pair| pair[1].0.saturating_sub(pair[0].1)));
    let is_close = |place: usize| {
        let own = gaps_ns.iter().skip(place).step_by(in_step).map(|ns| *ns as f64);
        in_step > 1 && median(own).is_some_and(|ns| ns < USUAL_GAP_NS)
    };
    let mut is_close = Vec::from_iter((0..in_step).map(is_close));
    // A step that does little else still ends somewhere.
    if is_close.iter().all(|is_close| *is_close) {
        is_close.fill(false);
    }
    let mut joined = Vec::from_iter(spans.first().copied());
    for (index, span) in spans.iter().skip(1).enumerate() {
        match joined.last_mut() {
            Some(last) if is_close[index % in_step] && gaps_ns[index] < LONGEST_GAP_NS => {
                last.1 = span.1
            }
            _ => joined.push(*span),
        }
    }
    joined
}

impl Label {
    fn named(title: String) -> Self {
        Self { is_collective: roles::is_collective(&title), title, group: None, is_work: false }
    }
}

impl Exchanges {
    fn label(&mut self, label: Label) -> u32 {
        place(&mut self.labels, label, || ()) as u32
    }

    pub fn label_of(&self, exchange: &Exchange) -> &Label {
        self.labels.get_index(exchange.label as usize).expect("an exchange has a label").0
    }

    /// Without steps to compare, names have to tell where ranks wait.
    fn uses(&mut self, job: &Job, threads: &Threads, waits: Option<&[Wait]>) -> Vec<Use> {
        let mut uses = Vec::new();
        for name in threads.names.keys() {
            let domain = job.trace.domain_name(name.domain);
            let evidence = roles::waits_in(&job.given, &name.name, domain);
            let is_named =
                evidence.is_some_and(|evidence| evidence != Evidence::Hint || waits.is_none());
            let title = title(&name.name, domain);
            let inside = is_named.then(|| self.label(Label::named(title.clone())));
            let is_in_step = evidence == Some(Evidence::Recorded) && roles::is_collective(&title);
            let mut own = Use { inside, before: None, is_in_step };
            for wait in waits.into_iter().flatten().filter(|wait| wait.name == *name) {
                let title =
                    if wait.is_before { format!("the time before {title}") } else { title.clone() };
                let label = Label {
                    title,
                    group: None,
                    is_collective: wait.is_collective,
                    is_work: wait.holds_work,
                };
                *(if wait.is_before { &mut own.before } else { &mut own.inside }) =
                    Some(self.label(label));
            }
            uses.push(own);
        }
        uses
    }

    /// The spans and labels of one thread's exchanges.
    fn of_thread(
        threads: &Threads,
        member: &Member,
        thread: &Thread,
        uses: &[Use],
    ) -> Vec<(Span, u32)> {
        let mut by_name = BTreeMap::<NameId, Vec<Span>>::new();
        let mut until_ns = 0;
        // A range that communicates does so throughout. Any other waits in its last own stretch.
        let mut last_stretches = vec![None; thread.instances.len()];
        for stretch in thread.stretches() {
            stretch
                .instance
                .into_iter()
                .for_each(|instance| last_stretches[instance] = Some(stretch.span));
        }
        for (instance, last_stretch) in thread.instances.iter().zip(last_stretches) {
            if uses[instance.name as usize].inside.is_none() {
                continue;
            }
            let communicates = threads.role(instance.name) == Some(Role::Communication);
            let span = last_stretch.filter(|_| !communicates).unwrap_or(instance.span);
            if span.0 >= until_ns && (communicates || last_stretch.is_some()) {
                until_ns = if communicates { span.1 } else { until_ns };
                by_name.entry(instance.name).or_default().push(span);
            }
        }
        let mut found = Vec::new();
        for (name, spans) in by_name {
            let own = uses[name as usize];
            let spans = match &member.rank.steps {
                Some(steps) if !own.is_in_step => joined_back_to_back(spans, steps.count()),
                _ => spans,
            };
            found.extend(spans.into_iter().filter_map(|span| Some((span, own.inside?))));
        }
        let step =
            member.rank.steps.as_ref().and_then(|steps| threads.names.get_index_of(&steps.name));
        for (name, label) in
            uses.iter().enumerate().filter_map(|(name, own)| Some((name, own.before?)))
        {
            let gaps = gaps_before(thread, name as NameId, step.map(|step| step as NameId));
            found.extend(gaps.into_iter().map(|span| (span, label)));
        }
        // Such a range may only launch the work, or wait for the thread that does it.
        let waits = thread.waits();
        found.retain(|(span, _)| {
            member.rank.gpu.kernels_launched_in(*span).next().is_none() && !waits.touches(*span)
        });
        found
    }

    pub fn gather(
        job: &Job,
        threads: &Threads,
        members: &[Member],
        waits: Option<&[Wait]>,
    ) -> Self {
        let mut exchanges = Self::default();
        let uses = exchanges.uses(job, threads, waits);
        let gpus = job.trace.gpus();
        let mut by_site = vec![None; gpus.sites().len()];
        for (index, member) in members.iter().enumerate() {
            let exchange = |span: Span, launch_ns, lane, label| Exchange {
                span,
                release_ns: span.0,
                launch_ns,
                member: index as u32,
                lane,
                label,
                meeting: None,
            };
            let mut own = Vec::new();
            for (lane, thread) in member.threads.iter().enumerate() {
                let found = Self::of_thread(threads, member, thread, &uses).into_iter();
                own.extend(
                    found.map(|(span, label)| {
                        exchange(span, span.0, Lane::Thread(lane as u32), label)
                    }),
                );
            }
            let gpu = &member.rank.gpu;
            for kernel in
                gpu.operations().filter(|one| gpu.traits(one).class == GpuClass::Communication)
            {
                let site = gpus.site(&kernel);
                let label = || {
                    let group = site.gpu().and_then(|site| site.group());
                    exchanges.label(Label { group, ..Label::named(site.name.to_string()) })
                };
                let label = *by_site[kernel.site_index()].get_or_insert_with(label);
                let lane = Lane::Gpu(kernel.site_index() as u32);
                own.push(exchange(
                    (kernel.start_ns, kernel.end_ns),
                    launch_ns(&kernel),
                    lane,
                    label,
                ));
            }
            own.sort_by_key(|exchange| exchange.launch_ns);
            exchanges.all.extend(own);
        }
        exchanges
    }

    /// The indices of those that a member began in a span.
    pub fn launched_in(&self, member: usize, span: Span) -> Range<usize> {
        let first_at = |ns| {
            self.all.partition_point(|one| (one.member as usize, one.launch_ns) < (member, ns))
        };
        first_at(span.0)..first_at(span.1)
    }

    pub fn peers_of(&self, exchange: u32) -> impl Iterator<Item = u32> {
        let links = &self.links[self.links.partition_point(|(own, _)| *own < exchange)..];
        links.iter().take_while(move |(own, _)| *own == exchange).map(|(_, peer)| *peer)
    }
}
