//! What CUPTI's two profiling APIs have in common.

use super::cupti_calls::{AUTO_RANGE, KERNEL_REPLAY, USER_RANGE, USER_REPLAY};
use crate::MetricsError;
use crate::image::Image;
use std::ffi::CStr;
use std::sync::Arc;

/// Every pass of a series must use the same name.
pub(super) const RANGE_NAME: &CStr = c"range";

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// The caller repeats the work for each pass.
    WholeRange,
    /// CUPTI repeats each kernel, and has room for this many.
    EachKernel(usize),
}

impl Mode {
    /// CUPTI's range mode, its replay mode, and how many ranges it will see.
    pub(super) fn cupti_arguments(self) -> (u32, u32, usize) {
        match self {
            Self::WholeRange => (USER_RANGE, USER_REPLAY, 1),
            Self::EachKernel(kernels) => (AUTO_RANGE, KERNEL_REPLAY, kernels),
        }
    }
}

/// Dropping a session frees the GPU's counters.
pub(super) trait SessionApi: Send {
    fn begin_pass(&mut self) -> Result<(), MetricsError>;

    /// Returns whether that was the last pass.
    fn end_pass(&mut self) -> Result<bool, MetricsError>;

    /// Moves the counters into the image, and says how many ranges it has.
    fn decode(&mut self) -> Result<usize, MetricsError>;

    fn image(&self) -> Arc<Image>;

    /// Empties the image, so that a set of one pass can be measured again. False if this API cannot.
    fn rewind(&mut self) -> Result<bool, MetricsError> {
        Ok(false)
    }
}
