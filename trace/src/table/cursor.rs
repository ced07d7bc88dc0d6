//! Reads a table, and holds on to the page that it read last.

use super::page::{Page, Plain, View, page_rows};
use std::ops::Range;

#[derive(Clone)]
pub struct Cursor<'a, T> {
    /// The table's full pages, each with its first row, and the rows after those.
    pages: &'a [(T, Page<T>)],
    tail: &'a [T],
    /// The index of the first row in `view`.
    first: usize,
    view: View<'a, T>,
}

impl<'a, T: Plain> Cursor<'a, T> {
    pub(super) fn new(pages: &'a [(T, Page<T>)], tail: &'a [T]) -> Self {
        Self { pages, tail, first: pages.len() * page_rows::<T>(), view: View::Borrowed(tail) }
    }

    /// The rows from `index` to the end of their page. It is empty only past the table's end.
    #[inline(always)]
    pub fn page_from(&mut self, index: usize) -> &[T] {
        if index.wrapping_sub(self.first) >= self.view.rows().len() {
            self.turn_to(index);
        }
        self.view.rows().get(index - self.first..).unwrap_or_default()
    }

    #[inline(never)]
    fn turn_to(&mut self, index: usize) {
        let page = index / page_rows::<T>();
        match self.pages.get(page) {
            Some((_, found)) => (self.first, self.view) = (page * page_rows::<T>(), found.view()),
            None => *self = Self::new(self.pages, self.tail),
        }
    }

    #[inline(always)]
    pub fn get(&mut self, index: usize) -> Option<T> {
        self.page_from(index).first().copied()
    }

    /// As [`Self::get`], for a row that must exist.
    #[inline(always)]
    pub fn at(&mut self, index: usize) -> T {
        self.page_from(index)[0]
    }

    /// The index of the first row, from `from` on, that is not `is_before`. As for a slice, all
    /// rows that are must come first.
    pub fn partition_point(&mut self, from: usize, is_before: impl Fn(&T) -> bool) -> usize {
        let Self { pages, tail, .. } = *self;
        let mut page = from / page_rows::<T>();
        let later = pages.get(page + 1..).unwrap_or_default();
        // Mostly it is near.
        if later.first().is_some_and(|(first, _)| is_before(first)) {
            page += later.partition_point(|(first, _)| is_before(first));
        }
        page += usize::from(page + 1 == pages.len() && is_before(&tail[0]));
        let start = from.max(page * page_rows::<T>());
        start + self.page_from(start).partition_point(is_before)
    }

    /// Those past the table's end are left out.
    pub fn rows(self, indices: Range<usize>) -> Rows<'a, T> {
        let length = self.pages.len() * page_rows::<T>() + self.tail.len();
        Rows { indices: indices.start..indices.end.min(length), cursor: self }
    }
}

#[derive(Clone)]
pub struct Rows<'a, T> {
    cursor: Cursor<'a, T>,
    indices: Range<usize>,
}

impl<T: Plain> Iterator for Rows<'_, T> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        self.cursor.get(self.indices.next()?)
    }

    fn nth(&mut self, skipped: usize) -> Option<T> {
        self.cursor.get(self.indices.nth(skipped)?)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indices.size_hint()
    }
}

impl<T: Plain> DoubleEndedIterator for Rows<'_, T> {
    fn next_back(&mut self) -> Option<T> {
        self.cursor.get(self.indices.next_back()?)
    }
}
