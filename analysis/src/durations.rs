//! Exact statistics of many durations.

use nvtx_trace::spill::Table;

/// A shorter list is not worth turning into counts.
const FEWEST_LISTED: usize = 128;
/// Longer durations are always listed: their counts would not stay in the cache.
const MOST_COUNTED: usize = 1 << 20;
/// A list of this length that counting cannot shorten is moved to a table.
const MOST_LISTED: usize = MOST_COUNTED / 2;
const SEARCH_BITS: u32 = 16;

/// A multiset of durations. Short ones are counted by value, and the others listed.
#[derive(Default)]
pub struct Durations {
    /// How often each short duration occurred. It grows as that saves memory.
    counted: Vec<u64>,
    /// All that are too long for `counted`.
    listed: Vec<u64>,
    /// Earlier lists. Some of these may be short enough for `counted` by now.
    tabled: Option<Box<Table<u64>>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DurationSummary {
    pub count: u64,
    pub total_ns: u128,
    pub min_ns: u64,
    pub median_ns: f64,
    pub mean_ns: f64,
    pub p99_ns: u64,
    pub max_ns: u64,
    /// Divides by `count - 1`, and is zero for one instance.
    pub stddev_ns: f64,
}

impl Durations {
    #[inline(always)]
    pub fn add(&mut self, duration: u64) {
        match self.counted.get_mut(duration as usize) {
            Some(count) => *count += 1,
            None => self.list(duration),
        }
    }

    #[inline(never)]
    fn list(&mut self, duration: u64) {
        self.listed.push(duration);
        let length = self.listed.len();
        if length >= FEWEST_LISTED && length == self.listed.capacity() {
            let limit = (2 * length).min(MOST_COUNTED);
            if self.listed.iter().filter(|listed| **listed < limit as u64).count() > length / 2 {
                self.count_below(limit);
            } else if length >= MOST_LISTED {
                self.tabled.get_or_insert_default().extend_from_slice(&self.listed);
                self.listed.clear();
            }
        }
    }

    fn count_below(&mut self, limit: usize) {
        self.counted.resize(limit.max(self.counted.len()), 0);
        self.listed.retain(|duration| {
            self.counted.get_mut(*duration as usize).map(|count| *count += 1).is_none()
        });
    }

    pub fn merge(&mut self, mut other: Self) {
        self.listed.append(&mut other.listed);
        other.tabled.into_iter().for_each(|more| self.tabled.get_or_insert_default().append(*more));
        if !(self.counted.is_empty() && other.counted.is_empty()) {
            self.count_below(other.counted.len());
            self.counted.iter_mut().zip(other.counted).for_each(|(count, more)| *count += more);
        }
    }

    /// Every duration with its number of occurrences: first the counted ones, then each listed one.
    pub fn weighted(&self) -> impl Iterator<Item = (u64, u64)> {
        let counted = (0..).zip(self.counted.iter().copied()).filter(|(_, count)| *count > 0);
        let tabled = self.tabled.iter().flat_map(|table| table.iter());
        counted.chain(self.listed.iter().copied().chain(tabled).map(|duration| (duration, 1)))
    }

    /// The duration at index `rank` in sorted order.
    pub fn ranked(&mut self, mut rank: u64) -> u64 {
        if self.tabled.is_some() {
            return self.search(rank);
        }
        for (duration, count) in (0..).zip(&self.counted) {
            match rank.checked_sub(*count) {
                Some(left) => rank = left,
                None => return duration,
            }
        }
        *self.listed.select_nth_unstable(rank as usize).1
    }

    /// As [`Self::ranked`], without sorting. Each pass finds more of the answer's bits, from the top.
    fn search(&self, mut rank: u64) -> u64 {
        let all_bits = self.weighted().fold(0, |bits, (duration, _)| bits | duration);
        let (mut found, mut unknown) = (0, u64::BITS - all_bits.leading_zeros());
        while unknown > 0 {
            let (shift, mut counts) =
                (unknown.saturating_sub(SEARCH_BITS), vec![0; 1 << SEARCH_BITS]);
            let digits = &mut counts[..1 << (unknown - shift)];
            self.weighted().for_each(|(duration, times)| {
                let digit = ((duration ^ found) >> shift) as usize;
                digits.get_mut(digit).into_iter().for_each(|count| *count += times);
            });
            let is_passed =
                |count: &&u64| rank.checked_sub(**count).map(|left| rank = left).is_some();
            found |= (digits.iter().take_while(is_passed).count() as u64) << shift;
            unknown = shift;
        }
        found
    }

