//! What a derived track gets, and what it gives.

use nvtx_analysis::gpu::DeviceShare;
use nvtx_trace::model::{Range, Site, Trace};

pub struct Deriver {
    /// Whether the trace can have such spans. If not, its ranges pay nothing for the track.
    pub applies: fn(&Trace) -> bool,
    /// Adds the spans that one range gives.
    pub derive: fn(&RangeContext, &mut Vec<DerivedSpan>),
}

pub struct RangeContext<'a> {
    pub trace: &'a Trace,
    pub site: &'a Site,
    pub range: &'a Range,
    /// The GPU work that the range launched, by device.
    pub shares: &'a [DeviceShare],
}

pub struct DerivedSpan {
    /// Its name, colour, domain and track group.
    pub site: Site,
    pub start_ns: u64,
    pub end_ns: u64,
    /// It is drawn as unfinished or throttled if its range is.
    pub stands_for_range: bool,
}
