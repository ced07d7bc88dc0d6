//! A set of metrics, of the CPU and the GPU together.

use crate::cpu;
use crate::{Gpu, GpuMeasurement, MetricsError, Replay, Request};
use std::path::{Path, PathBuf};

pub struct MetricSet {
    pub cpu: Vec<String>,
    pub gpu: Option<Request>,
    cupti: Option<PathBuf>,
}

impl MetricSet {
    pub fn new(names: &[String], replay: Replay, cupti: Option<&Path>) -> Self {
        let (mut cpu, mut gpu) = (Vec::new(), Vec::new());
        for name in names {
            let list = if name.starts_with(cpu::PREFIX) { &mut cpu } else { &mut gpu };
            if !list.contains(name) {
                list.push(name.clone());
            }
        }
        Self {
            cpu,
            gpu: (!gpu.is_empty()).then(|| Request::new(gpu, replay)),
            cupti: cupti.map(Into::into),
        }
    }

    /// Begins on the thread's current CUDA context, if it has one. `None` if the set has no GPU
    /// metric.
    pub fn begin_on_gpu(
        &self,
        range: u64,
        report: &mut dyn FnMut(&MetricsError),
    ) -> Option<Result<GpuMeasurement, MetricsError>> {
        let request = self.gpu.as_ref()?;
        let found = Gpu::of_current_context(self.cupti.as_deref());
        Some(found.and_then(|(gpu, context)| gpu.begin(context, request, range, report)))
    }
}
