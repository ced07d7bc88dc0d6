//! What an event or an open range needs to know of its site, small enough to copy.

use crate::registry::low_byte_of_id;
use nvtx_headers::DomainHandle;
use nvtx_protocol::encode::SiteCode;

/// The site's number in the chunk, already encoded, and its place in the site cache.
#[derive(Clone, Copy, Default)]
pub struct SiteRef {
    pub code: SiteCode,
    pub owner: RangeOwner,
}

/// An event that was written, or dropped for lack of room.
#[derive(Clone, Copy)]
pub struct Recorded {
    pub site: SiteRef,
    pub ticks: u64,
    pub payload: u64,
}

/// The fast path serves the domains below this number. A byte indexes their depths, which needs no
/// bounds check.
pub const FAST_DOMAINS: usize = 256;

/// A range's site and domain, in one word.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub struct RangeOwner {
    /// The domain's handle if the fast path may pop the range, which it tests by comparing this
    /// with the pop's handle. Otherwise [`SLOW_POP`], plus [`WATCHED`] and a count of hidden
    /// ranges.
    pub fast_handle: u32,
    pub domain: u16,
    /// An index into the site cache.
    pub site: u16,
}

/// A value that no caller is likely to pass as a handle, even by mistake.
pub const SLOW_POP: u32 = 0x9d00_0000;
const WATCHED: u32 = 1 << 23;
/// Also the mask of the count of hidden ranges.
pub const MAX_HIDDEN: u32 = WATCHED - 1;

impl RangeOwner {
    /// For a domain that is known, and below [`FAST_DOMAINS`].
    #[inline(always)]
    pub fn of_fast_domain(handle: DomainHandle) -> Self {
        Self { fast_handle: handle as u32, domain: low_byte_of_id(handle).into(), site: 0 }
    }

    pub fn mark_watched(&mut self) {
        self.fast_handle = SLOW_POP | WATCHED;
    }

    /// How many ranges of the same domain are open directly inside this one and are not recorded,
    /// because the window was closed. Their pops must not end this range.
    pub fn hidden(&self) -> u32 {
        self.fast_handle.checked_sub(SLOW_POP).map_or(0, |flags| flags & MAX_HIDDEN)
    }

    pub fn is_watched(&self) -> bool {
        self.fast_handle >= SLOW_POP | WATCHED
    }
}
