//! Turns the dependencies that were seen into those that always hold.
//!
//! A dependency shows only where it made someone wait. A replay needs the others too, since a change
//! may make them bind. A loop repeats its dependencies, so one that was seen at an offset between two
//! series of events is taken to hold for all of them, unless the times forbid that:
//!
//! ```text
//! sends      0    1    2         3    4
//!            │    ┆    ┆         │    ┆       │ seen: the receive ended just after the send
//! receives   0      1     2      3      4     ┆ inferred: the same offset, and the send was in time
//! ```

use crate::durations::median;
use foldhash::HashSet;
use itertools::Itertools;

/// Clocks and rounding may put an effect this far before its cause.
pub const EARLY_NS: u64 = 20_000;
/// A channel needs this share of what was seen of its sinks. A rank may have half a dozen neighbours.
const LEAST_VOTES: f64 = 0.12;
/// The times must allow this share of a channel's pairs.
const LEAST_POSSIBLE: f64 = 0.97;
/// The rounds of two series that belong together differ by at most so many, or by this share.
const SPARE_ROUNDS: f64 = 2.0;
const SPARE_SHARE: f64 = 0.2;
/// A channel explains a wait that ends within so many times its usual lag.
const MOST_LAGS: f64 = 4.0;

/// One of a series of like events, such as the seventh receive of a rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Event {
    pub series: u32,
    pub index: u32,
}

/// The sink cannot happen before the source.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pairing {
    pub sink: Event,
    pub source: Event,
}

/// The times of each series, in a loop of so many steps.
pub struct Series<'a> {
    pub sinks: &'a [Vec<u64>],
    pub sources: &'a [Vec<u64>],
    pub steps: u64,
}

impl Series<'_> {
    /// How many sinks and sources one round may have: one of each, those of a step, or those of one
    /// turn where several threads take turns.
    fn strides(&self, sinks: usize, sources: usize) -> impl Iterator<Item = (i64, i64)> {
        let ratio = |count: usize, of: usize| ((count + of / 2) / of.max(1)).max(1) as i64;
        let steps = self.steps as usize;
        let strides = [
            (1, 1),
            (ratio(sinks, steps), ratio(sources, steps)),
            (ratio(sinks, sources), ratio(sources, sinks)),
        ];
        strides.into_iter().unique().filter(move |(of_sinks, of_sources)| {
            let rounds = sinks as f64 / *of_sinks as f64;
            let spare = (rounds - sources as f64 / *of_sources as f64).abs();
            spare <= SPARE_ROUNDS.max(SPARE_SHARE * rounds)
        })
    }

    /// The channels from one series of sources. `of_sink` is all that was seen of the same sinks.
    fn channels(&self, seen: &[Pairing], of_sink: &[Pairing]) -> Vec<Pairing> {
        let Pairing { sink, source } = seen[0];
        let sinks = &self.sinks[sink.series as usize];
        let sources = &self.sources[source.series as usize];
        for (of_sinks, of_sources) in self.strides(sinks.len(), sources.len()) {
            let slot = |pairing: &Pairing| i64::from(pairing.sink.index) % of_sinks;
            let offset = |pairing: &Pairing| {
                let round = i64::from(pairing.sink.index) / of_sinks;
                i64::from(pairing.source.index) - round * of_sources
            };
            let votes_of_slot = of_sink.iter().counts_by(slot);
            let votes = seen.iter().counts_by(|pairing| (slot(pairing), offset(pairing)));
            let mut found = Vec::new();
            for ((slot, offset), votes) in votes {
                if votes < 2 || (votes as f64) < LEAST_VOTES * votes_of_slot[&slot] as f64 {
                    continue;
                }
                let indices = (slot..sinks.len() as i64).step_by(of_sinks as usize);
                let pairs = indices.zip((offset..).step_by(of_sources as usize));
                let pairs = pairs.filter(|(_, from)| (0..sources.len() as i64).contains(from));
                let is_possible = |(to, from): &(i64, i64)| {
                    sources[*from as usize] <= sinks[*to as usize] + EARLY_NS
                };
                let possible = pairs.clone().filter(is_possible);
                if possible.clone().count() as f64 >= LEAST_POSSIBLE * pairs.count() as f64 {
                    found.extend(possible.map(|(to, from)| Pairing {
                        sink: Event { index: to as u32, ..sink },
                        source: Event { index: from as u32, ..source },
                    }));
                }
            }
            if !found.is_empty() {
                return found;
            }
        }
        Vec::new()
    }

    fn lag_ns(&self, Pairing { sink, source }: &Pairing) -> u64 {
        let sink_ns = self.sinks[sink.series as usize][sink.index as usize];
        sink_ns.saturating_sub(self.sources[source.series as usize][source.index as usize])
    }

    /// The pairs of all channels, in order. What was seen of a sink is kept too, unless a channel explains its wait.
    pub fn completed(&self, mut seen: Vec<Pairing>) -> Vec<Pairing> {
        seen.sort_unstable_by_key(|pairing| (pairing.sink.series, pairing.source, pairing.sink));
        seen.dedup();
        let mut all = Vec::new();
        for of_sink in seen.chunk_by(|a, b| a.sink.series == b.sink.series) {
            let by_source = of_sink.chunk_by(|a, b| a.source.series == b.source.series);
            let channels = Vec::from_iter(by_source.flat_map(|own| self.channels(own, of_sink)));
            let lags_ns = channels.iter().map(|pairing| (pairing.sink, self.lag_ns(pairing)));
            let lags_ns = lags_ns.into_grouping_map().min();
            let of_waits = of_sink.iter().filter_map(|pairing| lags_ns.get(&pairing.sink));
            let usual_ns = median(of_waits.map(|ns| *ns as f64)).unwrap_or(0.0);
            let peers = HashSet::from_iter(channels.iter().map(|pairing| pairing.source.series));
            // Among many series some event is always near, so only a known peer overrules a channel.
            let is_kept = |pairing: &&Pairing| {
                lags_ns.get(&pairing.sink).is_none_or(|ns| {
                    *ns as f64 > MOST_LAGS * usual_ns + EARLY_NS as f64
                        && peers.contains(&pairing.source.series)
                })
            };
            all.extend(of_sink.iter().filter(is_kept));
            all.extend(channels);
        }
        all.sort_unstable();
        all.dedup();
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_that_no_channel_explains_keeps_what_was_seen_of_a_known_peer() {
        const STEPS: u32 = 20;
        const LATE: u32 = 7;
        let sent_ns = |step: u32| u64::from(step + 1) * 10_000_000;
        let received_ns =
            |step: u32| if step == LATE { sent_ns(step + 1) + 500 } else { sent_ns(step) + 1000 };
        let sinks = [Vec::from_iter((0..STEPS).map(received_ns))];
        let sources = [Vec::from_iter((0..STEPS).map(sent_ns)), vec![sent_ns(LATE + 1)]];
        let pairing = |index, series, from| Pairing {
            sink: Event { series: 0, index },
            source: Event { series, index: from },
        };
        let of_peer = pairing(LATE, 0, LATE + 1);
        let of_stranger = pairing(LATE, 1, 0);
        let seen = (0..STEPS).filter(|step| *step != LATE).map(|step| pairing(step, 0, step));
        let series = Series { sinks: &sinks, sources: &sources, steps: STEPS.into() };
        let all = series.completed(seen.chain([of_peer, of_stranger]).collect());
        assert!(all.contains(&of_peer) && !all.contains(&of_stranger));
    }
}
