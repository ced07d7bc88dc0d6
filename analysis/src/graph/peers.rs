//! Finds the peers of each exchange, from ends that coincide.
//!
//! ```text
//! a meeting   rank 0   [ waits ········ ▒▒▒ ]      All are inside at once, and leave together. The
//!             rank 1        [ waits ··· ▒▒▒ ]      transfer ▒ begins when the last has come.
//!             rank 2                  [ ▒▒▒ ]
//!
//! a link      rank 0                  [ send ]     The receive ends with the send, or just after the
//!             rank 1   [ receive ······ ▒▒▒▒ ]     send has begun.
//! ```
//!
//! A series is one rank's exchanges with one label. Series that meet in nearly all of their instances make
//! a group. The exchanges of the others are linked in pairs, and [`channels`] fills in the pairs in which nobody waited.

use super::exchanges::{Exchange, Exchanges};
use super::member::Member;
use crate::durations::median;
use crate::job::Span;
use crate::job::channels::{self, EARLY_NS, Event, Pairing};
use crate::keyed::Keyed;
use itertools::Itertools;

/// Ends coincide within this time, or within this part of the longer exchange.
const TOGETHER_NS: i64 = 100_000;
const TOGETHER_PARTS: i64 = 4;
/// Two series are compared at so many instances, and must meet in this share of them.
const PROBES: usize = 32;
const LEAST_MEETING: f64 = 0.8;
const GOLDEN_RATIO: f64 = 1.618;
/// An offset between two hosts' clocks is believed if the ends of their collectives vary by at most this part of it.
const OFFSET_PARTS: f64 = 10.0;
/// So many neighbours in time are looked at for the peer of an exchange.
const NEIGHBOURS: usize = 8;

/// A start and an end on the first member's clock.
type Times = (i64, i64);

struct Series {
    member: usize,
    label: u32,
    /// Indices of exchanges, in order.
    exchanges: Vec<u32>,
}

struct Joiner<'a> {
    all: &'a [Exchange],
    offsets_ns: Vec<i64>,
}

/// Some indices below a count. An even stride could meet the same exchange of each step.
fn probes(count: usize) -> impl Iterator<Item = usize> + Clone {
    let index = move |probe: usize| match count {
        ..=PROBES => probe,
        _ => ((probe as f64 * GOLDEN_RATIO).fract() * count as f64) as usize,
    };
    (0..count.min(PROBES)).map(index)
}

fn length_ns(times: Times) -> i64 {
    times.1 - times.0
}

fn overlap(a: Times, b: Times) -> bool {
    a.0.max(b.0) <= a.1.min(b.1) + EARLY_NS as i64
}

fn end_together(a: Times, b: Times) -> bool {
    (a.1 - b.1).abs() <= TOGETHER_NS.max(length_ns(a).max(length_ns(b)) / TOGETHER_PARTS)
}

