//! The bounded cache of the sites that the current chunk has defined.

use super::call_cache::CallCache;
use super::fresh_names::{FreshNames, FreshSite};
use super::site_key::{Key, PackedKey};
use super::site_ref::{FAST_DOMAINS, RangeOwner, SLOW_POP, SiteRef};
use super::stack::OpenRange;
use crate::event::Message;
use nvtx_protocol::encode::SiteCode;
use nvtx_protocol::site::Attributes;

const SMALLEST_TABLE: usize = 64;
const LARGEST_TABLE: usize = 16_384;
/// The table has at least this many slots a site, so that a site is nearly always in its first.
const SPARSENESS: usize = 4;
const MAX_TEXT_BYTES: usize = 512 << 10;
const EMPTY: u16 = u16::MAX;

struct Site {
    packed: PackedKey,
    found: SiteRef,
    text_at: u32,
}

/// Where the site that the chunk defined last is kept, as in [`RangeOwner::site`].
struct Newest(u16);

impl Default for Newest {
    /// It is not kept, so the next site must be written whole.
    fn default() -> Self {
        Self(u16::MAX)
    }
}

#[derive(Default)]
pub struct SiteCache {
    /// Indices into `sites` by hash, probed linearly. Its length is a power of two, or zero.
    table: Vec<u16>,
    sites: Vec<Site>,
    text: Vec<u8>,
    /// How many sites at the front serve only open ranges. They are not in the table.
    kept_sites: usize,
    /// The bytes of their text.
    kept_text: usize,
    hits: usize,
    newest: Newest,
    pub fresh: FreshNames,
    /// Its entries refer to `sites`, so the two are cleared together.
    pub call_cache: CallCache,
}

impl SiteCache {
    #[inline(always)]
    fn matching(&self, index: u16, key: &Key) -> Option<SiteRef> {
        let site =
            self.sites.get(usize::from(index)).filter(|site| site.packed.equals(&key.packed))?;
        let same = key.is_inline() || self.text.get(site.text_at as usize..)?.starts_with(key.text);
        same.then_some(site.found)
    }

    /// The site, or the free slot where it belongs.
    #[inline(always)]
    pub fn find(&mut self, key: &Key) -> Result<SiteRef, usize> {
        let mask = self.table.len().wrapping_sub(1);
        let mut slot = key.hash() as usize & mask;
        while let Some(&index) = self.table.get(slot).filter(|index| **index != EMPTY) {
            if let Some(found) = self.matching(index, key) {
                self.hits += 1;
                return Ok(found);
            }
            slot = (slot + 1) & mask;
        }
        Err(slot)
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        (self.sites.len() - self.kept_sites) * SPARSENESS >= self.table.len()
            || self.text.len() - self.kept_text >= MAX_TEXT_BYTES
    }

    /// The cache must not be full. `None` without memory.
    #[inline(always)]
    pub fn insert(
        &mut self,
        slot: usize,
        key: &Key,
        domain: u32,
        code: SiteCode,
    ) -> Option<SiteRef> {
        if self.sites.len() == self.sites.capacity()
            || self.text.capacity() - self.text.len() < key.text.len()
        {
            self.reserve(key.text.len())?;
        }
        let (site, is_fast) = (self.sites.len() as u16, (domain as usize) < FAST_DOMAINS);
        *self.table.get_mut(slot)? = site;
        let fast_handle = if is_fast { key.packed.domain_handle() } else { SLOW_POP };
        let found =
            SiteRef { code, owner: RangeOwner { fast_handle, domain: domain as u16, site } };
        self.sites.push(Site { packed: key.packed, found, text_at: self.text.len() as u32 });
        self.text.extend_from_slice(key.text);
        self.newest = Newest(
            is_fast.then(|| self.fresh.put_spare(key, found.owner)).flatten().unwrap_or(site),
        );
        Some(found)
    }

    /// [`FreshNames::can_hold`] must be true.
    #[inline(always)]
    pub fn insert_fresh(&mut self, depth: usize, key: &Key, owner: RangeOwner) -> RangeOwner {
        let owner = self.fresh.put(depth, key, owner).unwrap_or(owner);
        self.newest = Newest(owner.site);
        owner
    }

