//! Starts and ends each request's range.
//!
//! Under uvicorn it lasts from when the server has read the request's head until the app sends the last
//! part of its response. Under any other server it is the call of Starlette's app. A hook sees only
//! that a coroutine is made, so a weak reference tells when that is over, however it ends.

use super::routes;
use crate::os::AtomicRef;
use crate::python::api::api;
use crate::python::call_hook::{Call, Outcome, hook_at};
use crate::python::object::{self, Object, Owned};
use crate::python::ranges::{self, Label};
use crate::python::{imports, lookup};
use nvtx_headers::RangeId;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const DOMAIN: &str = "asgi";
/// The class of uvicorn that has one request. Each of its protocols has its own.
const CYCLE: &str = "RequestResponseCycle";

struct Open {
    range: RangeId,
    /// To the coroutine that serves it.
    weak_reference: Owned,
}

/// By the address of uvicorn's cycle, or else of the weak reference. Never locked while Python is called.
static OPEN: Mutex<BTreeMap<usize, Open>> = Mutex::new(BTreeMap::new());
/// By name, since making a label takes system calls.
static LABELS: Mutex<BTreeMap<String, Option<Label>>> = Mutex::new(BTreeMap::new());
static ON_FREED: AtomicRef<Object> = AtomicRef::new();
/// The app's calls then have their ranges already.
static UVICORN_SERVES: AtomicBool = AtomicBool::new(false);

pub fn on_import(name: &str, module: &Object) {
    let hooked = match name {
        "starlette.applications" => hook_at(module, "Starlette.__call__", &call_app),
        _ if name.starts_with("uvicorn.protocols.http.") => {
            let Some(cycle) = lookup::member(module, CYCLE) else { return };
            hook_at(&cycle, "send", &send).and_then(|()| hook_at(&cycle, "run_asgi", &run_cycle))
        }
        _ => return,
    };
    imports::expect_understood(name, hooked);
}

/// In a forked child, whose parent's ranges are not its own. Python may not be called yet.
pub fn forget_requests() {
    if let Ok(mut open) = OPEN.try_lock() {
        std::mem::forget(std::mem::take(&mut *open));
    }
}

fn start(app: &Object, scope: &Object, coroutine: &Object, cycle: Option<&Object>) -> Option<()> {
    if !scope.is_a(api().dictionary_class) {
        return None;
    }
    let name = routes::request_name(app, scope)?;
    let label =
        (*LABELS.lock().ok()?.entry(name).or_insert_with_key(|name| Label::new(DOMAIN, name)))?;
    if ON_FREED.get().is_none() {
        ON_FREED.set(object::builtin(on_freed)?.keep());
    }
    let weak_reference = coroutine.weak_reference(ON_FREED.get()?)?;
    let key = cycle.unwrap_or(&weak_reference).address();
    let replaced = OPEN.lock().ok()?.insert(key, Open { range: label.start(), weak_reference });
    replaced.map(|open| ranges::end(open.range))
}

fn end(key_in: impl FnOnce(&BTreeMap<usize, Open>) -> Option<usize>) -> Option<()> {
    let mut open = OPEN.lock().ok()?;
    let key = key_in(&open)?;
    let request = open.remove(&key)?;
    drop(open);
    ranges::end(request.range);
    Some(())
}

fn on_freed(arguments: &[&Object]) -> Option<Owned> {
    let freed = arguments.first()?;
    end(|open| match open.contains_key(&freed.address()) {
        true => Some(freed.address()),
        false => open.iter().find(|(_, one)| one.weak_reference.is(freed)).map(|(key, _)| *key),
    });
    None
}

/// Around `run_asgi`, whose coroutine the server then makes a task of.
fn run_cycle(call: &Call) -> Outcome {
    let outcome = call.run();
    if let Some(coroutine) = outcome.value()
        && let Some(cycle) = call.argument(0, "self")
        && let Some(app) = call.argument(1, "app")
        && let Some(scope) = cycle.attribute("scope")
    {
        UVICORN_SERVES.store(true, Relaxed);
        start(app, &scope, coroutine, Some(cycle));
    }
    outcome
}

fn is_last_part(message: &Object) -> bool {
    message.is_a(api().dictionary_class)
        && message.entry("type").and_then(|kind| kind.as_text()).as_deref()
            == Some("http.response.body")
        && message.entry("more_body").is_none_or(|more| !more.is(api().truth))
}

fn send(call: &Call) -> Outcome {
    if call.argument(1, "message").is_some_and(is_last_part) {
        end(|_| call.argument(0, "self").map(Object::address));
    }
    call.run()
}

fn call_app(call: &Call) -> Outcome {
    let outcome = call.run();
    // An app that is mounted in another finds that one in its scope.
    if !UVICORN_SERVES.load(Relaxed)
        && let Some(coroutine) = outcome.value()
        && let Some(app) = call.argument(0, "self")
        && let Some(scope) = call.argument(1, "scope")
        && scope.is_a(api().dictionary_class)
        && scope.entry("app").is_none()
    {
        start(app, scope, coroutine, None);
    }
    outcome
}
