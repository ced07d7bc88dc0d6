//! Hooks each optimizer's `step`, and counts the optimizers that live.

use super::phases;
use crate::python::call_hook::{Call, Outcome, hook};
use crate::python::lookup;
use crate::python::object::{self, Object, Owned};
use std::sync::Mutex;

struct Living {
    address: usize,
    /// It tells us when the optimizer is gone.
    weak_reference: &'static Object,
}

/// Never locked while Python is called, which could free an optimizer.
static LIVING: Mutex<Vec<Living>> = Mutex::new(Vec::new());

fn change_living<T>(change: impl FnOnce(&mut Vec<Living>) -> T) -> Option<T> {
    let mut living = LIVING.lock().ok()?;
    let result = change(&mut living);
    phases::set_optimizer_count(living.len() as u32);
    Some(result)
}

/// Around `Optimizer._patch_step_function`, which each optimizer calls as it is made or loaded.
pub fn on_new_optimizer(call: &Call) -> Outcome {
    let outcome = call.run();
    if outcome.value().is_some()
        && let Some(optimizer) = call.argument(0, "self")
    {
        hook_step(optimizer);
        count(optimizer);
    }
    outcome
}

/// PyTorch has just wrapped the class's `step`, and calls the function inside as `f(*arguments)`.
fn hook_step(optimizer: &Object) -> Option<()> {
    let wrapper = lookup::member(optimizer.class(), "step")?;
    hook(&*lookup::in_instance(&wrapper, "__wrapped__")?, &phases::run_optimizer)
}

fn count(optimizer: &Object) -> Option<()> {
    let address = optimizer.address();
    if change_living(|living| living.iter().any(|one| one.address == address))? {
        return Some(());
    }
    let weak_reference = optimizer.weak_reference(&*object::builtin(on_freed)?)?.keep();
    change_living(|living| living.push(Living { address, weak_reference }))
}

fn on_freed(arguments: &[&Object]) -> Option<Owned> {
    let freed = arguments.first()?;
    change_living(|living| living.retain(|one| !one.weak_reference.is(freed)));
    None
}
