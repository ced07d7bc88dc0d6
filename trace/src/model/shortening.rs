//! Joins the rules for users' names with the stand-ins that one trace needs.

use super::paths::is_stand_in;
use super::stand_ins::{Census, Split, StandIns};
use super::user_names::{Shortener, UserNames};
use parking_lot::Mutex;
use std::sync::OnceLock;

/// How a trace's paths are shortened. It is worked out from all of the trace, whatever is exported,
/// so that each of its exports has the same names.
pub struct Hiding {
    pub users: UserNames,
    /// For the paths in threads' names, domains and sampled functions.
    pub of_description: StandIns,
    /// For those in events. They take a walk, which a trace without such paths is spared.
    pub of_events: OnceLock<StandIns>,
}

/// Calls `work` with a shortener. It asks for `stand_ins` only when a path loses folders.
pub fn shortening<'a, T>(
    users: &UserNames,
    stand_ins: impl Fn() -> &'a StandIns,
    work: impl FnOnce(&Shortener) -> T,
) -> T {
    let stand_in = |path: Split| {
        if is_stand_in(path.left_out) { path.left_out.into() } else { stand_ins().of(path) }
    };
    work(&Shortener { users, stand_in: &stand_in })
}

/// Calls `work` with a shortener that only notes the paths that it is given.
pub fn counting(users: &UserNames, census: &Mutex<Census>, work: impl FnOnce(&Shortener)) {
    let note = |path: Split| {
        census.lock().add(path);
        String::new()
    };
    work(&Shortener { users, stand_in: &note });
}

impl Hiding {
    pub fn in_description<T>(&self, work: impl FnOnce(&Shortener) -> T) -> T {
        shortening(&self.users, || &self.of_description, work)
    }
}
