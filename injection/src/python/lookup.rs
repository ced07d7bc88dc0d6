//! Reads the attributes of the program's objects without running its code.
//!
//! `getattr` would run a `__getattr__` or a property, which may import, warn, or draw a random number.

use super::api::api;
use super::object::{self, Object, Owned};

/// More layers than this are a circle.
pub const MOST_WRAPPERS: usize = 32;

pub fn module(name: &str) -> Option<Owned> {
    object::modules()?.entry(name)
}

pub fn is_class(value: &Object) -> bool {
    value.is_a(api().class_class)
}

pub fn is_function(value: &Object) -> bool {
    value.is_a(api().function_class)
}

/// What a module or a class defines itself, by name.
pub fn namespace(owner: &Object) -> Option<Owned> {
    if is_class(owner) { stored_by_python(owner, "__dict__") } else { owner.globals() }
}

/// An attribute of a class that `type` keeps, read through `type`'s own descriptor. The program's
/// metaclass could have another of that name.
fn stored_by_python(class: &Object, name: &str) -> Option<Owned> {
    if class.class().is(api().class_class) {
        return class.attribute(name);
    }
    let descriptor = api().class_class.attribute("__dict__")?.entry(name)?;
    descriptor.attribute("__get__")?.call(&[class])
}

/// A class's attribute as it is stored, with the class or base class that defines it.
pub fn in_class(class: &Object, name: &str) -> Option<(Owned, Owned)> {
    let bases = stored_by_python(class, "__mro__")?.items()?;
    bases.into_iter().find_map(|base| Some((namespace(&base)?.entry(name)?, base)))
}

pub fn name_of_class(class: &Object) -> Option<String> {
    stored_by_python(class, "__name__")?.as_text()
}

pub fn module_of_class(class: &Object) -> Option<String> {
    stored_by_python(class, "__module__")?.as_text()
}

/// An attribute that is stored in an instance. Even a compiled getter is not run, since that of a lazy
/// proxy calls the program.
pub fn in_instance(instance: &Object, name: &str) -> Option<Owned> {
    let runs_code = |shared: &Object| {
        !shared.is_a(api().member_descriptor_class) && in_class(shared.class(), "__get__").is_some()
    };
    match in_class(instance.class(), name) {
        Some((shared, _)) if runs_code(&shared) => None,
        _ => instance.attribute(name),
    }
}

/// The function beneath all decorators.
pub fn unwrapped(mut function: Owned) -> Owned {
    for _ in 0..MOST_WRAPPERS {
        let Some(inner) = in_instance(&function, "__wrapped__") else { break };
        function = inner;
    }
    function
}

/// An attribute of a module or a class.
pub fn member(owner: &Object, name: &str) -> Option<Owned> {
    if is_class(owner) { Some(in_class(owner, name)?.0) } else { owner.globals()?.entry(name) }
}

/// Follows a dotted path through modules and classes. An empty path gives `owner`.
pub fn at_path(owner: &Object, path: &str) -> Option<Owned> {
    path.split_terminator('.').try_fold(owner.retained(), |found, name| member(&found, name))
}
