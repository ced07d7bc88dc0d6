//! What makes a range the same in two runs.

use nvtx_trace::model::EventKind;

/// A range's name, domain and kind.
pub type Id<'a> = (&'a str, &'a str, EventKind);
