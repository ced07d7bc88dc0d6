//! What a gate judges: the job as a whole, or only the ranges that the user has named.

use super::change::Change;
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

    /// Why a range cannot fail the gate, however slow, if that is so.
    pub fn excuse(&self, all: &Comparison, range: &Change) -> Option<&'static str> {
        const RUN_GAINED: &str = "the run takes less time";
        if range.is_outside_steps() {
            return all.run.as_ref().filter(|run| run.has_gained).map(|_| RUN_GAINED);
        }
        let (shift, has_gained, gain) = match (all.same_step(), &all.run) {
            (Some(step), _) => (&step.shift, step.has_gained, "the step takes less time"),
            (None, Some(run)) => (&run.shift, run.has_gained, RUN_GAINED),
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
        is_made_up_for(all).then_some("the time has only moved from other ranges")
    }
}

/// Whether the time that the slower ranges add has only moved there from others.
fn is_made_up_for(all: &Comparison) -> bool {
    // What one rank saves, it spends in a wait. The medians over all ranks need not show either.
    let gives_back = |change: &&Change| match change.time.verdict {
        Verdict::Slower => false,
        Verdict::Faster => true,
        Verdict::Same | Verdict::Undecided => {
            all.has_ranks || change.time.is_gain() && change.time.change < -all.threshold
        }
    };
    let own_ns = |change: &Change| change.self_change_ns;
    let lost_ns: f64 = all.slower_ranges().map(own_ns).sum();
    let others_ns: f64 = all.ranges.iter().filter(gives_back).map(own_ns).sum();
    lost_ns > 0.0 && -others_ns >= GIVEN_BACK * lost_ns
}
