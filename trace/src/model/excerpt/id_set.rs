//! A set of events' ids, which takes two bits for each where they are dense.

const WORD_BITS: u64 = u64::BITS as u64;
/// Fewer words than this are not worth merging before the end.
const FEWEST_TO_MERGE: usize = 1 << 16;

/// The ids from `index` times [`WORD_BITS`] on.
#[derive(Clone, Copy, Hash)]
struct Word {
    index: u64,
    bits: u64,
}

/// Ask it only after [`Self::settle`].
#[derive(Default, Hash)]
pub struct IdSet {
    words: Vec<Word>,
    /// How many words it had when it last settled.
    settled: usize,
}

impl IdSet {
    pub fn insert(&mut self, id: u64) {
        let word = Word { index: id / WORD_BITS, bits: 1 << (id % WORD_BITS) };
        match self.words.last_mut() {
            Some(last) if last.index == word.index => last.bits |= word.bits,
            _ => self.words.push(word),
        }
        if self.words.len() > 2 * self.settled + FEWEST_TO_MERGE {
            self.settle();
        }
    }

    pub fn append(&mut self, other: Self) {
        self.words.extend(other.words);
    }

    /// Sorts the words, and merges those of one index.
    pub fn settle(&mut self) {
        self.words.sort_by_key(|word| word.index);
        self.words.dedup_by(|later, earlier| {
            let is_same = later.index == earlier.index;
            if is_same {
                earlier.bits |= later.bits;
            }
            is_same
        });
        self.settled = self.words.len();
    }

    pub fn contains(&self, id: u64) -> bool {
        let found = self.words.binary_search_by_key(&(id / WORD_BITS), |word| word.index);
        found.is_ok_and(|at| self.words[at].bits >> (id % WORD_BITS) & 1 == 1)
    }

    /// Whether it may have one of `ids`. An id near their ends can make it say so wrongly.
    pub fn may_have_any(&self, ids: std::ops::Range<u64>) -> bool {
        let first = self.words.partition_point(|word| word.index < ids.start / WORD_BITS);
        self.words.get(first).is_some_and(|word| word.index * WORD_BITS < ids.end)
    }
}