impl Joiner<'_> {
    fn times(&self, exchange: u32) -> Times {
        let Exchange { span, member, .. } = self.all[exchange as usize];
        let offset_ns = self.offsets_ns[member as usize];
        (span.0 as i64 - offset_ns, span.1 as i64 - offset_ns)
    }

    /// Sets the offsets of the hosts whose collectives end at a steady distance from those of the first.
    fn align_hosts(&mut self, members: &[Member], collectives: &[&[Series]]) {
        let host = |series: &Series| &members[series.member].rank.members.host;
        let mut offsets = Keyed::<&String, i64>::default();
        for alike in collectives.iter().filter(|alike| alike[0].member == 0) {
            let first = &alike[0];
            let is_comparable = |other: &&Series| {
                host(other) != host(first) && other.exchanges.len() == first.exchanges.len()
            };
            for other in
                alike.iter().filter(is_comparable).filter(|other| other.exchanges.len() > 2)
            {
                let gap = |index: usize| {
                    (self.times(other.exchanges[index]).1 - self.times(first.exchanges[index]).1)
                        as f64
                };
                let gaps = probes(first.exchanges.len()).map(gap);
                let offset_ns = median(gaps.clone()).unwrap_or(0.0);
                let spread_ns = median(gaps.map(|gap| (gap - offset_ns).abs())).unwrap_or(0.0);
                if spread_ns
                    <= (offset_ns.abs() / OFFSET_PARTS).min(TOGETHER_NS as f64 * OFFSET_PARTS)
                {
                    offsets.entry(host(other)).or_insert(offset_ns as i64);
                }
            }
        }
        let offset_of =
            |member: &Member| offsets.get(&member.rank.members.host).copied().unwrap_or(0);
        self.offsets_ns = members.iter().map(offset_of).collect();
    }

    /// By how much the index of `other` is greater at the same instance. Recordings may begin apart.
    fn shift(&self, first: &Series, other: &Series) -> isize {
        let shift_at = |index: usize| {
            let times = self.times(first.exchanges[index]);
            let after = other.exchanges.partition_point(|own| self.times(*own).1 < times.1);
            let near = after.saturating_sub(1)..(after + 1).min(other.exchanges.len());
            let nearest =
                near.min_by_key(|own| (self.times(other.exchanges[*own]).1 - times.1).abs());
            nearest.unwrap_or(0) as isize - index as isize
        };
        let shifts = probes(first.exchanges.len()).map(shift_at).counts();
        shifts
            .into_iter()
            .max_by_key(|(shift, count)| (*count, -shift.abs(), *shift))
            .map_or(0, |(shift, _)| shift)
    }

    /// The shift at which two series meet by some test, if they do.
    fn meets(
        &self,
        first: &Series,
        other: &Series,
        test: impl Fn(Times, Times) -> bool,
    ) -> Option<isize> {
        let shift = self.shift(first, other);
        let pair = |index: usize| {
            let own = other.exchanges.get(index.checked_add_signed(shift)?)?;
            Some((self.times(first.exchanges[index]), self.times(*own)))
        };
        let pairs = probes(first.exchanges.len()).filter_map(pair);
        let met = pairs.clone().filter(|(a, b)| test(*a, *b)).count();
        (met > 0 && met as f64 >= LEAST_MEETING * pairs.count() as f64).then_some(shift)
    }

    /// Splits the series of one label into groups, each with its shift. Only a collective may have
    /// several: an exchange with neighbours would seem to have them too.
    fn groups<'s>(
        &self,
        alike: &'s [Series],
        is_collective: bool,
    ) -> Vec<Vec<(&'s Series, isize)>> {
        let in_step = |a, b| overlap(a, b) && end_together(a, b);
        let is_whole = |a, b| if is_collective { overlap(a, b) } else { in_step(a, b) };
        // The rank that waits least comes last, so that all others are inside with it.
        let waited_ns = |series: &&Series| {
            probes(series.exchanges.len())
                .map(|index| length_ns(self.times(series.exchanges[index])))
                .sum::<i64>()
        };
        let mut left = Vec::from_iter(alike.iter().sorted_by_cached_key(waited_ns));
        let whole = left.iter().map(|other| Some((*other, self.meets(left[0], other, is_whole)?)));
        if let Some(whole) = whole.collect() {
            return vec![whole];
        }
        let mut groups = Vec::new();
        while let Some(&first) = left.first().filter(|_| is_collective) {
            let mut group = Vec::new();
            left.retain(|other| {
                let shift = if std::ptr::eq(*other, first) {
                    Some(0)
                } else {
                    self.meets(first, other, in_step)
                };
                group.extend(shift.map(|shift| (*other, shift)));
                shift.is_none()
            });
            groups.push(group);
        }
        groups
    }

    /// The exchanges that probably ended one: those that end with it, or begin just before its end.
    fn releasers(&self, exchange: u32, near: impl Iterator<Item = u32>) -> Vec<u32> {
        let own = self.times(exchange);
        let distance_ns = |other: Times| {
            let is_inside = other.0 > own.0;
            (other.1 - own.1).abs().min(if is_inside { (own.1 - other.0).abs() } else { i64::MAX })
        };
        let is_possible = |other: &u32| {
            self.all[*other as usize].member != self.all[exchange as usize].member
                && self.times(*other).0 <= own.1 + EARLY_NS as i64
                && distance_ns(self.times(*other))
                    <= TOGETHER_NS.max(length_ns(own) / TOGETHER_PARTS)
        };
        let possible = Vec::from_iter(near.filter(is_possible));
        let nearest = possible.iter().min_by_key(|other| distance_ns(self.times(**other)));
        let least_ns = nearest.map_or(0, |nearest| distance_ns(self.times(*nearest)));
        let is_as_near =
            |other: &&u32| distance_ns(self.times(**other)) <= TOGETHER_NS.max(2 * least_ns);
        let latest = possible.iter().filter(is_as_near).max_by_key(|other| self.times(**other).0);
        nearest.into_iter().chain(latest).copied().dedup().collect()
    }

    /// Each pair is an exchange and its peer.
    fn links(&self, series: &[&Series], steps: u64) -> Vec<(u32, u32)> {
        let mut events = Vec::new();
        for (number, own) in series.iter().enumerate() {
            let event = |(index, exchange): (usize, &u32)| {
                (*exchange, Event { series: number as u32, index: index as u32 })
            };
            events.extend(own.exchanges.iter().enumerate().map(event));
        }
        events.sort_unstable();
        let event_of = |exchange: u32| events[events.partition_point(|(own, _)| *own < exchange)].1;
        let sorted_by = |time: fn(Times) -> i64| {
            Vec::from_iter(
                events.iter().map(|(own, _)| (time(self.times(*own)), *own)).sorted_unstable(),
            )
        };
        let by_start = sorted_by(|times| times.0);
        let by_end = sorted_by(|times| times.1);
        let around = |sorted: &'_ [(i64, u32)], at: (i64, u32)| {
            let middle = sorted.partition_point(|other| *other < at);
            middle.saturating_sub(NEIGHBOURS)..(middle + NEIGHBOURS).min(sorted.len())
        };
        let label_and_length =
            |exchange: u32| (self.all[exchange as usize].label, length_ns(self.times(exchange)));
        let floors_ns =
            events.iter().map(|(own, _)| label_and_length(*own)).into_grouping_map().min();
        // An exchange that did not wait ends near others only by chance.
        let has_waited = |(exchange, _): &&(u32, Event)| {
            let (label, ns) = label_and_length(*exchange);
            ns > floors_ns[&label] + EARLY_NS as i64
        };
        let mut seen = Vec::new();
        for &(exchange, sink) in events.iter().filter(has_waited) {
            let at = (self.times(exchange).1, exchange);
            let in_time =
                by_start[around(&by_start, at)].iter().chain(&by_end[around(&by_end, at)]);
            // Among many ranks a neighbour's end may be far down the list.
            let neighbours = [-1, 1].into_iter().filter_map(|side| {
                let other = series.get((sink.series as usize).checked_add_signed(side)?)?;
                other.exchanges.get(sink.index as usize).copied()
            });
            for peer in self.releasers(exchange, neighbours.chain(in_time.map(|(_, other)| *other)))
            {
                let source = event_of(peer);
                seen.push(Pairing { sink, source });
                // Where both run the same code, each needs the other.
                let is_alike = self.all[peer as usize].label == self.all[exchange as usize].label;
                if is_alike && overlap(self.times(peer), self.times(exchange)) {
                    seen.push(Pairing { sink: source, source: sink });
                }
            }
        }
        let earliest_ns = by_start.first().map_or(0, |(ns, _)| *ns);
        let times_of = |time: fn(Times) -> i64| {
            let of_series = |own: &&Series| {
                own.exchanges
                    .iter()
                    .map(|one| (time(self.times(*one)) - earliest_ns) as u64)
                    .collect()
            };
            series.iter().map(of_series).collect::<Vec<Vec<u64>>>()
        };
        let sinks = times_of(|times| times.1);
        let sources = times_of(|times| times.0);
        let exchange_of =
            |event: Event| series[event.series as usize].exchanges[event.index as usize];
        let pairings = channels::Series { sinks: &sinks, sources: &sources, steps }.completed(seen);
        pairings
            .into_iter()
            .map(|one| (exchange_of(one.sink), exchange_of(one.source)))
            .sorted_unstable()
            .collect()
    }
}

