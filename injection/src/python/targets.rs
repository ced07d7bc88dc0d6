//! Finds what a dotted name in a module stands for, and what dotted name a code object has.

use super::address_map::AddressMap;
use super::api::api;
use super::object::{Object, Owned};
use super::{call_hook, lookup};
use nvtx_settings::selector::Selector;

const LOCALS: &str = "<locals>.";
/// Of `builtins`. Since 3.11, the interpreter has instructions that do the work of these.
const DONE_BY_INTERPRETER: [&str; 5] = ["len", "isinstance", "list.append", "all", "any"];

pub enum Target {
    /// The code of a function that is written in Python.
    Code(Owned),
    /// A compiled function, or a closure, whose code other functions share.
    Callable(Owned),
    Class,
    /// A compiled function whose calls no hook would see, or not all of them.
    Unseen,
}

fn first_of(value: &Object, names: &[&str]) -> Option<Owned> {
    names.iter().find_map(|name| lookup::in_instance(value, name))
}

/// What runs when the attribute is called or read, beneath its descriptors and decorators.
fn target_in(attribute: &Object) -> Option<Target> {
    let mut value = attribute.retained();
    for _ in 0..lookup::MOST_WRAPPERS {
        value = if lookup::is_function(&value) {
            match lookup::in_instance(&value, "__wrapped__") {
                Some(inner) => inner,
                None if is_closure(&value)? => return Some(Target::Callable(value)),
                None => return Some(Target::Code(value.attribute("__code__")?)),
            }
        } else if let Some(inner) = first_of(&value, &["__func__", "fget"]) {
            inner
        } else if lookup::is_class(&value) {
            return Some(Target::Class);
        } else if call_hook::can_hook(&value) && !is_done_by_interpreter(&value) {
            return Some(Target::Callable(value));
        } else if let Some(inner) = first_of(&value, &["__wrapped__", "func"]) {
            inner
        } else {
            // An object of the program's may call a function of that name, which then gets the range.
            let (call, _) = lookup::in_class(value.class(), "__call__")?;
            return (!lookup::is_function(&call)).then_some(Target::Unseen);
        };
    }
    None
}

fn is_done_by_interpreter(callable: &Object) -> bool {
    let Some(builtins) = lookup::module("builtins") else { return false };
    let is_it = |path| lookup::at_path(&builtins, path).is_some_and(|found| found.is(callable));
    api().minor_version >= 11 && DONE_BY_INTERPRETER.into_iter().any(is_it)
}

/// What a decorator such as `jax.jit` has put under a function's name, if that may do without the code.
pub fn callable_named(globals: &Object, name: &str) -> Option<Owned> {
    let (first, rest) = name.split_once('.').unwrap_or((name, ""));
    match target_in(&*lookup::at_path(&*globals.entry(first)?, rest)?)? {
        Target::Callable(callable) if !lookup::is_function(&callable) => Some(callable),
        _ => None,
    }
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
    if !lookup::is_class(&owner) && !is_whole {
        return None;
    }
    let globals = module.globals()?;
    let file = globals.entry("__file__").and_then(|file| file.as_text());
    let mut search = Search {
        function,
        module_name: globals.entry("__name__")?.as_text()?,
        takes_all: lookup::is_class(&owner),
        is_compiled: file.is_some_and(|file| file.ends_with(".so")),
        found: Vec::new(),
    };
    search.add_members(&owner, prefix);
    Some(search.found)
}

/// Gathers what a wildcard matches: the module's own functions, and the methods of its own classes.
struct Search<'a> {
    function: &'a Selector,
    module_name: String,
    /// The pattern names the class, which may well be imported.
    takes_all: bool,
    is_compiled: bool,
    found: Vec<(String, Target)>,
}

impl Search<'_> {
    /// Whether the module has defined it, and not imported it.
    fn is_own(&self, value: &Object) -> bool {
        let owner = match lookup::is_class(value) {
            true => lookup::module_of_class(value),
            false => lookup::in_instance(value, "__module__").and_then(|name| name.as_text()),
        };
        // Cython's functions tell their module only through a getter.
        owner.map_or(self.is_compiled, |owner| owner == self.module_name)
    }

    fn add_members(&mut self, owner: &Object, prefix: &str) -> Option<()> {
        let namespace = lookup::namespace(owner)?;
        let is_class = lookup::is_class(owner);
        for name in namespace.items()?.iter().filter_map(|key| key.as_text()) {
            let Some(value) = namespace.entry(&name) else { continue };
            let path = format!("{prefix}{name}");
            // A compiled class's special methods are called through its slots, and not by name.
            let is_slot = self.is_compiled && name.starts_with("__");
            if is_slot || !self.takes_all && !self.is_own(&value) {
                continue;
            }
            match target_in(&value) {
                Some(Target::Class) if !is_class => {
                    _ = self.add_members(&value, &format!("{path}."))
                }
                Some(Target::Class) | None => {}
                Some(target) if self.function.matches(&path, "") => self.found.push((path, target)),
                Some(_) => {}
            }
        }
        Some(())
    }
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
/// That code is kept alive.
static NAMES: AddressMap<String> = AddressMap::new();

/// As `Class.method`, or `outer.inner` for a nested function.
pub fn name_of(code: &Object) -> Option<String> {
    if let Some(name) = code.attribute("co_qualname") {
        return Some(name.as_text()?.replace(LOCALS, ""));
    }
    NAMES.get(code.address()).cloned().or_else(|| code.attribute("co_name")?.as_text())
}

/// Works out the names of all that a module's code defines, where Python does not.
pub fn note_names_in(code: &Object) {
    if api().minor_version < 11 && NAMES.get(code.address()).is_none() {
        note_names_below(code, "");
    }
}

fn note_names_below(outer: &Object, prefix: &str) -> Option<()> {
    let constants = outer.attribute("co_consts")?.items()?;
    for code in constants.into_iter().filter(|constant| constant.class().is(outer.class())) {
        let code = code.keep();
        let name = format!("{prefix}{}", code.attribute("co_name")?.as_text()?);
        note_names_below(code, &format!("{name}."));
        NAMES.insert(code.address(), name)?;
    }
    Some(())
}
