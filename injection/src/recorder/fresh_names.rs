//! Holds the sites of a thread whose names are ever new, as PyTorch's are. Such a site never serves
//! again, so it is kept only while its range is open, in a slot for its depth.

use super::site_key::{Key, PackedKey};
use super::site_ref::RangeOwner;

const DEPTHS: usize = 32;
/// The slot after those of the depths, for a site that came by another path.
const SPARE: usize = DEPTHS;
const NAME_BYTES: usize = 256;
/// A slot's index plus this stands in [`RangeOwner::site`]. The site cache never gets so large.
const FIRST_SITE: u16 = 0xff00;
/// After so many names, the site cache gets another try.
const NAMES_IN_A_ROW: u32 = 1 << 17;

#[derive(Clone, Copy)]
pub struct FreshSite {
    pub packed: PackedKey,
    pub owner: RangeOwner,
    text: [u8; NAME_BYTES],
}

impl FreshSite {
    #[inline(always)]
    pub fn text(&self) -> &[u8] {
        &self.text[..self.packed.text_length().min(NAME_BYTES)]
    }
}

#[derive(Default)]
pub struct FreshNames {
    /// Empty until they are needed.
    slots: Vec<FreshSite>,
    /// How many more names are taken to be new.
    left: u32,
}

/// Two moves that may overlap cost less than a call to `memcpy`.
#[inline(always)]
fn copy_ends<const N: usize>(to: &mut [u8], from: &[u8]) -> Option<()> {
    let (first, last) = (from.first_chunk::<N>()?, from.last_chunk::<N>()?);
    *to.first_chunk_mut()? = *first;
    *to.last_chunk_mut()? = *last;
    Some(())
}

impl FreshNames {
    /// Does nothing without memory.
    pub fn expect_many(&mut self) {
        if self.slots.try_reserve_exact(SPARE + 1 - self.slots.len()).is_ok() {
            let (packed, owner) = Default::default();
            self.slots.resize(SPARE + 1, FreshSite { packed, owner, text: [0; NAME_BYTES] });
            self.left = NAMES_IN_A_ROW;
        }
    }

    #[inline(always)]
    pub fn are_expected(&self) -> bool {
        self.left > 0
    }

    #[inline(always)]
    pub fn can_hold(depth: usize, name: &[u8]) -> bool {
        depth < DEPTHS && name.len() <= NAME_BYTES
    }

    /// `None` if `site` is an index into the site cache.
    #[inline(always)]
    pub fn get(&self, site: u16) -> Option<&FreshSite> {
        self.slots.get(usize::from(site).wrapping_sub(FIRST_SITE.into()))
    }

    /// Only while they [`Self::are_expected`]. `owner` has the site's domain. It comes back with the site's place.
    #[inline(always)]
    pub fn put(&mut self, depth: usize, key: &Key, owner: RangeOwner) -> Option<RangeOwner> {
        let slot = self.slots.get_mut(depth)?;
        let (to, from) = (slot.text.get_mut(..key.text.len())?, key.text);
        let owner = RangeOwner { site: FIRST_SITE + depth as u16, ..owner };
        slot.packed.describe_like(&key.packed);
        (slot.owner, self.left) = (owner, self.left - 1);
        match from.len() {
            16..=32 => copy_ends::<16>(to, from)?,
            8..16 => copy_ends::<8>(to, from)?,
            33..=64 => copy_ends::<32>(to, from)?,
            _ => to.copy_from_slice(from),
        }
        Some(owner)
    }

    /// Copies a site of the cache's, so that a fresh name can follow it. Returns its place.
    #[inline(always)]
    pub fn put_spare(&mut self, key: &Key, owner: RangeOwner) -> Option<u16> {
        self.are_expected().then(|| self.put(SPARE, key, owner))?.map(|owner| owner.site)
    }

    /// Follows a range that has moved to `depth`, since one around it has ended.
    pub fn move_to(&mut self, depth: usize, owner: &mut RangeOwner) {
        if let Some(site) = self.get(owner.site).copied() {
            (self.slots[depth], owner.site) = (site, FIRST_SITE + depth as u16);
        }
    }
}
