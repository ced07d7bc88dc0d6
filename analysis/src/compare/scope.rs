//! What a gate judges: the job as a whole, or only the ranges that the user has named.

use super::comparison::Comparison;
use super::shift::Verdict;
use super::whole_change::StepChange;
use crate::filter::Filter;
use crate::job::is_named_by;
use nvtx_settings::selector::Selector;

/// Faster ranges make up for slower ones if they give back this share of their time.
const GIVEN_BACK: f64 = 0.5;

pub struct Scope<'a> {
    selectors: &'a [Selector],
    filter: &'a Filter,
}

impl<'a> Scope<'a> {
    pub fn of(filter: &'a Filter) -> Self {
        Self { selectors: &filter.ranges, filter }
    }

    /// That of a rule, which has one selector or none.
    pub(super) fn of_rule(selector: &'a Option<Selector>, filter: &'a Filter) -> Self {
        Self {
            selectors: if selector.is_some() { selector.as_slice() } else { &filter.ranges },
            filter,
        }
    }

    pub(super) fn is_whole_job(&self) -> bool {
        self.selectors.is_empty()
            && self.filter.domains.is_empty()
            && self.filter.conditions.is_empty()
    }

    /// A step's range stands for the whole step, with the time until the next begins.
    pub(super) fn has_step(&self, step: &StepChange) -> bool {
        let names_it = |selector| is_named_by(selector, step.name, step.domain);
        let is_chosen = (self.selectors.is_empty() || self.selectors.iter().any(names_it))
            && self.filter.wants_domain(step.domain)
            && self.filter.conditions.is_empty();
        self.is_whole_job() || is_chosen && step.of_new.is_one_range()
    }

    /// Why no range can fail the gate, if that is so.
    pub fn excuse(&self, all: &Comparison) -> Option<&'static str> {
        let (shift, has_gained, gain) = match (all.same_step(), &all.run) {
            (Some(step), _) => (&step.shift, step.has_gained, "the step takes less time"),
            (None, Some(run)) => (&run.shift, run.has_gained, "the run takes less time"),
            (None, None) => return None,
        };
        if has_gained {
            return Some(gain);
        }
        if !self.is_whole_job() || shift.verdict == Verdict::Slower || shift.looks_slower {
            return None;
        }
        if !all.is_paced_by_host {
            return Some("the host's ranges do not set the pace");
        }
        let own_ns = |verdict| {
            let judged = all.ranges.iter().filter(|change| change.time.verdict == verdict);
            judged.map(|change| change.self_change_ns).sum::<f64>()
        };
        let lost_ns = own_ns(Verdict::Slower);
        (lost_ns > 0.0 && -own_ns(Verdict::Faster) >= GIVEN_BACK * lost_ns)
            .then_some("faster ranges make up for the slower")
    }
}
