//! A perf event that takes one sample of one thread when asked, and otherwise costs it nothing.

use super::super::descriptors::Purpose;
use super::super::memory::word_in;
use super::super::unwind::{COPY_BYTES, Registers, Snapshot};
use nvtx_store::os::monotonic_ns;
use perf_event_open_sys::{bindings as perf, ioctls, perf_event_open};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::Poll;
use std::time::Instant;

/// The sample comes once the thread has run this long.
const PERIOD_NS: u64 = 15_000;
/// A thread that has run this long without one is inside the kernel, where we may not look.
const PATIENCE_NS: u64 = 20 * PERIOD_NS;
/// The frame pointer, on aarch64 the link, the stack pointer and the program counter.
const REGISTERS: u64 = if cfg!(target_arch = "x86_64") { 0b111 << 6 } else { 0b1111 << 29 };
const SAMPLE_PARTS: u32 =
    perf::PERF_SAMPLE_TIME | perf::PERF_SAMPLE_REGS_USER | perf::PERF_SAMPLE_STACK_USER;

pub struct Event {
    file: File,
    /// A page of control, and then the ring.
    pages: *mut perf::perf_event_mmap_page,
    page_bytes: usize,
    ring_bytes: usize,
    /// The kernel still owes a sample, and takes one as soon as the event is on.
    is_owed: bool,
    /// The thread's counted time, and the clock's, when the event was last armed.
    armed_at_ns: u64,
    armed: Instant,
}

impl Event {
    pub fn open(tid: u32, in_kernel: bool) -> io::Result<Self> {
        let mut attributes = perf::perf_event_attr {
            type_: perf::PERF_TYPE_SOFTWARE,
            size: perf::PERF_ATTR_SIZE_VER3,
            config: perf::PERF_COUNT_SW_CPU_CLOCK.into(),
            sample_type: SAMPLE_PARTS.into(),
            clockid: libc::CLOCK_MONOTONIC,
            sample_regs_user: REGISTERS,
            sample_stack_user: COPY_BYTES as u32,
            ..Default::default()
        };
        attributes.sample_period = PERIOD_NS;
        attributes.set_disabled(1);
        attributes.set_use_clockid(1);
        attributes.set_exclude_hv(1);
        attributes.set_exclude_kernel((!in_kernel).into());
        let page_bytes = rustix::param::page_size();
        let ring_bytes = COPY_BYTES.next_power_of_two().max(page_bytes);
        // SAFETY: the call reads only the struct, the descriptor is new, and the kernel picks the address.
        unsafe {
            let descriptor = perf_event_open(
                &raw mut attributes,
                tid as _,
                -1,
                -1,
                perf::PERF_FLAG_FD_CLOEXEC.into(),
            );
            if descriptor < 0 {
                return Err(io::Error::last_os_error());
            }
            let file = File::from_raw_fd(descriptor);
            if !Purpose::PerfEvent.may_keep(&file) {
                return Err(io::ErrorKind::QuotaExceeded.into());
            }
            let access = ProtFlags::READ | ProtFlags::WRITE;
            let pages = mmap(
                std::ptr::null_mut(),
                page_bytes + ring_bytes,
                access,
                MapFlags::SHARED,
                &file,
                0,
            )?
            .cast();
            Ok(Self {
                file,
                pages,
                page_bytes,
                ring_bytes,
                is_owed: false,
                armed_at_ns: 0,
                armed: Instant::now(),
            })
        }
    }

    /// How long the thread has run with the event on.
    fn counted_ns(&mut self) -> u64 {
        let mut count = [0; 8];
        self.file.read_exact(&mut count).map_or(u64::MAX, |()| u64::from_ne_bytes(count))
    }

    pub fn arm(&mut self) -> io::Result<()> {
        self.armed_at_ns = self.counted_ns();
        self.armed = Instant::now();
        let descriptor = self.file.as_raw_fd();
        let is_owed = std::mem::replace(&mut self.is_owed, true);
        // SAFETY: neither request touches our memory.
        let outcome = unsafe {
            if is_owed { ioctls::ENABLE(descriptor, 0) } else { ioctls::REFRESH(descriptor, 1) }
        };
        if outcome == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    fn ends(&self) -> [&AtomicU64; 2] {
        // SAFETY: both are aligned words of the mapping, which the kernel treats as atomic.
        unsafe {
            [&raw mut (*self.pages).data_head, &raw mut (*self.pages).data_tail]
                .map(|end| AtomicU64::from_ptr(end))
        }
    }

    /// Switches the event off, and empties the ring.
    fn take_records(&mut self) -> Vec<u8> {
        // SAFETY: the request touches none of our memory.
        unsafe { ioctls::DISABLE(self.file.as_raw_fd(), 0) };
        let [head, tail] = self.ends().map(|end| end.load(Acquire) as usize);
        // SAFETY: the ring lies in the mapping, and with the event off the kernel does not write to it.
        let ring = unsafe {
            std::slice::from_raw_parts(
                self.pages.cast::<u8>().add(self.page_bytes),
                self.ring_bytes,
            )
        };
        let (wrapped, first) = ring.split_at(tail % self.ring_bytes);
        let length = head.wrapping_sub(tail).min(self.ring_bytes);
        let records =
            [&first[..length.min(first.len())], &wrapped[..length.saturating_sub(first.len())]]
                .concat();
        self.ends()[1].store(head as u64, Release);
        records
    }

    fn take_sample(&mut self) -> Option<Snapshot> {
        let records = self.take_records();
        let mut rest = &records[..];
        while word_in(rest, 0)? as u32 != perf::PERF_RECORD_SAMPLE {
            rest = rest.get(((word_in(rest, 0)? >> 48) as usize).max(8)..)?;
        }
        self.is_owed = false;
        // In a time namespace, the kernel's clock is not ours.
        let now_ns = monotonic_ns();
        let since_armed = now_ns.saturating_sub(self.armed.elapsed().as_nanos() as u64)..=now_ns;
        let copied_ns = Some(word_in(rest, 8)?).filter(|ns| since_armed.contains(ns));
        (word_in(rest, 16)? == u64::from(perf::PERF_SAMPLE_REGS_ABI_64)).then_some(())?;
        let count = u64::from(REGISTERS.count_ones());
        let register = |index: u64| word_in(rest, 24 + 8 * index);
        let (stack, room) = (rest.get(32 + 8 * count as usize..)?, register(count)?);
        Some(Snapshot {
            registers: Registers {
                frame_pointer: register(0),
                link: register(1),
                sp: register(count - 2)?,
                pc: register(count - 1)?,
            },
            stack: stack.get(..word_in(stack, room)? as usize)?.into(),
            taken: self.armed,
            copied_ns: copied_ns.unwrap_or(now_ns),
        })
    }

    pub fn disarm(&mut self) {
        self.take_sample();
    }

    pub fn poll(&mut self) -> Poll<Option<Snapshot>> {
        let [head, tail] = self.ends().map(|end| end.load(Acquire));
        let is_over =
            head != tail || self.counted_ns().saturating_sub(self.armed_at_ns) > PATIENCE_NS;
        if is_over { Poll::Ready(self.take_sample()) } else { Poll::Pending }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the mapping is our own, and nothing borrowed from it is left.
        let _ = unsafe { munmap(self.pages.cast(), self.page_bytes + self.ring_bytes) };
    }
}
