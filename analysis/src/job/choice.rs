//! Chooses the range that marks a step. It needs only the outline, so a running job can be asked.
//!
//! Unless the user or a profiler has named the step, it starts from the repeated range that has the
//! most time, and looks at the loop that this range is a part of:
//!
//! ```text
//! epoch        ×3      it only holds another loop, so look inside
//! ├ load       ×300    ◀ the first of those that take turns: each start begins a step
//! ├ train      ×300
//! │ └ layer    ×7200
//! └ validate   ×3      it runs only now and then
//! ```

use super::outline::{Outline, Sums};
use super::roles::{self, Evidence, InJax, Role, Served};
use super::step::StepSource;
use crate::filter::Given;
use foldhash::HashSet;
use itertools::Itertools;
use nvtx_settings::fold::fold_numbers;
use nvtx_settings::selector::Selector;
use nvtx_trace::model::{EventKind, Trace};
use std::cmp::Reverse;
use std::sync::Arc;

/// With fewer instances, a range may well be an epoch around the real steps.
const FEWEST_SURE_STEPS: u64 = 10;
/// With so few, it is an epoch if it holds any loop of several ranges.
const MOST_SURE_EPOCHS: u64 = 4;
/// A loop inside a range runs this many times in each instance, or more.
const FEWEST_INNER_TURNS: u64 = 3;
/// The share of a range that an inner loop must fill to be the real one: if the range may be an
/// epoch, and if it has many instances.
const SHARE_OF_EPOCH: f64 = 0.5;
const SHARE_OF_SURE_STEP: f64 = 0.85;
/// A plain range, such as a send, may run this many times in each step. Where several other ranges
/// agree on the number of steps, it may run as often as a model has layers.
const MOST_TIMES_A_STEP: u64 = 4;
const MOST_LAYERS: u64 = 16;
/// A loop with so many turns in each instance of a range is not the layers of a model.
const MOST_LAYERS_OF_STEP: u64 = 100;
/// A range that runs so many times before another begins has a phase of its own.
const FEWEST_IN_PHASE: f64 = 5.0;
/// Ranges with less than this share of the others' time do not set the pace.
const NEGLIGIBLE: f64 = 0.1;
/// Counts within this ratio are the same.
const SAME_COUNT: f64 = 1.05;
/// Workers are as busy as the thread that they feed, so its ranges count for more.
const PARENT_PROCESS_WEIGHT: u128 = 8;
const MAIN_THREAD_WEIGHT: u128 = 2;
const MOST_PHASE_LEVELS: usize = 3;
/// Requests or calls of `generate()` are the program's work if they last this share of its other loop.
/// A server for health checks beside that loop has far less.
const LEAST_SERVED: f64 = 0.5;
const ANCESTORS_CHECKED: usize = 64;

pub struct Choice {
    pub source: StepSource,
    /// What to call the step.
    pub name: Arc<str>,
    /// The outline's entry that was chosen, and its thread.
    pub node: usize,
    pub thread: usize,
    /// Every entry of that process whose instances begin steps.
    pub nodes: Vec<usize>,
    /// Whether the steps that our annotator infers from PyTorch's calls say less than these.
    pub overrules_torch: bool,
}

struct Chooser<'a> {
    trace: &'a Trace,
    outline: &'a Outline,
    /// The entries of one rank that have finished instances.
    nodes: Vec<usize>,
    /// The entries that have others inside them.
    parents: HashSet<usize>,
    /// The entries of backward passes and optimizers.
    training: Vec<usize>,
}

