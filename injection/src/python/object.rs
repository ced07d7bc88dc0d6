//! Safe access to Python's objects.
//!
//! A method that fails returns `None`, and leaves no exception behind. So none may be called while an
//! exception of the program's is on its way.

pub use super::api::Object;
use super::api::{MethodDefinition, Raw, api};
use std::ffi::{CStr, c_int};
use std::ops::Deref;

pub const WORD: usize = size_of::<usize>();
const METH_FASTCALL: c_int = 0x80;

/// A reference that we hold, and give back when it is dropped.
pub struct Owned(Raw);

// SAFETY: the annotator uses and drops a reference only on a thread that may call Python.
unsafe impl Send for Owned {}

impl Owned {
    /// # Safety
    /// `raw` is a new reference, or null after an exception.
    unsafe fn take(raw: Raw) -> Option<Self> {
        succeeded(!raw.is_null()).map(|()| Self(raw))
    }

    /// Keeps the object alive for as long as the process runs.
    pub fn keep(self) -> &'static Object {
        let raw = std::mem::ManuallyDrop::new(self).0;
        // SAFETY: the reference is never given back.
        unsafe { &*raw }
    }
}

impl Deref for Owned {
    type Target = Object;

    fn deref(&self) -> &Object {
        // SAFETY: we hold a reference.
        unsafe { &*self.0 }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: we hold a reference.
        unsafe { (api().release)(self.0) }
    }
}

/// Clears the exception of a call that has failed.
pub fn succeeded(has_succeeded: bool) -> Option<()> {
    if !has_succeeded {
        // SAFETY: this thread may call Python.
        unsafe { (api().clear_error)() };
    }
    has_succeeded.then_some(())
}

/// Lets `work` call Python even while an exception of the program's is on its way.
pub fn keeping_exception<T>(work: impl FnOnce() -> T) -> T {
    let [mut class, mut value, mut traceback] = [std::ptr::null(); 3];
    // SAFETY: the second call gives back the references that the first has taken.
    unsafe {
        (api().take_error)(&raw mut class, &raw mut value, &raw mut traceback);
        let result = work();
        (api().restore_error)(class, value, traceback);
        result
    }
}

/// Calls a function of the interface that returns a new reference.
macro_rules! new_reference {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: the arguments are living objects or plain values, of the kinds that the function
        // takes or checks for itself.
        unsafe { Owned::take((api().$function)($($argument),*)) }
    };
}

/// Calls a function of the interface that returns a reference of Python's own, or null.
macro_rules! shared_reference {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: as in `new_reference`. The result is retained before anything can free it.
        unsafe { (api().$function)($($argument),*).as_ref() }.map(Object::retained)
    };
}

/// Calls a function of the interface that returns a number, which is negative if it fails.
macro_rules! checked {
    ($function:ident($($argument:expr),*)) => {{
        // SAFETY: as in `new_reference`.
        let result = unsafe { (api().$function)($($argument),*) };
        succeeded(result >= 0).map(|()| result as usize)
    }};
}

pub fn text(text: &str) -> Option<Owned> {
    new_reference!(new_sized_text(text.as_ptr(), text.len()))
}

pub fn number(number: usize) -> Option<Owned> {
    new_reference!(new_number(number))
}

pub fn empty_set() -> Option<Owned> {
    new_reference!(new_set(std::ptr::null()))
}

/// `sys.modules`, which is gone when the last destructors run.
pub fn modules() -> Option<Owned> {
    shared_reference!(of_sys(c"modules".as_ptr())).filter(|all| all.is_a(api().dictionary_class))
}

/// Only for modules that are built into Python, since any other could be the program's.
pub fn import_built_in(name: &CStr) -> Option<Owned> {
    new_reference!(import(name.as_ptr()))
}

pub fn running_frame() -> Option<Owned> {
    shared_reference!(running_frame())
}

pub fn running_globals() -> Option<Owned> {
    shared_reference!(running_globals())
}

/// Gets a call's arguments, and returns its result, or `None` for Python's `None`.
pub type Callback = fn(&[&Object]) -> Option<Owned>;

