//! Exact statistics of many durations.
//!
//! An exact median needs every duration, and a list of them all would be too large. But short
//! durations repeat, since there are few of them to choose from. So each goes to one of three stores:
//!
//! ```text
//! add --> below counted.len()? --yes--> counted[duration] += 1
//!                  | no                      ^ the list is full, and most of it is short
//!                  +--------> listed --------+
//!                                            v the list is full, long, and of long durations
//!                                       tabled, which can move to disk
//! ```

use nvtx_trace::spill::Table;

/// A shorter list is not worth turning into counts.
const FEWEST_LISTED: usize = 128;
/// Longer durations are always listed: their counts would not stay in the cache.
const MOST_COUNTED: usize = 1 << 20;
/// A list of this length that counting cannot shorten is moved to a table.
const MOST_LISTED: usize = MOST_COUNTED / 2;
/// How many bits of a duration one pass of [`Durations::search`] finds.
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
        let limit = self.counted.len() as u64;
        for duration in self.listed.extract_if(.., |duration| *duration < limit) {
            self.counted[duration as usize] += 1;
        }
    }

    pub fn merge(&mut self, mut other: Self) {
        self.listed.append(&mut other.listed);
        if let Some(more) = other.tabled {
            self.tabled.get_or_insert_default().append(*more);
        }
        if !(self.counted.is_empty() && other.counted.is_empty()) {
            self.count_below(other.counted.len());
            for (count, more) in self.counted.iter_mut().zip(other.counted) {
                *count += more;
            }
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
        match bin_of(&self.counted, &mut rank) {
            duration if duration < self.counted.len() => duration as u64,
            _ => *self.listed.select_nth_unstable(rank as usize).1,
        }
    }

    /// As [`Self::ranked`], by radix selection, which need not move the durations. Each pass counts
    /// those that begin with the bits found so far by their next digit, and so finds that digit.
    fn search(&self, mut rank: u64) -> u64 {
        let all_bits = self.weighted().fold(0, |bits, (duration, _)| bits | duration);
        let mut unknown_bits = u64::BITS - all_bits.leading_zeros();
        let mut found = 0;
        while unknown_bits > 0 {
            let shift = unknown_bits.saturating_sub(SEARCH_BITS);
            let mut counts = vec![0; 1 << (unknown_bits - shift)];
            // Over chained iterators `for_each` makes a tight loop of each, which `for` does not.
            self.weighted().for_each(|(duration, times)| {
                if let Some(count) = counts.get_mut(((duration ^ found) >> shift) as usize) {
                    *count += times;
                }
            });
            found |= (bin_of(&counts, &mut rank) as u64) << shift;
            unknown_bits = shift;
        }
        found
    }

    /// The sum of the squared distances from the mean. It is added up in integers, so that the
    /// order in which cores delivered the durations changes no digit.
    fn squared_deviations(&self, count: u64, total_ns: u128) -> f64 {
        let centre = total_ns / u128::from(count);
        // The sum may need more than 128 bits, so the halves of the squares are added apart.
        let mut high = 0;
        let mut low = 0;
        for (duration, times) in self.weighted() {
            let square = u128::from(duration).abs_diff(centre).pow(2);
            high += (square >> 64) * u128::from(times);
            low += u128::from(square as u64) * u128::from(times);
        }
        let around_centre = high as f64 * 2_f64.powi(64) + low as f64;
        // The centre is the mean rounded down, which added this much.
        let excess = ((total_ns % u128::from(count)) as f64).powi(2) / count as f64;
        (around_centre - excess).max(0.0)
    }

    /// `None` if there are no durations.
    pub fn summary(&mut self) -> Option<DurationSummary> {
        let mut count = 0;
        let mut total_ns = 0;
        let mut min_ns = u64::MAX;
        let mut max_ns = 0;
        for (duration, times) in self.weighted() {
            count += times;
            total_ns += u128::from(duration) * u128::from(times);
            min_ns = min_ns.min(duration);
            max_ns = max_ns.max(duration);
        }
        if count == 0 {
            return None;
        }
        let variance = self.squared_deviations(count, total_ns) / (count - 1).max(1) as f64;
        Some(DurationSummary {
            count,
            total_ns,
            min_ns,
            median_ns: (self.ranked((count - 1) / 2) + self.ranked(count / 2)) as f64 / 2.0,
            mean_ns: total_ns as f64 / count as f64,
            p99_ns: self.ranked((count * 99).div_ceil(100) - 1),
            max_ns,
            stddev_ns: variance.sqrt(),
        })
    }
}

/// The bin of a histogram that holds the item at `rank`, which becomes its rank within that bin.
/// If there are too few items, it is the number of bins.
fn bin_of(counts: &[u64], rank: &mut u64) -> usize {
    for (bin, count) in counts.iter().enumerate() {
        match rank.checked_sub(*count) {
            Some(left) => *rank = left,
            None => return bin,
        }
    }
    counts.len()
}

/// `None` if there are no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

/// The median of values that each occur a number of times.
pub fn median_of_counted(values: impl IntoIterator<Item = (f64, u64)>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let total: u64 = values.iter().map(|(_, count)| count).sum();
    let ranked = |rank: u64| {
        let mut seen = 0;
        values.iter().find_map(|(value, count)| {
            seen += count;
            (seen > rank).then_some(*value)
        })
    };
    Some(ranked(total / 2)?.midpoint(ranked((total - 1) / 2)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl IntoIterator<Item = u64>) -> Durations {
        let mut durations = Durations::default();
        for value in values {
            durations.add(value);
        }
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
