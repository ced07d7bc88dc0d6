//! The library's own allocator.
//!
//! The host's `malloc` may be the very code that called us, or be locked by a thread that a
//! fork left behind. This one never waits for long: when its heap is taken, it maps pages.

use super::shelter::Errno;
use dlmalloc::Dlmalloc;
use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

#[global_allocator]
static HEAP: Heap = Heap {
    taken: AtomicBool::new(false),
    inner: UnsafeCell::new(Dlmalloc::new()),
    deferred: AtomicPtr::new(null_mut()),
};

/// Lets small allocations succeed when the host has used up its address space, since Rust
/// answers a failed one by aborting.
static RESERVE: Reserve =
    Reserve { used: AtomicUsize::new(0), bytes: UnsafeCell::new([0; RESERVE_BYTES]) };
const RESERVE_BYTES: usize = 1 << 20;
const LARGEST_FROM_RESERVE: usize = 32 << 10;
const SPINS: usize = 500;

struct Heap {
    taken: AtomicBool,
    inner: UnsafeCell<Dlmalloc>,
    /// Blocks that were freed while the heap was taken, linked through their first word.
    deferred: AtomicPtr<u8>,
}

struct Reserve {
    used: AtomicUsize,
    bytes: UnsafeCell<[u8; RESERVE_BYTES]>,
}

// SAFETY: `inner` is used only by whoever set `taken`.
unsafe impl Sync for Heap {}
// SAFETY: each span of `bytes` is handed out once.
unsafe impl Sync for Reserve {}

/// Where a block came from. It is the byte before what the caller gets.
#[derive(Clone, Copy)]
#[repr(u8)]
enum Source {
    Heap,
    Pages,
    Reserve,
}

/// The bytes in front of the caller's, and the size of the whole block.
fn extent(layout: Layout) -> (usize, usize) {
    let lead = layout.align().max(16);
    (lead, lead + layout.size())
}

impl Heap {
    fn with_inner<T>(&self, work: impl FnOnce(&mut Dlmalloc) -> T) -> Option<T> {
        let take = |_| {
            std::hint::spin_loop();
            !self.taken.load(Relaxed) && !self.taken.swap(true, Acquire)
        };
        (!self.taken.swap(true, Acquire) || (0..SPINS).any(take)).then(|| {
            // SAFETY: `taken` is ours. Each deferred block came from this heap, was freed once,
            // and holds the address of the next.
            let result = unsafe {
                let inner = &mut *self.inner.get();
                let mut block = self.deferred.swap(null_mut(), Acquire);
                while !block.is_null() {
                    let next = block.cast::<*mut u8>().read();
                    inner.c_free(std::mem::replace(&mut block, next));
                }
                work(inner)
            };
            self.taken.store(false, Release);
            result
        })
    }

    fn block(&self, align: usize, size: usize) -> Option<(*mut u8, Source)> {
        // SAFETY: the alignment is a power of two.
        let from_heap = self.with_inner(|inner| unsafe { inner.c_memalign(align, size) });
        if let Some(block) = from_heap.filter(|block| !block.is_null()) {
            return Some((block, Source::Heap));
        }
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the kernel picks the address, so no existing memory is touched.
        let pages = unsafe { libc::mmap(null_mut(), size, access, flags, -1, 0) };
        if pages != libc::MAP_FAILED {
            return Some((pages.cast(), Source::Pages));
        }
        let span = Some(size + align).filter(|span| *span <= LARGEST_FROM_RESERVE)?;
        let start = Some(RESERVE.used.fetch_add(span, Relaxed))
            .filter(|start| start + span <= RESERVE_BYTES)?;
        let block = RESERVE.bytes.get().cast::<u8>().wrapping_add(start);
        Some((block.wrapping_add(block.align_offset(align)), Source::Reserve))
    }
}

// SAFETY: every block is large enough, is aligned (nothing here asks for more than a page),
// and goes back to the source that it came from.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (_errno, (lead, size)) = (Errno::save(), extent(layout));
        let Some((block, source)) = self.block(lead, size) else { return null_mut() };
        // SAFETY: the block has `lead` bytes, at least one, before the caller's.
        unsafe {
            block.add(lead - 1).cast::<Source>().write(source);
            block.add(lead)
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        let (_errno, (lead, size)) = (Errno::save(), extent(layout));
        // SAFETY: `alloc` made the block with this layout, and the caller is done with it.
        unsafe {
            let block = pointer.sub(lead);
            match pointer.sub(1).cast::<Source>().read() {
                Source::Heap if self.with_inner(|inner| inner.c_free(block)).is_none() => {
                    let _ = self.deferred.fetch_update(Release, Relaxed, |next| {
                        block.cast::<*mut u8>().write(next);
                        Some(block)
                    });
                }
                Source::Pages => drop(libc::munmap(block.cast(), size)),
                Source::Heap | Source::Reserve => {}
            }
        }
    }
}
