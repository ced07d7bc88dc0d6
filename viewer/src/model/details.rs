//! What only some events have.

use super::{GpuSite, Measurement, Process, Site};
use nvtx_protocol::payload::{Found, Value};
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Details {
    pub measurement: Option<Measurement>,
    /// Its extended payloads.
    pub data: Option<Value>,
    /// The fields by which a filter has grouped it.
    pub group: Option<Value>,
    pub gauge: Option<Box<Gauge>>,
    pub gpu: Option<Box<GpuSite>>,
    /// What its payloads say in place of its attributes.
    pub(super) name: Option<Arc<str>>,
    pub(super) color: Option<u32>,
    pub(super) category: Option<(u32, Option<Arc<str>>)>,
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
}

impl Process {
    pub(super) fn details(&self, domain: u32, found: Found) -> Details {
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

impl Site {
    pub fn measurement(&self) -> Option<&Measurement> {
        self.details.as_ref()?.measurement.as_ref()
    }

    pub fn data(&self) -> Option<&Value> {
        self.details.as_ref()?.data.as_ref()
    }

    pub fn gpu(&self) -> Option<&GpuSite> {
        self.details.as_ref()?.gpu.as_deref()
    }

    pub fn gauge(&self) -> Option<&Gauge> {
        self.details.as_ref()?.gauge.as_deref()
    }

    /// The site of one event that brought `later`, at its start or at its end.
    pub(super) fn with(&self, mut later: Arc<Details>) -> Self {
        let mut site = self.clone();
        site.name = later.name.clone().unwrap_or(site.name);
        site.color = later.color.or(site.color);
        if let Some((category, name)) = later.category.clone() {
            (site.category, site.category_name) = (Some(category), name);
        }
        if let Some(earlier) = self.data().cloned() {
            let data = &mut Arc::make_mut(&mut later).data;
            *data = Some(data.take().into_iter().fold(earlier, Value::joined));
        }
        Self { details: Some(later), ..site }
    }
}

/// An event's one payload: its number, its fields, or both joined.
pub fn payload_of(
    site: &Site,
    number: Option<nvtx_protocol::site::Payload>,
) -> Option<std::borrow::Cow<'_, Value>> {
    use std::borrow::Cow;
    match (number.map(Value::from), site.data()) {
        (Some(number), Some(data)) => Some(Cow::Owned(number.joined(data.clone()))),
        (number, data) => number.map(Cow::Owned).or(data.map(Cow::Borrowed)),
    }
}
