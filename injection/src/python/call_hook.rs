//! Runs code of ours around each call of one callable object.
//!
//! Such an object holds a pointer to the C function that runs it, its vectorcall, and a hook takes that
//! place. So the object stays the same, no frame is added, and `torch.compile` sees nothing.

use super::address_map::AddressMap;
use super::api::{MethodDefinition, Raw, Vectorcall, api};
use super::object::{Object, Owned, WORD};
use super::{lookup, twin};
use std::ffi::c_int;

/// The highest bit of a vectorcall's count is a flag.
const COUNT_BITS: usize = usize::MAX >> 1;
/// In words after a class's header: where it says at which offset its instances have their pointer.
const POINTER_OFFSET_AT: usize = 5;
/// In words after the header of a method descriptor. A built-in function has it first.
const METHOD_DEFINITION_AT: usize = 3;
const METH_COEXIST: c_int = 0x40;

/// What a call returned, or that it raised.
#[derive(Clone, Copy)]
#[must_use]
pub struct Outcome(Raw);

impl Outcome {
    pub fn returning(value: Owned) -> Self {
        Self(value.keep())
    }

    /// `None` if an exception is on its way, and so Python must not be called.
    pub fn value(&self) -> Option<&Object> {
        // SAFETY: the caller of the hooked function has not yet been given the reference.
        unsafe { self.0.as_ref() }
    }
}

/// A call that has reached a hook.
pub struct Call<'a> {
    callable: &'a Object,
    arguments: *const Raw,
    flagged_count: usize,
    /// A tuple that names the arguments after the positional ones.
    keywords: Option<&'a Object>,
    /// Another hook, which comes between this one and the callable.
    beneath: Option<Around>,
    original: Option<Vectorcall>,
}

impl<'a> Call<'a> {
    pub fn callable(&self) -> &'a Object {
        self.callable
    }

    /// The argument at `position`, or else the one that is passed by `name`.
    pub fn argument(&self, position: usize, name: &str) -> Option<&'a Object> {
        let positional = self.flagged_count & COUNT_BITS;
        let index = if position < positional {
            position
        } else {
            let names = self.keywords?.items()?;
            positional + names.iter().position(|given| given.as_text().as_deref() == Some(name))?
        };
        // SAFETY: there is an argument for each position and each keyword, and the caller keeps it.
        unsafe { (*self.arguments.add(index)).as_ref() }
    }

    /// Does what the call would have done without the hook.
    pub fn run(&self) -> Outcome {
        if let Some(around) = self.beneath {
            return around(&Call { beneath: None, ..*self });
        }
        let keywords = self.keywords.map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: the arguments are those that Python meant for this callable.
        Outcome(unsafe {
            match self.original {
                Some(original) => {
                    original(self.callable, self.arguments, self.flagged_count, keywords)
                }
                None => (api().call_through_class)(
                    (api().thread)(),
                    self.callable,
                    self.arguments,
                    self.flagged_count & COUNT_BITS,
                    keywords,
                ),
            }
        })
    }
}

/// Takes a call's place, and is expected to [`Call::run`] it.
pub type Around = &'static (dyn Fn(&Call) -> Outcome + Sync);

#[derive(Clone, Copy)]
struct Hook {
    around: Around,
    /// Whether a later hook goes around this one, which is then `beneath`.
    gives_way: bool,
    beneath: Option<Around>,
    original: Option<Vectorcall>,
}

/// By the callable's address. The callable is not kept alive, since its globals would then outlive the
/// program, with files still unflushed. Once it is freed, its entry is never asked for.
static HOOKS: AddressMap<Hook> = AddressMap::new();

unsafe extern "C-unwind" fn enter_hook(
    callable: Raw,
    arguments: *const Raw,
    flagged_count: usize,
    keywords: Raw,
) -> Raw {
    let Some(hook) = HOOKS.get(callable.addr()) else {
        return std::ptr::null();
    };
    // SAFETY: Python passes a living callable, and a living tuple or null.
    let call = unsafe {
        Call {
            callable: &*callable,
            arguments,
            flagged_count,
            keywords: keywords.as_ref(),
            beneath: hook.beneath,
            original: hook.original,
        }
    };
    (hook.around)(&call).0
}

