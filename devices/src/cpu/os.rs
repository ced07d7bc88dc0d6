//! Linux: perf events, the thread's clock and `getrusage`.

use perf_event_open_sys::{bindings as perf, ioctls, perf_event_open};
use std::io;
use std::mem::zeroed;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Our descriptors are moved up to here, so that the host's get the numbers they would without us.
const FIRST_DESCRIPTOR: libc::c_int = 48;
/// We use at most one in this many of the descriptors that the host may open.
const SHARE_OF_DESCRIPTORS: u64 = 8;

static OPEN: AtomicU64 = AtomicU64::new(0);

/// A perf event's `type` and `config`.
pub type Event = (u32, u32);

pub const PAGE_FAULTS: Event = (perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_PAGE_FAULTS);
pub const CONTEXT_SWITCHES: Event =
    (perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_CONTEXT_SWITCHES);
pub const INSTRUCTIONS: Event = (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_INSTRUCTIONS);
pub const CYCLES: Event = (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_CPU_CYCLES);
pub const CACHE_MISSES: Event = (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_CACHE_MISSES);

#[derive(Clone, Copy)]
pub struct Count {
    pub value: u64,
    /// Time for which the thread ran while the kernel had lent the counter to others.
    pub unscheduled_ns: u64,
    /// Identifies the perf event. Two counts can be subtracted only if this is equal.
    pub source: u64,
}

/// The host may close the descriptor and open its own file under the number, so the event's id
/// is checked before each use.
pub struct PerfEvent {
    descriptor: libc::c_int,
    id: u64,
}

fn id_of(descriptor: libc::c_int) -> Option<u64> {
    let mut id = 0;
    // SAFETY: the call writes one word, and any other kind of file refuses it.
    (unsafe { ioctls::ID(descriptor, &raw mut id) } == 0).then_some(id)
}

impl PerfEvent {
    pub fn open((kind, number): Event, counts_kernel: bool) -> io::Result<Self> {
        let mut attributes = perf::perf_event_attr {
            type_: kind,
            size: perf::PERF_ATTR_SIZE_VER0,
            config: number.into(),
            read_format: (perf::PERF_FORMAT_TOTAL_TIME_ENABLED
                | perf::PERF_FORMAT_TOTAL_TIME_RUNNING)
                .into(),
            ..Default::default()
        };
        attributes.set_exclude_kernel((!counts_kernel).into());
        attributes.set_exclude_hv(1);
        // SAFETY: the calls read or write only the structs given, and close only what was opened.
        unsafe {
            let mut limit: libc::rlimit = zeroed();
            libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit);
            if OPEN.load(Relaxed) >= limit.rlim_cur / SHARE_OF_DESCRIPTORS {
                return Err(io::Error::from_raw_os_error(libc::EMFILE));
            }
            let low =
                perf_event_open(&raw mut attributes, 0, -1, -1, perf::PERF_FLAG_FD_CLOEXEC.into());
            if low < 0 {
                return Err(io::Error::last_os_error());
            }
            let descriptor = libc::fcntl(low, libc::F_DUPFD_CLOEXEC, FIRST_DESCRIPTOR);
            libc::close(low);
            let id = id_of(descriptor).ok_or(io::Error::from_raw_os_error(libc::EMFILE))?;
            OPEN.fetch_add(1, Relaxed);
            Ok(Self { descriptor, id })
        }
    }

    pub fn read(&self) -> Option<Count> {
        id_of(self.descriptor).filter(|id| *id == self.id)?;
        let mut words = [0_u64; 3];
        // SAFETY: the kernel writes at most the array. As a raw call, it cannot be cancelled.
        let bytes = unsafe {
            libc::syscall(libc::SYS_read, self.descriptor, words.as_mut_ptr(), size_of_val(&words))
        };
        let [value, enabled, running] = words;
        let unscheduled_ns = enabled.saturating_sub(running);
        (bytes as usize == size_of_val(&words)).then_some(Count {
            value,
            unscheduled_ns,
            source: self.id,
        })
    }
}

impl Drop for PerfEvent {
    fn drop(&mut self) {
        OPEN.fetch_sub(1, Relaxed);
        if id_of(self.descriptor) == Some(self.id) {
            // SAFETY: the descriptor is still ours.
            unsafe { libc::close(self.descriptor) };
        }
    }
}

/// Never zero, and new in a forked child.
pub fn this_thread() -> u64 {
    // SAFETY: the call takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u64 }
}

pub fn thread_time_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

fn usage() -> libc::rusage {
    // SAFETY: zeros are a valid `rusage`, and the call writes one.
    unsafe {
        let mut usage = zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage);
        usage
    }
}

pub fn page_faults() -> u64 {
    let usage = usage();
    (usage.ru_minflt + usage.ru_majflt) as u64
}

pub fn context_switches() -> u64 {
    let usage = usage();
    (usage.ru_nvcsw + usage.ru_nivcsw) as u64
}
