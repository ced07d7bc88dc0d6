//! Reads the records in one of CUPTI's buffers.

use super::activity_records::*;
use super::params::Text;
use crate::activity::{Activity, DelayCause, Operation, Resources, Work};
use crate::held_work::{Progress, WorkKind};
use crate::timebase::Timebase;
use std::ffi::CStr;

/// `cuptiActivityGetNextRecord`. Only CUPTI can step to the next record, since their lengths
/// differ by version.
pub type NextRecord = unsafe extern "C" fn(*mut u8, usize, *mut *mut u32) -> u32;

/// # Safety
/// `buffer` holds `used` bytes of records, and zeros after them, for as long as this is iterated.
pub unsafe fn records(
    next: NextRecord,
    buffer: *mut u8,
    used: usize,
) -> impl Iterator<Item = *mut u32> {
    let mut record = std::ptr::null_mut();
    std::iter::from_fn(move || {
        // SAFETY: the caller's promise.
        (unsafe { next(buffer, used, &raw mut record) } == 0).then_some(record)
    })
}

/// # Safety
/// `name` is null or one of CUPTI's, which it keeps for all records of that kernel.
unsafe fn name_at<'a>(name: Text) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { name.as_ref().map_or(&[], |name| CStr::from_ptr(name).to_bytes()) }
}

/// `None` unless the record is one of a kernel, a copy or a memset.
///
/// # Safety
/// `record` comes from [`records`]. CUPTI may have been writing it, so each of its words is either
/// zero or whole.
pub unsafe fn progress<'a>(record: *mut u32) -> Option<Progress<'a>> {
    macro_rules! of {
        ($read:expr, $kind:expr) => {{
            let read = $read;
            Progress {
                correlation: read.correlationId,
                device: read.deviceId,
                context: read.contextId,
                has_ended: read.end != 0,
                kind: $kind,
            }
        }};
    }
    // SAFETY: the caller's promise, and each record is read as the kind that it starts with.
    Some(unsafe {
        match record.read() {
            KERNEL => {
                let kernel = record.cast::<Kernel>().read();
                let kind = match kernel {
                    Kernel { graphId: 0, .. } => WorkKind::Kernel,
                    Kernel { end: 0, name, .. } => WorkKind::GraphKernel(name_at(name)),
                    _ => WorkKind::GraphKernel(&[]),
                };
                of!(kernel, kind)
            }
            MEMCPY => of!(record.cast::<Memcpy>().read(), WorkKind::Transfer),
            PEER_MEMCPY => of!(record.cast::<PeerMemcpy>().read(), WorkKind::Transfer),
            MEMSET => of!(record.cast::<Memset>().read(), WorkKind::Transfer),
            _ => return None,
        }
    })
}

/// `None` for what CUPTI reports of its own work.
///
/// # Safety
/// The record is whole, and this is its only reading.
unsafe fn delay<'a>(record: Overhead, timebase: &Timebase) -> Option<Activity<'a>> {
    let cause = match record.overheadKind {
        COMPILING => DelayCause::Compiling,
        LOADING_MODULE => DelayCause::LoadingModule,
        LOADING_FUNCTION => DelayCause::LoadingFunction,
        QUEUE_IS_FULL => {
            // SAFETY: `cupti_activity.h` leaves it to the client to free these details.
            unsafe { libc::free(record.overheadData) };
            DelayCause::FullQueue
        }
        _ => return None,
    };
    let times = timebase.convert(record.start, record.end)?;
    Some(Activity::Delay { correlation: record.correlationId, times, cause })
}

/// # Safety
/// `record` comes from [`records`], in a buffer that CUPTI is done with and that outlives `'a`. No
/// record is read twice.
pub unsafe fn read<'a>(record: *mut u32, timebase: &Timebase) -> Option<Activity<'a>> {
    let times = |start: u64, end: u64| timebase.convert(start, end);
    let nonzero = |number: u32| (number != 0).then_some(number);
    macro_rules! on_device {
        ($read:ident, $work:expr, $($field:ident: $value:expr),*) => {
            Operation {
                correlation: Some($read.correlationId),
                times: times($read.start, $read.end),
                device: Some($read.deviceId),
                stream: $read.streamId,
                work: $work,
                resources: Resources {
                    context: Some($read.contextId),
                    graph: nonzero($read.graphId),
                    $($field: $value,)*
                    ..Resources::default()
                },
            }
        };
    }
    macro_rules! copy {
        ($read:expr) => {{
            let read = $read;
            let work = Work::Memcpy { direction: read.copyKind, bytes: read.bytes };
            on_device!(read, work, source: Some(read.srcKind), destination: Some(read.dstKind))
        }};
    }
    // SAFETY: the caller's promise, and each record is read as the kind that it starts with.
    Some(Activity::Operation(unsafe {
        match record.read() {
            KERNEL => {
                let read = record.cast::<Kernel>().read();
                let work = Work::Kernel {
                    name: name_at(read.name),
                    grid: [read.gridX, read.gridY, read.gridZ],
                    block: [read.blockX, read.blockY, read.blockZ],
                };
                on_device!(
                    read, work,
                    registers: Some(read.registersPerThread.into()),
                    shared_bytes: read.staticSharedMemory.checked_add(read.dynamicSharedMemory),
                    dynamic_shared_bytes: Some(read.dynamicSharedMemory),
                    local_bytes: nonzero(read.localMemoryPerThread)
                )
            }
            MEMCPY => copy!(record.cast::<Memcpy>().read()),
            PEER_MEMCPY => copy!(record.cast::<PeerMemcpy>().read()),
            MEMSET => {
                let read = record.cast::<Memset>().read();
                let work = Work::Memset { bytes: read.bytes };
                on_device!(read, work, destination: Some(read.memoryKind as u8))
            }
            SYNCHRONIZATION => {
                let read = record.cast::<Synchronization>().read();
                let event = Some(read.cudaEventId).filter(|id| *id != u32::MAX);
                Operation {
                    correlation: Some(read.correlationId),
                    times: Some(times(read.start, read.end)?),
                    device: None,
                    stream: read.streamId,
                    work: Work::Wait { kind: read.r#type as u8, event },
                    resources: Resources { context: Some(read.contextId), ..Resources::default() },
                }
            }
            MIGRATION => {
                let read = record.cast::<Migration>().read();
                let (direction, device) = match read.counterKind {
                    TO_DEVICE => (11, read.dstId),
                    TO_HOST => (12, read.srcId),
                    BETWEEN_DEVICES => (13, read.dstId),
                    _ => return None,
                };
                Operation {
                    correlation: None,
                    times: times(read.start, read.end),
                    device: Some(device),
                    stream: u32::MAX,
                    work: Work::Memcpy { direction, bytes: read.value },
                    resources: Resources::default(),
                }
            }
            CUDA_EVENT => {
                let CudaEvent {
                    correlationId: correlation, streamId: stream, eventId: event, ..
                } = record.cast::<CudaEvent>().read();
                return Some(Activity::Event { correlation, stream, event });
            }
            MEMORY => {
                let read = record.cast::<Memory>().read();
                let sign = if read.memoryOperationType == RELEASE { -1 } else { 1 };
                return Some(Activity::Allocation {
                    ns: times(read.timestamp, read.timestamp)?.0,
                    device: read.deviceId,
                    kind: read.memoryKind as u8,
                    bytes: sign * i64::try_from(read.bytes).ok()?,
                });
            }
            OVERHEAD => return delay(record.cast::<Overhead>().read(), timebase),
            _ => return None,
        }
    }))
}