impl Chooser<'_> {
    fn sums(&self, node: usize) -> Sums {
        self.outline.entries[node]
    }

    fn name_and_domain(&self, node: usize) -> (&str, &str) {
        let path = self.outline.path(node);
        (&path.name, self.trace.domain_name(path.domain))
    }

    fn role(&self, node: usize) -> Option<(Role, Evidence)> {
        let (name, domain) = self.name_and_domain(node);
        roles::role_of(&Given::default(), name, domain)
    }

    fn longest(&self, is_meant: impl Fn(usize) -> bool) -> Option<usize> {
        let meant = self.nodes.iter().copied().filter(|node| is_meant(*node));
        meant.max_by_key(|node| self.sums(*node).total_ns)
    }

    fn is_declared(&self, node: usize) -> bool {
        let (name, domain) = self.name_and_domain(node);
        let process = self.trace.process_of(self.outline.path(node).thread);
        roles::is_declared_step(name, domain)
            || roles::serving_step(name).is_some()
            || process.declared_step.as_deref() == Some(name)
    }

    fn served(&self, node: usize) -> Option<Served> {
        let (name, domain) = self.name_and_domain(node);
        roles::served(name, domain)
    }

    fn in_jax(&self, node: usize) -> Option<InJax> {
        let (name, domain) = self.name_and_domain(node);
        roles::in_jax(name, domain)
    }

    fn is_inferred_step(&self, node: usize) -> bool {
        let (name, domain) = self.name_and_domain(node);
        roles::is_inferred_step(name, domain)
    }

    /// Whether it repeats, and is the program's own: no operator, no frame and no collection.
    fn may_be_step(&self, node: usize) -> bool {
        let (name, domain) = self.name_and_domain(node);
        let mut lineage = self.outline.lineage(node).take(ANCESTORS_CHECKED);
        self.sums(node).count > 1
            && !roles::is_frame(name, domain)
            && self.served(node).is_none()
            && self.in_jax(node).is_none_or(|kind| kind == InJax::Call)
            && !lineage.any(|above| roles::is_operator(&self.outline.path(above).name))
            && self.role(node) != Some((Role::Collection, Evidence::Recorded))
    }

    fn heaviest(&self, repeated: &[usize]) -> Option<usize> {
        let process = |node: usize| self.trace.process_of(self.outline.path(node).thread);
        let pids = HashSet::from_iter(repeated.iter().map(|node| process(*node).pid));
        // A range has more time than the one around it only if the last instance of that is still open.
        let outweighs_parent = |node: usize| {
            let parent = self.outline.parent(node).filter(|parent| repeated.contains(parent));
            parent.is_some_and(|parent| self.sums(node).total_ns > self.sums(parent).total_ns)
        };
        let by_weight = repeated.iter().copied().sorted_by_key(|&node| {
            let thread = &self.trace.track_groups[self.outline.path(node).thread];
            let mut weight = u128::from(self.sums(node).total_ns);
            if process(node).parent_pid.is_none_or(|parent| !pids.contains(&parent)) {
                weight *= PARENT_PROCESS_WEIGHT;
            }
            if thread.tid == process(node).pid {
                weight *= MAIN_THREAD_WEIGHT;
            }
            // A range that its children fill has no more time than they, but fewer instances.
            (weight, Reverse(self.sums(node).count), Reverse(node))
        });
        by_weight.rev().find(|node| !outweighs_parent(*node))
    }

    /// The range to start from. Ranks spend different times in a library that communicates, so they
    /// would not agree on a step if they started from its ranges.
    fn seed(&self, repeated: &[usize]) -> Option<usize> {
        // An evaluation after the training may take longer, and is not the loop.
        let trained_ns = self.training.iter().map(|node| self.sums(*node).last_start_ns).max();
        let is_in_training =
            |node: &usize| trained_ns.is_some_and(|ns| self.sums(*node).first_start_ns <= ns);
        let in_training = Vec::from_iter(repeated.iter().copied().filter(is_in_training));
        let repeated = if in_training.is_empty() { repeated } else { &in_training };
        let heaviest = self.heaviest(repeated)?;
        let is_users = |node: &usize| {
            self.role(*node) != Some((Role::Communication, Evidence::Recorded))
                && self.sums(*node).loop_ns() >= self.sums(heaviest).loop_ns() / 2.0
        };
        self.heaviest(&Vec::from_iter(repeated.iter().copied().filter(is_users))).or(Some(heaviest))
    }

    /// Whether a backward pass or an optimizer lies inside one of these ranges.
    fn trains(&self, nodes: &[usize]) -> bool {
        let holds = |training: &usize| {
            self.outline.lineage(*training).skip(1).any(|above| nodes.contains(&above))
        };
        self.training.iter().any(holds)
    }

    fn total_ns(&self, nodes: &[usize]) -> f64 {
        nodes.iter().map(|node| self.sums(*node).total_ns as f64).sum()
    }

    /// The longest part of a loop that fills `holder` many times in each instance of `outer`, as steps
    /// fill an epoch. The holder is `outer` itself, or a phase inside it, such as `train`.
    fn loop_inside(&self, outer: usize, holder: usize, repeated: &[usize]) -> Option<usize> {
        let rounds = self.sums(outer).count;
        let children =
            repeated.iter().copied().filter(|node| self.outline.parent(*node) == Some(holder));
        let (inner, mut phases): (Vec<_>, Vec<_>) =
            children.partition(|node| self.sums(*node).count >= FEWEST_INNER_TURNS * rounds);
        let longest = inner.iter().copied().max_by_key(|node| self.sums(*node).total_ns);
        let share = self.total_ns(&inner) / self.total_ns(&[holder]);
        let is_step = |longest: &usize| {
            let turns = self.sums(*longest).count / rounds;
            let has_parts = self.parents.contains(longest);
            let fills = share >= SHARE_OF_EPOCH;
            // The more instances a range has, the more it takes to doubt that it is the step.
            let by_times = if rounds < FEWEST_SURE_STEPS {
                turns >= rounds
                    && (fills || rounds <= MOST_SURE_EPOCHS && (has_parts || inner.len() > 1))
            } else {
                fills && turns >= MOST_LAYERS_OF_STEP
                    || holder == outer && share >= SHARE_OF_SURE_STEP && has_parts
            };
            // Where the times allow both readings, a word in a name breaks the tie.
            let by_name = roles::inner_is_step(
                &self.outline.path(outer).name,
                &self.outline.path(*longest).name,
            );
            by_name.filter(|_| fills).unwrap_or(by_times)
        };
        phases.retain(|phase| self.total_ns(&[*phase]) >= NEGLIGIBLE * self.total_ns(&[holder]));
        phases.sort_by_key(|phase| self.sums(*phase).first_start_ns);
        let is_shallow = self.outline.lineage(holder).take_while(|above| *above != outer).count()
            < MOST_PHASE_LEVELS;
        let in_phases = || {
            phases
                .iter()
                .filter(|_| is_shallow)
                .find_map(|phase| self.loop_inside(outer, *phase, repeated))
        };
        longest.filter(is_step).or_else(in_phases)
    }

    /// The ranges that take turns with `seed` in its loop, and it too.
    fn siblings(&self, seed: usize, repeated: &[usize]) -> Vec<usize> {
        let path = self.outline.path(seed);
        let sums = self.sums(seed);
        let is_beside = |node: &usize| {
            let other = self.outline.path(*node);
            // A start/end range has no parent, so only the times show that it lies in another.
            let may_lie_inside = path.kind == EventKind::StartEnd
                && *node != seed
                && self.total_ns(&[seed, *node]) > sums.loop_ns();
            (other.thread, other.parent, other.domain, other.kind)
                == (path.thread, path.parent, path.domain, path.kind)
                && self.sums(*node).last_start_ns >= sums.first_start_ns
                && self.sums(*node).first_start_ns <= sums.last_start_ns
                && !may_lie_inside
        };
        repeated.iter().copied().filter(is_beside).collect()
    }

    /// Whether the ranges `often` run several times in each step, and `seldom` once. If not, it is
    /// `seldom` that runs only now and then.
    fn run_within_steps(&self, often: &[usize], seldom: &[usize]) -> bool {
        let often_sums = self.sums(often[0]);
        let seldom_count = self.sums(seldom[0]).count;
        let times = often_sums.count / seldom_count;
        let are_plain = !often.iter().any(|node| self.parents.contains(node));
        let are_few_calls = times <= MOST_TIMES_A_STEP
            && often_sums.count.is_multiple_of(seldom_count)
            && often.len() <= seldom.len()
            && self.total_ns(often) < often_sums.loop_ns() / 2.0;
        // Training and evaluation take turns by the epoch, and evaluation may have more batches.
        let first = self.sums(seldom[0]);
        let head_start_ns = often_sums.first_start_ns.saturating_sub(first.first_start_ns) as f64;
        let is_later_phase = times <= MOST_LAYERS
            && seldom_count >= FEWEST_SURE_STEPS
            && head_start_ns >= FEWEST_IN_PHASE * self.total_ns(seldom) / seldom_count as f64
            && self.total_ns(seldom) >= NEGLIGIBLE * self.total_ns(often);
        let are_negligible = self.total_ns(often) < NEGLIGIBLE * self.total_ns(seldom);
        is_later_phase
            || self.trains(seldom) && !self.trains(often) && seldom_count >= FEWEST_SURE_STEPS
            || times <= MOST_LAYERS && seldom.len() > often.len()
            || are_plain && (are_few_calls || are_negligible)
    }

    /// Of a loop's ranges, those that run once in each step. A loader may be asked once more.
    fn once_a_step(&self, mut siblings: Vec<usize>) -> Vec<usize> {
        let count = |node: &usize| self.sums(*node).count as f64;
        siblings.sort_by_key(|node| Reverse(self.sums(*node).count));
        let as_often = siblings.chunk_by(|more, fewer| {
            count(more) <= (count(fewer) + 1.0).max(SAME_COUNT * count(fewer))
        });
        let best =
            as_often.reduce(
                |often, seldom| if self.run_within_steps(often, seldom) { seldom } else { often },
            );
        best.unwrap_or_default().to_vec()
    }

    /// The range whose start begins a step, and whether others take turns with it.
    fn guess(&self, seed: usize, repeated: &[usize]) -> Option<(usize, StepSource)> {
        let mut in_turn = self.once_a_step(self.siblings(seed, repeated));
        while let Some(inner) = self.loop_in_epoch(&in_turn, repeated) {
            in_turn = self.once_a_step(self.siblings(inner, repeated));
        }
        let first = in_turn.iter().copied().min_by_key(|node| self.sums(*node).first_start_ns)?;
        Some((first, if in_turn.len() > 1 { StepSource::Loop } else { StepSource::Range }))
    }

    /// Of phases that take turns, as `train` and `validate` do, the first that holds a loop.
    fn loop_in_epoch(&self, in_turn: &[usize], repeated: &[usize]) -> Option<usize> {
        let is_major =
            |node: &&usize| self.total_ns(&[**node]) >= NEGLIGIBLE * self.total_ns(in_turn);
        let mut phases = Vec::from_iter(in_turn.iter().filter(is_major));
        phases.sort_by_key(|node| self.sums(**node).first_start_ns);
        // In a loop of many steps, one phase with layers in it does not make the steps epochs.
        let is_sure = phases.len() > 1 && self.sums(*phases[0]).count >= FEWEST_SURE_STEPS;
        let mut loops = phases.iter().map(|phase| self.loop_inside(**phase, **phase, repeated));
        if is_sure {
            loops.collect::<Option<Vec<_>>>()?.first().copied()
        } else {
            loops.find_map(|inner| inner)
        }
    }

    fn choose(&self, asked: &[Selector]) -> Option<(usize, StepSource)> {
        if !asked.is_empty() {
            let is_asked = |node: usize| {
                let (name, domain) = self.name_and_domain(node);
                asked.iter().any(|selector| is_named_by(selector, name, domain))
            };
            return Some((self.longest(is_asked)?, StepSource::Given));
        }
        let in_loop = self.choose_in_loop();
        let served = self.choose_served(in_loop.map(|(node, _)| node));
        served.map(|node| (node, StepSource::Declared)).or(in_loop)
    }

    /// A request, or else a decoding pass, unless the program trains or the loop of `rival` is its work.
    fn choose_served(&self, rival: Option<usize>) -> Option<usize> {
        let total_ns = |served: Served| {
            let nodes =
                self.nodes.iter().copied().filter(|node| self.served(*node) == Some(served));
            self.total_ns(&Vec::from_iter(nodes))
        };
        // An inferred step may stay open while a server waits.
        let rival_ns = rival.map_or(0, |node| {
            let sums = self.sums(node);
            sums.total_ns.saturating_sub(if self.is_inferred_step(node) { sums.self_ns } else { 0 })
        });
        let kinds = [(Served::Request, Served::Request), (Served::Generate, Served::Decode)];
        let mut leading = kinds
            .into_iter()
            .filter(|(whole, _)| total_ns(*whole) >= LEAST_SERVED * rival_ns as f64);
        let step =
            leading.find_map(|(_, step)| self.longest(|node| self.served(node) == Some(step)));
        step.filter(|_| self.training.is_empty())
    }

    /// A DataLoader that feeds JAX gets an inferred step for each epoch, since no module of PyTorch runs.
    fn only_feeds_jax(&self, declared: usize) -> bool {
        let runs_more_often = |node: &usize| {
            self.in_jax(*node) == Some(InJax::Call)
                && self.sums(*node).count >= FEWEST_INNER_TURNS * self.sums(declared).count
        };
        self.is_inferred_step(declared)
            && self.training.is_empty()
            && self.nodes.iter().any(runs_more_often)
    }

    fn choose_in_loop(&self) -> Option<(usize, StepSource)> {
        let mut repeated =
            Vec::from_iter(self.nodes.iter().copied().filter(|node| self.may_be_step(*node)));
        let declared = self.longest(|node| self.is_declared(node));
        if declared.is_some_and(|declared| self.only_feeds_jax(declared)) {
            repeated.retain(|node| self.in_jax(*node).is_some());
            return self.guess(self.seed(&repeated)?, &repeated);
        }
        let Some(declared) = declared else {
            return self.guess(self.seed(&repeated)?, &repeated);
        };
        // A program that never tells its profiler of a step has one that holds the whole loop.
        let is_serving = roles::serving_step(&self.outline.path(declared).name).is_some();
        match self.loop_inside(declared, declared, &repeated) {
            Some(inner) if self.sums(declared).count == 1 && !is_serving => {
                self.guess(inner, &repeated)
            }
            _ => Some((declared, StepSource::Declared)),
        }
    }
}

