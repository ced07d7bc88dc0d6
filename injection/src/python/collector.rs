//! A range for each garbage collection.

use super::lookup;
use super::object::{self, Object, Owned};
use super::ranges::LazyLabel;
use crate::thread_state;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static COLLECTION: LazyLabel = LazyLabel::new("python", "garbage collection");
static IS_COLLECTING: AtomicBool = AtomicBool::new(false);

/// Python calls it as a collection starts, and again as it stops.
fn on_collection(_: &[&Object]) -> Option<Owned> {
    if IS_COLLECTING.swap(false, Relaxed) {
        COLLECTION.get()?.pop();
    } else if thread_state::started_process().is_some() {
        // A launcher that records nothing else is not worth a place in the trace.
        COLLECTION.get()?.push();
        IS_COLLECTING.store(true, Relaxed);
    }
    None
}

pub fn watch() -> Option<()> {
    let gc = object::import_built_in(c"gc")?;
    lookup::member(&gc, "callbacks")?.append(&*object::builtin(on_collection)?)?;
    // The list belongs to the interpreter, so the module need not stay imported.
    object::modules()?.delete_entry("gc")
}
