//! The data that only some events have: payloads, metrics, and counter or GPU properties.

use super::measurement::Measurement;
use super::process::Process;
use crate::json::Raw;
use nvtx_protocol::gpu::{NO_STREAM, Properties, Work};
use nvtx_protocol::payload::{Decoded, Value};
use std::sync::Arc;

/// The PyTorch profiler's arguments of a communication kernel.
const GROUP_KEYS: [&str; 2] = ["Process Group Name", "Process Group Ranks"];
const SOURCE_KEY: &str = "Src Rank";
const DESTINATION_KEY: &str = "Dst Rank";

#[derive(Clone, Debug, Default)]
pub struct Details {
    pub measurement: Option<Measurement>,
    /// Its extended payloads.
    pub data: Option<Value>,
    /// The fields by which a filter has grouped it.
    pub group: Option<Value>,
    pub gauge: Option<Box<Gauge>>,
    pub gpu: Option<Box<GpuSite>>,
    /// A kernel's mangled name, or an API function's name with its version.
    pub symbol: Option<Arc<str>>,
    /// The name, colour and category that its payloads give in place of its attributes.
    pub(super) name: Option<Arc<str>>,
    pub(super) color: Option<u32>,
    pub(super) category: Option<(u32, Option<Arc<str>>)>,
}

/// What the operations of one site share.
#[derive(Clone, Debug)]
pub struct GpuSite {
    /// An index into [`super::Gpus::devices`].
    pub device: usize,
    pub stream: u32,
    pub work: Work,
    pub properties: Properties,
}

impl GpuSite {
    /// `None` for a wait that concerns no single stream.
    pub fn known_stream(&self) -> Option<u32> {
        Some(self.stream).filter(|stream| *stream != NO_STREAM)
    }

    /// A text for a communication kernel's process group, which all its members have.
    pub fn group(&self) -> Option<String> {
        // Groups that were split from one parent may share a name, and two groups their ranks.
        let parts = GROUP_KEYS.map(|key| self.argument(key).text());
        let known = Vec::from_iter(parts.into_iter().filter(|part| !matches!(&**part, "" | "[]")));
        (!known.is_empty()).then(|| known.join(" "))
    }

    /// The rank in the job to which a kernel sends, or from which it receives.
    pub fn peer(&self) -> Option<u32> {
        self.argument(DESTINATION_KEY).number().or_else(|| self.argument(SOURCE_KEY).number())
    }

    /// Whether [`Self::peer`] is the rank that receives.
    pub fn sends(&self) -> bool {
        self.argument(DESTINATION_KEY).number::<u32>().is_some()
    }

    fn argument(&self, key: &str) -> Raw<'_> {
        Raw(self.properties.arguments.as_bytes()).field(key)
    }
}

/// What a counter's values mean.
#[derive(Clone, Debug, Default)]
pub struct Gauge {
    pub unit: String,
    pub description: String,
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// Each value is the change since the last.
    pub is_delta: bool,
    pub shape: Shape,
}

/// For what time a sample's value holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    #[default]
    UntilNext,
    SinceLast,
    Linear,
    /// Only at its own instant.
    Point,
}

impl Process {
    pub(super) fn details(&self, domain: u32, found: Decoded) -> Details {
        let category = found.category.filter(|category| *category != 0);
        Details {
            data: found.value,
            name: found.message.map(Arc::from),
            color: found.color,
            category: category
                .map(|category| (category, self.categories.get(&(domain, category)).cloned())),
            ..Details::default()
        }
    }
}