/// The instances that each group's series have in common.
fn meetings(group: &[(&Series, isize)]) -> Vec<Vec<u32>> {
    let count = group
        .iter()
        .map(|(series, shift)| series.exchanges.len() as isize - shift)
        .max()
        .unwrap_or(0);
    let meeting = |index: isize| {
        let own = |(series, shift): &(&Series, isize)| {
            series.exchanges.get(usize::try_from(index + shift).ok()?).copied()
        };
        Vec::from_iter(group.iter().filter_map(own))
    };
    (0..count).map(meeting).filter(|members| members.len() > 1).collect()
}

/// Fills in the meetings, the links and the times of release. Returns how far each member's clock is ahead.
pub fn join(exchanges: &mut Exchanges, members: &[Member]) -> Vec<i64> {
    let keys =
        exchanges.all.iter().zip(0..).map(|(one, index)| (one.label, one.member as usize, index));
    let keys = Vec::from_iter(keys.sorted_unstable());
    let series = keys.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).map(|own| Series {
        label: own[0].0,
        member: own[0].1,
        exchanges: own.iter().map(|(.., index)| *index).collect(),
    });
    let series = Vec::from_iter(series);
    let by_label = Vec::from_iter(series.chunk_by(|a, b| a.label == b.label));
    let is_collective = |alike: &[Series]| {
        exchanges.label_of(&exchanges.all[alike[0].exchanges[0] as usize]).is_collective
    };

    let mut joiner = Joiner { all: &exchanges.all, offsets_ns: vec![0; members.len()] };
    let collectives = Vec::from_iter(by_label.iter().copied().filter(|alike| is_collective(alike)));
    joiner.align_hosts(members, &collectives);
    let mut all_meetings = Vec::new();
    let mut ungrouped = Vec::new();
    for alike in by_label {
        let mut groups = joiner.groups(alike, is_collective(alike));
        groups.retain(|group| group.len() > 1);
        all_meetings.extend(groups.iter().flat_map(|group| meetings(group)));
        let grouped =
            foldhash::HashSet::from_iter(groups.iter().flatten().map(|(series, _)| series.member));
        ungrouped.extend(alike.iter().filter(|series| !grouped.contains(&series.member)));
    }
    let steps = members[0].rank.steps.as_ref().map_or(1, |steps| steps.count());
    let links = joiner.links(&ungrouped, steps);

    let starts =
        Vec::from_iter((0..exchanges.all.len() as u32).map(|exchange| joiner.times(exchange).0));
    let Joiner { offsets_ns, .. } = joiner;
    let release = |exchange: &mut Exchange, arrival_ns: i64| {
        let (start_ns, end_ns): Span = exchange.span;
        let ns = (arrival_ns + offsets_ns[exchange.member as usize]).max(0) as u64;
        exchange.release_ns = ns.clamp(start_ns, end_ns).max(exchange.release_ns);
    };
    for (meeting, members) in all_meetings.iter().enumerate() {
        let last_ns = members.iter().map(|one| starts[*one as usize]).max().unwrap_or(0);
        for one in members {
            exchanges.all[*one as usize].meeting = Some(meeting as u32);
            release(&mut exchanges.all[*one as usize], last_ns);
        }
    }
    for (own, peer) in &links {
        release(&mut exchanges.all[*own as usize], starts[*peer as usize]);
    }
    exchanges.links = links;
    offsets_ns
}
