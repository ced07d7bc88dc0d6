//! Which state and which function grew inside a slower range.

use super::per_run::{BASE, NEW};
use super::run::RunStats;
use super::shares::SampledShares;
use serde::Serialize;
use std::collections::BTreeMap;

/// With fewer samples on the new side, the largest growth may be chance.
const FEWEST_SAMPLES: u64 = 10;
/// Less of the added time than this is not worth naming.
const LEAST_PART: f64 = 0.25;

#[derive(Serialize)]
pub struct Growth<'a> {
    pub name: &'a str,
    /// What it adds to the mean instance of the range.
    pub added_ns: f64,
}

/// The time of the range's mean instance that `share` picks, averaged over the sampled runs.
fn mean_ns(runs: &[&RunStats], share: &dyn Fn(&SampledShares) -> f64) -> f64 {
    let in_run =
        |run: &&RunStats| Some(run.total_ns / run.count as f64 * share(run.shares.as_ref()?));
    runs.iter().filter_map(in_run).sum::<f64>() / runs.iter().filter_map(in_run).count() as f64
}

/// Among the states or functions that `table` picks. `None` unless both sides have samples.
pub(super) fn growth<'a>(
    sides: &[Vec<&'a RunStats>; 2],
    table: fn(&SampledShares) -> &BTreeMap<String, f64>,
) -> Option<Growth<'a>> {
    let added_ns = |share: &dyn Fn(&SampledShares) -> f64| {
        mean_ns(&sides[NEW], share) - mean_ns(&sides[BASE], share)
    };
    let new_shares = || sides[NEW].iter().filter_map(|run| run.shares.as_ref());
    let growths = new_shares().flat_map(|shares| table(shares).keys()).map(|name| Growth {
        name,
        added_ns: added_ns(&|shares| table(shares).get(name).copied().unwrap_or(0.0)),
    });
    let most = growths.max_by(|a, b| a.added_ns.total_cmp(&b.added_ns))?;
    let is_telling = new_shares().map(|shares| shares.samples).sum::<u64>() >= FEWEST_SAMPLES;
    let whole_ns = added_ns(&|_| 1.0);
    (is_telling && whole_ns > 0.0 && most.added_ns > LEAST_PART * whole_ns).then_some(most)
}
