//! Tells ranks apart by the collectives that each has begun. All must begin each as often.

use super::super::last_seen::Footing;
use super::standing::Standing;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A rank whose count is further from the others' is in other groups than they.
const MOST_MISCOUNTED: u64 = 2;

/// A collective that one rank has begun more or less often than the others.
pub struct Miscount {
    pub range: Arc<str>,
    pub count: u64,
    pub usual: u64,
}

/// The count of each collective that at least half of the ranks share, with the position of the
/// furthest of those ranks.
pub struct UsualCounts<'a>(BTreeMap<&'a Arc<str>, (u64, (u64, u64))>);

fn count_of(one: &Standing, range: &str) -> u64 {
    one.setting().collectives.get(range).copied().unwrap_or(0)
}

impl<'a> UsualCounts<'a> {
    pub fn of(ranks: &[Standing<'a>]) -> Self {
        let names = ranks.iter().flat_map(|one| one.setting().collectives.keys()).unique();
        let usual = |range: &'a Arc<str>| {
            let groups = ranks.iter().into_group_map_by(|one| count_of(one, range));
            let (count, group) =
                groups.into_iter().max_by_key(|(count, all)| (all.len(), *count))?;
            let furthest = group.iter().map(|one| one.position()).max()?;
            (2 * group.len() >= ranks.len()).then_some((range, (count, furthest)))
        };
        let are_counted = !ranks.iter().any(|one| one.setting().habits.is_wrapped);
        Self(names.filter(|_| are_counted).filter_map(usual).collect())
    }

    /// A collective that it is short of, although it has got as far as the others.
    pub fn skipped_by(&self, one: &Standing) -> Option<Miscount> {
        self.0.iter().find_map(|(range, &(usual, furthest))| {
            let count = count_of(one, range);
            let is_short = count > 0 && count < usual && count + MOST_MISCOUNTED >= usual;
            let miscount = Miscount { range: Arc::clone(range), count, usual };
            (is_short && one.position() >= furthest).then_some(miscount)
        })
    }

    /// The collective that it is in, if it has begun more of those without being ahead in the loop.
    pub fn added_by(&self, one: &Standing) -> Option<Miscount> {
        one.seen.open.iter().rev().find_map(|(range, ..)| {
            let &(usual, furthest) = self.0.get(range)?;
            let count = count_of(one, range);
            let is_over = count > usual && count <= usual + MOST_MISCOUNTED;
            let is_ahead = one.setting().footing == Footing::Usual && one.position() > furthest;
            (is_over && !is_ahead).then(|| Miscount { range: range.clone(), count, usual })
        })
    }
}
