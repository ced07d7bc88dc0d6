//! What a program has served: its requests by route, and the calls of Transformers' `generate()`.
//!
//! A percentile needs every instance, and batches have lost that. So these take a walk of their own,
//! which a trace without such ranges is spared. Summaries store the results, so a field may be added
//! and none removed.

use super::members::Members;
use super::outline::Outline;
use super::roles::{self, Served};
use crate::durations::Durations;
use nvtx_trace::Progress;
use nvtx_trace::model::{Mark, Range, Site, Trace, Visitor};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

const NS_PER_SECOND: f64 = 1e9;

/// The finished instances of one range.
#[derive(Clone, Serialize, Deserialize)]
pub struct Latency {
    pub count: u64,
    pub total_ns: u64,
    pub median_ns: f64,
    pub p99_ns: u64,
    pub max_ns: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Route {
    pub name: String,
    #[serde(flatten)]
    pub latency: Latency,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Generation {
    pub calls: u64,
    pub total_ns: u64,
    /// Each lasts from the call until its first token is chosen.
    pub prefill: Option<Latency>,
    pub decode: Option<Latency>,
    /// Both are `None` unless every call has told its count.
    pub tokens: Option<u64>,
    pub tokens_per_second: Option<f64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Service {
    /// The route with the most time comes first.
    pub requests: Vec<Route>,
    pub generation: Option<Generation>,
    /// How many processes have answered requests.
    #[serde(skip)]
    pub(super) workers: usize,
}

#[derive(Default)]
struct Tally {
    durations: BTreeMap<(Served, Arc<str>), Durations>,
    tokens: u64,
    counted_calls: u64,
    workers: BTreeSet<usize>,
}

impl Tally {
    fn merge(&mut self, other: Self) {
        for (key, durations) in other.durations {
            self.durations.entry(key).or_default().merge(durations);
        }
        self.tokens = self.tokens.saturating_add(other.tokens);
        self.counted_calls += other.counted_calls;
        self.workers.extend(other.workers);
    }

    fn finish(self) -> Service {
        let mut requests = Vec::new();
        let mut of_generation = BTreeMap::new();
        for ((served, name), mut durations) in self.durations {
            let Some(summary) = durations.summary() else { continue };
            let latency = Latency {
                count: summary.count,
                total_ns: summary.total_ns.try_into().unwrap_or(u64::MAX),
                median_ns: summary.median_ns,
                p99_ns: summary.p99_ns,
                max_ns: summary.max_ns,
            };
            match served {
                Served::Request => requests.push(Route { name: name.to_string(), latency }),
                _ => _ = of_generation.insert(served, latency),
            }
        }
        requests.sort_by_key(|route| Reverse(route.latency.total_ns));
        let generation = of_generation.remove(&Served::Generate).map(|calls| {
            let is_counted = self.counted_calls == calls.count && calls.total_ns > 0;
            let tokens = is_counted.then_some(self.tokens);
            let seconds = calls.total_ns as f64 / NS_PER_SECOND;
            Generation {
                calls: calls.count,
                total_ns: calls.total_ns,
                prefill: of_generation.remove(&Served::Prefill),
                decode: of_generation.remove(&Served::Decode),
                tokens,
                tokens_per_second: tokens.map(|tokens| tokens as f64 / seconds),
            }
        });
        Service { requests, generation, workers: self.workers.len() }
    }
}

struct Counter<'a> {
    trace: &'a Trace,
    /// By process: the index of its rank.
    ranks: &'a [Option<usize>],
    tallies: BTreeMap<usize, Tally>,
}

impl Counter<'_> {
    fn look_up(&self, site: &Site) -> Option<(usize, Served)> {
        let served = roles::served(&site.name, self.trace.domain_name(site.domain))?;
        Some((self.ranks[self.trace.track_groups[site.thread].process]?, served))
    }
}

impl Visitor for Counter<'_> {
    type Memo = Option<Option<(usize, Served)>>;

    fn reads_arguments(&self) -> bool {
        false
    }

    fn range(&mut self, site: &Site, memo: &mut Self::Memo, range: &Range) {
        let Some((rank, served)) = *memo.get_or_insert_with(|| self.look_up(site)) else { return };
        if range.is_finished() {
            let Tally { durations, workers, .. } = self.tallies.entry(rank).or_default();
            if served == Served::Request {
                workers.insert(self.trace.track_groups[site.thread].process);
            }
            durations.entry((served, site.name.clone())).or_default().add(range.duration_ns());
        }
    }

    fn mark(&mut self, site: &Site, memo: &mut Self::Memo, mark: &Mark) {
        if let Some((rank, Served::Tokens)) = *memo.get_or_insert_with(|| self.look_up(site))
            && let Some(tokens) = mark.payload
        {
            let tally = self.tallies.entry(rank).or_default();
            tally.tokens = tally.tokens.saturating_add(tokens.as_f64() as u64);
            tally.counted_calls += 1;
        }
    }
}

impl Service {
    pub(super) fn of_each_rank(
        trace: &Trace,
        outline: &Outline,
        members: &[Members],
        progress: &dyn Progress,
    ) -> Vec<Self> {
        let is_served = |node: &usize| {
            let path = outline.path(*node);
            roles::served(&path.name, trace.domain_name(path.domain)).is_some()
        };
        let mut ranks = vec![None; trace.processes.len()];
        for (rank, own) in
            members.iter().enumerate().filter(|(_, own)| own.nodes.iter().any(is_served))
        {
            own.processes.iter().for_each(|process| ranks[*process] = Some(rank));
        }
        let mut tallies = Vec::from_iter(members.iter().map(|_| Tally::default()));
        if ranks.iter().any(Option::is_some) {
            let counter = || Counter { trace, ranks: &ranks, tallies: BTreeMap::new() };
            let (counters, _) = outline.filter.walk(trace, counter, progress);
            for (rank, tally) in counters.into_iter().flat_map(|counter| counter.tallies) {
                tallies[rank].merge(tally);
            }
        }
        tallies.into_iter().map(Tally::finish).collect()
    }
}
