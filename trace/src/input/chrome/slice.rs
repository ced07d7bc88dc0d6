//! An event of a thread, in the form in which it waits to be sorted.

use crate::spill::{Entries, Key};

/// The end of a range that never ended.
pub const UNFINISHED: i64 = i64::MAX;
/// An entry begins with the role, the thread, the domain, the label and the name's length.
const NUMBERS_BYTES: usize = 5 * size_of::<u32>();

#[derive(Clone, Copy, PartialEq, strum::FromRepr)]
pub enum Role {
    /// A range that lies inside the one before it, or after it.
    Nested,
    /// A range that may overlap any other.
    Async,
    Mark,
    /// Its `label` is the index of its counter, and its `arguments` are its value.
    Sample,
    /// An allocation or a release. Its `name` is its address, its `arguments` are its bytes, and its
    /// `label` is one more than its GPU's index, or zero.
    Block,
    /// An end of an arrow. Its `arguments` are the arrow's id, and its `label` is 1 at the source.
    Flow,
    /// The end of the range that an earlier slice began.
    End,
}

#[derive(Clone, Copy)]
pub struct Slice<'a> {
    pub role: Role,
    /// An index into [`super::owners::Owners::threads`].
    pub thread: u32,
    pub domain: u32,
    /// The number of its category. Zero for none.
    pub label: u32,
    pub start_ns: i64,
    pub end_ns: i64,
    pub name: &'a [u8],
    pub arguments: &'a [u8],
}

impl<'a> Slice<'a> {
    /// Slices sort by `group`, then by start, and then the longest first.
    #[inline]
    pub fn push_to(&self, sorter: &mut Entries, group: i64) {
        self.push_with_key(sorter, [group, self.start_ns, -self.end_ns])
    }

    /// Its times are kept only in `key`.
    #[inline]
    pub fn push_with_key(&self, sorter: &mut Entries, key: Key) {
        let numbers =
            [self.role as u32, self.thread, self.domain, self.label, self.name.len() as u32];
        let numbers = numbers.map(u32::to_le_bytes);
        sorter.push(key, [numbers.as_flattened(), self.name, self.arguments])
    }

    #[inline]
    pub fn from_entry([_, start_ns, negated_end]: Key, bytes: &'a [u8]) -> Self {
        let (numbers, texts) = bytes.split_at(NUMBERS_BYTES);
        let number = |index: usize| u32::from_le_bytes(numbers.as_chunks().0[index]);
        let (name, arguments) = texts.split_at(number(4) as usize);
        Self {
            role: Role::from_repr(number(0) as usize).expect("`push_with_key` wrote it"),
            thread: number(1),
            domain: number(2),
            label: number(3),
            start_ns,
            end_ns: -negated_end,
            name,
            arguments,
        }
    }
}
