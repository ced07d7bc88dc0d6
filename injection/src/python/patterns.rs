//! Decides which code gets a range, from patterns such as `pkg.mod:Class.method@domain`.
//!
//! A pattern names code in two ways. Code is matched by its own module and name as it first runs, so it
//! does not matter what a decorator has made of the function, or who holds it. And the name is looked up
//! in the module, by [`super::targets`], which finds what is inherited, imported or compiled.

use super::address_map::AddressMap;
use super::call_hook::{self, Call};
use super::code_mark::{self, Mark, mark_of, set_mark};
use super::object::{Object, Owned};
use super::ranges::{Label, LazyLabel};
use super::targets::{self, Target};
use super::{calls, lookup};
use nvtx_settings::selector::Selector;
use nvtx_store::launcher::{self, Annotation};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const DEFAULT_DOMAIN: &str = "python";
/// The second is the script as a spawned child of `multiprocessing` imports it.
const SCRIPT_MODULES: [&str; 2] = ["__main__", "__mp_main__"];

// Flags of a code object.
pub const IS_FUNCTION: usize = 0x1;
const IS_GENERATOR: usize = 0x20;
/// `async def`, a generator under `types.coroutine`, and an asynchronous generator.
const IS_ASYNCHRONOUS: usize = 0x80 | 0x100 | 0x200;
pub const RESUMABLE: usize = IS_GENERATOR | IS_ASYNCHRONOUS;

struct Pattern {
    text: String,
    module_text: String,
    module: Selector,
    function_text: String,
    function: Selector,
    domain: String,
    /// The range's name for each code object that the pattern's name led to. That code is kept alive.
    found: AddressMap<String>,
    is_looked_up: AtomicBool,
    has_told: AtomicBool,
}

static PATTERNS: boxcar::Vec<Pattern> = boxcar::Vec::new();

fn patterns() -> impl Iterator<Item = &'static Pattern> {
    PATTERNS.iter().map(|(_, pattern)| pattern)
}

/// `None` if the item is no pattern.
pub fn add(text: &str) -> Option<()> {
    let (names, domain) = text.split_once('@').unwrap_or((text, DEFAULT_DOMAIN));
    let (module, function) = names.split_once(':')?;
    PATTERNS.push(Pattern {
        text: text.into(),
        module_text: module.into(),
        module: module.parse().ok()?,
        function_text: function.into(),
        function: function.parse().ok()?,
        domain: if domain.is_empty() { DEFAULT_DOMAIN } else { domain }.into(),
        found: AddressMap::new(),
        is_looked_up: AtomicBool::new(false),
        has_told: AtomicBool::new(false),
    });
    Some(())
}

/// A module, as patterns and ranges name it.
struct Module {
    /// Its name. That of a script is its file's, without `.py`.
    title: String,
    is_script: bool,
}

impl Module {
    fn with_globals(globals: &Object) -> Option<Self> {
        let name = globals.entry("__name__")?.as_text()?;
        if !SCRIPT_MODULES.contains(&name.as_str()) {
            return Some(Self { title: name, is_script: false });
        }
        // `python -m` runs a module as the script.
        let as_module = || lookup::in_instance(&*globals.entry("__spec__")?, "name")?.as_text();
        let as_file = || {
            let path = globals.entry("__file__")?.as_text()?;
            let file = path.rsplit('/').next()?;
            (!file.starts_with('<')).then(|| file.trim_end_matches(".py").to_owned())
        };
        let title = as_module().filter(|module| module != SCRIPT_MODULES[0]).or_else(as_file);
        Some(Self { title: title.unwrap_or(SCRIPT_MODULES[0].into()), is_script: true })
    }
}

/// Whether Python made the code by itself, as for a comprehension, or from a string, as for a dataclass.
fn is_generated(code: &Object, globals: &Object, name: &str) -> bool {
    let file = code.attribute("co_filename").and_then(|file| file.as_text());
    let is_from_string = file.as_deref() == Some("<string>") && globals.entry("__file__").is_some();
    is_from_string || name.contains('<') || name.ends_with("__annotate__")
}

impl Pattern {
    fn is_in(&self, module: &Module) -> bool {
        self.module.matches(&module.title, "")
            || module.is_script && self.module.matches(SCRIPT_MODULES[0], "")
    }

    /// Says that the pattern has got a range or a message. `record` names those that have got neither.
    fn tell_it_is_answered(&self) {
        if !self.has_told.load(Relaxed) && !self.has_told.swap(true, Relaxed) {
            launcher::tell(Annotation::Answered(self.text.clone()));
        }
    }

