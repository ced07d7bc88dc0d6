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
    is_sparse: bool,
}

impl<'a, T: Plain> Cursor<'a, T> {
    pub(super) fn new(pages: &'a [(T, Page<T>)], tail: &'a [T]) -> Self {
        Self {
            pages,
            tail,
            first: pages.len() * page_rows::<T>(),
            view: View::Borrowed(tail),
            is_sparse: false,
        }
    }

    /// For a few rows here and there, in rising order. It reads only a little of a page at a time.
    pub fn sparse(self) -> Self {
        Self { is_sparse: true, ..self }
    }

    /// Some of the rows from `index` on. It is empty only past the table's end.
    #[inline(always)]
    pub fn rows_from(&mut self, index: usize) -> &[T] {
        if index.wrapping_sub(self.first) >= self.view.rows().len() {
            self.turn_to(index);
        }
        self.view.rows().get(index - self.first..).unwrap_or_default()
    }

    #[inline(never)]
    fn turn_to(&mut self, index: usize) {
        let page = index / page_rows::<T>();
        (self.first, self.view) = match self.pages.get(page) {
            Some((_, found)) if self.is_sparse => (index, found.glance(index % page_rows::<T>())),
            Some((_, found)) => (page * page_rows::<T>(), found.view()),
            None => (self.pages.len() * page_rows::<T>(), View::Borrowed(self.tail)),
        };
    }

    #[inline(always)]
    pub fn get(&mut self, index: usize) -> Option<T> {
        self.rows_from(index).first().copied()
    }

    /// As [`Self::get`], for a row that must exist.
    #[inline(always)]
    pub fn at(&mut self, index: usize) -> T {
        self.rows_from(index)[0]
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
        let mut at = from.max(page * page_rows::<T>());
        while let rows @ [.., last] = self.rows_from(at) {
            if !is_before(last) {
                return at + rows.partition_point(is_before);
            }
            at += rows.len();
        }
        at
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
