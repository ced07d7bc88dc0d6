//! A chip's metrics through NVPW: before CUPTI 12.6, and where CUPTI cannot load for lack of a
//! driver.

use super::Libraries;
use super::nvpw_calls::*;
use super::params::{Handle, Text, list, string, strings, with};
use crate::catalog::{Config, CounterData};
use crate::image::Image;
use crate::{Catalog, Description, Kind, MetricsError};
use std::ffi::{CStr, CString};
use std::mem::offset_of;
use std::ptr::null_mut;
use std::sync::Arc;

const REQUEST_SIZE: usize = offset_of!(EvalRequest, submetric) + 2;
const RAW_REQUEST_SIZE: usize = offset_of!(RawRequest, keepInstances) + 1;
const FACTOR_SIZE: usize = offset_of!(UnitFactor, exponent) + 1;

pub struct NvpwCatalog {
    libraries: Arc<Libraries>,
    chip: String,
    chip_text: CString,
    availability: Image,
    /// Points into `_scratch`.
    evaluator: Handle,
    _scratch: Image,
}

// SAFETY: the evaluator belongs to no thread, and only its owner uses it.
unsafe impl Send for NvpwCatalog {}

impl NvpwCatalog {
    pub fn chips(libraries: &Libraries) -> Result<Vec<String>, MetricsError> {
        // SAFETY: the calls take no pointer, and the list has the length given with it.
        unsafe {
            libraries.call(InitializeHost::default())?;
            let chips = libraries.call(Chips::default())?;
            Ok(strings(chips.ppChipNames, chips.numChipNames))
        }
    }

    /// [`Self::chips`] must have been called, since it initialises the library.
    pub fn new(
        libraries: Arc<Libraries>,
        chip: String,
        availability: Option<Image>,
    ) -> Result<Self, MetricsError> {
        let (chip_text, availability) =
            (CString::new(&*chip).unwrap_or_default(), availability.unwrap_or_default());
        let (name, available) = (chip_text.as_ptr(), availability.start());
        // SAFETY: the name and both images outlive the evaluator.
        unsafe {
            let size =
                with!(EvaluatorSize { pChipName: name, pCounterAvailabilityImage: available });
            let scratch = Image::zeroed(libraries.call(size)?.scratchBufferSize);
            let made = libraries.call(with!(EvaluatorInitialize {
                pScratchBuffer: scratch.start(),
                scratchBufferSize: scratch.length(),
                pChipName: name,
                pCounterAvailabilityImage: available,
            }))?;
            let evaluator = made.pMetricsEvaluator;
            Ok(Self { libraries, chip, chip_text, availability, evaluator, _scratch: scratch })
        }
    }

    fn request(&self, name: &CStr) -> Result<EvalRequest, MetricsError> {
        let mut request = EvalRequest::default();
        let parse = with!(ParseName {
            pMetricsEvaluator: self.evaluator,
            pMetricName: name.as_ptr(),
            pMetricEvalRequest: &raw mut request,
            metricEvalRequestStructSize: REQUEST_SIZE,
        });
        // SAFETY: the name and the request outlive the call.
        unsafe { self.libraries.call(parse) }.map(|_| request)
    }

    fn requests(&self, names: &[CString]) -> Result<Vec<EvalRequest>, MetricsError> {
        names.iter().map(|name| self.request(name)).collect()
    }

    fn unit(&self, request: &EvalRequest) -> Result<String, MetricsError> {
        let (mut factors, mut unit) = ([UnitFactor::default(); 8], String::new());
        // SAFETY: the list has the length given with it, and the evaluator owns the names.
        unsafe {
            let found = self.libraries.call(with!(Units {
                pMetricsEvaluator: self.evaluator,
                pMetricEvalRequest: request,
                metricEvalRequestStructSize: REQUEST_SIZE,
                pDimUnits: factors.as_mut_ptr(),
                numDimUnits: factors.len(),
                dimUnitFactorStructSize: FACTOR_SIZE,
            }))?;
            let factors = &mut factors[..found.numDimUnits.min(8)];
            factors.sort_by_key(|factor| factor.exponent < 0);
            for factor in factors.iter().filter(|factor| factor.exponent != 0) {
                let ask =
                    with!(UnitName { pMetricsEvaluator: self.evaluator, dimUnit: factor.dimUnit });
                unit += if factor.exponent < 0 {
                    "/"
                } else if unit.is_empty() {
                    ""
                } else {
                    "*"
                };
                unit += &string(self.libraries.call(ask)?.pSingularName);
            }
        }
        Ok(unit)
    }

