//! A GPU collects one series of passes at a time. This decides which range has the turn.

use std::collections::BTreeMap;

const FIRST_PATIENCE: u32 = 16;
const RANGES_REMEMBERED: usize = 4096;

#[derive(Debug, PartialEq)]
pub enum Turn {
    /// The range had the turn already.
    Kept,
    /// The range gets the turn, and any unfinished series of another range is abandoned.
    Gained,
    /// Another range is in the middle of its series.
    Denied,
}

pub struct PassScheduler {
    /// The range that has the turn.
    holder: Option<u64>,
    /// Of the ranges that were denied, the one that has completed the fewest series.
    next: Option<u64>,
    denied_in_a_row: u32,
    /// After this many denials in a row the holder loses its turn, since it may never run again.
    /// The number then doubles, in case that range is only rare.
    patience: u32,
    /// How many series each range has completed.
    series: BTreeMap<u64, u32>,
}

impl Default for PassScheduler {
    fn default() -> Self {
        let series = BTreeMap::new();
        Self { holder: None, next: None, denied_in_a_row: 0, patience: FIRST_PATIENCE, series }
    }
}

impl PassScheduler {
    pub fn ask(&mut self, range: u64) -> Turn {
        let denied = std::mem::take(&mut self.denied_in_a_row);
        match self.holder {
            Some(holder) if holder == range => return Turn::Kept,
            Some(_) if denied < self.patience => {
                self.denied_in_a_row = denied + 1;
                self.next = self
                    .next
                    .into_iter()
                    .chain([range])
                    .min_by_key(|next| self.series_completed(*next));
                return Turn::Denied;
            }
            Some(_) => self.patience = self.patience.saturating_mul(2),
            None => {}
        }
        (self.holder, self.next) = (Some(range), None);
        Turn::Gained
    }

    /// Passes the turn on, now that the holder's series is complete.
    pub fn finish_series(&mut self) {
        let Some(holder) = self.holder else { return };
        if self.series.len() == RANGES_REMEMBERED {
            self.series.clear();
        }
        *self.series.entry(holder).or_default() += 1;
        self.holder = self.next.take();
    }

    fn series_completed(&self, range: u64) -> u32 {
        self.series.get(&range).copied().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ranges that complete a series of three passes, in order.
    fn completed(instances: impl Iterator<Item = u64>) -> Vec<u64> {
        let (mut scheduler, mut passes, mut completed) = (PassScheduler::default(), 0, Vec::new());
        for range in instances {
            match scheduler.ask(range) {
                Turn::Denied => continue,
                Turn::Gained => passes = 1,
                Turn::Kept => passes += 1,
            }
            if passes == 3 {
                passes = 0;
                scheduler.finish_series();
                completed.push(range);
            }
        }
        completed
    }

    #[test]
    fn ranges_that_alternate_take_turns() {
        assert_eq!(completed([1, 2, 3].into_iter().cycle().take(42)), [1, 2, 3, 1, 2, 3]);
    }

    #[test]
    fn a_range_that_never_returns_loses_its_turn() {
        assert_eq!(completed([1].into_iter().chain([2; 22])), [2, 2]);
    }

    #[test]
    fn a_rare_range_gets_its_series_in_the_end() {
        let step = [1].into_iter().chain([2; 100]);
        assert!(completed(step.cycle().take(2020)).contains(&1));
    }
}
