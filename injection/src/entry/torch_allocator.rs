//! Listens to PyTorch's allocator of GPU memory.
//!
//! At each allocation and release it passes its totals to one function, for a profiler. Those calls are
//! sent through a stand-in that remembers the totals. Asking the allocator instead would wait for its
//! lock, which is held through `cudaFree`, and would miss the peaks between two questions.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

const LIBRARY: &CStr = c"libc10.so";
/// `void c10::reportMemoryUsageToProfiler(void*, int64_t, size_t, size_t, c10::Device)`. The name
/// holds its arguments, so they cannot change.
const REPORT: &CStr = c"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
const DRIVER: &CStr = c"libcuda.so.1";
/// `c10::DeviceType::CPU`.
const CPU: u8 = 0;
pub const MOST_GPUS: usize = u64::BITS as usize;

/// The last argument is a `c10::Device`: a byte for its type and one for its index, in one register.
type Report = unsafe extern "C-unwind" fn(*mut c_void, i64, usize, usize, usize);

struct Gpu {
    allocated: AtomicUsize,
    reserved: AtomicUsize,
    peak: AtomicUsize,
}

/// In bytes.
pub struct Totals {
    pub allocated: usize,
    pub reserved: usize,
    /// The most that was allocated since the totals were last taken.
    pub peak: usize,
}

static REAL: OnceLock<Report> = OnceLock::new();
static GPUS: [Gpu; MOST_GPUS] = [const {
    Gpu { allocated: AtomicUsize::new(0), reserved: AtomicUsize::new(0), peak: AtomicUsize::new(0) }
}; MOST_GPUS];
/// A bit for each GPU whose totals are new.
static CHANGED: AtomicU64 = AtomicU64::new(0);

unsafe extern "C-unwind" fn report(
    address: *mut c_void,
    bytes: i64,
    allocated: usize,
    reserved: usize,
    device: usize,
) {
    let [kind, index, ..] = device.to_le_bytes();
    if let Some(gpu) = GPUS.get(usize::from(index)).filter(|_| kind != CPU) {
        gpu.allocated.store(allocated, Relaxed);
        gpu.reserved.store(reserved, Relaxed);
        gpu.peak.fetch_max(allocated, Relaxed);
        CHANGED.fetch_or(1 << index, Release);
    }
    if let Some(real) = REAL.get() {
        // SAFETY: the caller's arguments go to the function that it meant.
        unsafe { real(address, bytes, allocated, reserved, device) };
    }
}

/// A function of a library that is loaded already.
fn loaded(library: &CStr, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: with these flags nothing is loaded. The handle is never closed, so the function stays.
    unsafe {
        let library = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let found = (!library.is_null()).then(|| libc::dlsym(library, name.as_ptr()));
        libc::dlerror();
        found.filter(|address| !address.is_null())
    }
}

/// `None` if this PyTorch lacks the function.
pub fn listen() -> Option<()> {
    // SAFETY: its name says that it has this type.
    let real = unsafe { std::mem::transmute::<*mut c_void, Report>(loaded(LIBRARY, REPORT)?) };
    if REAL.set(real).is_ok() {
        let stand_in: Report = report;
        // SAFETY: both take the same arguments, and this library is never unloaded.
        unsafe { nvtx_devices::nvidia::redirect(&[(real as usize, stand_in as usize)]) };
    }
    Some(())
}

/// The index and the totals of each GPU on which something has happened since the last call.
pub fn take_changes() -> impl Iterator<Item = (usize, Totals)> {
    let mut changed = CHANGED.swap(0, Acquire);
    std::iter::from_fn(move || {
        let index = changed.trailing_zeros() as usize;
        let gpu = GPUS.get(index)?;
        changed &= changed - 1;
        let allocated = gpu.allocated.load(Relaxed);
        let peak = gpu.peak.swap(allocated, Relaxed).max(allocated);
        Some((index, Totals { allocated, reserved: gpu.reserved.load(Relaxed), peak }))
    })
}

/// How much memory an NVIDIA GPU has. The two calls need no context, and start nothing.
pub fn size_of_gpu(index: usize) -> Option<usize> {
    type Find = unsafe extern "C" fn(*mut c_int, c_int) -> c_int;
    type Size = unsafe extern "C" fn(*mut usize, c_int) -> c_int;
    let mut device = 0;
    let mut bytes = 0;
    // SAFETY: `cuda.h` declares them so, and each writes only its first argument.
    let has_answer = unsafe {
        let find = std::mem::transmute::<*mut c_void, Find>(loaded(DRIVER, c"cuDeviceGet")?);
        let size =
            std::mem::transmute::<*mut c_void, Size>(loaded(DRIVER, c"cuDeviceTotalMem_v2")?);
        find(&raw mut device, index as c_int) == 0 && size(&raw mut bytes, device) == 0
    };
    has_answer.then_some(bytes)
}