    /// `is_whole` says whether the module has all its names yet.
    fn look_up(&'static self, module: &Object, is_whole: bool) -> Option<()> {
        let name = Module::with_globals(&*module.globals()?).filter(|name| self.is_in(name))?;
        let targets = targets::named(module, &self.function_text, &self.function, is_whole)?;
        // With a wildcard, further modules may match.
        self.is_looked_up.store(!self.module_text.contains('*'), Relaxed);
        for (path, target) in targets {
            let range_name = format!("{}.{path}", name.title);
            match target {
                Target::Code(code) => _ = self.choose_code(code, range_name),
                Target::Callable(callable) => _ = self.hook_callable(&callable, range_name),
                Target::Class => self.refuse(&range_name, "it is a class; name its methods"),
                Target::Unseen => {
                    self.refuse(&range_name, "it is compiled, and its calls cannot be seen")
                }
            }
        }
        Some(())
    }

    fn refuse(&self, range_name: &str, cause: &str) {
        launcher::tell(Annotation::Problem(format!("{range_name} gets no range: {cause}")));
        self.tell_it_is_answered();
    }

    fn choose_code(&self, code: Owned, range_name: String) -> Option<()> {
        self.found.insert(code.address(), range_name)?;
        match mark_of(&code) {
            Mark::Undecided => {}
            Mark::Function(_) | Mark::Coroutine(_) => self.tell_it_is_answered(),
            Mark::LeftOut => _ = code_mark::reconsider(&code),
        }
        code.keep();
        Some(())
    }

    fn hook_callable(&'static self, callable: &Object, range_name: String) -> Option<()> {
        let lazy_label = LazyLabel::new(&self.domain, range_name.leak());
        let around = move |call: &Call| {
            self.tell_it_is_answered();
            let Some(label) = lazy_label.get() else { return call.run() };
            calls::within(call.callable(), label, || call.run())
        };
        call_hook::hook_every_call(callable, Box::leak(Box::new(around)))
    }
}

/// Looks for the names that are still missing. A script defines its own at any time, and so does a
/// package that imports its parts lazily.
fn look_up_missing() {
    for pattern in patterns().filter(|pattern| !pattern.is_looked_up.load(Relaxed)) {
        let names = [pattern.module_text.as_str()].into_iter().chain(SCRIPT_MODULES);
        let mut modules = names.filter_map(lookup::module);
        if !pattern.module_text.contains('*') {
            modules.find_map(|module| pattern.look_up(&module, false));
        }
    }
}

/// It looks again for a name that it found while the module ran, which may have replaced it since.
pub fn on_import(name: &str, module: &Object) {
    for pattern in patterns().filter(|pattern| pattern.module.matches(name, "")) {
        pattern.look_up(module, true);
    }
}

/// The range's name and the patterns that match, for code that is about to run for the first time.
fn matches_of(code: &Object, globals: &Object) -> Vec<(&'static Pattern, String)> {
    let as_found =
        |pattern: &'static Pattern| Some((pattern, pattern.found.get(code.address())?.clone()));
    let mut matches: Vec<_> = patterns().filter_map(as_found).collect();
    let module = Module::with_globals(globals);
    let Some(module) = module.filter(|module| patterns().any(|pattern| pattern.is_in(module)))
    else {
        return matches;
    };
    if let Some(name) = targets::name_of(code).filter(|name| !is_generated(code, globals, name)) {
        let by_name = patterns()
            .filter(|pattern| pattern.is_in(&module) && pattern.function.matches(&name, ""));
        for pattern in by_name {
            let range_name = format!("{}.{name}", module.title);
            if let Some(callable) = targets::callable_named(globals, &name) {
                pattern.hook_callable(&callable, range_name.clone());
            }
            matches.push((pattern, range_name));
        }
    }
    matches
}

/// Marks code that is about to run for the first time.
pub fn decide(code: &Object, globals: &Object) -> Mark {
    look_up_missing();
    let flags = code.attribute("co_flags").and_then(|flags| flags.as_number()).unwrap_or(0);
    let mut mark = Mark::LeftOut;
    if flags & IS_FUNCTION == 0 {
        if Module::with_globals(globals).is_some_and(|own| patterns().any(|one| one.is_in(&own))) {
            targets::note_names_in(code);
        }
    } else {
        let matches = matches_of(code, globals);
        matches.iter().for_each(|(pattern, _)| pattern.tell_it_is_answered());
        let label = matches.first().and_then(|(pattern, name)| Label::new(&pattern.domain, name));
        let as_mark = if flags & IS_ASYNCHRONOUS == 0 { Mark::Function } else { Mark::Coroutine };
        mark = label.map_or(mark, as_mark);
    }
    set_mark(code, mark);
    mark
}
