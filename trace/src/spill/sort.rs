//! Sorts more rows than fit in memory, by merging sorted runs. Equal rows keep their order.

use super::list::Table;
use super::page::Plain;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

const BUFFER_BYTES: usize = 4 << 20;

pub struct Sorter<T, F> {
    key: F,
    buffer: Vec<T>,
    runs: Vec<Table<T>>,
}

impl<T: Plain, K: Ord, F: Fn(&T) -> K> Sorter<T, F> {
    pub fn new(key: F) -> Self {
        Self { key, buffer: Vec::new(), runs: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, row: T) {
        if self.buffer.len() == BUFFER_BYTES / size_of::<T>() {
            // Holding some back lets rows that come nearly in order make a single run.
            self.write(self.buffer.len() / 8 * 7);
        }
        self.buffer.push(row);
    }

    /// Moves the least `count` rows to a run.
    fn write(&mut self, count: usize) {
        self.buffer.sort_by_key(&self.key);
        let last = self.runs.last().and_then(Table::last);
        if last.is_none_or(|last| (self.key)(&last) > (self.key)(&self.buffer[0])) {
            self.runs.push(Table::default());
        }
        let newest = self.runs.len() - 1;
        self.runs[newest].extend_from_slice(&self.buffer[..count]);
        self.buffer.drain(..count);
    }

    pub fn finish(mut self) -> Table<T> {
        self.write(self.buffer.len());
        match self.runs.len() {
            1 => self.runs.swap_remove(0),
            _ => merged(self.runs, self.key).collect(),
        }
    }
}

impl<T: Plain> Table<T> {
    pub fn sorted<K: Ord>(rows: impl Iterator<Item = T>, key: impl Fn(&T) -> K) -> Self {
        let mut sorter = Sorter::new(key);
        rows.for_each(|row| sorter.push(row));
        sorter.finish()
    }
}

/// All rows of sorted tables, in order.
pub fn merged<T: Plain, K: Ord>(
    runs: Vec<Table<T>>,
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = T> {
    let mut runs = Vec::from_iter(runs.into_iter().map(|run| run.into_rows().peekable()));
    let firsts = runs.iter_mut().enumerate();
    let mut next: BinaryHeap<_> =
        firsts.filter_map(|(index, run)| Some(Reverse((key(run.peek()?), index)))).collect();
    std::iter::from_fn(move || {
        let mut least = next.peek_mut()?;
        let run = &mut runs[least.0.1];
        let row = run.next();
        match run.peek() {
            Some(following) => least.0.0 = key(following),
            None => _ = PeekMut::pop(least),
        }
        row
    })
}