fn pointer_of(callable: &Object) -> Option<*mut Option<Vectorcall>> {
    // SAFETY: every class has this field.
    let offset: usize =
        unsafe { *callable.class().field(api().header_bytes + POINTER_OFFSET_AT * WORD) };
    // Python calls a class in several ways that do not use its pointer.
    if offset == 0 || lookup::is_class(callable) {
        return None;
    }
    let pointer: *mut Option<Vectorcall> = callable.field(offset);
    // An object whose pointer is null is run by its class. That of Cython's functions looks at the
    // pointer first, and would come back to the hook for ever; that of built-in ones does not.
    // SAFETY: the class says that the pointer is there.
    (unsafe { *pointer }.is_some() || callable.is_a(api().builtin_class)).then_some(pointer)
}

pub fn can_hook(callable: &Object) -> bool {
    pointer_of(callable).is_some()
}

/// For a callable that is called from C, or as `f(*arguments)`. A second hook on it does nothing.
pub fn hook(callable: &Object, around: Around) -> Option<()> {
    set_hook(callable, around, false)
}

/// As [`hook`], for a callable of the program's own, which a pattern may name too.
pub fn hook_beneath_patterns(callable: &Object, around: Around) -> Option<()> {
    set_hook(callable, around, true)
}

impl Hook {
    fn is_same_as(&self, other: &Self) -> bool {
        let address = |hook: &Self| hook.original.map(|original| original as usize);
        std::ptr::eq(self.around, other.around)
            && self.gives_way == other.gives_way
            && self.beneath.is_none()
            && address(self) == address(other)
    }
}

fn set_hook(callable: &Object, around: Around, gives_way: bool) -> Option<()> {
    let known = HOOKS.get(callable.address());
    let pointer = pointer_of(callable)?;
    // SAFETY: the callable's class says that it has a pointer there.
    let original = unsafe { *pointer };
    if original.is_some_and(|original| std::ptr::fn_addr_eq(original, enter_hook as Vectorcall)) {
        let Some(first) = known.filter(|first| first.gives_way) else { return Some(()) };
        let both = Hook { around, gives_way: false, beneath: Some(first.around), ..*first };
        return HOOKS.insert(callable.address(), both);
    }
    let hook = Hook { around, gives_way, beneath: None, original };
    // Entries are never freed, and a callable that is made in every step often gets the same address.
    if !known.is_some_and(|known| known.is_same_as(&hook)) {
        HOOKS.insert(callable.address(), hook)?;
    }
    match api().set_vectorcall.filter(|_| lookup::is_function(callable)) {
        // SAFETY: it is a function.
        Some(set) => unsafe { set(callable, enter_hook) },
        // SAFETY: as above.
        None => unsafe { *pointer = Some(enter_hook) },
    }
    Some(())
}

/// As [`hook`], for a callable that Python code calls in the plain way. The interpreter has
/// short cuts for such calls, which do not use the pointer.
pub fn hook_every_call(callable: &Object, around: Around) -> Option<()> {
    hook(callable, around)?;
    if callable.is_a(api().builtin_class) {
        // SAFETY: that is its layout.
        unsafe { mark_as_unusual(callable.field(api().header_bytes)) };
    } else if callable.is_a(api().method_descriptor_class) {
        // SAFETY: that is its layout.
        unsafe {
            mark_as_unusual(callable.field(api().header_bytes + METHOD_DEFINITION_AT * WORD))
        };
    } else if lookup::is_function(callable) {
        twin::keep_from_inlining(callable)?;
    }
    Some(())
}

/// As [`hook_every_call`], for what a dotted path leads to from a module or a class.
pub fn hook_at(
    owner: &Object,
    path: &str,
    around: &'static (impl Fn(&Call) -> Outcome + Sync),
) -> Option<()> {
    hook_every_call(&*lookup::at_path(owner, path)?, around)
}

/// The short cuts for compiled functions apply only to exactly the usual flags. This adds one that
/// means nothing once a class is made. The definition is copied, since it may be read-only.
///
/// # Safety
/// `field` is where a living object points to its definition.
unsafe fn mark_as_unusual(field: *mut *const MethodDefinition) {
    // SAFETY: the caller's promise.
    unsafe {
        let usual = **field;
        *field =
            Box::leak(Box::new(MethodDefinition { flags: usual.flags | METH_COEXIST, ..usual }));
    }
}