    /// Call it when the range at `position` has left `open`, and others were inside it.
    pub fn close_gap(&mut self, open: &mut [OpenRange], position: usize) {
        for (depth, range) in open.iter_mut().enumerate().skip(position) {
            self.fresh.move_to(depth, &mut range.owner);
        }
        if self.newest_if_fresh().is_some() {
            self.newest = Newest::default();
        }
    }

    /// Undoes [`Self::insert`].
    #[cold]
    pub fn remove_newest(&mut self, slot: usize) {
        self.sites.pop().inspect(|site| self.text.truncate(site.text_at as usize));
        (self.table[slot], self.newest) = (EMPTY, Newest::default());
    }

    #[cold]
    fn reserve(&mut self, text_bytes: usize) -> Option<()> {
        self.sites.try_reserve(1).and(self.text.try_reserve(text_bytes)).ok()
    }

    #[inline(always)]
    fn get(&self, index: u16) -> Option<(&PackedKey, RangeOwner, &[u8])> {
        let Some(site) = self.sites.get(usize::from(index)) else {
            return self.fresh.get(index).map(|site| (&site.packed, site.owner, site.text()));
        };
        let text = self.text.get(site.text_at as usize..)?.get(..site.packed.text_length())?;
        Some((&site.packed, site.found.owner, text))
    }

    /// The site that the chunk defined last, with its text.
    #[inline(always)]
    pub fn newest(&self) -> Option<(&PackedKey, &[u8])> {
        self.get(self.newest.0).map(|(packed, _, text)| (packed, text))
    }

    #[inline(always)]
    pub fn newest_if_fresh(&self) -> Option<&FreshSite> {
        self.fresh.get(self.newest.0)
    }

    pub fn describe(&self, index: u16) -> (Attributes, Message<'_>) {
        let (packed, owner, text) = self.get(index).expect("an open range's site is kept");
        (packed.attributes(owner.domain.into()), packed.message(text))
    }

    /// Empties the cache, but for the sites of the `open` ranges. Those move to the front, and the
    /// ranges get their new indices. A table that was full grows.
    pub fn reset(&mut self, open: &mut [OpenRange]) {
        for owner in open.iter_mut().map(|range| &mut range.owner) {
            if let Some(fresh) = self.fresh.get(owner.site) {
                owner.site = self.sites.len() as u16;
                let found = SiteRef { owner: *owner, ..SiteRef::default() };
                self.sites.push(Site {
                    packed: fresh.packed,
                    found,
                    text_at: self.text.len() as u32,
                });
                self.text.extend_from_slice(fresh.text());
            }
        }
        let mut wanted: Vec<u16> = open.iter().map(|range| range.owner.site).collect();
        wanted.sort_unstable();
        wanted.dedup();
        for range in open {
            range.owner.site = wanted.partition_point(|index| *index < range.owner.site) as u16;
        }
        let larger = (self.table.len() * 4).clamp(SMALLEST_TABLE, LARGEST_TABLE);
        let grows =
            self.is_full() && self.table.try_reserve_exact(larger - self.table.len()).is_ok();
        let length = if grows { larger } else { self.table.len() };
        // It filled with names that hardly repeat, so looking one up costs more than it saves.
        if self.sites.len() - self.kept_sites >= LARGEST_TABLE / SPARSENESS && self.hits < 64 {
            self.fresh.expect_many();
        }
        (self.hits, self.newest) = (0, Newest::default());
        self.call_cache.clear();
        self.table.clear();
        self.table.resize(length, EMPTY);

        let mut text_end = 0;
        for (to, from) in wanted.iter().enumerate() {
            self.sites.swap(to, usize::from(*from));
            let site = &mut self.sites[to];
            let (start, length) = (site.text_at as usize, site.packed.text_length());
            self.text.copy_within(start..start + length, text_end);
            site.text_at = text_end as u32;
            text_end += length;
        }
        self.sites.truncate(wanted.len());
        self.text.truncate(text_end);
        (self.kept_sites, self.kept_text) = (wanted.len(), text_end);
    }

    /// How many sites [`Self::reset`] kept. They are numbered from zero.
    pub fn kept(&self) -> u16 {
        self.kept_sites as u16
    }
}
