//! Tells the annotator of each module once the program has imported it.
//!
//! Every import that has work to do goes through `importlib`'s `_find_and_load`. A hook there needs no
//! entry in `sys.meta_path`, and leaves each module its own loader.

use super::call_hook::{self, Call};
use super::lookup;
use super::object::Object;
use nvtx_store::launcher::{self, Annotation};

/// `on_import` gets the module's name and the module. It may be told of one twice.
pub fn watch(on_import: impl Fn(&str, &Object) + Sync + 'static) -> Option<()> {
    let find_and_load = lookup::member(&*lookup::module("_frozen_importlib")?, "_find_and_load")?;
    let around = move |call: &Call| {
        // One that is there already may be half made, if it is imported in a circle.
        let is_new = module_name(call).is_some_and(|name| lookup::module(&name).is_none());
        let outcome = call.run();
        if is_new
            && let Some(module) = outcome.value()
            && let Some(name) = module_name(call)
        {
            on_import(&name, module);
        }
        outcome
    };
    call_hook::hook_every_call(&find_and_load, Box::leak(Box::new(around)))
}

/// Tells `record` if a module lacks something that should have got a hook.
pub fn expect_understood(name: &str, hooked: Option<()>) {
    if hooked.is_none() {
        let problem =
            format!("this version of {name} is not understood, so some ranges are missing");
        launcher::tell(Annotation::Problem(problem));
    }
}

fn module_name(call: &Call) -> Option<String> {
    call.argument(0, "name")?.as_text()
}
