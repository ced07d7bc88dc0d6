//! Where a table's full pages are kept: in memory up to a limit, and then in one temporary file.

use parking_lot::Mutex;
use std::any::Any;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use sync_file::{RandomAccessFile, ReadAt, WriteAt};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const PAGE_BYTES: usize = 32 << 10;
/// Reading so much costs little more than reading one row.
const GLANCE_BYTES: usize = 1536;
const CACHED_PAGES: usize = 256;

static MOST_RESIDENT: AtomicUsize = AtomicUsize::new((96 << 20) / PAGE_BYTES);
static RESIDENT: AtomicUsize = AtomicUsize::new(0);

/// It has no name, so nothing is left behind if we are killed.
static FILE: LazyLock<Option<RandomAccessFile>> =
    LazyLock::new(|| tempfile::tempfile().ok().map(RandomAccessFile::from));
static FILE_PAGES: AtomicU64 = AtomicU64::new(0);
/// Offsets in the file whose pages were dropped.
static FREE: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// The pages that were read last, each with its serial.
type Cached = Option<(u64, Arc<dyn Any + Send + Sync>)>;
static CACHE: [Mutex<Cached>; CACHED_PAGES] = [const { Mutex::new(None) }; CACHED_PAGES];
static SERIALS: AtomicU64 = AtomicU64::new(0);

/// Plain data, which a file can hold as it is.
pub trait Plain: FromBytes + IntoBytes + Immutable + Copy + Send + Sync + 'static {}
impl<T: FromBytes + IntoBytes + Immutable + Copy + Send + Sync + 'static> Plain for T {}

pub const fn page_rows<T>() -> usize {
    PAGE_BYTES / size_of::<T>()
}

/// Sets how many bytes of all tables together stay in memory.
pub fn keep_in_memory(bytes: usize) {
    MOST_RESIDENT.store(bytes / PAGE_BYTES, Relaxed);
}

pub enum Page<T> {
    Resident(Vec<T>),
    /// Offsets are used again, and serials never.
    Stored {
        at: u64,
        serial: u64,
    },
}

fn store(bytes: &[u8]) -> Option<u64> {
    let (file, free) = (FILE.as_ref()?, FREE.lock().pop());
    let at = free.unwrap_or_else(|| FILE_PAGES.fetch_add(1, Relaxed) * PAGE_BYTES as u64);
    file.write_all_at(bytes, at).inspect_err(|_| FREE.lock().push(at)).ok().map(|()| at)
}

fn load<T: Plain>(at: u64, count: usize) -> Vec<T> {
    let mut rows = vec![T::new_zeroed(); count];
    let file = FILE.as_ref().expect("a page was stored in it");
    file.read_exact_at(rows.as_mut_bytes(), at).expect("the temporary file can be read back");
    rows
}

impl<T: Plain> Page<T> {
    /// Leaves `rows` empty. If the disk has no room, the page stays in memory.
    pub fn take(rows: &mut Vec<T>, prefers_disk: bool) -> Self {
        let is_over = prefers_disk || RESIDENT.load(Relaxed) >= MOST_RESIDENT.load(Relaxed);
        if let Some(at) = is_over.then(|| store(rows.as_bytes())).flatten() {
            rows.clear();
            return Self::Stored { at, serial: SERIALS.fetch_add(1, Relaxed) };
        }
        RESIDENT.fetch_add(1, Relaxed);
        rows.shrink_to_fit();
        Self::Resident(std::mem::replace(rows, Vec::with_capacity(rows.len())))
    }

    pub fn into_rows(mut self) -> Vec<T> {
        match &mut self {
            Self::Resident(rows) => std::mem::take(rows),
            Self::Stored { at, .. } => load(*at, page_rows::<T>()),
        }
    }

    /// Some of the rows from `first` on, and at least one.
    pub fn glance(&self, first: usize) -> View<'_, T> {
        let count = GLANCE_BYTES.div_ceil(size_of::<T>()).min(page_rows::<T>() - first);
        match self {
            Self::Resident(rows) => View::Borrowed(&rows[first..]),
            Self::Stored { at, .. } => {
                View::Shared(Arc::new(load(at + (first * size_of::<T>()) as u64, count)))
            }
        }
    }

    pub fn view(&self) -> View<'_, T> {
        let (at, serial) = match *self {
            Self::Resident(ref rows) => return View::Borrowed(rows),
            Self::Stored { at, serial } => (at, serial),
        };
        let slot = &CACHE[serial as usize % CACHED_PAGES];
        let cached = slot.lock().clone().filter(|(known, _)| *known == serial);
        View::Shared(cached.and_then(|(_, rows)| rows.downcast().ok()).unwrap_or_else(|| {
            let rows = Arc::new(load(at, page_rows::<T>()));
            *slot.lock() = Some((serial, rows.clone()));
            rows
        }))
    }
}

impl<T> Drop for Page<T> {
    fn drop(&mut self) {
        match self {
            Self::Resident(_) => _ = RESIDENT.fetch_sub(1, Relaxed),
            Self::Stored { at, .. } => FREE.lock().push(*at),
        }
    }
}

#[derive(Clone)]
pub enum View<'a, T> {
    Borrowed(&'a [T]),
    Shared(Arc<Vec<T>>),
}

impl<T> View<'_, T> {
    #[inline(always)]
    pub fn rows(&self) -> &[T] {
        match self {
            Self::Borrowed(rows) => rows,
            Self::Shared(rows) => rows,
        }
    }
}
