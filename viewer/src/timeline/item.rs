//! What a row holds, and what it draws.

use super::labels::LabelId;
use zerocopy::{FromBytes, Immutable, IntoBytes};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub start: u64,
    pub duration: u64,
    pub label: LabelId,
}

/// One span, or several that are together too narrow to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Item {
    pub start: u64,
    pub end: u64,
    pub count: u64,
    /// The sum of the durations.
    pub busy: u64,
    pub longest: u64,
    /// The label of the longest span.
    pub label: LabelId,
    /// Not zero if some of it only stands for spans that are not read yet. It does not count those.
    pub(super) coarse: u32,
}

impl From<Span> for Item {
    #[inline(always)]
    fn from(Span { start, duration, label }: Span) -> Self {
        Self {
            start,
            end: start + duration,
            count: 1,
            busy: duration,
            longest: duration,
            label,
            coarse: 0,
        }
    }
}

impl Item {
    pub fn is_coarse(&self) -> bool {
        self.coarse != 0
    }

    /// `later` starts no earlier than this.
    #[inline(always)]
    pub fn absorb(&mut self, later: &Self) {
        self.end = self.end.max(later.end);
        self.count += later.count;
        self.coarse |= later.coarse;
        self.busy = self.busy.saturating_add(later.busy);
        if later.longest > self.longest {
            (self.longest, self.label) = (later.longest, later.label);
        }
    }
}
