//! Sets of times.

/// From a start until before an end, in nanoseconds.
pub type Span = (u64, u64);

/// Spans that are in order, and apart from each other.
#[derive(Clone, Default)]
pub struct Spans(Vec<Span>);

impl From<Vec<Span>> for Spans {
    fn from(mut spans: Vec<Span>) -> Self {
        spans.retain(|(from, to)| from < to);
        spans.sort_unstable();
        spans.dedup_by(|later, earlier| {
            let touches = later.0 <= earlier.1;
            if touches {
                earlier.1 = earlier.1.max(later.1);
            }
            touches
        });
        Self(spans)
    }
}

impl FromIterator<Span> for Spans {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        Vec::from_iter(spans).into()
    }
}

impl Spans {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Span> + Clone {
        self.0.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn total_ns(&self) -> u64 {
        self.iter().map(|(from, to)| to - from).sum()
    }

    /// From the first start to the last end.
    pub fn hull(&self) -> Option<Span> {
        Some((self.0.first()?.0, self.0.last()?.1))
    }

    pub fn longest(&self) -> Option<Span> {
        self.iter().max_by_key(|(from, to)| to - from)
    }

    /// The span that ends at this time, and its index.
    pub fn ending_at(&self, ns: u64) -> Option<(usize, Span)> {
        let index = self.0.binary_search_by_key(&ns, |span| span.1).ok()?;
        Some((index, self.0[index]))
    }

    pub fn last_end_before(&self, ns: u64) -> Option<u64> {
        self.0[..self.0.partition_point(|span| span.1 <= ns)].last().map(|span| span.1)
    }

    /// The parts that lie inside a span.
    pub fn inside(&self, (from, to): Span) -> impl Iterator<Item = Span> {
        let rest = &self.0[self.0.partition_point(|span| span.1 <= from)..];
        let overlapping = rest.iter().take_while(move |span| span.0 < to && from < to);
        overlapping.map(move |span| (span.0.max(from), span.1.min(to)))
    }

    pub fn ns_inside(&self, span: Span) -> u64 {
        self.inside(span).map(|(from, to)| to - from).sum()
    }

    pub fn touches(&self, span: Span) -> bool {
        self.inside(span).next().is_some()
    }

    pub fn contains(&self, ns: u64) -> bool {
        self.touches((ns, ns + 1))
    }

    pub fn and(&self, other: &Self) -> Self {
        Self(self.iter().flat_map(|span| other.inside(span)).collect())
    }

    pub fn or(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).collect()
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut left = Vec::new();
        for (mut from, to) in self.iter() {
            for (start, end) in other.inside((from, to)).chain([(to, to)]) {
                if from < start {
                    left.push((from, start));
                }
                from = end;
            }
        }
        Self(left)
    }
}
