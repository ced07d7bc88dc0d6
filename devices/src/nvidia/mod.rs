//! Every call into NVIDIA's libraries. What leaves this module is safe to use.
//!
//! The structs are written from the documented layouts, with the headers' own field names.
//! `tests/tests/cupti_abi.rs` compares each with the headers of every supported version.

mod activity;
mod activity_buffers;
mod activity_records;
mod activity_walk;
mod callbacks;
mod clock;
mod cupti_calls;
mod driver;
mod host_catalog;
mod libraries;
mod library;
mod loader;
mod nvpw_calls;
mod nvpw_catalog;
mod params;
mod pm_session;
mod profiling_session;
mod range_session;
mod session;
mod session_api;
mod stand_ins;

pub use activity::StreamIds;
pub(crate) use activity::Subject;
pub(crate) use activity_buffers::Buffers;
pub(crate) use callbacks::{DriverEvent, Subscription};
pub(crate) use clock::{CuptiClock, monotonic_ns};
pub use driver::{Context, Driver, Multiprocessor};
pub(crate) use host_catalog::HostCatalog;
pub(crate) use loader::is_loaded;
pub use loader::redirect;
pub(crate) use pm_session::PmSession;

pub(crate) use libraries::Libraries;
pub(crate) use nvpw_catalog::NvpwCatalog;
pub use params::Layout;
pub(crate) use session::Session;
pub(crate) use session_api::Mode;
pub(crate) use stand_ins::mediate_if_loaded;

/// Every struct that crosses into a library.
pub fn layouts() -> impl Iterator<Item = &'static Layout> {
    let lists = [
        cupti_calls::CALLS,
        cupti_calls::STRUCTS,
        nvpw_calls::CALLS,
        nvpw_calls::STRUCTS,
        activity_records::STRUCTS,
        activity_records::LATER_STRUCTS,
    ];
    lists.into_iter().flatten()
}

/// Every constant that we share with a library, under its name in the headers.
pub fn constants() -> impl Iterator<Item = &'static (&'static str, u32)> {
    [cupti_calls::CONSTANTS, nvpw_calls::CONSTANTS, activity_records::CONSTANTS, driver::CONSTANTS]
        .into_iter()
        .flatten()
}
