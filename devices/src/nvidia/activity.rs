//! The switches of CUPTI's Activity API.

use super::activity_records::*;
use super::library::{cupti_result, invoke};
use super::params::Handle;
use super::{Driver, Libraries};
use crate::MetricsError;

/// Things that CUPTI can be told to record.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Kernels,
    /// Copies, memsets, waits and allocations.
    Others,
    Events,
    /// What holds up a call of the API.
    Delays,
    /// Call [`Libraries::configure_migrations`] first.
    Migrations,
}

impl Libraries {
    pub fn record(&self, subject: Subject, is_on: bool) -> Result<(), MetricsError> {
        let kinds: &[u32] = match subject {
            Subject::Kernels => &[KERNEL],
            Subject::Others => &[MEMCPY, PEER_MEMCPY, MEMSET, SYNCHRONIZATION, MEMORY],
            Subject::Events => &[CUDA_EVENT],
            Subject::Delays => &[OVERHEAD],
            Subject::Migrations => &[MIGRATION],
        };
        let cupti = self.cupti()?;
        // SAFETY: the types are those of `cupti_activity.h`.
        unsafe {
            if subject == Subject::Others {
                // Else each poll of an event that is not ready makes a record. It is new in 12.8.
                let _ = invoke!(cupti, cuptiActivityEnableAllSyncRecords((!is_on).into() => u8));
            }
            kinds.iter().try_for_each(|kind| match is_on {
                true => cupti_result(invoke!(cupti, cuptiActivityEnable(*kind => u32))?),
                false => cupti_result(invoke!(cupti, cuptiActivityDisable(*kind => u32))?),
            })
        }
    }

    pub fn configure_migrations(&self) -> Result<(), MetricsError> {
        let config = |kind| MigrationConfig { scope: ALL_DEVICES, kind, deviceId: 0, enable: 1 };
        let mut all = [TO_DEVICE, TO_HOST, BETWEEN_DEVICES].map(config);
        // SAFETY: the types are those of `cupti_activity.h`, and the list has that length.
        cupti_result(unsafe {
            invoke!(self.cupti()?, cuptiActivityConfigureUnifiedMemoryCounter(
                all.as_mut_ptr() => *mut MigrationConfig, 3 => u32
            ))
        }?)
    }

    /// How many kinds of activity any client has on. It is new in 13.2.
    pub fn enabled_kinds(&self) -> Result<u32, MetricsError> {
        let none = std::ptr::null_mut();
        let mut count = 0;
        // SAFETY: the types are those of `cupti_activity.h`. With no list it only counts.
        let outcome = unsafe {
            invoke!(self.cupti()?, cuptiActivityGetEnabledKinds(
                none => Handle, none => Handle, none => Handle, &raw mut count => *mut u32
            ))
        };
        cupti_result(outcome?).map(|()| count)
    }

    /// Unless `is_forced`, it delivers only buffers whose work has all finished.
    pub fn flush(&self, is_forced: bool) -> Result<(), MetricsError> {
        let flags = if is_forced { FORCED } else { 0 };
        // SAFETY: the type is that of `cupti_activity.h`.
        cupti_result(unsafe { invoke!(self.cupti()?, cuptiActivityFlushAll(flags => u32)) }?)
    }
}

/// Looks up the ids that activity records give to streams.
pub struct StreamIds<'a> {
    pub(crate) libraries: &'a Libraries,
    pub(crate) driver: &'a Driver,
}

impl StreamIds<'_> {
    /// The id of a stream of the calling thread's context.
    ///
    /// # Safety
    /// `stream` is a live stream.
    pub unsafe fn get(&self, stream: usize) -> Result<u32, MetricsError> {
        let (cupti, context, mut id) =
            (self.libraries.cupti()?, self.driver.current_context()?.pointer(), 0);
        // SAFETY: the caller's promise, and the types are those of `cupti_activity.h`.
        let outcome = unsafe {
            invoke!(cupti, cuptiGetStreamIdEx(context => Handle, stream => usize, 0 => u8, &raw mut id => *mut u32))
        };
        cupti_result(outcome?).map(|()| id)
    }
}
