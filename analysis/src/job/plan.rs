//! Chooses from the outline which of a rank's ranges are worth keeping: the step, its parts, those
//! with a role, and the longest of the rest.

use super::batch::{Batcher, STEP_BUDGET, most_needed};
use super::choice::Choice;
use super::members::Members;
use super::outline::{Outline, RangeName, Sums};
use super::ranges::{KeptName, Placement};
use super::roles::{self, Role, Served};
use super::step::StepSource;
use crate::filter::Given;
use crate::keyed::Keyed;
use foldhash::{HashMap, HashSet};
use nvtx_trace::model::{EventKind, Site, Trace};
use std::cmp::Reverse;
use std::ops::RangeInclusive;

/// How many names are kept: of each placement, with a role, and in all.
const PARTS_KEPT: usize = 12;
const ROLES_KEPT: usize = 16;
const NAMES_KEPT: usize = 64;
/// A name's budget of instances is this part of the trace's events, within limits. Looking at more
/// would take longer than reading the trace.
const EVENTS_FOR_AN_INSTANCE: u64 = 512;
const NAME_BUDGET: RangeInclusive<u64> = 1 << 11..=1 << 16;
/// Steps get this many times the batches, for the sake of their medians.
const FINER_FOR_STEPS: u64 = 16;
/// Ranks are compared by their steps' numbers, which takes each step's own start.
const RANK_STEP_BUDGET: u64 = 1 << 20;
/// A range that has this share of a loop's time in few instances only holds the loop.
const WRAPPER_SHARE: f64 = 0.8;

/// Which ranges of one rank are gathered. A slot is an index of `names`, or one past them for training.
pub struct Plan {
    pub names: Vec<KeptName>,
    slots: HashMap<RangeName, usize>,
    pub batchers: Vec<Batcher>,
    /// The rank's own thread comes first.
    pub threads: Vec<usize>,
}

/// The entries that only hold the loop, or the whole program. The ranges inside them count as outermost.
fn wrappers(
    outline: &Outline,
    nodes: &[usize],
    step_nodes: &[usize],
    steps: Sums,
    run_ns: u64,
) -> HashSet<usize> {
    let around_steps = step_nodes.iter().flat_map(|node| outline.lineage(*node).skip(1));
    let parents = HashSet::from_iter(nodes.iter().filter_map(|node| outline.parent(*node)));
    let holds_all = |node: &usize| {
        let sums = outline.entries[*node];
        let holds_loop = sums.first_start_ns <= steps.first_start_ns
            && 2 * sums.count <= steps.count
            && sums.total_ns as f64 >= WRAPPER_SHARE * steps.loop_ns();
        let holds_run = sums.count <= 1
            && parents.contains(node)
            && sums.total_ns as f64 >= WRAPPER_SHARE * run_ns as f64;
        !step_nodes.contains(node) && (holds_loop || holds_run)
    };
    nodes.iter().copied().filter(holds_all).chain(around_steps).collect()
}

