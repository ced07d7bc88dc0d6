//! Opens the catalog of a chip through whichever library this CUPTI version provides.

use crate::image::Image;
use crate::nvidia::{self, Libraries};
use crate::{Catalog, MetricsError};
use std::sync::Arc;

/// The host side of NVIDIA's profiling libraries, which describes chips.
#[derive(Clone)]
pub struct Host {
    pub(crate) libraries: Arc<Libraries>,
}

impl Host {
    /// CUPTI itself is loaded only if `with_cupti`, since some versions crash without a driver.
    /// Without it, and before CUPTI 12.6, its companion library NVPW provides the catalogs.
    pub fn open(cupti: &std::path::Path, with_cupti: bool) -> Result<Self, MetricsError> {
        Libraries::open(cupti, with_cupti).map(|opened| Self { libraries: Arc::new(opened) })
    }

    pub fn interface(&self) -> &'static str {
        if self.libraries.has_range_profiler() { "the Range Profiler API" } else { "NVPW" }
    }

    pub fn chips(&self) -> Result<Vec<String>, MetricsError> {
        match self.libraries.has_range_profiler() {
            true => nvidia::HostCatalog::chips(&self.libraries),
            false => nvidia::NvpwCatalog::chips(&self.libraries),
        }
    }

    /// `availability` comes from a device, and limits the catalog to what that device can count.
    pub fn catalog(
        &self,
        chip: &str,
        availability: Option<Image>,
    ) -> Result<Box<dyn Catalog>, MetricsError> {
        let (chip, known) = (chip.trim().to_uppercase(), self.chips()?);
        // A device's own name for its chip is trusted, listed or not.
        if availability.is_none() && !known.contains(&chip) {
            return Err(MetricsError::UnknownChip { chip, known: known.join(", ") });
        }
        let libraries = self.libraries.clone();
        Ok(match libraries.has_range_profiler() {
            true => Box::new(nvidia::HostCatalog::new(libraries, chip, availability)?),
            false => Box::new(nvidia::NvpwCatalog::new(libraries, chip, availability)?),
        })
    }
}
