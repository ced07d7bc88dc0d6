//! One series of passes on a context, through whichever API this CUPTI has.

use super::profiling_session::ProfilingSession;
use super::range_session::RangeSession;
use super::session_api::{Mode, SessionApi};
use super::{Context, Libraries};
use crate::MetricsError;
use crate::catalog::{Config, CounterData};
use crate::image::Image;
use std::ffi::CString;
use std::sync::Arc;

/// Its context must be current whenever it is used or dropped.
pub struct Session {
    api: Box<dyn SessionApi>,
    is_in_pass: bool,
    _config: Arc<Image>,
}

impl Session {
    pub fn open(
        libraries: Arc<Libraries>,
        context: Context,
        config: &Config,
        names: &[CString],
        mode: Mode,
    ) -> Result<Self, MetricsError> {
        let api: Box<dyn SessionApi> = match libraries.has_range_profiler() {
            true => Box::new(RangeSession::open(libraries, context, config, names, mode)?),
            false => Box::new(ProfilingSession::open(libraries, context, config, mode)?),
        };
        Ok(Self { api, is_in_pass: false, _config: config.image.clone() })
    }

    pub fn begin_pass(&mut self) -> Result<(), MetricsError> {
        self.api.begin_pass().map(|()| self.is_in_pass = true)
    }

    pub fn end_pass(&mut self) -> Result<bool, MetricsError> {
        self.is_in_pass = false;
        self.api.end_pass()
    }

    pub fn finish(&mut self) -> Result<CounterData, MetricsError> {
        Ok(CounterData { ranges: self.api.decode()?, image: self.api.image() })
    }

    /// The session, made ready for another series of one pass, if it can be.
    pub fn rewound(mut self) -> Option<Self> {
        (self.api.rewind() == Ok(true)).then_some(self)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.is_in_pass {
            let _ = self.end_pass();
        }
    }
}
