//! The range in which the sampler sees memory rise.

use super::ranges_at::Namer;
use super::rises::{CONTRAST, Rise, sum};
use crate::job::{Span, Spans};
use foldhash::HashMap;
use itertools::Itertools;
use nvtx_trace::model::{Range, Site, Trace, Visitor};
use std::cmp::Reverse;
use std::sync::Arc;

/// A range is passed over if it is shorter than this, or than this part of the time that is looked at.
const SHORTEST_RANGE_NS: u64 = 10_000;
const MOST_RANGES: u64 = 1 << 20;
/// No machine fills fresh memory faster, so a sliver of time explains nothing.
const MOST_BYTES_A_NS: u64 = 50;
/// A range is named if it was running during this share of the growth. Two tie within the second share.
const LEAST_COVERED: f64 = 0.75;
const TIE: f64 = 0.02;

type OwnTimes = Vec<(Option<Arc<str>>, Spans)>;

/// Gathers the ranges of one thread, each with its title.
struct Gatherer<'a> {
    namer: &'a Namer<'a>,
    thread: usize,
    span: Span,
    ranges: Vec<(Span, Arc<str>)>,
}

impl Visitor for Gatherer<'_> {
    type Memo = Option<Option<Arc<str>>>;

    fn reads_arguments(&self) -> bool {
        false
    }

    fn window(&self) -> std::ops::Range<u64> {
        self.span.0..self.span.1
    }

    fn range(&mut self, site: &Site, title: &mut Self::Memo, range: &Range) {
        let shortest_ns = SHORTEST_RANGE_NS.max((self.span.1 - self.span.0) / MOST_RANGES);
        if site.thread == self.thread
            && range.duration_ns() >= shortest_ns
            && self.window().contains(&range.start_ns)
            && let Some(title) = title.get_or_insert_with(|| {
                self.namer.title(site).filter(|_| !self.namer.is_library(site))
            })
        {
            self.ranges.push(((range.start_ns, range.end_ns), title.clone()));
        }
    }
}

/// By title, the times at which a range is the thread's innermost. `None` has those outside all ranges.
pub fn own_times(trace: &Trace, namer: &Namer, thread: usize, span: Span) -> OwnTimes {
    let gatherer = || Gatherer { namer, thread, span, ranges: Vec::new() };
    let ranges = trace.walk(gatherer, &()).0.into_iter().flat_map(|one| one.ranges);
    let ranges = ranges.sorted_by_key(|((start_ns, end_ns), _)| (*start_ns, Reverse(*end_ns)));
    let mut times = HashMap::<Option<Arc<str>>, Vec<Span>>::default();
    let mut open: Vec<(u64, Arc<str>)> = Vec::new();
    let mut now_ns = span.0;
    for (start_ns, next) in
        ranges.map(|(span, title)| (span.0, Some((span.1, title)))).chain([(span.1, None)])
    {
        while now_ns < start_ns {
            while open.pop_if(|(end_ns, _)| *end_ns <= now_ns).is_some() {}
            let until_ns = open.last().map_or(start_ns, |(end_ns, _)| start_ns.min(*end_ns));
            let title = open.last().map(|(_, title)| title.clone());
            times.entry(title).or_default().push((now_ns, until_ns));
            now_ns = until_ns;
        }
        open.extend(next);
    }
    times
        .into_iter()
        .map(|(title, spans)| (title, spans.into()))
        .sorted_by_key(|(title, _): &(_, Spans)| title.clone())
        .collect()
}

/// The share of the rises that could have been taken in these times.
fn covered(spans: &Spans, rises: &[Rise]) -> f64 {
    let possible =
        |rise: &Rise| rise.bytes.min(spans.ns_inside(rise.span).saturating_mul(MOST_BYTES_A_NS));
    rises.iter().map(possible).sum::<u64>() as f64 / sum(rises) as f64
}

pub fn covers(spans: &Spans, rises: &[Rise]) -> bool {
    covered(spans, rises) >= LEAST_COVERED
}

/// The range that ran during nearly all rises, while memory hardly rose without it, and whether its
/// neighbours did too. They do if it is far shorter than a tick, and the shortest is then the best guide.
pub fn range_of(
    times: &OwnTimes,
    rises: &[Rise],
    span: Span,
    step: Option<&str>,
) -> Option<(Arc<str>, bool)> {
    let shares =
        times.iter().map(|(title, spans)| (covered(spans, rises), title, spans)).collect_vec();
    let most = shares.iter().map(|(share, ..)| *share).fold(0.0, f64::max);
    let tied = shares.iter().filter(|(share, ..)| most - share <= TIE).collect_vec();
    let (share, title, spans) = tied.iter().min_by_key(|(_, title, spans)| {
        (title.is_none(), title.as_deref() == step, spans.total_ns())
    })?;
    // Growth that another thread causes would be spread evenly.
    let elsewhere = 1.0 - spans.total_ns() as f64 / (span.1 - span.0) as f64;
    let stands_out = *share >= LEAST_COVERED && CONTRAST * (1.0 - share) <= elsewhere;
    // With steps shorter than a tick, every range runs during every rise.
    let rising: Spans = rises.iter().map(|rise| rise.span).collect();
    let has_pauses = tied.len() == 1 || 2 * rising.total_ns() < span.1 - span.0;
    (stands_out && has_pauses).then_some((Option::clone(title)?, tied.len() > 1))
}