    /// `None` if there are no durations.
    pub fn summary(&mut self) -> Option<DurationSummary> {
        let (mut count, mut total_ns, mut min_ns, mut max_ns) = (0, 0, u64::MAX, 0);
        for (duration, times) in self.weighted() {
            count += times;
            total_ns += u128::from(duration) * u128::from(times);
            (min_ns, max_ns) = (min_ns.min(duration), max_ns.max(duration));
        }
        if count == 0 {
            return None;
        }
        let mean_ns = total_ns as f64 / count as f64;
        // In integers, so that the order in which cores delivered the durations changes no digit.
        let (centre, excess) = (total_ns / u128::from(count), total_ns % u128::from(count));
        let (mut high, mut low) = (0, 0);
        for (duration, times) in self.weighted() {
            let square = u128::from(duration).abs_diff(centre).pow(2);
            high += (square >> 64) * u128::from(times);
            low += u128::from(square as u64) * u128::from(times);
        }
        let around_centre = high as f64 * 2_f64.powi(64) + low as f64;
        let squares = (around_centre - (excess as f64).powi(2) / count as f64).max(0.0);
        Some(DurationSummary {
            count,
            total_ns,
            min_ns,
            median_ns: (self.ranked((count - 1) / 2) + self.ranked(count / 2)) as f64 / 2.0,
            mean_ns,
            p99_ns: self.ranked((count * 99).div_ceil(100) - 1),
            max_ns,
            stddev_ns: (squares / (count - 1).max(1) as f64).sqrt(),
        })
    }
}

/// `None` if there are no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl IntoIterator<Item = u64>) -> Durations {
        let mut durations = Durations::default();
        values.into_iter().for_each(|value| durations.add(value));
        durations
    }

    #[test]
    fn definitions_hold_on_a_small_set() {
        let summary = of([40, 10, 25, 20]).summary().unwrap();
        assert_eq!(
            (summary.count, summary.total_ns, summary.min_ns, summary.max_ns),
            (4, 95, 10, 40)
        );
        assert_eq!((summary.median_ns, summary.mean_ns, summary.p99_ns), (22.5, 23.75, 40));
        assert_eq!(summary.stddev_ns, 12.5);
        assert_eq!(of([7]).summary().unwrap().stddev_ns, 0.0);
        assert_eq!(of(1..=200).summary().unwrap().p99_ns, 198);
        assert_eq!(of([]).summary(), None);
    }

    #[test]
    fn memory_follows_the_spread_of_durations_and_not_their_number() {
        let durations = of((0..1_000_000).map(|n| 50 + n * 7919 % 1000));
        assert!(durations.counted.len() + durations.listed.capacity() <= 4096);
    }

    #[test]
    fn millions_of_long_durations_are_ranked_exactly_without_being_listed() {
        let spread = |n: u64| n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (20 + n % 30);
        let mut sorted: Vec<u64> = (0..1_500_000).map(spread).collect();
        let mut durations = of(sorted[..700_000].iter().copied());
        durations.merge(of(sorted[700_000..].iter().copied()));
        assert!(durations.listed.len() < MOST_LISTED);
        sorted.sort_unstable();
        for rank in [0, 1, 750_000, 1_485_000, 1_499_999] {
            assert_eq!(durations.ranked(rank as u64), sorted[rank]);
        }
    }

    #[test]
    fn counting_and_merging_change_nothing() {
        let values: Vec<u64> = (0..300_001_u64).map(|n| n * 7919 % 100_003).collect();
        let mut sorted = values.clone();
        sorted.sort_unstable();
        for split in [10, 150_000, 299_990] {
            let mut merged = of(values[..split].iter().copied());
            merged.merge(of(values[split..].iter().copied()));
            let summary = merged.summary().unwrap();
            assert_eq!(
                (summary.median_ns, summary.p99_ns),
                (sorted[150_000] as f64, sorted[297_000])
            );
            assert_eq!(Some(summary), of(sorted.iter().copied()).summary());
            assert_eq!(summary.total_ns, u128::from(values.iter().sum::<u64>()));
        }
    }
}
