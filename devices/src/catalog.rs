//! What a chip can measure, and how. This half of CUPTI needs no GPU.

use crate::image::Image;
use crate::{MetricsError, raw_data};
use std::ffi::CString;
use std::sync::Arc;

/// The kind of a metric decides which suffixes its name takes.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Counter = 0,
    Ratio = 1,
    Throughput = 2,
}

impl Kind {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The suffix that most people want.
    pub fn usual_suffix(self) -> &'static str {
        match self {
            Self::Counter => ".sum",
            Self::Ratio => ".pct",
            Self::Throughput => ".avg.pct_of_peak_sustained_elapsed",
        }
    }
}

pub struct Description {
    /// Empty for a plain number.
    pub unit: String,
    pub text: String,
}

impl Description {
    /// Gives a unit the same spelling in every CUPTI version. They differ in whether it reflects
    /// the name's suffix, and in whether cycles name their clock.
    pub(crate) fn new(name: &str, unit: &str, text: String) -> Self {
        let tidy =
            |part: &'_ str| if part.ends_with("_cycle") { "cycle".into() } else { part.to_owned() };
        let mut unit =
            unit.split('/').map(tidy).collect::<Vec<_>>().join("/").replace("unitless", "");
        let suffix = name.rsplit('.').next().unwrap_or_default();
        if suffix.starts_with("pct") {
            unit = "percent".into();
        } else if suffix == "per_second" && !unit.ends_with("/second") {
            unit += "/second";
        } else if suffix.starts_with("per_cycle") && !unit.ends_with("/cycle") {
            unit += "/cycle";
        }
        Self { unit, text }
    }
}

/// A set of metrics, compiled into the image that programs the device.
pub struct Config {
    pub image: Arc<Image>,
    /// Only the Profiling API needs it.
    pub counter_data_prefix: Image,
    pub passes: usize,
}

/// The raw counts of a finished series, from which a catalog computes the metrics.
pub struct CounterData {
    pub image: Arc<Image>,
    pub ranges: usize,
}

pub trait Catalog: Send {
    fn chip(&self) -> &str;

    /// The names of the chip's metrics of one kind, without their suffixes.
    fn base_names(&self, kind: Kind) -> Result<Vec<String>, MetricsError>;

    /// `None` unless `name` is a whole name, with a suffix, that the chip has.
    fn describe(&self, name: &str) -> Option<Description>;

    /// Every metric under its usual suffix, sorted by name.
    fn list(&self) -> Result<Vec<(String, Kind, Description)>, MetricsError> {
        let mut listed = Vec::new();
        for &kind in Kind::ALL {
            let names = self.base_names(kind)?.into_iter().map(|base| base + kind.usual_suffix());
            listed.extend(
                names.filter_map(|name| self.describe(&name).map(|found| (name, kind, found))),
            );
        }
        listed.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(listed)
    }

    fn configure(&self, names: &[CString]) -> Result<Config, MetricsError>;

    /// For each range of `data`, a value for each name. NaN where it was not collected.
    fn evaluate(
        &self,
        data: &CounterData,
        names: &[CString],
    ) -> Result<Vec<Vec<f64>>, MetricsError>;

    /// The same, for what a device has just counted. Its image is kept first, if that was asked
    /// for, since a bad one may crash the evaluation.
    fn evaluate_measured(
        &self,
        data: &CounterData,
        names: &[CString],
    ) -> Result<Vec<Vec<f64>>, MetricsError> {
        if data.ranges == 0 {
            return Ok(Vec::new());
        }
        let kept = raw_data::keep_counters(self.chip(), &data.image);
        let rows = self.evaluate(data, names)?;
        if let Some(path) = kept {
            raw_data::keep_values(&path, names, &rows);
        }
        Ok(rows)
    }
}