    /// The hardware counters that the metrics are worked out from.
    fn counters(&self, requests: &[EvalRequest]) -> Result<Vec<RawRequest>, MetricsError> {
        let dependencies = |names: &mut [Text]| {
            with!(Dependencies {
                pMetricsEvaluator: self.evaluator,
                pMetricEvalRequests: requests.as_ptr(),
                numMetricEvalRequests: requests.len(),
                metricEvalRequestStructSize: REQUEST_SIZE,
                metricEvalRequestStrideSize: size_of::<EvalRequest>(),
                ppRawDependencies: if names.is_empty() { null_mut() } else { names.as_mut_ptr() },
                numRawDependencies: names.len(),
            })
        };
        // SAFETY: each list has the length given with it.
        let names = unsafe {
            let count = self.libraries.call(dependencies(&mut []))?.numRawDependencies;
            let mut names = vec![Text::default(); count];
            self.libraries.call(dependencies(&mut names))?;
            names
        };
        let request = |name| {
            with!(RawRequest {
                structSize: RAW_REQUEST_SIZE,
                pMetricName: name,
                isolated: 1,
                keepInstances: 1,
            })
        };
        Ok(names.into_iter().map(request).collect())
    }

    /// Assigns the counters to passes. Returns the configuration image and the number of passes.
    ///
    /// # Safety
    /// `config` is a new one, and the counters' names are the evaluator's.
    unsafe fn schedule(
        &self,
        config: Handle,
        counters: &[RawRequest],
    ) -> Result<(Image, usize), MetricsError> {
        let libraries = &self.libraries;
        let fetch = |image: &Image| {
            with!(ConfigImage {
                pRawMetricsConfig: config,
                bytesAllocated: image.length(),
                pBuffer: image.start(),
            })
        };
        // SAFETY: the caller's promise, and each list or image has the size given with it.
        unsafe {
            if self.availability.length() > 0 {
                libraries.call(with!(ConfigAvailability {
                    pRawMetricsConfig: config,
                    pCounterAvailabilityImage: self.availability.start(),
                }))?;
            }
            libraries.call(with!(BeginGroup { pRawMetricsConfig: config }))?;
            libraries.call(with!(ConfigAdd {
                pRawMetricsConfig: config,
                pRawMetricRequests: counters.as_ptr(),
                numMetricRequests: counters.len(),
            }))?;
            libraries.call(with!(EndGroup { pRawMetricsConfig: config }))?;
            libraries.call(with!(ConfigGenerate { pRawMetricsConfig: config }))?;
            let image = Image::zeroed(libraries.call(fetch(&Image::default()))?.bytesCopied);
            libraries.call(fetch(&image))?;
            Ok((
                image,
                libraries.call(with!(ConfigPasses { pRawMetricsConfig: config }))?.numPasses,
            ))
        }
    }

    /// Builds the start of the image in which the Profiling API stores these counters.
    ///
    /// # Safety
    /// As for [`Self::schedule`].
    unsafe fn prefix(
        &self,
        builder: Handle,
        counters: &[RawRequest],
    ) -> Result<Image, MetricsError> {
        let fetch = |image: &Image| {
            with!(BuilderPrefix {
                pCounterDataBuilder: builder,
                bytesAllocated: image.length(),
                pBuffer: image.start(),
            })
        };
        // SAFETY: the caller's promise, and each list or image has the size given with it.
        unsafe {
            self.libraries.call(with!(BuilderAdd {
                pCounterDataBuilder: builder,
                pRawMetricRequests: counters.as_ptr(),
                numMetricRequests: counters.len(),
            }))?;
            let image = Image::zeroed(self.libraries.call(fetch(&Image::default()))?.bytesCopied);
            self.libraries.call(fetch(&image)).map(|_| image)
        }
    }
}

impl Drop for NvpwCatalog {
    fn drop(&mut self) {
        // SAFETY: the evaluator is not used again.
        let _ = unsafe {
            self.libraries.call(with!(EvaluatorDestroy { pMetricsEvaluator: self.evaluator }))
        };
    }
}

