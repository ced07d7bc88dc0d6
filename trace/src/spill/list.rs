//! A table, and how it grows and shrinks.

use super::cursor::{Cursor, Rows};
use super::page::{Page, Plain, page_rows};
use std::ops::Range;

pub struct Table<T> {
    /// All are full. Each comes with its first row, so that a search reads only one.
    pages: Vec<(T, Page<T>)>,
    /// The rows after those. It is empty only if the table is.
    tail: Vec<T>,
    /// Its pages go to the temporary file even while memory is to spare.
    is_on_disk: bool,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), tail: Vec::new(), is_on_disk: false }
    }
}

impl<T: Plain> Table<T> {
    const PAGE_ROWS: usize = page_rows::<T>();

    /// An empty table that takes none of the memory which all tables share.
    pub(super) fn on_disk() -> Self {
        Self { is_on_disk: true, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.pages.len() * Self::PAGE_ROWS + self.tail.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tail.is_empty()
    }

    pub fn first(&self) -> Option<T> {
        self.pages.first().map(|(first, _)| first).or(self.tail.first()).copied()
    }

    pub fn last(&self) -> Option<T> {
        self.tail.last().copied()
    }

    pub fn get(&self, index: usize) -> Option<T> {
        self.cursor().get(index)
    }

    /// For rows that lie near each other.
    pub fn cursor(&self) -> Cursor<'_, T> {
        Cursor::new(&self.pages, &self.tail)
    }

    pub fn iter(&self) -> Rows<'_, T> {
        self.rows(0..self.len())
    }

    pub fn rows(&self, indices: Range<usize>) -> Rows<'_, T> {
        self.cursor().rows(indices)
    }

    /// Frees each page as it is passed.
    pub fn into_rows(self) -> impl Iterator<Item = T> {
        self.into_pages().flatten()
    }

    /// The same, a page at a time.
    pub(super) fn into_pages(self) -> impl Iterator<Item = Vec<T>> {
        self.pages.into_iter().map(|(_, page)| page.into_rows()).chain([self.tail])
    }

    #[inline]
    pub fn push(&mut self, row: T) {
        if self.tail.len() == Self::PAGE_ROWS {
            self.turn_page();
        }
        self.tail.push(row);
    }

    pub fn extend_from_slice(&mut self, mut rows: &[T]) {
        while !rows.is_empty() {
            if self.tail.len() == Self::PAGE_ROWS {
                self.turn_page();
            }
            let (now, later) = rows.split_at(rows.len().min(Self::PAGE_ROWS - self.tail.len()));
            self.tail.extend_from_slice(now);
            rows = later;
        }
    }

    #[cold]
    fn turn_page(&mut self) {
        self.pages.push((self.tail[0], Page::take(&mut self.tail, self.is_on_disk)));
    }

    pub fn append(&mut self, other: Self) {
        if self.is_empty() {
            return *self = other;
        }
        for (_, page) in other.pages {
            self.extend_from_slice(&page.into_rows());
        }
        self.extend_from_slice(&other.tail);
    }

    pub fn truncate(&mut self, length: usize) {
        let pages = length.saturating_sub(1) / Self::PAGE_ROWS;
        if let Some((_, page)) = self.pages.drain(pages.min(self.pages.len())..).next() {
            self.tail = page.into_rows();
        }
        self.tail.truncate(length - self.pages.len() * Self::PAGE_ROWS);
    }

    pub fn pop_if(&mut self, is_meant: impl FnOnce(T) -> bool) {
        if self.last().is_some_and(is_meant) {
            self.truncate(self.len() - 1);
        }
    }
}

impl<T: Plain> Extend<T> for Table<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, rows: I) {
        rows.into_iter().for_each(|row| self.push(row));
    }
}

impl<T: Plain> FromIterator<T> for Table<T> {
    fn from_iter<I: IntoIterator<Item = T>>(rows: I) -> Self {
        let mut table = Self::default();
        table.extend(rows);
        table
    }
}
