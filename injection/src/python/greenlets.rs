//! Tells which greenlet runs, in a program that uses them, as through gevent or eventlet.

use super::api::api;
use super::lookup;
use super::object::{self, Object};
use crate::os::AtomicRef;

/// `greenlet.getcurrent`.
static GET_CURRENT: AtomicRef<Object> = AtomicRef::new();

pub fn on_import(greenlet: &Object) {
    let function = lookup::member(greenlet, "getcurrent");
    if let Some(function) = function.filter(|function| function.is_a(api().builtin_class)) {
        GET_CURRENT.set(function.keep());
    }
}

/// The address of the running greenlet. `None` on the thread's own stack.
pub fn current() -> Option<usize> {
    let get_current = GET_CURRENT.get()?;
    // A generator may be resumed with an exception.
    object::keeping_exception(|| {
        let greenlet = get_current.call(&[])?;
        let is_main = greenlet.class_name() == c"greenlet.greenlet"
            && greenlet.attribute("parent")?.is(api().none);
        (!is_main).then(|| greenlet.address())
    })
}
