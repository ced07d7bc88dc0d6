//! The opaque blocks of bytes that CUPTI fills and reads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Aligned to eight bytes, as CUPTI asks. Atomic only so that the library may write behind a
/// shared reference.
#[derive(Default)]
pub struct Image {
    words: Vec<AtomicU64>,
    length: usize,
}

impl Image {
    pub(crate) fn zeroed(length: usize) -> Self {
        let words = std::iter::repeat_with(AtomicU64::default).take(length.div_ceil(8)).collect();
        Self { words, length }
    }

    pub(crate) fn length(&self) -> usize {
        self.length
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        let words = self.words.iter().map(|word| word.load(Relaxed));
        words.flat_map(u64::to_ne_bytes).take(self.length).collect()
    }

    /// Null for an empty image. It stays the same when the image is moved.
    pub(crate) fn start(&self) -> *mut u8 {
        if self.length == 0 { std::ptr::null_mut() } else { self.words.as_ptr().cast_mut().cast() }
    }
}
