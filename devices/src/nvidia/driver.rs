//! The few calls that we make of the CUDA driver.

use super::library::{Library, invoke};
use super::params::{Handle, Text, constants, string};
use crate::MetricsError;
use std::ffi::CStr;
use std::ptr::null_mut;

const NOT_INITIALIZED: u32 = 3;
const DEINITIALIZED: u32 = 4;
const STUB_LIBRARY: u32 = 34;
const NO_DEVICE: u32 = 100;
const INVALID_DEVICE: u32 = 101;
const CONTEXT_IS_DESTROYED: u32 = 709;
const CAPTURE_IMPLICIT: u32 = 906;

constants! {
    THREADS = 39, "CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR";
    SHARED_BYTES = 81, "CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR";
    REGISTERS = 82, "CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR";
    BLOCKS = 106, "CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR";
    RESERVED_SHARED_BYTES = 111, "CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK";
    UNDER_MPS = 133, "CU_DEVICE_ATTRIBUTE_MPS_ENABLED";
}

const EMPTY_KERNEL: &CStr =
    c".version 6.0\n.target sm_70\n.address_size 64\n.visible .entry empty() { ret; }\n";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Context {
    pub(crate) handle: u64,
    pub device: i32,
}

impl Context {
    pub(super) fn pointer(self) -> Handle {
        self.handle as Handle
    }
}

/// What one of a device's multiprocessors can hold at once.
pub struct Multiprocessor {
    pub threads: u32,
    pub blocks: u32,
    pub registers: u32,
    pub shared_bytes: u32,
    pub reserved_shared_bytes: u32,
}

pub struct Driver(Library);

