//! How much each part of a run grew: the rows of its critical path, or its phases.

use super::kernel_identity::Renames;
use super::per_run::{BASE, NEW, PerRun};
use super::run::Run;
use super::whole::RunTime;
use crate::graph::Kind;
use std::collections::BTreeMap;

/// The median growth of each of some parts of a run. A run that lacks a part has no time in it.
pub fn growths<'a, K: Ord, P: IntoIterator<Item = (K, f64)>>(
    sides: [&'a [Run]; 2],
    parts: impl Fn(usize, &'a Run, &'a RunTime) -> P,
) -> BTreeMap<K, f64> {
    let zeros = PerRun::of(&sides, |_| Some(0.0));
    let mut times = BTreeMap::<K, PerRun>::new();
    for side in [BASE, NEW] {
        for (index, run) in sides[side].iter().enumerate() {
            for (key, ns) in run.time.iter().flat_map(|time| parts(side, run, time)) {
                times.entry(key).or_insert_with(|| zeros.clone()).0[side][index] += ns;
            }
        }
    }
    times.into_iter().map(|(key, times)| (key, times.growth())).collect()
}

pub fn largest<K>(growths: impl IntoIterator<Item = (K, f64)>) -> Option<(K, f64)> {
    growths.into_iter().filter(|(_, ns)| *ns > 0.0).max_by(|(_, a), (_, b)| a.total_cmp(b))
}

/// The growth of each row of the path. With a number of `steps`, it is that in a run of so many.
pub fn path_growths<'a>(
    sides: [&'a [Run]; 2],
    steps: Option<f64>,
    renames: &Renames<'a>,
) -> BTreeMap<(Kind, &'a str), f64> {
    growths(sides, |side, run, time| {
        let steps_ns = steps.zip(run.spread()).map(|(count, spread)| count * spread.mean_ns);
        time.path.0.iter().map(move |row| {
            let name = if side == BASE { renames.in_new(&row.name) } else { &row.name };
            ((row.kind, name), steps_ns.map_or(row.total_ns as f64, |ns| row.share * ns))
        })
    })
}
