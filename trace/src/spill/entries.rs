//! Sorts entries that are a key and any number of bytes, such as the events of a Chrome file.
//!
//! It has the sorter's runs and its merge. Only the keys are rows, so that sorting moves no bytes.
//! Each run has a second table with its entries' bytes, in the order of its rows, which the merge
//! therefore reads from front to back. Entries of many threads come mixed, so nothing would be gained
//! by holding some back, and each batch is a run.

use super::list::Table;
use super::sort::merged;
use std::thread::{self, JoinHandle};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const BATCH_BYTES: usize = 16 << 20;

pub type Key = [i64; 3];

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Row {
    key: Key,
    /// In a batch, where its bytes begin. In a run, the run's index.
    place: u32,
    length: u32,
}

#[derive(Default)]
struct Batch {
    rows: Vec<Row>,
    bytes: Vec<u8>,
}

struct Run {
    rows: Table<Row>,
    bytes: Table<u8>,
}

impl Batch {
    /// Leaves the batch empty. `run` is empty, and will have that index.
    fn sort_into(&mut self, mut run: Run, index: usize) -> Run {
        self.rows.sort_by_key(|row| row.key);
        for row in self.rows.drain(..) {
            run.bytes.extend_from_slice(&self.bytes[row.place as usize..][..row.length as usize]);
            run.rows.push(Row { place: index as u32, ..row });
        }
        self.bytes.clear();
        run
    }
}

/// Entries with equal keys keep their order.
#[derive(Default)]
pub struct Entries {
    batch: Batch,
    runs: Vec<Run>,
    /// The batch before, which another thread writes while this one fills.
    writing: Option<JoinHandle<(Run, Batch)>>,
}

impl Entries {
    /// The entry's bytes are its `parts` in a row.
    #[inline]
    pub fn push(&mut self, key: Key, parts: [&[u8]; 3]) {
        let Batch { rows, bytes } = &mut self.batch;
        let start = bytes.len();
        parts.into_iter().for_each(|part| bytes.extend_from_slice(part));
        rows.push(Row { key, place: start as u32, length: (bytes.len() - start) as u32 });
        if bytes.len() + size_of_val(&rows[..]) >= BATCH_BYTES {
            self.write_batch();
        }
    }

    #[cold]
    fn write_batch(&mut self) {
        let emptied = self.finish_writing();
        let mut full = std::mem::replace(&mut self.batch, emptied);
        let index = self.runs.len();
        // A run is read only once, so it leaves the memory to other tables.
        let run = Run { rows: Table::on_disk(), bytes: Table::on_disk() };
        self.writing = Some(thread::spawn(move || (full.sort_into(run, index), full)));
    }

    /// Returns an empty batch.
    fn finish_writing(&mut self) -> Batch {
        let Some(writing) = self.writing.take() else { return Batch::default() };
        let (run, emptied) = writing.join().expect("writing a run does not panic");
        self.runs.push(run);
        emptied
    }

    pub fn into_sorted(mut self) -> Sorted<impl Iterator<Item = Row>> {
        self.finish_writing();
        let last = Run { rows: Table::default(), bytes: Table::default() };
        self.runs.push(self.batch.sort_into(last, self.runs.len()));
        let split = |run: Run| (run.rows, RunBytes::new(run.bytes));
        let (rows, runs) = self.runs.into_iter().map(split).unzip();
        Sorted { rows: merged(rows, |row: &Row| row.key), runs }
    }
}

/// Reads the bytes of one run from front to back.
struct RunBytes {
    pages: Box<dyn Iterator<Item = Vec<u8>>>,
    /// `loaded[at..]` is still to be handed out.
    loaded: Vec<u8>,
    at: usize,
}

impl RunBytes {
    fn new(bytes: Table<u8>) -> Self {
        Self { pages: Box::new(bytes.into_pages()), loaded: Vec::new(), at: 0 }
    }

    #[inline]
    fn take(&mut self, length: usize) -> &[u8] {
        while self.loaded.len() - self.at < length {
            self.loaded.drain(..std::mem::take(&mut self.at));
            self.loaded.extend(self.pages.next().expect("a run has the bytes of all its rows"));
        }
        self.at += length;
        &self.loaded[self.at - length..self.at]
    }
}

/// Hands out the entries in order of key.
pub struct Sorted<I> {
    rows: I,
    runs: Vec<RunBytes>,
}

impl<I: Iterator<Item = Row>> Sorted<I> {
    #[inline]
    pub fn next_entry(&mut self) -> Option<(Key, &[u8])> {
        let row = self.rows.next()?;
        Some((row.key, self.runs[row.place as usize].take(row.length as usize)))
    }
}
