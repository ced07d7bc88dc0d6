//! A session of the Range Profiler API, from CUPTI 12.6.

use super::cupti_calls::*;
use super::params::{Handle, pointers, with};
use super::session_api::{RANGE_NAME, SessionApi};
use super::{Context, Libraries, Mode};
use crate::MetricsError;
use crate::catalog::Config;
use crate::image::Image;
use std::ffi::CString;
use std::sync::Arc;

pub struct RangeSession {
    libraries: Arc<Libraries>,
    object: Handle,
    mode: Mode,
    image: Arc<Image>,
}

// SAFETY: the object belongs to a context, not to a thread, and only its owner uses it.
unsafe impl Send for RangeSession {}

impl RangeSession {
    /// The config's image must outlive the session.
    pub fn open(
        libraries: Arc<Libraries>,
        context: Context,
        config: &Config,
        names: &[CString],
        mode: Mode,
    ) -> Result<Self, MetricsError> {
        let (names, (range, replay, ranges)) = (pointers(names), mode.cupti_arguments());
        // SAFETY: the context is alive, each list or image has the size given with it, and the
        // counter image is kept until the object is disabled.
        unsafe {
            let object =
                libraries.call(with!(RangeEnable { ctx: context.pointer() }))?.pRangeProfilerObject;
            let mut session = Self { libraries, object, mode, image: Arc::default() };
            let size = session.libraries.call(with!(RangeDataSize {
                pRangeProfilerObject: object,
                pMetricNames: names.as_ptr(),
                numMetrics: names.len(),
                maxNumOfRanges: ranges,
                maxNumRangeTreeNodes: ranges as u32,
            }))?;
            session.image = Arc::new(Image::zeroed(size.counterDataSize));
            session.rewind()?;
            session.libraries.call(with!(RangeSetConfig {
                pRangeProfilerObject: object,
                configSize: config.image.length(),
                pConfig: config.image.start(),
                counterDataImageSize: session.image.length(),
                pCounterDataImage: session.image.start(),
                range: range,
                replayMode: replay,
                maxRangesPerPass: ranges,
                numNestingLevels: 1,
                minNestingLevel: 1,
                targetNestingLevel: 1,
            }))?;
            Ok(session)
        }
    }
}

impl SessionApi for RangeSession {
    fn begin_pass(&mut self) -> Result<(), MetricsError> {
        let (libraries, object) = (&self.libraries, self.object);
        // SAFETY: the object is enabled, and the name is static.
        unsafe {
            libraries.call(with!(RangeStart { pRangeProfilerObject: object }))?;
            if self.mode == Mode::WholeRange {
                let push = with!(RangePush {
                    pRangeProfilerObject: object,
                    pRangeName: RANGE_NAME.as_ptr()
                });
                let stop = |_: &MetricsError| {
                    _ = libraries.call(with!(RangeStop { pRangeProfilerObject: object }))
                };
                libraries.call(push).inspect_err(stop)?;
            }
        }
        Ok(())
    }

    fn end_pass(&mut self) -> Result<bool, MetricsError> {
        let (libraries, object) = (&self.libraries, self.object);
        // SAFETY: the object is enabled.
        unsafe {
            let pop = || libraries.call(with!(RangePop { pRangeProfilerObject: object }));
            let popped = (self.mode == Mode::WholeRange).then(pop).transpose();
            let stopped = libraries.call(with!(RangeStop { pRangeProfilerObject: object }));
            popped.and(stopped).map(|stopped| stopped.isAllPassSubmitted != 0)
        }
    }

    fn decode(&mut self) -> Result<usize, MetricsError> {
        // SAFETY: the object is enabled, and the image has the size given with it.
        unsafe {
            let decoded =
                self.libraries.call(with!(RangeDecode { pRangeProfilerObject: self.object }))?;
            let info = self.libraries.call(with!(RangeDataInfo {
                pCounterDataImage: self.image.start(),
                counterDataImageSize: self.image.length(),
            }))?;
            (decoded.numOfRangeDropped == 0)
                .then_some(info.numTotalRanges)
                .ok_or(MetricsError::Dropped)
        }
    }

    fn image(&self) -> Arc<Image> {
        self.image.clone()
    }

    fn rewind(&mut self) -> Result<bool, MetricsError> {
        let initialize = with!(RangeDataInitialize {
            pRangeProfilerObject: self.object,
            counterDataSize: self.image.length(),
            pCounterData: self.image.start(),
        });
        // SAFETY: the object is enabled, and the image has the size given with it.
        unsafe { self.libraries.call(initialize) }.map(|_| true)
    }
}

impl Drop for RangeSession {
    fn drop(&mut self) {
        // SAFETY: the object is not used again.
        let _ = unsafe {
            self.libraries.call(with!(RangeDisable { pRangeProfilerObject: self.object }))
        };
    }
}
