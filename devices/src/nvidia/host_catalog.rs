//! A chip's metrics through CUPTI's Host API, from 12.6.

use super::Libraries;
use super::cupti_calls::*;
use super::params::{Handle, pointers, string, strings, with};
use crate::catalog::{Config, CounterData};
use crate::image::Image;
use crate::{Catalog, Description, Kind, MetricsError};
use std::ffi::CString;
use std::sync::Arc;

pub struct HostCatalog {
    libraries: Arc<Libraries>,
    /// Whether it describes ranges or PM sampling.
    purpose: u32,
    chip: String,
    availability: Arc<Image>,
    object: Handle,
}

// SAFETY: the object belongs to no thread, and only its owner uses it.
unsafe impl Send for HostCatalog {}

impl HostCatalog {
    pub fn chips(libraries: &Libraries) -> Result<Vec<String>, MetricsError> {
        // SAFETY: the call takes no pointer, and gives a list of that length.
        unsafe {
            let chips = libraries.call(HostChips::default())?;
            Ok(strings(chips.ppChipNames, chips.numChips))
        }
    }

    pub fn new(
        libraries: Arc<Libraries>,
        chip: String,
        availability: Option<Image>,
    ) -> Result<Self, MetricsError> {
        Self::sharing(libraries, RANGE_PROFILER, chip, Arc::new(availability.unwrap_or_default()))
    }

    pub(super) fn sharing(
        libraries: Arc<Libraries>,
        purpose: u32,
        chip: String,
        availability: Arc<Image>,
    ) -> Result<Self, MetricsError> {
        let name = CString::new(&*chip).unwrap_or_default();
        let initialize = with!(HostInitialize {
            profilerType: purpose,
            pChipName: name.as_ptr(),
            pCounterAvailabilityImage: availability.start(),
        });
        // SAFETY: the name outlives the call, and the image the object.
        let object = unsafe { libraries.call(initialize) }?.pHostObject;
        Ok(Self { libraries, purpose, chip, availability, object })
    }

    fn fresh(&self) -> Result<Self, MetricsError> {
        Self::sharing(
            self.libraries.clone(),
            self.purpose,
            self.chip.clone(),
            self.availability.clone(),
        )
    }

    /// Also gives the object that made it.
    pub(super) fn configured(&self, names: &[CString]) -> Result<(Config, Self), MetricsError> {
        // A host object keeps the metrics that were added to it, and is unusable after a failed
        // add. So each configuration gets a new one.
        let (own, names, libraries) = (self.fresh()?, pointers(names), &self.libraries);
        // SAFETY: the object is alive, and each list or image has the size given with it.
        unsafe {
            libraries.call(with!(HostAddMetrics {
                pHostObject: own.object,
                ppMetricNames: names.as_ptr(),
                numMetrics: names.len(),
            }))?;
            let size =
                libraries.call(with!(HostConfigSize { pHostObject: own.object }))?.configImageSize;
            let image = Image::zeroed(size);
            libraries.call(with!(HostConfig {
                pHostObject: own.object,
                configImageSize: size,
                pConfigImage: image.start(),
            }))?;
            let passes = with!(HostPasses { configImageSize: size, pConfigImage: image.start() });
            let passes = libraries.call(passes)?.numOfPasses;
            Ok((
                Config { image: Arc::new(image), counter_data_prefix: Image::default(), passes },
                own,
            ))
        }
    }
}

impl Drop for HostCatalog {
    fn drop(&mut self) {
        // SAFETY: the object is not used again.
        let _ =
            unsafe { self.libraries.call(with!(HostDeinitialize { pHostObject: self.object })) };
    }
}

impl Catalog for HostCatalog {
    fn chip(&self) -> &str {
        &self.chip
    }

    fn base_names(&self, kind: Kind) -> Result<Vec<String>, MetricsError> {
        let ask = with!(HostBaseMetrics { pHostObject: self.object, metricType: kind as u32 });
        // SAFETY: the object is alive, and owns the list that it gives.
        unsafe {
            self.libraries.call(ask).map(|found| strings(found.ppMetricNames, found.numMetrics))
        }
    }

    fn describe(&self, name: &str) -> Option<Description> {
        let text = CString::new(name).ok()?;
        let ask = with!(HostProperties { pHostObject: self.object, pMetricName: text.as_ptr() });
        // SAFETY: the name outlives the call, and the object owns the texts that it gives.
        let (found, unit, text) = unsafe {
            let found = self.libraries.call(ask).ok()?;
            (found, string(found.pDimUnit), string(found.pDescription))
        };
        // From 13.0 it also describes names that lack a suffix, and leaves suffixes out of units.
        let suffixes = name.matches('.').count();
        let is_whole = suffixes > usize::from(found.metricType == Kind::Throughput as u32);
        is_whole.then(|| Description::new(name, &unit, text))
    }

    fn configure(&self, names: &[CString]) -> Result<Config, MetricsError> {
        self.configured(names).map(|(config, _)| config)
    }

    fn evaluate(
        &self,
        data: &CounterData,
        names: &[CString],
    ) -> Result<Vec<Vec<f64>>, MetricsError> {
        let names = pointers(names);
        let values_of = |range| {
            let mut values = vec![f64::NAN; names.len()];
            let evaluate = with!(HostEvaluate {
                pHostObject: self.object,
                pCounterDataImage: data.image.start(),
                counterDataImageSize: data.image.length(),
                rangeIndex: range,
                ppMetricNames: names.as_ptr(),
                numMetrics: names.len(),
                pMetricValues: values.as_mut_ptr(),
            });
            // SAFETY: the image is whole and has that range, and there is a value for each name.
            unsafe { self.libraries.call(evaluate) }.map(|_| values)
        };
        (0..data.ranges).map(values_of).collect()
    }
}
