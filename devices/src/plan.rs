//! Turns the names that a user gave into what a chip will measure.

use crate::catalog::Config;
use crate::spelling::nearest;
use crate::{Catalog, Kind, Metric, MetricsError, presets};
use std::ffi::CString;
use std::sync::Arc;

pub struct Plan {
    /// In the order asked for, with presets spelt out and unknown names kept.
    pub metrics: Arc<[Metric]>,
    pub unknown: Vec<MetricsError>,
    /// Zero if no name is known.
    pub passes: usize,
    /// What CUPTI is asked for: the known names, and then any that only we need.
    pub(crate) names: Vec<CString>,
    pub(crate) config: Option<Config>,
}

impl Plan {
    /// For ranges. If the set has counters of both levels, those of the device are left out.
    pub fn new(catalog: &dyn Catalog, asked: &[String]) -> Result<Self, MetricsError> {
        let (of_device, of_context): (Vec<_>, Vec<_>) =
            asked.iter().cloned().partition(|name| is_device_level(name));
        // The time is counted at either level.
        if of_context.iter().all(|name| name == presets::GPU_TIME) {
            return Self::for_device(catalog, asked);
        }
        let mut plan = Self::for_device(catalog, &of_context)?;
        let unmeasured =
            of_device.iter().map(|name| Metric { name: name.clone(), unit: String::new() });
        plan.metrics = plan.metrics.iter().cloned().chain(unmeasured).collect();
        plan.unknown.extend(of_device.into_iter().map(MetricsError::DeviceLevel));
        Ok(plan)
    }

    /// For counters that are read over the whole device.
    pub(crate) fn for_device(
        catalog: &dyn Catalog,
        asked: &[String],
    ) -> Result<Self, MetricsError> {
        // Some versions describe a name with a wrong suffix, and then refuse the whole set without
        // saying why. Trying each name alone finds it, but is slow, so it is the fallback.
        Self::with_filter(catalog, asked, |_| true)
            .or_else(|_| Self::with_filter(catalog, asked, |name| is_measurable(catalog, name)))
    }

    fn with_filter(
        catalog: &dyn Catalog,
        asked: &[String],
        is_usable: impl Fn(&str) -> bool,
    ) -> Result<Self, MetricsError> {
        let (mut metrics, mut unknown, mut names) = (Vec::<Metric>::new(), Vec::new(), Vec::new());
        let spelt_out = asked.iter().flat_map(|name| {
            presets::expand(name, catalog)
                .filter(|all| !all.is_empty())
                .unwrap_or(vec![name.clone()])
        });
        for name in spelt_out {
            let name = name.as_str();
            if metrics.iter().any(|metric| metric.name == name) {
                continue;
            }
            let unit = catalog
                .describe(name)
                .filter(|_| is_usable(name))
                .map(|description| description.unit);
            match unit {
                Some(_) => names.extend(CString::new(name)),
                None => unknown.push(MetricsError::UnknownMetric {
                    name: name.into(),
                    place: catalog.chip().into(),
                    suggestion: suggestion(catalog, name),
                }),
            }
            metrics.push(Metric { name: name.into(), unit: unit.unwrap_or_default() });
        }
        Self { metrics: metrics.into(), unknown, passes: 0, names, config: None }
            .configured(catalog)
    }

    fn configured(mut self, catalog: &dyn Catalog) -> Result<Self, MetricsError> {
        if !self.names.is_empty() {
            self.passes = self.config.insert(catalog.configure(&self.names)?).passes;
        }
        Ok(self)
    }

    /// Also collects the time of each kernel, by which kernel replay weighs its values.
    pub(crate) fn with_kernel_time(mut self, catalog: &dyn Catalog) -> Result<Self, MetricsError> {
        if self.position(presets::GPU_TIME).is_some() {
            return Ok(self);
        }
        self.names.extend(CString::new(presets::GPU_TIME));
        self.configured(catalog)
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|known| known.as_bytes() == name.as_bytes())
    }

    /// Turns a value for each of `names` into one for each of `metrics`.
    pub(crate) fn arrange(&self, collected: &[f64]) -> Vec<Option<f64>> {
        let value = |metric: &Metric| collected.get(self.position(&metric.name)?).copied();
        self.metrics.iter().map(|metric| value(metric).filter(|value| value.is_finite())).collect()
    }
}

/// The units of PCIe, NVLink and the link to a Grace processor serve all contexts at once.
fn is_device_level(name: &str) -> bool {
    ["pcie__", "nvlrx__", "nvltx__", "ctc__"].iter().any(|unit| name.contains(unit))
}

fn is_measurable(catalog: &dyn Catalog, name: &str) -> bool {
    catalog.describe(name).is_some()
        && CString::new(name).is_ok_and(|name| catalog.configure(&[name]).is_ok())
}

fn suggestion(catalog: &dyn Catalog, name: &str) -> Option<String> {
    let (base, suffix) = name.split_at(name.find('.').unwrap_or(name.len()));
    let bases = Kind::ALL.iter().flat_map(|&kind| {
        catalog.base_names(kind).unwrap_or_default().into_iter().map(move |base| (Some(kind), base))
    });
    let presets = presets::preset_names().map(|preset| (None, preset.to_owned()));
    match nearest(base, bases.chain(presets))? {
        (None, preset) => Some(preset).filter(|preset| preset != name),
        (Some(kind), base) => [suffix, kind.usual_suffix()]
            .map(|suffix| format!("{base}{suffix}"))
            .into_iter()
            .find(|whole| is_measurable(catalog, whole)),
    }
}
