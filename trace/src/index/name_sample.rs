//! Estimates how many different names a trace has, from those whose hash ends in zeros.

use foldhash::HashMap;
use foldhash::quality::FixedState;
use std::hash::BuildHasher;

const ONE_IN: u64 = 256;
/// No question needs to tell larger counts apart.
const MOST_KEPT: usize = 1 << 13;

/// The names of one chunk.
#[derive(Clone, Default)]
pub struct NameSample {
    /// By hash, whether the name has the number that PyTorch's `emit_nvtx` gives each operator.
    hashes: HashMap<u64, bool>,
    /// It has a range that PyTorch puts around a step of the backward pass.
    pub runs_backward: bool,
}

impl NameSample {
    #[inline]
    pub fn add(&mut self, name: &[u8]) {
        self.runs_backward |= name.starts_with(b"autograd::engine::evaluate_function")
            || name.starts_with(b"torch::autograd::AccumulateGrad");
        let hash = FixedState::default().hash_one(name);
        if hash.is_multiple_of(ONE_IN) {
            self.hashes.insert(hash, memchr::memmem::find(name, b", op_id = ").is_some());
        }
    }
}

struct Name {
    has_op_id: bool,
    /// How many like it the chunks that were left out are taken to have. None if several chunks
    /// have this one, since those chunks are then likely to have it too.
    unseen: u64,
}

/// The names of a trace, of whose large chunks only some are decoded.
#[derive(Default)]
pub struct NameCensus {
    names: HashMap<u64, Name>,
    /// The chunks that were left out cannot have more names than this.
    unseen_sites: u64,
}

impl NameCensus {
    /// The sample stands for `weight` chunks.
    pub fn add(&mut self, sample: Option<&NameSample>, sites: u64, weight: u64) {
        let Some(sample) = sample else { return self.unseen_sites += sites };
        for (&hash, &has_op_id) in sample.hashes.iter().take(MOST_KEPT - self.names.len()) {
            let name = self.names.entry(hash).and_modify(|name| name.unseen = 0);
            name.or_insert(Name { has_op_id, unseen: weight - 1 });
        }
    }

    /// The count of all names, and of those without an `op_id`.
    pub fn counts(&self) -> [u64; 2] {
        [true, false].map(|with_op_ids| {
            let names = || self.names.values().filter(|name| with_op_ids || !name.has_op_id);
            let unseen = names().map(|name| name.unseen).sum::<u64>().saturating_mul(ONE_IN);
            names().count() as u64 * ONE_IN + unseen.min(self.unseen_sites)
        })
    }
}
