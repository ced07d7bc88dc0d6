//! What people type: recording settings ([`KEYS`] defines each), selectors and units.

#![forbid(unsafe_code)]

mod capture_filter;
pub mod config_file;
pub mod fold;
pub mod format;
mod keys;
pub mod limits;
mod load;
pub mod ncu;
mod os_str;
mod output;
pub mod pattern;
pub mod rank;
pub mod selector;
mod settings;
mod settings_file;
pub mod trigger;
pub mod units;
mod values;

pub use capture_filter::{CaptureFilter, PROFILER_API, is_profiler_api};
pub use keys::{
    ANNOTATE_VARIABLE, KEYS, Key, LAUNCHER_VARIABLE, SPOOL_VARIABLE, WINDOW_VARIABLE,
    misspelt_variables,
};
pub use load::SettingError;
pub use output::{Address, DEFAULT_OUTPUT, Output};
pub use settings::{Measuring, Replay, SMALLEST_MAX_SIZE, Settings, SinkKind};
pub use values::{FRAMEWORKS, is_pattern};
