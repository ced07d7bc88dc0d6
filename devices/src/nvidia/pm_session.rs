//! A session of PM sampling, from CUPTI 12.6: a device's counters, read at a fixed interval.

use super::cupti_calls::*;
use super::params::{Handle, pointers, string, with};
use super::{HostCatalog, Libraries};
use crate::catalog::{Config, CounterData};
use crate::image::Image;
use crate::{Catalog, MetricsError};
use std::ffi::CString;
use std::sync::Arc;

const HARDWARE_BUFFER_BYTES: usize = 64 << 20;
const SAMPLES_AT_ONCE: u32 = 256;

pub struct PmSession {
    libraries: Arc<Libraries>,
    object: Handle,
    image: Arc<Image>,
    /// What CUPTI has been given pointers into.
    _kept: (Arc<Image>, HostCatalog),
}

// SAFETY: the object belongs to a device, not to a thread, and only its owner uses it.
unsafe impl Send for PmSession {}

pub struct Decoded {
    /// Each sample is one of its ranges.
    pub data: CounterData,
    /// Each sample's start and end, on CUPTI's clock.
    pub times: Vec<(u64, u64)>,
    pub has_more: bool,
    pub has_overflowed: bool,
}

impl PmSession {
    /// The metrics that the device can sample.
    pub fn catalog(libraries: &Arc<Libraries>, device: u32) -> Result<HostCatalog, MetricsError> {
        if !libraries.has_range_profiler() {
            return Err(MetricsError::NoPmSampling);
        }
        let availability = |image: &Image| {
            with!(PmAvailability {
                deviceIndex: device as usize,
                counterAvailabilityImageSize: image.length(),
                pCounterAvailabilityImage: image.start(),
            })
        };
        // SAFETY: the image has the size given with it, and the chip's name is CUPTI's.
        let (chip, image) = unsafe {
            libraries.call(Initialize::default())?;
            let chip = libraries.call(with!(ChipName { deviceIndex: device as usize }))?;
            let size =
                libraries.call(availability(&Image::default()))?.counterAvailabilityImageSize;
            let image = Image::zeroed(size);
            libraries.call(availability(&image))?;
            (string(chip.pChipName), image)
        };
        HostCatalog::sharing(libraries.clone(), PM_SAMPLING, chip, Arc::new(image))
    }

    pub fn start(
        libraries: Arc<Libraries>,
        device: u32,
        catalog: &HostCatalog,
        names: &[CString],
        interval_ns: u64,
    ) -> Result<Self, MetricsError> {
        let (Config { image: config, .. }, host) = catalog.configured(names)?;
        // These chips count only cycles of a clock that runs at about a gigahertz.
        let has_timer = !catalog.chip().starts_with("TU") && catalog.chip() != "GA100";
        let names = pointers(names);
        // SAFETY: each list or image has the size given with it, and outlives the object.
        unsafe {
            let object =
                libraries.call(with!(PmEnable { deviceIndex: device as usize }))?.pPmSamplingObject;
            let mut session =
                Self { libraries, object, image: Arc::default(), _kept: (config.clone(), host) };
            session.libraries.call(with!(PmSetConfig {
                pPmSamplingObject: object,
                configSize: config.length(),
                pConfig: config.start(),
                hardwareBufferSize: HARDWARE_BUFFER_BYTES,
                samplingInterval: interval_ns,
                triggerMode: if has_timer { BY_TIME } else { BY_CYCLES },
            }))?;
            let size = session.libraries.call(with!(PmDataSize {
                pPmSamplingObject: object,
                pMetricNames: names.as_ptr(),
                numMetrics: names.len(),
                maxSamples: SAMPLES_AT_ONCE,
            }))?;
            session.image = Arc::new(Image::zeroed(size.counterDataSize));
            session.empty_image()?;
            session.libraries.call(with!(PmStart { pPmSamplingObject: object }))?;
            Ok(session)
        }
    }

    /// Call it once what was decoded has been evaluated.
    pub fn empty_image(&self) -> Result<(), MetricsError> {
        let initialize = with!(PmDataInitialize {
            pPmSamplingObject: self.object,
            counterDataSize: self.image.length(),
            pCounterData: self.image.start(),
        });
        // SAFETY: the object is enabled, and the image has the size given with it.
        unsafe { self.libraries.call(initialize) }.map(drop)
    }

    pub fn decode(&self) -> Result<Decoded, MetricsError> {
        let (libraries, start, length) = (&self.libraries, self.image.start(), self.image.length());
        // SAFETY: the object is enabled, and the image has the size given with it and that sample.
        unsafe {
            let decoded = libraries.call(with!(PmDecode {
                pPmSamplingObject: self.object,
                pCounterDataImage: start,
                counterDataImageSize: length,
            }))?;
            let info = with!(PmDataInfo { pCounterDataImage: start, counterDataImageSize: length });
            let ranges = libraries.call(info)?.numCompletedSamples;
            let times_of = |index| {
                let ask = with!(PmSampleInfo {
                    pPmSamplingObject: self.object,
                    pCounterDataImage: start,
                    counterDataImageSize: length,
                    sampleIndex: index,
                });
                libraries.call(ask).map(|found| (found.startTimestamp, found.endTimestamp))
            };
            Ok(Decoded {
                data: CounterData { image: self.image.clone(), ranges },
                times: (0..ranges).map(times_of).collect::<Result<_, _>>()?,
                has_more: decoded.decodeStopReason == IMAGE_IS_FULL,
                has_overflowed: decoded.overflow != 0,
            })
        }
    }
}

impl Drop for PmSession {
    fn drop(&mut self) {
        // SAFETY: the object is not used again. Stopping one that never started only fails.
        unsafe {
            let _ = self.libraries.call(with!(PmStop { pPmSamplingObject: self.object }));
            let _ = self.libraries.call(with!(PmDisable { pPmSamplingObject: self.object }));
        }
    }
}
