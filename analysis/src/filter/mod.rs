//! Chooses the events that an analysis sees.

mod fields;
mod name_groups;
mod options;
mod selection;
mod time_of_day;
mod warm_up;

pub use fields::Condition;
pub(crate) use fields::field;
pub use name_groups::{NameGroups, PROFILER_STEP, Strictness};
pub use options::{Attribute, Filter, Given};
pub use selection::{Filtered, Selection};
pub use time_of_day::{TimeOfDay, time_of_day, written};
