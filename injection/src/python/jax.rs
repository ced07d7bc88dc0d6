//! The ranges of `--annotate jax`: the calls of jitted functions, compiling, and waiting for results.

use super::call_hook::{Around, Call, Outcome, hook_at, hook_beneath_patterns, hook_every_call};
use super::imports;
use super::lookup::{self, in_instance};
use super::object::Object;
use super::ranges::LazyLabel;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Mutex;

const DOMAIN: &str = "jax";
/// A program that makes up its functions' names gets ranges for so many.
const MOST_NAMES: usize = 1024;

static COMPILE: LazyLabel = LazyLabel::new(DOMAIN, "compile");
static TRACE: LazyLabel = LazyLabel::new(DOMAIN, "trace");
static LOWER: LazyLabel = LazyLabel::new(DOMAIN, "lower");
static WAIT: LazyLabel = LazyLabel::new(DOMAIN, "block_until_ready");
/// The stages of compiling, by how the names of JAX's own events for them end.
static STAGES: [(&str, &LazyLabel); 3] = [
    ("/jaxpr_trace_duration", &TRACE),
    ("/jaxpr_to_mlir_module_duration", &LOWER),
    ("/backend_compile_duration", &COMPILE),
];

/// Functions of one name share a hook, since a program may make a new one in every step.
static HOOKS: Mutex<BTreeMap<String, Around>> = Mutex::new(BTreeMap::new());

thread_local! {
    static IS_IN_CALL: Cell<bool> = const { Cell::new(false) };
    static IS_WAITING: Cell<bool> = const { Cell::new(false) };
    /// The address of the timer whose stage has a range. Stages inside it have none.
    static TIMER: Cell<Option<usize>> = const { Cell::new(None) };
}

pub fn on_import(name: &str, module: &Object) {
    let hooked = match name {
        "jax._src.pjit" => hook_at(module, "_cpp_pjit", &make_jit),
        "jax._src.dispatch" => hook_stages(module).or_else(hook_compiler),
        "jax._src.array" => hook_waits(module),
        _ => return,
    };
    imports::expect_understood(name, hooked);
}

fn hook_stages(dispatch: &Object) -> Option<()> {
    let timer = lookup::member(dispatch, "log_elapsed_time").filter(|one| lookup::is_class(one))?;
    hook_at(&timer, "__exit__", &leave_stage)?;
    hook_at(&timer, "__enter__", &enter_stage)
}

/// For the releases in which the timer is no class.
fn hook_compiler() -> Option<()> {
    let compiler = lookup::module("jax._src.compiler")?;
    hook_at(&compiler, "compile_or_get_cached", &|call| COMPILE.around(|| call.run()))
}

fn hook_waits(array: &Object) -> Option<()> {
    fn wait(call: &Call) -> Outcome {
        WAIT.around_outermost(&IS_WAITING, || call.run())
    }
    // `float`, `item` and `print` all read this property.
    let value = in_instance(&*lookup::at_path(array, "ArrayImpl._value")?, "fget")?;
    hook_every_call(&lookup::unwrapped(value), &wait)?;
    hook_at(array, "ArrayImpl.block_until_ready", &wait)
}

fn enter_stage(call: &Call) -> Outcome {
    let outcome = call.run();
    if outcome.value().is_some()
        && TIMER.get().is_none()
        && let Some(timer) = call.argument(0, "self")
        && let Some(event) = in_instance(timer, "event").and_then(|event| event.as_text())
        && let Some((_, stage)) = STAGES.iter().find(|(ending, _)| event.ends_with(ending))
        && let Some(label) = stage.get()
    {
        TIMER.set(Some(timer.address()));
        label.push();
    }
    outcome
}

fn leave_stage(call: &Call) -> Outcome {
    if call.argument(0, "self").is_some_and(|timer| TIMER.get() == Some(timer.address())) {
        TIMER.take();
        COMPILE.get().inspect(|label| label.pop());
    }
    call.run()
}

/// `None` for JAX's own functions. Each of `jax.numpy` is jitted, and a range for each would bury the steps.
fn name_of(function: &Object) -> Option<String> {
    let inner = in_instance(function, "func").filter(|_| !lookup::is_function(function));
    let function = inner.as_deref().unwrap_or(function);
    let module = in_instance(function, "__module__").and_then(|module| module.as_text());
    if module.is_some_and(|module| module.starts_with("jax.")) {
        return None;
    }
    let name = match lookup::is_function(function) {
        true => function.attribute("__name__"),
        false => in_instance(function, "__name__"),
    };
    name.and_then(|name| name.as_text()).or_else(|| lookup::name_of_class(function.class()))
}

fn hook_for(name: String) -> Option<Around> {
    let mut hooks = HOOKS.lock().ok()?;
    if !hooks.contains_key(&name) && hooks.len() < MOST_NAMES {
        let label = LazyLabel::new(DOMAIN, format!("jit({name})").leak());
        // While JAX traces, a call computes nothing.
        let around = move |call: &Call| match TIMER.get() {
            Some(_) => call.run(),
            None => label.around_outermost(&IS_IN_CALL, || call.run()),
        };
        hooks.insert(name.clone(), Box::leak(Box::new(around)));
    }
    hooks.get(&name).copied()
}

/// Around the function that makes what `jax.jit` returns.
fn make_jit(call: &Call) -> Outcome {
    let outcome = call.run();
    if let Some(jitted) = outcome.value()
        && let Some(around) = call.argument(0, "fun").and_then(name_of).and_then(hook_for)
    {
        hook_beneath_patterns(jitted, around);
    }
    outcome
}
