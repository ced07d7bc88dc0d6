//! Finds what a dotted name in a module stands for, and what dotted name a code object has.

use super::api::api;
use super::object::{Object, Owned};
use super::{call_hook, lookup};
use crate::hash_trie::HashTrie;
use nvtx_settings::selector::Selector;
use std::sync::atomic::Ordering::{Acquire, Release};

/// More layers than this are a circle.
const MOST_WRAPPERS: usize = 32;
const LOCALS: &str = "<locals>.";

pub enum Target {
    /// The code of a function that is written in Python.
    Code(Owned),
    /// A compiled function, or a closure, whose code other functions share.
    Callable(Owned),
}

fn first_of(value: &Object, names: &[&str]) -> Option<Owned> {
    names.iter().find_map(|name| lookup::in_instance(value, name))
}

/// What runs when the attribute is called or read, beneath its descriptors and decorators.
fn target_in(attribute: &Object) -> Option<Target> {
    let mut value = attribute.retained();
    for _ in 0..MOST_WRAPPERS {
        value = if lookup::is_function(&value) {
            match lookup::in_instance(&value, "__wrapped__") {
                Some(inner) => inner,
                None if is_closure(&value)? => return Some(Target::Callable(value)),
                None => return Some(Target::Code(value.attribute("__code__")?)),
            }
        } else if let Some(inner) = first_of(&value, &["__func__", "fget"]) {
            inner
        } else if call_hook::can_hook(&value) {
            return Some(Target::Callable(value));
        } else {
            first_of(&value, &["__wrapped__", "func"])?
        };
    }
    None
}

/// A method that uses `super()` closes over its class, and is still the only function with its code.
fn is_closure(function: &Object) -> Option<bool> {
    let variables = function.attribute("__code__")?.attribute("co_freevars")?.items()?;
    Some(variables.iter().any(|name| name.as_text().as_deref() != Some("__class__")))
}

/// The targets that `function` names in the module, each with its dotted name. `None` until they are
/// there. `text` is the selector as it was typed.
pub fn named(
    module: &Object,
    text: &str,
    function: &Selector,
    is_whole: bool,
) -> Option<Vec<(String, Target)>> {
    let literal = text.split('*').next()?;
    let prefix = &literal[..literal.rfind('.').map_or(0, |dot| dot + 1)];
    let owner = lookup::at_path(module, prefix)?;
    if literal == text {
        return Some(vec![exactly(&owner, prefix, &text[prefix.len()..])?]);
    }
    let is_class = lookup::is_class(&owner);
    if !is_class && !is_whole {
        return None;
    }
    let namespace = lookup::namespace(&owner)?;
    let module_name = module.globals()?.entry("__name__")?.as_text();
    let matching = |key: &Owned| {
        let name = key.as_text()?;
        let path = format!("{prefix}{name}");
        let value = namespace.entry(&name).filter(|_| function.matches(&path, ""))?;
        // A wildcard takes only what the module says is its own, and not all that it imports.
        let is_own = is_class
            || lookup::in_instance(&value, "__module__").and_then(|own| own.as_text())
                == module_name;
        is_own.then_some((path, target_in(&value)?))
    };
    Some(namespace.items()?.iter().filter_map(matching).collect())
}

/// A method that a class inherits is named after the class that defines it.
fn exactly(owner: &Object, prefix: &str, name: &str) -> Option<(String, Target)> {
    let target = target_in(&*lookup::member(owner, name)?)?;
    let definer = lookup::is_class(owner).then(|| lookup::in_class(owner, name)).flatten();
    let path = match definer.filter(|(_, class)| !class.is(owner)) {
        Some((_, base)) => format!("{}.{name}", lookup::name_of_class(&base)?),
        None => format!("{prefix}{name}"),
    };
    Some((path, target))
}

/// Before Python 3.11 code knows only the last part of its name. These are the whole names.
static NAMES: boxcar::Vec<String> = boxcar::Vec::new();
/// For a code's address, one more than its place in `NAMES`. That code is kept alive.
static NAME_PLACES: HashTrie = HashTrie::new();

/// As `Class.method`, or `outer.inner` for a nested function.
pub fn name_of(code: &Object) -> Option<String> {
    if let Some(name) = code.attribute("co_qualname") {
        return Some(name.as_text()?.replace(LOCALS, ""));
    }
    noted_name(code).or_else(|| code.attribute("co_name")?.as_text())
}

fn noted_name(code: &Object) -> Option<String> {
    let place = NAME_PLACES.value(&code.address().to_ne_bytes(), false)?.load(Acquire);
    NAMES.get((place as usize).checked_sub(1)?).cloned()
}

/// Works out the names of all that a module's code defines, where Python does not.
pub fn note_names_in(code: &Object) {
    if api().minor_version < 11 && noted_name(code).is_none() {
        note_names_below(code, "");
    }
}

fn note_names_below(outer: &Object, prefix: &str) -> Option<()> {
    let constants = outer.attribute("co_consts")?.items()?;
    for code in constants.into_iter().filter(|constant| constant.class().is(outer.class())) {
        let code = code.keep();
        let name = format!("{prefix}{}", code.attribute("co_name")?.as_text()?);
        note_names_below(code, &format!("{name}."));
        let place = NAME_PLACES.value(&code.address().to_ne_bytes(), true)?;
        place.store(NAMES.push(name) as u32 + 1, Release);
    }
    Some(())
}
