//! Combines the values that kernel replay gives for each kernel into values for the whole range.

use crate::Plan;
use crate::presets::GPU_TIME;
use crate::request::KernelValues;
use std::collections::BTreeSet;
use std::sync::Arc;

pub struct KernelTotals {
    sums: Vec<f64>,
    time: f64,
    pub kernels: Vec<KernelValues>,
    names: BTreeSet<Arc<str>>,
}

/// Whether the values of consecutive kernels add up to that of the range.
fn adds_up(name: &[u8]) -> bool {
    name.ends_with(b".sum") || name.ends_with(b".avg")
}

impl KernelTotals {
    pub fn new(plan: &Plan) -> Self {
        Self {
            sums: vec![0.0; plan.names.len()],
            time: 0.0,
            kernels: Vec::new(),
            names: BTreeSet::new(),
        }
    }

    /// The one copy of a kernel's name.
    pub fn name(&mut self, symbol: &[u8]) -> Arc<str> {
        let text = String::from_utf8_lossy(symbol);
        let name = self.names.get(&*text).cloned().unwrap_or_else(|| text.into());
        self.names.insert(name.clone());
        name
    }

    pub fn add(&mut self, plan: &Plan, name: Option<&Arc<str>>, kernel: &[f64]) {
        let time = plan.position(GPU_TIME).map_or(f64::NAN, |at| kernel[at]);
        for ((sum, value), name) in self.sums.iter_mut().zip(kernel).zip(&plan.names) {
            *sum += if adds_up(name.as_bytes()) { *value } else { value * time };
        }
        self.time += time;
        let duration_ns = time.is_finite().then_some(time);
        self.kernels.push(KernelValues {
            name: name.cloned(),
            duration_ns,
            values: plan.arrange(kernel),
        });
    }

    /// Rates, ratios and extremes become their mean, weighted by each kernel's time.
    pub fn values(&self, plan: &Plan) -> Vec<f64> {
        let value = |(sum, name): (&f64, &std::ffi::CString)| match adds_up(name.as_bytes()) {
            true => *sum,
            false => sum / self.time,
        };
        self.sums.iter().zip(&plan.names).map(value).collect()
    }
}
