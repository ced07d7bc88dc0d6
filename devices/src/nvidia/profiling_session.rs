//! A session of the Profiling API, which CUPTI 11.8 to 12.5 have.

use super::cupti_calls::*;
use super::nvpw_calls::RangeCount;
use super::params::with;
use super::session_api::{RANGE_NAME, SessionApi};
use super::{Context, Libraries, Mode};
use crate::MetricsError;
use crate::catalog::Config;
use crate::image::Image;
use std::sync::Arc;

const OPTIONS_SIZE: usize = std::mem::offset_of!(ImageOptions, maxRangeNameLength) + 4;
const RANGE_NAME_BYTES: u32 = 64;
/// A whole range may hold this many kernels.
const LAUNCHES_IN_RANGE: usize = 1 << 16;

pub struct ProfilingSession {
    libraries: Arc<Libraries>,
    context: Context,
    mode: Mode,
    image: Arc<Image>,
    _scratch: Image,
    has_config: bool,
}

/// The counter image, and the scratch space that goes with it.
fn images(
    libraries: &Libraries,
    config: &Config,
    ranges: usize,
) -> Result<(Image, Image), MetricsError> {
    let options = with!(ImageOptions {
        structSize: OPTIONS_SIZE,
        pCounterDataPrefix: config.counter_data_prefix.start(),
        counterDataPrefixSize: config.counter_data_prefix.length(),
        maxNumRanges: ranges as u32,
        maxNumRangeTreeNodes: ranges as u32,
        maxRangeNameLength: RANGE_NAME_BYTES,
    });
    // SAFETY: the options outlive the calls, and each image has the size given with it.
    unsafe {
        let size = with!(ImageSize {
            sizeofCounterDataImageOptions: OPTIONS_SIZE,
            pOptions: &raw const options
        });
        let image = Image::zeroed(libraries.call(size)?.counterDataImageSize);
        libraries.call(with!(ImageInitialize {
            sizeofCounterDataImageOptions: OPTIONS_SIZE,
            pOptions: &raw const options,
            counterDataImageSize: image.length(),
            pCounterDataImage: image.start(),
        }))?;
        let size = with!(ScratchSize {
            counterDataImageSize: image.length(),
            pCounterDataImage: image.start()
        });
        let scratch = Image::zeroed(libraries.call(size)?.counterDataScratchBufferSize);
        libraries.call(with!(ScratchInitialize {
            counterDataImageSize: image.length(),
            pCounterDataImage: image.start(),
            counterDataScratchBufferSize: scratch.length(),
            pCounterDataScratchBuffer: scratch.start(),
        }))?;
        Ok((image, scratch))
    }
}

impl ProfilingSession {
    /// The config's image must outlive the session.
    pub fn open(
        libraries: Arc<Libraries>,
        context: Context,
        config: &Config,
        mode: Mode,
    ) -> Result<Self, MetricsError> {
        let (range, replay, ranges) = mode.cupti_arguments();
        let (image, scratch) = images(&libraries, config, ranges)?;
        // SAFETY: the context is alive, and both images are kept until the session has ended.
        unsafe {
            libraries.call(with!(BeginSession {
                ctx: context.pointer(),
                counterDataImageSize: image.length(),
                pCounterDataImage: image.start(),
                counterDataScratchBufferSize: scratch.length(),
                pCounterDataScratchBuffer: scratch.start(),
                range: range,
                replayMode: replay,
                maxRangesPerPass: ranges,
                maxLaunchesPerPass: if mode == Mode::WholeRange {
                    LAUNCHES_IN_RANGE
                } else {
                    ranges
                },
            }))?;
            let image = Arc::new(image);
            let mut session =
                Self { libraries, context, mode, image, _scratch: scratch, has_config: false };
            session.libraries.call(with!(SetConfig {
                ctx: context.pointer(),
                pConfig: config.image.start(),
                configSize: config.image.length(),
                minNestingLevel: 1,
                numNestingLevels: 1,
                targetNestingLevel: 1,
            }))?;
            session.has_config = true;
            Ok(session)
        }
    }
}

/// Under kernel replay CUPTI makes the passes and the ranges itself.
impl SessionApi for ProfilingSession {
    fn begin_pass(&mut self) -> Result<(), MetricsError> {
        let (libraries, context) = (&self.libraries, self.context.pointer());
        // SAFETY: the context is alive, and the name is static.
        let begun = unsafe {
            if self.mode != Mode::WholeRange {
                return libraries.call(with!(EnableProfiling { ctx: context })).map(drop);
            }
            libraries.call(with!(BeginPass { ctx: context }))?;
            libraries.call(with!(EnableProfiling { ctx: context })).and_then(|_| {
                libraries.call(with!(PushRange { ctx: context, pRangeName: RANGE_NAME.as_ptr() }))
            })
        };
        begun.map(drop).inspect_err(|_| _ = self.end_pass())
    }

    fn end_pass(&mut self) -> Result<bool, MetricsError> {
        let (libraries, context) = (&self.libraries, self.context.pointer());
        // SAFETY: the context is alive.
        unsafe {
            if self.mode != Mode::WholeRange {
                return libraries.call(with!(DisableProfiling { ctx: context })).map(|_| true);
            }
            let popped = libraries.call(with!(PopRange { ctx: context }));
            let disabled = libraries.call(with!(DisableProfiling { ctx: context }));
            let ended = libraries.call(with!(EndPass { ctx: context }));
            popped.and(disabled).and(ended).map(|ended| ended.allPassesSubmitted != 0)
        }
    }

    fn decode(&mut self) -> Result<usize, MetricsError> {
        // SAFETY: the context is alive, and the image is whole.
        unsafe {
            let flushed = self.libraries.call(with!(Flush { ctx: self.context.pointer() }))?;
            let count =
                self.libraries.call(with!(RangeCount { pCounterDataImage: self.image.start() }))?;
            let is_whole = flushed.numRangesDropped + flushed.numTraceBytesDropped == 0;
            is_whole.then_some(count.numRanges).ok_or(MetricsError::Dropped)
        }
    }

    fn image(&self) -> Arc<Image> {
        self.image.clone()
    }
}

impl Drop for ProfilingSession {
    fn drop(&mut self) {
        let context = self.context.pointer();
        // SAFETY: the context is alive, and the session is not used again.
        unsafe {
            if self.has_config {
                let _ = self.libraries.call(with!(UnsetConfig { ctx: context }));
            }
            let _ = self.libraries.call(with!(EndSession { ctx: context }));
        }
    }
}
