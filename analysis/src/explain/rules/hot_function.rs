//! The user's code that holds the most time of which no other rule knows.

use super::super::finding::{Code, Finding};
use super::super::hot_spot::{HotSpot, Work};
use super::context::{RuleContext, percent};
use crate::job::roles::{Activity, Role};

/// Any program is somewhere, so this bar is higher than those of the known causes.
const LEAST_SHARE: f64 = 0.2;
const LEAST_SHARE_WITH_IMPORTS: f64 = 0.1;

/// The share of the working time that is not spent importing. With no steps, that time is the whole run.
fn share_of_work(context: &RuleContext) -> f64 {
    let imports = Activity::Importing.by_stack(context.rank.trace.samples());
    let importing = context.rank.seen(|stretch| imports[stretch.stack as usize]);
    context.share(context.time.without(&importing).total_ns())
}

pub fn hot_function(context: &mut RuleContext) -> Option<Finding> {
    let mut free = context.offer_on_host(&context.time).claim.spans();
    // Why a rank waits for others is for their traces to tell.
    if context.rank.members.rank.is_some() {
        for role in [Role::Communication, Role::Wait] {
            free = free.without(&context.rank.ranges.spans_with_role(role));
        }
    }
    let spot = HotSpot::of(context.rank, &free)?;
    let least_share = (LEAST_SHARE * share_of_work(context)).max(LEAST_SHARE_WITH_IMPORTS);
    let cost = context.take(context.offer_on_host(&spot.spans), least_share)?;
    let workers =
        (spot.work == Work::AwaitingWorkers).then(|| context.of_workers(&spot.spans)).flatten();
    let meanwhile = workers.as_ref().map(|(place, share)| {
        format!(
            " Meanwhile its workers spend {} of their time in {}.",
            percent(*share),
            place.title()
        )
    });
    let subject = if context.devices.is_empty() {
        "The program spends"
    } else {
        "While the GPU idles, the host spends"
    };
    let message = format!(
        "{subject} {} {}.{}{}",
        context.each(cost.total_ns),
        spot.in_words(),
        context.if_rare(&cost),
        meanwhile.unwrap_or_default(),
    );
    let finding = context.finding(Code::HotFunction, &cost, message, spot.advice());
    Some(Finding { place: workers.map_or(spot.place, |(place, _)| place), ..finding })
}
