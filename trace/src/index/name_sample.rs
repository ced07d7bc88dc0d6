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
    /// It is in one large chunk and in no other, so each chunk that was left out has its like.
    is_fleeting: bool,
}

/// The names of a trace, of whose large chunks only some are decoded.
#[derive(Default)]
pub struct NameCensus {
    names: HashMap<u64, Name>,
    /// How many sites the large chunks define: those that were decoded, and the others.
    seen_sites: u64,
    unseen_sites: u64,
}

impl NameCensus {
    pub fn add(&mut self, sample: Option<&NameSample>, sites: u64, is_large: bool) {
        let Some(sample) = sample else { return self.unseen_sites += sites };
        self.seen_sites += if is_large { sites } else { 0 };
        for (&hash, &has_op_id) in sample.hashes.iter().take(MOST_KEPT - self.names.len()) {
            let name = self.names.entry(hash).and_modify(|name| name.is_fleeting = false);
            name.or_insert(Name { has_op_id, is_fleeting: is_large });
        }
    }

    /// The count of all names, and of those without an `op_id`.
    pub fn counts(&self) -> [u64; 2] {
        let unseen_share = self.unseen_sites as f64 / self.seen_sites.max(1) as f64;
        [true, false].map(|with_op_ids| {
            let names = || self.names.values().filter(|name| with_op_ids || !name.has_op_id);
            let fleeting = names().filter(|name| name.is_fleeting).count();
            ((names().count() as f64 + fleeting as f64 * unseen_share) * ONE_IN as f64) as u64
        })
    }
}
