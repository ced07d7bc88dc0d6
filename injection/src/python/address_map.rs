//! A map from the addresses of objects to what the annotator knows of them, which takes no lock.

use crate::hash_trie::HashTrie;
use std::sync::atomic::Ordering::{Acquire, Release};

/// A value may be replaced, but is never freed, so a reference to it stays good.
pub struct AddressMap<T> {
    values: boxcar::Vec<T>,
    /// For an address, one more than its value's place in `values`.
    places: HashTrie,
}

impl<T> AddressMap<T> {
    pub const fn new() -> Self {
        Self { values: boxcar::Vec::new(), places: HashTrie::new() }
    }

    /// `None` without memory.
    pub fn insert(&self, address: usize, value: T) -> Option<()> {
        let place = self.places.value(&address.to_ne_bytes(), true)?;
        place.store(self.values.push(value) as u32 + 1, Release);
        Some(())
    }

    pub fn get(&self, address: usize) -> Option<&T> {
        let place = self.places.value(&address.to_ne_bytes(), false)?.load(Acquire);
        self.values.get((place as usize).checked_sub(1)?)
    }
}
