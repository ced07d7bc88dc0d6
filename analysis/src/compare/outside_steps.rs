//! Finds the ranges that are no part of the usual step, such as those of start-up, of evaluation and
//! of a checkpoint now and then. A faster step says nothing about them.

use super::id::Id;
use crate::job::{Job, KeptName, RangeName, Spans, Steps};
use foldhash::HashMap;
use itertools::Itertools;
use std::collections::BTreeSet;

/// A range is outside if the steps hold less than this share of its time. The last step's end is an
/// estimate, and may reach into what follows.
const MOST_IN_STEPS: f64 = 0.1;

pub(super) struct OutsideSteps<'a> {
    job: &'a Job<'a>,
    /// With names as the job has them, which leaves out counters.
    ids: BTreeSet<Id<'a>>,
}

/// Whether a range lies between steps, and fewer than half of them have it.
fn is_occasional(kept: &KeptName, spans: &Spans, steps: &Steps) -> bool {
    let instances: u64 = kept.batches.iter().map(|batch| u64::from(batch.count)).sum();
    let touched = steps.of_host().iter().filter(|step| spans.touches(step.span));
    let touched: u64 = touched.map(|step| step.count).sum();
    kept.is_beside_steps() && 2 * instances.max(touched) < steps.count()
}

/// For each of the ranks' outermost ranges, whether it is outside the steps on all ranks that have it.
fn outermost<'a>(job: &'a Job) -> HashMap<&'a RangeName, bool> {
    let mut are_outside = HashMap::default();
    for rank in &job.ranks {
        let Some(steps) = &rank.steps else { continue };
        let in_steps = Spans::from_iter(steps.of_host().iter().map(|step| step.span));
        let in_steps = in_steps.without(&steps.evaluation);
        for kept in &rank.ranges.names {
            let spans = kept.spans();
            let inside_ns = spans.and(&in_steps).total_ns() as f64;
            let is_apart = inside_ns < MOST_IN_STEPS * spans.total_ns() as f64;
            *are_outside.entry(&kept.name).or_insert(true) &=
                is_apart || is_occasional(kept, &spans, steps);
        }
    }
    are_outside
}

impl<'a> OutsideSteps<'a> {
    pub fn of(job: &'a Job<'a>) -> Self {
        let outermost = outermost(job);
        let outline = &job.outline;
        let is_marked = |node| outermost.get(&outline.path(node).range_name()) == Some(&true);
        let places = outline.entries.keys().enumerate().map(|(node, path)| {
            let id = (&*path.name, &**job.trace.domain_name(path.domain), path.kind);
            (id, outline.lineage(node).any(is_marked))
        });
        let at_all_places = places.into_grouping_map().reduce(|all, _, one| all && one);
        let ids = at_all_places.into_iter().filter_map(|(id, is_outside)| is_outside.then_some(id));
        Self { job, ids: ids.collect() }
    }

    pub fn has(&self, (name, domain, kind): Id) -> bool {
        self.ids.contains(&(&self.job.outline.filter.grouped_name(name), domain, kind))
    }
}
