//! Under which parents a run's ranges occur, and which of them take turns in one loop.
//!
//! Siblings take turns, and so share a *cycle*, if their instances are interleaved on some thread:
//! in `init load train load train save`, only `load` and `train` do.

use crate::job::{Outline, Sums};
use crate::keyed::{Keyed, place};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use nvtx_trace::model::{DomainId, EventKind, Trace};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::sync::Arc;

/// A run keeps only its longest places.
const MOST_PLACES: usize = 2000;
/// This many threads of one process that each pass a range once are requests, and not a pool.
const FEWEST_REQUESTS: u64 = 20;

/// The instances of one name that have parents of one name.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub name: Arc<str>,
    pub domain: Arc<str>,
    pub style: EventKind,
    /// A push/pop range of the same domain. `None` at the top.
    pub parent: Option<Arc<str>>,
    pub count: u64,
    pub total_ns: u64,
    /// How often one thread or request passes it. That is 1 for a `main`.
    pub turns: u64,
    /// Siblings that take turns have the same number.
    pub cycle: usize,
}

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
struct PlaceKey<'a> {
    parent: Option<&'a Arc<str>>,
    name: &'a Arc<str>,
    domain: DomainId,
    style: EventKind,
}

#[derive(Default)]
struct PlaceSums {
    sums: Sums,
    threads: HashSet<usize>,
}

impl PlaceSums {
    fn turns(&self, trace: &Trace) -> u64 {
        let processes =
            self.threads.iter().unique_by(|thread| trace.track_groups[**thread].process);
        let in_process = self.sums.count / processes.count() as u64;
        let threads = self.threads.len() as u64;
        let are_requests = self.sums.count == threads && in_process >= FEWEST_REQUESTS;
        if are_requests { in_process } else { self.sums.count.div_ceil(threads) }
    }
}

/// The root of the set that `index` is in, as in union-find. `joined` holds each one's parent.
fn root(joined: &mut [usize], mut index: usize) -> usize {
    while joined[index] != index {
        joined[index] = joined[joined[index]];
        index = joined[index];
    }
    index
}

/// Joins the places of those `siblings` whose times, from first start to last, overlap.
fn join_cycles(joined: &mut [usize], mut siblings: Vec<(Sums, usize)>) {
    siblings.sort_by_key(|(sums, _)| sums.first_start_ns);
    let mut first_in_cycle = 0;
    let mut cycle_end_ns = 0;
    for (sums, index) in siblings {
        if sums.first_start_ns >= cycle_end_ns {
            first_in_cycle = index;
        }
        let cycle = root(joined, first_in_cycle);
        joined[root(joined, index)] = cycle;
        cycle_end_ns = cycle_end_ns.max(sums.last_start_ns);
    }
}

/// The longest first.
pub(super) fn places(trace: &Trace, outline: &Outline) -> Vec<Place> {
    let mut places: Keyed<PlaceKey, PlaceSums> = Keyed::default();
    let mut repeated_siblings: HashMap<_, Vec<(Sums, usize)>> = HashMap::default();
    for (path, sums) in outline.entries.iter().filter(|(_, sums)| sums.count > 0) {
        let parent = path.parent.map(|parent| &outline.path(parent as usize).name);
        let key = PlaceKey { parent, name: &path.name, domain: path.domain, style: path.kind };
        let index = place(&mut places, key, PlaceSums::default);
        places[index].sums.add(*sums);
        places[index].threads.insert(path.thread);
        if sums.count > 1 {
            repeated_siblings.entry((path.thread, path.parent)).or_default().push((*sums, index));
        }
    }
    let mut joined = Vec::from_iter(0..places.len());
    for siblings in repeated_siblings.into_values() {
        join_cycles(&mut joined, siblings);
    }
    let mut order = Vec::from_iter(places.iter().enumerate());
    order.sort_by_key(|(_, (key, found))| (Reverse(found.sums.total_ns), *key));
    // Numbered anew, since the order of the outline depends on how cores shared the work.
    let mut cycles: Keyed<usize, ()> = Keyed::default();
    let kept = order.into_iter().take(MOST_PLACES).map(|(index, (key, found))| Place {
        name: key.name.clone(),
        domain: trace.domain_name(key.domain).clone(),
        style: key.style,
        parent: key.parent.cloned(),
        count: found.sums.count,
        total_ns: found.sums.total_ns,
        turns: found.turns(trace),
        cycle: place(&mut cycles, root(&mut joined, index), || ()),
    });
    kept.collect()
}
