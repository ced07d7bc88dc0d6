//! One thread's open counters, read at a range's start and at its end.

use super::counters::{Counter, Source, counter};
use super::os::{Count, this_thread};
use crate::MetricsError;

/// They count the thread that opened them. One that could not be opened is `None`.
pub struct Counters(Vec<Option<(&'static Counter, Source)>>);

/// The counts at a range's start.
pub struct StartCounts {
    thread: u64,
    counts: Vec<Option<Count>>,
}

impl Counters {
    /// A name that cannot be counted goes to `report`, and its values are `None`.
    pub fn open(names: &[String], report: &mut dyn FnMut(&MetricsError)) -> Self {
        let open = |name: &String| counter(name).and_then(|found| Ok((found, found.open()?)));
        Self(names.iter().map(|name| open(name).inspect_err(&mut *report).ok()).collect())
    }

    pub fn start(&mut self) -> StartCounts {
        let mut counts = Vec::with_capacity(self.0.len());
        for place in &mut self.0 {
            let mut count = read(place);
            // The host may have closed the descriptor.
            if let (None, Some((counter, _))) = (count, &place) {
                *place = counter.open().ok().map(|source| (*counter, source));
                count = read(place);
            }
            counts.push(count);
        }
        StartCounts { thread: this_thread(), counts }
    }

    /// Each counter's growth since `start`. `None` where that cannot be trusted.
    pub fn since(
        &self,
        start: &StartCounts,
        report: &mut dyn FnMut(&MetricsError),
    ) -> Vec<Option<f64>> {
        if start.thread != this_thread() && !self.0.is_empty() {
            report(&MetricsError::OtherThread);
            return vec![None; self.0.len()];
        }
        let difference = |(place, before): (_, &Option<Count>)| {
            let (now, before) = read(place).zip(*before).filter(|(a, b)| a.source == b.source)?;
            if now.unscheduled_ns != before.unscheduled_ns {
                report(&MetricsError::Multiplexed);
                return None;
            }
            now.value.checked_sub(before.value).map(|value| value as f64)
        };
        self.0.iter().zip(&start.counts).map(difference).collect()
    }
}

fn read(place: &Option<(&Counter, Source)>) -> Option<Count> {
    match &place.as_ref()?.1 {
        Source::Perf(event) => event.read(),
        Source::Plain(read) => Some(Count { value: read(), unscheduled_ns: 0, source: 0 }),
    }
}
