//! Opens CUPTI and NVPW, and makes their calls.

use super::Context;
use super::cupti_calls::{Availability, ChipName, INVALID_PARAMETER, Initialize, RangeEnable};
use super::library::{Library, as_own, cupti_result, invoke};
use super::params::{Params, string, with};
use crate::MetricsError;
use crate::image::Image;
use std::path::Path;
use std::sync::OnceLock;

const NVPW: &str = "libnvperf_host.so";

/// Whether the program had loaded CUPTI before we first did.
static WAS_LOADED: OnceLock<bool> = OnceLock::new();

pub struct Libraries {
    nvpw: Result<Library, MetricsError>,
    cupti: Option<Library>,
}

impl Libraries {
    pub fn open(cupti: &Path, with_cupti: bool) -> Result<Self, MetricsError> {
        let open = |path: &Path| {
            Library::open(path)
                .map_err(|cause| MetricsError::BadCupti { path: cupti.into(), cause })
        };
        // CUPTI asks for NVPW by its bare name, and finds it only if it is loaded already.
        let nvpw =
            open(&cupti.with_file_name(NVPW)).or_else(|first| open(NVPW.as_ref()).or(Err(first)));
        if !with_cupti {
            return Ok(Self { nvpw: Ok(nvpw?), cupti: None });
        }
        let was_loaded = Library::if_loaded(cupti).is_some();
        let _ = WAS_LOADED.set(was_loaded);
        Ok(Self { nvpw, cupti: Some(open(cupti)?) })
    }

    /// Only then may the program have used CUPTI without our seeing it.
    pub fn were_loaded_by_program(&self) -> bool {
        WAS_LOADED.get() == Some(&true)
    }

    pub(super) fn cupti(&self) -> Result<&Library, MetricsError> {
        self.cupti.as_ref().ok_or(MetricsError::NoCupti(None))
    }

    /// As in `cupti_version.h`: up to 28 for CUDA 12.9, and then 130000 for 13.0.
    pub fn version(&self) -> Result<u32, MetricsError> {
        let mut version = 0;
        // SAFETY: the type is that of `cupti_version.h`.
        let outcome =
            unsafe { invoke!(self.cupti()?, cuptiGetVersion(&raw mut version => *mut u32)) };
        cupti_result(outcome?).map(|()| version)
    }

    /// The first builds of CUPTI 12.6 have only this API's host functions, and count as not having
    /// it.
    pub fn has_range_profiler(&self) -> bool {
        // SAFETY: the function is not called.
        self.cupti()
            .is_ok_and(|cupti| unsafe { cupti.function::<fn()>(RangeEnable::FUNCTION) }.is_ok())
    }

    /// Calls the function that takes `params`, and returns the struct with its results. These
    /// structs grow between versions, and each version accepts only its own size, so the sizes are
    /// tried from the newest down.
    ///
    /// # Safety
    /// Each pointer in `params` is valid for what the function does with it.
    pub(super) unsafe fn call<P: Params>(&self, params: P) -> Result<P, MetricsError> {
        let is_nvpw = P::FUNCTION.starts_with("NVPW_");
        let library =
            if is_nvpw { self.nvpw.as_ref().map_err(Clone::clone)? } else { self.cupti()? };
        // SAFETY: every such function takes one pointer and returns a status.
        let function: unsafe extern "C" fn(*mut P) -> u32 =
            unsafe { library.function(P::FUNCTION)? };
        let mut code = INVALID_PARAMETER;
        for size in P::LAYOUT.sizes {
            let mut sized = params.with_size(*size);
            // SAFETY: the caller's promise, and the struct is at least as large as it says.
            code = as_own(|| unsafe { function(&raw mut sized) });
            match code {
                0 => return Ok(sized),
                INVALID_PARAMETER => {}
                _ => break,
            }
        }
        let function = P::FUNCTION;
        Err(if is_nvpw {
            MetricsError::Failed { function, code }
        } else {
            MetricsError::of_cupti(function, code)
        })
    }

    /// The context's chip, and the image that says which of its counters can be had.
    pub fn identify(&self, context: Context) -> Result<(String, Image), MetricsError> {
        let availability = |image: &Image| {
            with!(Availability {
                ctx: context.pointer(),
                counterAvailabilityImageSize: image.length(),
                pCounterAvailabilityImage: image.start(),
                bAllowDeviceLevelCounters: 1,
            })
        };
        // SAFETY: the context is alive, and the image has the size given with it.
        unsafe {
            self.call(Initialize::default())?;
            let chip = self.call(with!(ChipName { deviceIndex: context.device as usize }))?;
            let size = self.call(availability(&Image::default()))?.counterAvailabilityImageSize;
            let image = Image::zeroed(size);
            self.call(availability(&image))?;
            Ok((string(chip.pChipName), image))
        }
    }
}
