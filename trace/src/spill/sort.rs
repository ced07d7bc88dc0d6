//! Sorts more rows than fit in memory. Rows with equal keys keep their order.
//!
//! Rows lose their order because they are written when they end and wanted by their start, because
//! each thread and each stream writes on its own, and because other tools' files may have any order.
//! Mostly a row is only a little out of place, and the sorter is quickest then.
//!
//! It gathers rows in a **batch**. A full batch is sorted and appended to a **run**, which is a sorted
//! table and so may lie on disk. The greatest rows of each batch are held back and sorted again with
//! the next, so that a row which comes a little late still finds its place:
//!
//! ```text
//! batch     held back before   goes to a run   held back   runs
//! 1 3 2 5                      1 2 3           5           [1 2 3]
//! 4 6 8     5                  4 5 6           8           [1 2 3 4 5 6]
//! 0 9 7     8                  0 7 8           9           [1 2 3 4 5 6] [0 7 8]
//! ```
//!
//! A row that comes later than that, as 0 does, begins a new run. At the end the runs are merged. A
//! single run is the result as it stands.

use super::list::Table;
use super::page::Plain;
use itertools::Itertools;

const BATCH_BYTES: usize = 4 << 20;
/// One row in so many of a full batch is held back.
const HELD_BACK_ONE_IN: usize = 8;

/// `T` is the row, and `F` gives a row's key.
pub struct Sorter<T, F> {
    key: F,
    /// The rows that were held back, and then those that have come since.
    batch: Vec<T>,
    runs: Vec<Table<T>>,
}

impl<T: Plain, K: Ord, F: Fn(&T) -> K> Sorter<T, F> {
    const BATCH_ROWS: usize = BATCH_BYTES / size_of::<T>();

    pub fn new(key: F) -> Self {
        Self { key, batch: Vec::new(), runs: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, row: T) {
        if self.batch.len() == Self::BATCH_ROWS {
            self.write(Self::BATCH_ROWS - Self::BATCH_ROWS / HELD_BACK_ONE_IN);
        }
        self.batch.push(row);
    }

    /// Moves the least `count` rows of the batch to a run.
    fn write(&mut self, count: usize) {
        self.batch.sort_by_key(&self.key);
        let last_written = self.runs.last().and_then(Table::last);
        if last_written.is_none_or(|last| (self.key)(&last) > (self.key)(&self.batch[0])) {
            self.runs.push(Table::default());
        }
        let newest = self.runs.len() - 1;
        self.runs[newest].extend_from_slice(&self.batch[..count]);
        self.batch.drain(..count);
    }

    pub fn finish(mut self) -> Table<T> {
        self.write(self.batch.len());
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

/// All rows of sorted tables, in order. Of rows with equal keys, the earlier table's come first.
pub fn merged<T: Plain, K: Ord>(
    runs: Vec<Table<T>>,
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = T> {
    // The merge moves each iterator about, so they are boxed to be small.
    let numbered =
        |(run, table): (usize, Table<T>)| Box::new(table.into_rows().map(move |row| (row, run)));
    let is_before = move |a: &(T, usize), b: &(T, usize)| (key(&a.0), a.1) < (key(&b.0), b.1);
    runs.into_iter().enumerate().map(numbered).kmerge_by(is_before).map(|(row, _)| row)
}
