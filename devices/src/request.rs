//! What is asked of a GPU, and what it gives back.

use crate::Metric;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// How a set of metrics that needs several passes gets them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Replay {
    /// Each instance of the range is one pass.
    Instances,
    /// CUPTI runs each kernel once for every pass.
    Kernels,
    /// The same even where one pass would do, so that each kernel has its own values.
    KernelsAlways,
}

pub struct Request {
    pub(crate) names: Vec<String>,
    pub(crate) replay: Replay,
    /// The metrics that the names stand for, once a chip is known.
    pub(crate) planned: OnceLock<Arc<[Metric]>>,
}

impl Request {
    pub fn new(names: Vec<String>, replay: Replay) -> Self {
        Self { names, replay, planned: OnceLock::new() }
    }

    /// The metrics to list for a range that could not be measured. Until a chip is known, they are
    /// the names as given.
    pub fn metrics(&self) -> Arc<[Metric]> {
        let as_given = |name: &String| Metric { name: name.clone(), unit: String::new() };
        self.planned.get().cloned().unwrap_or_else(|| self.names.iter().map(as_given).collect())
    }
}

/// How a range's values were obtained.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    OnePass,
    /// One pass of a series. Only the last, where `pass` equals `passes`, has values.
    Spread {
        series: u64,
        pass: usize,
        passes: usize,
    },
    KernelReplay {
        kernels: u64,
    },
}

pub struct MetricValues {
    pub metrics: Arc<[Metric]>,
    pub values: Vec<Option<f64>>,
    pub method: Method,
    /// How long the device still worked after the range's end.
    pub waited: Duration,
    /// Under kernel replay, each kernel's own values, in order of launch.
    pub kernels: Vec<KernelValues>,
}

pub struct KernelValues {
    /// `None` for a node of a graph.
    pub name: Option<Arc<str>>,
    pub duration_ns: Option<f64>,
    pub values: Vec<Option<f64>>,
}
