//! A thread's open push/pop ranges. NVTX has a stack per domain; here they share one list.

use super::site_ref::{FAST_DOMAINS, MAX_HIDDEN, RangeOwner, Recorded, SLOW_POP};
use crate::registry::low_byte_of_id;
use nvtx_headers::DomainHandle;

#[derive(Clone, Copy)]
pub struct OpenRange {
    pub ticks: u64,
    pub payload: u64,
    pub owner: RangeOwner,
    /// As in [`Stack::next_id`].
    pub id: u64,
}

pub struct Stack {
    ranges: Vec<OpenRange>,
    /// Numbers the ranges and marks of the current chunk, as a reader will.
    pub next_id: u64,
    /// The depth of each domain. It includes hidden and abandoned ranges, which are not in
    /// `ranges`, since the program will still pop those.
    fast_depths: [i32; FAST_DOMAINS],
    other_depths: Vec<i32>,
}

impl Default for Stack {
    fn default() -> Self {
        Self {
            ranges: Vec::new(),
            next_id: 0,
            fast_depths: [0; FAST_DOMAINS],
            other_depths: Vec::new(),
        }
    }
}

impl Stack {
    pub fn ranges(&self) -> &[OpenRange] {
        &self.ranges
    }

    pub fn ranges_mut(&mut self) -> &mut [OpenRange] {
        &mut self.ranges
    }

    /// For a new chunk, in which the open ranges come first.
    pub fn renumber(&mut self) {
        self.ranges.iter_mut().zip(0..).for_each(|(range, id)| range.id = id);
        self.next_id = self.ranges.len() as u64;
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.ranges.len() != self.ranges.capacity()
    }

    /// False without memory.
    pub fn grow(&mut self, limit: usize) -> bool {
        let length = self.ranges.len();
        self.ranges.try_reserve_exact(length.max(16).min(limit - length)).is_ok()
    }

    /// Must precede the first push in a domain. False without memory.
    pub fn reserve_domain(&mut self, domain: u32) -> bool {
        let length =
            (domain as usize + 1).saturating_sub(FAST_DOMAINS).max(self.other_depths.len());
        let reserved = self.other_depths.try_reserve(length - self.other_depths.len());
        reserved.map(|()| self.other_depths.resize(length, 0)).is_ok()
    }

    /// Returns the range's depth. There must be room.
    #[inline(always)]
    pub fn push(&mut self, recorded: &Recorded) -> i32 {
        self.list(recorded);
        self.depth(recorded.site.owner.domain.into()).map_or(0, increment)
    }

    /// As [`Self::push`], for a domain that the fast path serves. `None` if there is no room.
    #[inline(always)]
    pub fn push_fast(&mut self, recorded: &Recorded, domain: DomainHandle) -> Option<i32> {
        self.list(recorded)?;
        Some(increment(&mut self.fast_depths[usize::from(low_byte_of_id(domain))]))
    }

    #[inline(always)]
    fn list(&mut self, &Recorded { site, ticks, payload }: &Recorded) -> Option<()> {
        if !self.has_room() {
            return None;
        }
        self.ranges.push(OpenRange { ticks, payload, owner: site.owner, id: self.next_id });
        self.next_id += 1;
        Some(())
    }

    /// The position of the innermost range, if it is in `domain` and the fast path may pop it.
    #[inline(always)]
    pub fn innermost_if_fast(&self, domain: DomainHandle) -> Option<usize> {
        let owner = &self.ranges.last()?.owner;
        (owner.fast_handle as DomainHandle == domain).then_some(self.ranges.len() - 1)
    }

    #[inline(always)]
    pub fn pop_fast(&mut self, position: usize, domain: DomainHandle) -> i32 {
        self.ranges.truncate(position);
        decrement(&mut self.fast_depths[usize::from(low_byte_of_id(domain))])
    }

    /// Pushes a range that is not recorded, and returns its depth.
    pub fn push_hidden(&mut self, domain: u32) -> Option<i32> {
        if let Some(position) = self.position_of_innermost(domain) {
            let owner = &mut self.ranges[position].owner;
            owner.fast_handle =
                owner.fast_handle.max(SLOW_POP) + u32::from(owner.hidden() < MAX_HIDDEN);
        }
        self.reserve_domain(domain).then(|| self.depth(domain).map(increment))?
    }

    /// The position of the range that a pop ends. `None` if it ends a hidden range, which is then
    /// counted off, or an abandoned one, or none.
    pub fn position_to_pop(&mut self, domain: u32) -> Option<usize> {
        let position = self.position_of_innermost(domain)?;
        let owner = &mut self.ranges[position].owner;
        let is_hidden = owner.hidden() > 0;
        owner.fast_handle -= u32::from(is_hidden);
        (!is_hidden).then_some(position)
    }

    fn position_of_innermost(&mut self, domain: u32) -> Option<usize> {
        self.depth(domain).filter(|depth| **depth != 0)?;
        self.ranges.iter().rposition(|range| u32::from(range.owner.domain) == domain)
    }

    /// Pops the range at `position`, or without one, a hidden or abandoned range. Returns its
    /// depth, or `None` if the domain has nothing open.
    pub fn pop_at(&mut self, position: Option<usize>, domain: u32) -> Option<i32> {
        position.map(|position| self.ranges.remove(position));
        self.depth(domain).filter(|depth| **depth != 0).map(decrement)
    }

    /// The ranges leave the list, and their pops will not be recorded.
    pub fn abandon_outermost(&mut self, count: usize) {
        self.ranges.drain(..count);
    }

    #[inline(always)]
    fn depth(&mut self, domain: u32) -> Option<&mut i32> {
        match (domain as usize).checked_sub(FAST_DOMAINS) {
            None => self.fast_depths.get_mut(domain as usize),
            Some(other) => self.other_depths.get_mut(other),
        }
    }
}

/// Returns the depth before, as NVTX's push does.
#[inline(always)]
fn increment(depth: &mut i32) -> i32 {
    std::mem::replace(depth, depth.wrapping_add(1))
}

/// Returns the depth after, as NVTX's pop does.
#[inline(always)]
fn decrement(depth: &mut i32) -> i32 {
    *depth = depth.wrapping_sub(1);
    *depth
}