fn checked(outcome: Result<(&'static str, u32), MetricsError>) -> Result<(), MetricsError> {
    Err(match outcome? {
        (_, 0) => return Ok(()),
        (_, NOT_INITIALIZED | DEINITIALIZED) => MetricsError::NoContext,
        (_, STUB_LIBRARY) => MetricsError::NoDriver("libcuda.so.1 is the toolkit's stub".into()),
        (_, NO_DEVICE | INVALID_DEVICE) => MetricsError::NoDevice,
        (_, CONTEXT_IS_DESTROYED) => MetricsError::ContextGone,
        (_, CAPTURE_IMPLICIT) => MetricsError::Capturing,
        (function, code) => MetricsError::Failed { function, code },
    })
}

/// Each use passes the types that `cuda.h` declares, and pointers to its own locals.
macro_rules! driver {
    ($library:expr, $($call:tt)*) => {
        // SAFETY: see above.
        checked(unsafe { invoke!($library, $($call)*) })
    };
}

impl Driver {
    /// Loading starts nothing, so the process may still fork.
    pub fn load() -> Result<Self, MetricsError> {
        let opened = Library::open("libcuda.so.1".as_ref());
        opened.map(Self).map_err(|_| MetricsError::NoDriver("libcuda.so.1 cannot be loaded".into()))
    }

    pub fn start(&self) -> Result<(), MetricsError> {
        driver!(self.0, cuInit(0 => u32))
    }

    /// The newest CUDA version that the driver supports: major and minor.
    pub fn version(&self) -> Result<(i32, i32), MetricsError> {
        let mut version = 0;
        driver!(self.0, cuDriverGetVersion(&raw mut version => *mut i32))?;
        Ok((version / 1000, version % 1000 / 10))
    }

    pub fn major_version(&self) -> Option<u32> {
        self.version().ok().and_then(|(major, _)| major.try_into().ok())
    }

    /// It fails until someone has started the driver.
    pub fn device_count(&self) -> Result<i32, MetricsError> {
        let mut count = 0;
        driver!(self.0, cuDeviceGetCount(&raw mut count => *mut i32)).map(|()| count)
    }

    /// The device's UUID, as NVML spells it.
    pub fn uuid(&self, device: i32) -> Result<String, MetricsError> {
        let mut bytes = [0_u8; 16];
        driver!(self.0, cuDeviceGetUuid(bytes.as_mut_ptr() => *mut u8, device => i32))?;
        let hex = format!("{:032x}", u128::from_be_bytes(bytes));
        Ok(["GPU", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
    }

    /// Whether the process has the device's primary context, which the CUDA runtime uses.
    pub fn is_in_use(&self, device: i32) -> bool {
        let (mut flags, mut active) = (0, 0);
        driver!(self.0, cuDevicePrimaryCtxGetState(device => i32, &raw mut flags => *mut u32, &raw mut active => *mut i32)).is_ok() && active != 0
    }

    fn attribute(&self, device: i32, attribute: u32) -> Result<u32, MetricsError> {
        let mut value = 0;
        driver!(self.0, cuDeviceGetAttribute(&raw mut value => *mut u32, attribute => u32, device => i32))?;
        Ok(value)
    }

    pub fn multiprocessor(&self, device: i32) -> Result<Multiprocessor, MetricsError> {
        Ok(Multiprocessor {
            threads: self.attribute(device, THREADS)?,
            blocks: self.attribute(device, BLOCKS)?,
            registers: self.attribute(device, REGISTERS)?,
            shared_bytes: self.attribute(device, SHARED_BYTES)?,
            reserved_shared_bytes: self.attribute(device, RESERVED_SHARED_BYTES)?,
        })
    }

    /// Drivers before CUDA 12.3 cannot tell, and say no.
    pub(crate) fn is_under_mps(&self, device: i32) -> bool {
        self.attribute(device, UNDER_MPS) == Ok(1)
    }

    pub fn device_names(&self) -> Result<Vec<String>, MetricsError> {
        let name = |device| {
            let mut name = [0_u8; 256];
            driver!(self.0, cuDeviceGetName(name.as_mut_ptr() => *mut u8, 255 => i32, device => i32))?;
            // SAFETY: the last byte is still zero.
            Ok(unsafe { string(name.as_ptr().cast()) })
        };
        (0..self.device_count()?).map(name).collect()
    }

    fn current_handle(&self) -> Result<Handle, MetricsError> {
        let mut handle = null_mut();
        driver!(self.0, cuCtxGetCurrent(&raw mut handle => *mut Handle)).map(|()| handle)
    }

    pub fn current_context(&self) -> Result<Context, MetricsError> {
        let (handle, mut device) = (self.current_handle()?, 0);
        if handle.is_null() {
            return Err(MetricsError::NoContext);
        }
        driver!(self.0, cuCtxGetDevice(&raw mut device => *mut i32))
            .map_err(|_| MetricsError::NoContext)?;
        Ok(Context { handle: handle as u64, device })
    }

    /// The context that the CUDA runtime uses. We keep it for the life of the process.
    pub fn primary_context(&self, device: i32) -> Result<Context, MetricsError> {
        let mut handle: Handle = null_mut();
        driver!(self.0, cuDevicePrimaryCtxRetain(&raw mut handle => *mut Handle, device => i32))?;
        Ok(Context { handle: handle as u64, device })
    }

    /// Runs `work` with `context` current, and leaves the thread as it was.
    pub fn with_context<T>(
        &self,
        context: Context,
        work: impl FnOnce() -> Result<T, MetricsError>,
    ) -> Result<T, MetricsError> {
        let mut handle = context.pointer();
        if self.current_handle()? == handle {
            return work();
        }
        driver!(self.0, cuCtxPushCurrent_v2(handle => Handle))?;
        let result = work();
        driver!(self.0, cuCtxPopCurrent_v2(&raw mut handle => *mut Handle)).and(result)
    }

    /// Fails instead if the driver reports a graph capture, which waiting would invalidate.
    pub fn wait_for_device(&self) -> Result<(), MetricsError> {
        let mut status = 0;
        driver!(self.0, cuStreamIsCapturing(null_mut() => Handle, &raw mut status => *mut u32))?;
        driver!(self.0, cuCtxSynchronize())
    }

    /// A kernel that does nothing, which the driver compiles for the current context.
    pub(crate) fn empty_kernel(&self) -> Result<Kernel<'_>, MetricsError> {
        let (mut module, mut function): (Handle, Handle) = (null_mut(), null_mut());
        driver!(self.0, cuModuleLoadData(&raw mut module => *mut Handle, EMPTY_KERNEL.as_ptr() => Text))?;
        driver!(self.0, cuModuleGetFunction(
            &raw mut function => *mut Handle, module => Handle, c"empty".as_ptr() => Text
        ))?;
        Ok(Kernel { driver: self, function })
    }
}

pub(crate) struct Kernel<'a> {
    driver: &'a Driver,
    function: Handle,
}

impl Kernel<'_> {
    /// It counts as a launch of the program's.
    pub fn launch(&self, blocks: u32) -> Result<(), MetricsError> {
        type Launch = unsafe extern "C" fn(
            Handle,
            u32,
            u32,
            u32,
            u32,
            u32,
            u32,
            u32,
            Handle,
            Handle,
            Handle,
        ) -> u32;
        let (name, none) = ("cuLaunchKernel", null_mut());
        // SAFETY: the type is that of `cuda.h`, and the kernel takes no arguments.
        checked(unsafe {
            let launch = self.driver.0.function::<Launch>(name);
            launch.map(|launch| {
                (name, launch(self.function, blocks, 1, 1, 32, 1, 1, 0, none, none, none))
            })
        })
    }
}
