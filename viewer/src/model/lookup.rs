//! Finds one event's payload by decoding only the chunk that it began in.

use super::{DomainId, Mark, Range, Site, Style, Trace, Visitor};
use nvtx_protocol::site::Payload;

/// Tells an event from the others of its thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct EventKey {
    pub thread: usize,
    pub domain: DomainId,
    pub style: Style,
    pub start_ns: u64,
    pub depth: u32,
}

impl EventKey {
    pub fn new(site: &Site, start_ns: u64, depth: u32) -> Self {
        Self { thread: site.thread, domain: site.domain, style: site.style, start_ns, depth }
    }
}

/// Hands each event that has a payload to a function.
pub struct Payloads<F>(pub F);

impl<F: FnMut(EventKey, Payload) + Send> Visitor for Payloads<F> {
    type Memo = ();

    fn range(&mut self, site: &Site, (): &mut (), range: &Range) {
        range
            .payload
            .inspect(|payload| self.0(EventKey::new(site, range.start_ns, range.depth), *payload));
    }

    fn mark(&mut self, site: &Site, (): &mut (), mark: &Mark) {
        mark.payload.inspect(|payload| self.0(EventKey::new(site, mark.time_ns, 0), *payload));
    }
}

impl Trace {
    pub fn payload_of(&self, wanted: EventKey) -> Option<Payload> {
        let (mut found, mut body) = (None, Vec::new());
        let mut visitor =
            Payloads(|key, payload| found = found.or((key == wanted).then_some(payload)));
        // If its start was overwritten, the first chunk that is left lists it.
        let later = self
            .chunks
            .iter()
            .filter(|chunk| chunk.thread == wanted.thread && chunk.span.1 >= wanted.start_ns);
        for chunk in later.take(2) {
            let leftovers = self.replay(chunk, &mut body, &mut visitor);
            let starts = leftovers.starts.iter().map(|(_, start)| start);
            for part in leftovers.carried.iter().chain(&leftovers.opened).chain(starts) {
                visitor.range(&part.site, &mut (), &part.range);
            }
        }
        found
    }
}