impl Plan {
    /// `fine_count` is how many GPU operations or samples the rank's ranges are to be matched with.
    pub fn new(
        trace: &Trace,
        outline: &Outline,
        given: &Given,
        members: &Members,
        choice: Option<&Choice>,
        thread: Option<usize>,
        fine_count: u64,
    ) -> Self {
        let step_nodes = choice.map_or(&[][..], |choice| &choice.nodes);
        let mut threads = Vec::from_iter(thread);
        let mut steps = Sums::default();
        for node in step_nodes {
            steps.add(outline.entries[*node]);
            threads
                .extend(Some(outline.path(*node).thread).filter(|other| !threads.contains(other)));
        }
        let mut wrappers =
            wrappers(outline, &members.nodes, step_nodes, steps, trace.span.1 - trace.span.0);
        // Where the step is another, as a request is, an inferred step or a prefill only hides its parts.
        wrappers.extend(members.nodes.iter().filter(|node| {
            let path = outline.path(**node);
            let domain = trace.domain_name(path.domain);
            let only_hides = roles::is_inferred_step(&path.name, domain)
                || roles::served(&path.name, domain) == Some(Served::Prefill);
            only_hides && choice.is_some_and(|choice| choice.overrules_torch)
        }));
        let placement = |node: usize| {
            let path = outline.path(node);
            let parent = outline.parent(node);
            let is_outermost = parent.is_none_or(|parent| wrappers.contains(&parent));
            let nests_with_step = path.kind == EventKind::PushPop
                && choice.is_none_or(|choice| {
                    let step = outline.path(choice.node);
                    (step.domain, step.kind) == (path.domain, path.kind)
                });
            let is_in_step = parent.is_some_and(|parent| step_nodes.contains(&parent));
            if is_in_step && choice.is_some_and(|choice| choice.source != StepSource::Loop) {
                Placement::Child
            } else if !is_outermost
                || wrappers.contains(&node)
                || roles::is_frame(&path.name, trace.domain_name(path.domain))
            {
                Placement::Deeper
            } else if nests_with_step {
                Placement::Sibling
            } else {
                Placement::Foreign
            }
        };

        let step_names =
            HashSet::from_iter(step_nodes.iter().map(|node| outline.path(*node).range_name()));
        let mut candidates = Keyed::<RangeName, (KeptName, Sums)>::default();
        let mut training = Sums::default();
        for &node in &members.nodes {
            let path = outline.path(node);
            let kept = || (KeptName::new(trace, given, path.range_name()), Sums::default());
            let (kept, sums) = candidates.entry(path.range_name()).or_insert_with(kept);
            if kept.has_role(Role::Training) {
                training.add(outline.entries[node]);
            }
            if threads.contains(&path.thread) {
                kept.placement = kept.placement.max(placement(node));
            }
            // The collector holds the GIL, on whichever thread it runs.
            if threads.contains(&path.thread) || kept.has_role(Role::Collection) {
                sums.add(outline.entries[node]);
            }
        }
        candidates.retain(|name, (_, sums)| sums.count > 0 && !step_names.contains(name));

        let budget = (trace.events() / EVENTS_FOR_AN_INSTANCE)
            .clamp(*NAME_BUDGET.start(), *NAME_BUDGET.end());
        let batcher = |sums, budget| Batcher::new(sums, budget, steps.period_ns());
        let slots = step_names.into_iter().map(|name| (name, 0)).collect();
        let mut plan = Self { names: Vec::new(), slots, batchers: Vec::new(), threads };
        if let Some(choice) = choice {
            let name =
                RangeName { name: choice.name.clone(), ..outline.path(choice.node).range_name() };
            plan.names
                .push(KeptName { placement: Placement::Step, ..KeptName::new(trace, given, name) });
            let unranked_budget = STEP_BUDGET.max(budget).min(FINER_FOR_STEPS * most_needed(steps));
            plan.batchers.push(batcher(
                steps,
                if members.rank.is_some() { RANK_STEP_BUDGET } else { unranked_budget },
            ));
        }
        for (kept, sums) in most_telling(candidates.into_values().collect()) {
            let is_matched =
                !kept.is_library && (kept.role.is_some() || kept.placement != Placement::Deeper);
            plan.batchers.push(batcher(
                sums,
                budget.min(most_needed(sums)).max(if is_matched { fine_count } else { 0 }),
            ));
            plan.slots.insert(kept.name.clone(), plan.names.len());
            plan.names.push(kept);
        }
        plan.batchers.push(batcher(training, budget));
        plan
    }

    /// The slot for a site's instances, if they are wanted.
    pub fn slot(&self, trace: &Trace, given: &Given, site: &Site) -> Option<usize> {
        let name = RangeName { name: site.name.clone(), domain: site.domain, kind: site.kind };
        let is_wanted = |slot: &usize| {
            self.threads.contains(&site.thread) || self.names[*slot].has_role(Role::Collection)
        };
        let trains = || {
            roles::role_of(given, &site.name, trace.domain_name(site.domain))
                .is_some_and(|(role, _)| role == Role::Training)
        };
        self.slots
            .get(&name)
            .copied()
            .filter(is_wanted)
            .or_else(|| trains().then_some(self.names.len()))
    }
}

/// The longest of each placement, then those with a role, then those with the most self time.
fn most_telling(mut candidates: Vec<(KeptName, Sums)>) -> Vec<(KeptName, Sums)> {
    candidates.sort_by_key(|(_, sums)| (Reverse(sums.total_ns), sums.first_start_ns));
    let mut chosen = Vec::new();
    for placement in [Placement::Child, Placement::Sibling, Placement::Foreign] {
        chosen.extend(
            candidates.extract_if(.., |(kept, _)| kept.placement == placement).take(PARTS_KEPT),
        );
    }
    let has_role = |(kept, _): &mut (KeptName, Sums)| {
        kept.role.is_some() && !kept.has_role(Role::Training)
            || kept.served == Some(Served::Prefill)
    };
    chosen.extend(candidates.extract_if(.., has_role).take(ROLES_KEPT));
    candidates.sort_by_key(|(_, sums)| Reverse(sums.self_ns));
    candidates.truncate(NAMES_KEPT.saturating_sub(chosen.len()));
    chosen.extend(candidates);
    chosen
}