/// A selector names a range as it was recorded, or with `#` for its numbers.
pub fn is_named_by(selector: &Selector, name: &str, domain: &str) -> bool {
    selector.matches(name, domain)
        || selector.matches(&fold_numbers(name), domain)
        || name.contains('#') && fold_numbers(&selector.to_string()) == name
}

impl Choice {
    /// `nodes` are the outline's entries for one rank.
    pub fn among(
        trace: &Trace,
        outline: &Outline,
        nodes: &[usize],
        asked: &[Selector],
    ) -> Option<Self> {
        let finished = nodes.iter().copied().filter(|node| outline.entries[*node].count > 0);
        let parents = nodes.iter().filter_map(|node| outline.parent(*node)).collect();
        let mut chooser =
            Chooser { trace, outline, nodes: finished.collect(), parents, training: Vec::new() };
        let trains =
            |node: &usize| chooser.role(*node).is_some_and(|(role, _)| role == Role::Training);
        chooser.training = chooser.nodes.iter().copied().filter(trains).collect();
        let (node, source) = chooser.choose(asked)?;
        let chosen = outline.path(node);
        let process = trace.track_groups[chosen.thread].process;
        let served = chooser.served(node);
        let begins_steps = |other: &usize| {
            let path = outline.path(*other);
            let (name, domain) = chooser.name_and_domain(*other);
            let is_alike = match source {
                StepSource::Given => {
                    asked.iter().any(|selector| is_named_by(selector, name, domain))
                }
                StepSource::Declared if served.is_some() => chooser.served(*other) == served,
                StepSource::Declared => {
                    chooser.is_declared(*other)
                        && roles::serving_step(name) == roles::serving_step(&chosen.name)
                }
                _ => path.name == chosen.name,
            };
            is_alike
                && path.domain == chosen.domain
                && trace.track_groups[path.thread].process == process
        };
        let nodes = Vec::from_iter(nodes.iter().copied().filter(begins_steps));
        // Our annotator's evaluation steps may have the most time, and still the loop is of steps.
        let shortest =
            nodes.iter().map(|node| &outline.path(*node).name).min_by_key(|name| name.len())?;
        let name = match source {
            StepSource::Declared if served == Some(Served::Request) => roles::REQUEST_STEP.into(),
            StepSource::Declared => roles::step_name(shortest).into(),
            _ => chosen.name.clone(),
        };
        let overrules_torch = served.is_some() || chooser.in_jax(node).is_some();
        Some(Self { source, name, node, thread: chosen.thread, nodes, overrules_torch })
    }
}