/// A built-in function, so that calling it adds no frame and runs no signal handler.
pub fn builtin(callback: Callback) -> Option<Owned> {
    unsafe extern "C-unwind" fn call(address: Raw, arguments: *const &Object, count: usize) -> Raw {
        // SAFETY: Python passes the number that `builtin` made, and `count` living arguments.
        let result = unsafe {
            let callback: Callback = std::mem::transmute((api().address_in)(address));
            callback(if count == 0 { &[] } else { std::slice::from_raw_parts(arguments, count) })
        };
        result.unwrap_or_else(|| api().none.retained()).keep()
    }
    let definition = Box::leak(Box::new(MethodDefinition {
        name: c"nvtx_annotate".as_ptr(),
        function: call as *const _,
        flags: METH_FASTCALL,
        documentation: std::ptr::null(),
    }));
    let address = number(callback as usize)?;
    new_reference!(new_builtin(definition, &*address, std::ptr::null()))
}

impl Object {
    pub fn address(&self) -> usize {
        std::ptr::from_ref(self).expose_provenance()
    }

    pub fn is(&self, other: &Self) -> bool {
        self.address() == other.address()
    }

    pub fn retained(&self) -> Owned {
        // SAFETY: the object lives.
        unsafe { (api().retain)(self) };
        Owned(self)
    }

    /// The place of a field, counted in bytes from the object's start.
    pub fn field<T>(&self, offset: usize) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.address() + offset)
    }

    pub fn class(&self) -> &Object {
        // SAFETY: the header ends with the class, which outlives the object.
        unsafe { *self.field(api().header_bytes - WORD) }
    }

    pub fn class_name(&self) -> &CStr {
        // SAFETY: in every version, a class has a header, a length and then its name.
        unsafe { CStr::from_ptr(*self.class().field(api().header_bytes + WORD)) }
    }

    /// `class` is one of the classes of [`api`].
    pub fn is_a(&self, class: &'static Object) -> bool {
        // SAFETY: both are classes.
        unsafe { (api().is_subclass)(self.class(), class) != 0 }
    }

    /// `object.__getattribute__`. It passes by a class's own `__getattr__`, but runs a property, so
    /// it is only for Python's own types; [`super::lookup`] reads the program's.
    pub fn attribute(&self, name: &str) -> Option<Owned> {
        let name = text(name)?;
        new_reference!(generic_attribute(self, &*name))
    }

    /// The dictionary of a module.
    pub fn globals(&self) -> Option<Owned> {
        self.is_a(api().module_class).then(|| shared_reference!(module_dictionary(self)))?
    }

    /// An entry of a dictionary, or of a class's view of its own.
    pub fn entry(&self, name: &str) -> Option<Owned> {
        let key = text(name)?;
        if self.is_a(api().dictionary_class) {
            return shared_reference!(dictionary_item(self, &*key));
        }
        checked!(contains(self, &*key)).filter(|is_there| *is_there != 0)?;
        new_reference!(item(self, &*key))
    }

    pub fn set_entry(&self, key: &Object, value: &Object) -> Option<()> {
        checked!(set_item(self, key, value)).map(drop)
    }

    pub fn delete_entry(&self, name: &str) -> Option<()> {
        let key = text(name)?;
        checked!(delete_item(self, &*key)).map(drop)
    }

    /// The number of entries in a dictionary.
    pub fn entry_count(&self) -> Option<usize> {
        checked!(dictionary_length(self))
    }

    /// What iterating over a tuple or a dictionary gives.
    pub fn items(&self) -> Option<Vec<Owned>> {
        let tuple = new_reference!(tuple_from(self))?;
        let length = checked!(tuple_length(&*tuple))?;
        (0..length as isize).map(|index| shared_reference!(tuple_item(&*tuple, index))).collect()
    }

    /// Appends to a list.
    pub fn append(&self, item: &Object) -> Option<()> {
        checked!(append(self, item)).map(drop)
    }

    pub fn as_text(&self) -> Option<String> {
        // SAFETY: the function checks the object's class, and its result lives as long as the object.
        unsafe {
            let text = (api().text_in)(self);
            succeeded(!text.is_null())?;
            Some(CStr::from_ptr(text).to_string_lossy().into_owned())
        }
    }

    pub fn as_number(&self) -> Option<usize> {
        // SAFETY: the function checks the object's class.
        let number = unsafe { (api().address_in)(self) };
        // Zero is also how it fails.
        succeeded(number != 0);
        (number != 0 || self.class_name() == c"int").then_some(number)
    }

    /// Only for built-in functions and classes, since any other could be the program's.
    pub fn call(&self, arguments: &[&Object]) -> Option<Owned> {
        new_reference!(call(self, arguments.as_ptr().cast(), arguments.len(), std::ptr::null()))
    }

    /// `callback` gets the weak reference once this object is gone.
    pub fn weak_reference(&self, callback: &Object) -> Option<Owned> {
        new_reference!(new_weak_reference(self, callback))
    }
}