impl Catalog for NvpwCatalog {
    fn chip(&self) -> &str {
        &self.chip
    }

    fn base_names(&self, kind: Kind) -> Result<Vec<String>, MetricsError> {
        let ask = with!(MetricNames { pMetricsEvaluator: self.evaluator, metricType: kind as u8 });
        // SAFETY: the evaluator owns one block of names, and the list of where each starts.
        unsafe {
            let found = self.libraries.call(ask)?;
            let starts = list(found.pMetricNameBeginIndices, found.numMetrics);
            Ok(starts.iter().map(|start| string(found.pMetricNames.add(*start))).collect())
        }
    }

    fn describe(&self, name: &str) -> Option<Description> {
        let request = self.request(&CString::new(name).ok()?).ok()?;
        let (libraries, evaluator, index) = (&self.libraries, self.evaluator, request.metricIndex);
        // SAFETY: the index is the evaluator's own, and it owns the text.
        let text = unsafe {
            string(match Kind::ALL.get(usize::from(request.metricType))? {
                Kind::Counter => {
                    let ask = with!(CounterProperties {
                        pMetricsEvaluator: evaluator,
                        counterIndex: index
                    });
                    libraries.call(ask).ok()?.pDescription
                }
                Kind::Ratio => {
                    let ask = with!(RatioProperties {
                        pMetricsEvaluator: evaluator,
                        ratioMetricIndex: index
                    });
                    libraries.call(ask).ok()?.pDescription
                }
                Kind::Throughput => {
                    let ask = with!(ThroughputProperties {
                        pMetricsEvaluator: evaluator,
                        throughputMetricIndex: index
                    });
                    libraries.call(ask).ok()?.pDescription
                }
            })
        };
        Some(Description::new(name, &self.unit(&request).ok()?, text))
    }

    fn configure(&self, names: &[CString]) -> Result<Config, MetricsError> {
        let (counters, libraries) = (self.counters(&self.requests(names)?)?, &self.libraries);
        let (chip, available) = (self.chip_text.as_ptr(), self.availability.start());
        // SAFETY: each object is used between its making and its end, and no longer.
        unsafe {
            let config = with!(ConfigCreate {
                activityKind: PROFILER,
                pChipName: chip,
                pCounterAvailabilityImage: available,
            });
            let config = libraries.call(config)?.pRawMetricsConfig;
            let scheduled = self.schedule(config, &counters);
            libraries.call(with!(ConfigDestroy { pRawMetricsConfig: config }))?;
            let (image, passes) = scheduled?;

            let builder =
                with!(BuilderCreate { pChipName: chip, pCounterAvailabilityImage: available });
            let builder = libraries.call(builder)?.pCounterDataBuilder;
            let prefix = self.prefix(builder, &counters);
            libraries.call(with!(BuilderDestroy { pCounterDataBuilder: builder }))?;
            Ok(Config { image: Arc::new(image), counter_data_prefix: prefix?, passes })
        }
    }

    fn evaluate(
        &self,
        data: &CounterData,
        names: &[CString],
    ) -> Result<Vec<Vec<f64>>, MetricsError> {
        let (requests, image) = (self.requests(names)?, &data.image);
        let values_of = |range| {
            let mut values = vec![f64::NAN; requests.len()];
            // SAFETY: the image is whole and has that range, and there is a value for each name.
            unsafe {
                self.libraries.call(with!(DeviceAttributes {
                    pMetricsEvaluator: self.evaluator,
                    pCounterDataImage: image.start(),
                    counterDataImageSize: image.length(),
                }))?;
                self.libraries.call(with!(Evaluate {
                    pMetricsEvaluator: self.evaluator,
                    pMetricEvalRequests: requests.as_ptr(),
                    numMetricEvalRequests: requests.len(),
                    metricEvalRequestStructSize: REQUEST_SIZE,
                    metricEvalRequestStrideSize: size_of::<EvalRequest>(),
                    pCounterDataImage: image.start(),
                    counterDataImageSize: image.length(),
                    rangeIndex: range,
                    isolated: 1,
                    pMetricValues: values.as_mut_ptr(),
                }))?;
            }
            Ok(values)
        };
        (0..data.ranges).map(values_of).collect()
    }
}
