//! The parts of CPython's C interface that the annotator uses, found in the running process.

use crate::os::AtomicRef;
use std::ffi::{CStr, c_char, c_int, c_void};

/// Any Python object. Only references to it exist.
#[repr(C)]
pub struct Object {
    _opaque: [u8; 0],
}

/// An object, or null after an exception.
pub type Raw = *const Object;
pub type Vectorcall = unsafe extern "C-unwind" fn(Raw, *const Raw, usize, Raw) -> Raw;
/// Runs a frame: it gets the thread, the frame, and whether an exception is thrown into it.
pub type Evaluator = unsafe extern "C-unwind" fn(*mut c_void, *const u8, c_int) -> Raw;

/// `PyMethodDef`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MethodDefinition {
    pub name: *const c_char,
    pub function: *const c_void,
    pub flags: c_int,
    pub documentation: *const c_char,
}

/// The address of the first of these symbols that the process has. Some were renamed in 3.12.
fn symbol(names: &[&CStr]) -> Option<*mut c_void> {
    // SAFETY: each name is a C string.
    let find = |name: &&CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    names.iter().map(find).find(|address| !address.is_null())
}

macro_rules! interface {
    (
        objects { $($object:ident = $object_name:literal;)* }
        functions { $($function:ident = $($name:literal)|+: fn($($argument:ty),*) $(-> $result:ty)?;)* }
    ) => {
        pub struct Api {
            /// 11 in Python 3.11.
            pub minor_version: u32,
            /// The size of every object's header, which ends with its class.
            pub header_bytes: usize,
            /// Since 3.12, which must be told of a new pointer.
            pub set_vectorcall: Option<unsafe extern "C-unwind" fn(Raw, Vectorcall)>,
            $(pub $object: &'static Object,)*
            $(pub $function: unsafe extern "C-unwind" fn($($argument),*) $(-> $result)?,)*
        }

        impl Api {
            fn find() -> Option<Self> {
                // SAFETY: each symbol is the object or the function that CPython's headers declare.
                unsafe {
                    let mut api = Self {
                        minor_version: minor_version()?,
                        header_bytes: 0,
                        set_vectorcall: symbol(&[c"PyFunction_SetVectorcall"])
                            .map(|address| as_function(address)),
                        $($object: &*symbol(&[$object_name])?.cast(),)*
                        $($function: as_function(symbol(&[$($name),+])?),)*
                    };
                    let size = (api.generic_attribute)(
                        api.object_class,
                        (api.new_text)(c"__basicsize__".as_ptr()),
                    );
                    api.header_bytes = (api.address_in)(size);
                    Some(api)
                }
            }
        }
    };
}

/// # Safety
/// `F` is the type of the function at that address.
unsafe fn as_function<F>(address: *mut c_void) -> F {
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute_copy(&address) }
}

fn minor_version() -> Option<u32> {
    // SAFETY: `Py_GetVersion` takes nothing, and returns a C string such as "3.11.7 (main, …".
    let text = unsafe {
        let version: extern "C" fn() -> *const c_char = as_function(symbol(&[c"Py_GetVersion"])?);
        CStr::from_ptr(version())
    };
    text.to_str().ok()?.split('.').nth(1)?.parse().ok()
}

interface! {
    objects {
        none = c"_Py_NoneStruct";
        truth = c"_Py_TrueStruct";
        falsehood = c"_Py_FalseStruct";
        object_class = c"PyBaseObject_Type";
        class_class = c"PyType_Type";
        dictionary_class = c"PyDict_Type";
        module_class = c"PyModule_Type";
        function_class = c"PyFunction_Type";
        builtin_class = c"PyCFunction_Type";
        method_descriptor_class = c"PyMethodDescr_Type";
        member_descriptor_class = c"PyMemberDescr_Type";
    }
    functions {
        retain = c"Py_IncRef": fn(Raw);
        release = c"Py_DecRef": fn(Raw);
        clear_error = c"PyErr_Clear": fn();
        take_error = c"PyErr_Fetch": fn(*mut Raw, *mut Raw, *mut Raw);
        restore_error = c"PyErr_Restore": fn(Raw, Raw, Raw);
        is_subclass = c"PyType_IsSubtype": fn(Raw, Raw) -> c_int;
        generic_attribute = c"PyObject_GenericGetAttr": fn(Raw, Raw) -> Raw;
        item = c"PyObject_GetItem": fn(Raw, Raw) -> Raw;
        set_item = c"PyObject_SetItem": fn(Raw, Raw, Raw) -> c_int;
        delete_item = c"PyObject_DelItem": fn(Raw, Raw) -> c_int;
        contains = c"PySequence_Contains": fn(Raw, Raw) -> c_int;
        dictionary_item = c"PyDict_GetItem": fn(Raw, Raw) -> Raw;
        dictionary_length = c"PyDict_Size": fn(Raw) -> isize;
        tuple_from = c"PySequence_Tuple": fn(Raw) -> Raw;
        tuple_length = c"PyTuple_Size": fn(Raw) -> isize;
        tuple_item = c"PyTuple_GetItem": fn(Raw, isize) -> Raw;
        append = c"PyList_Append": fn(Raw, Raw) -> c_int;
        new_text = c"PyUnicode_FromString": fn(*const c_char) -> Raw;
        new_sized_text = c"PyUnicode_FromStringAndSize": fn(*const u8, usize) -> Raw;
        text_in = c"PyUnicode_AsUTF8": fn(Raw) -> *const c_char;
        new_number = c"PyLong_FromSize_t": fn(usize) -> Raw;
        address_in = c"PyLong_AsVoidPtr": fn(Raw) -> usize;
        new_set = c"PySet_New": fn(Raw) -> Raw;
        new_weak_reference = c"PyWeakref_NewRef": fn(Raw, Raw) -> Raw;
        new_builtin = c"PyCFunction_NewEx": fn(*const MethodDefinition, Raw, Raw) -> Raw;
        call = c"PyObject_VectorcallDict": fn(Raw, *const Raw, usize, Raw) -> Raw;
        call_through_class = c"_PyObject_MakeTpCall": fn(*mut c_void, Raw, *const Raw, usize, Raw) -> Raw;
        import = c"PyImport_ImportModule": fn(*const c_char) -> Raw;
        of_sys = c"PySys_GetObject": fn(*const c_char) -> Raw;
        module_dictionary = c"PyModule_GetDict": fn(Raw) -> Raw;
        thread = c"PyThreadState_Get": fn() -> *mut c_void;
        interpreter = c"PyInterpreterState_Get": fn() -> *mut c_void;
        running_frame = c"PyEval_GetFrame": fn() -> Raw;
        running_globals = c"PyEval_GetGlobals": fn() -> Raw;
        evaluator = c"_PyInterpreterState_GetEvalFrameFunc": fn(*mut c_void) -> Evaluator;
        set_evaluator = c"_PyInterpreterState_SetEvalFrameFunc": fn(*mut c_void, Evaluator);
        default_evaluator = c"_PyEval_EvalFrameDefault": fn(*mut c_void, *const u8, c_int) -> Raw;
        new_code_slot = c"PyUnstable_Eval_RequestCodeExtraIndex" | c"_PyEval_RequestCodeExtraIndex": fn(*const c_void) -> isize;
        code_slot = c"PyUnstable_Code_GetExtra" | c"_PyCode_GetExtra": fn(Raw, isize, *mut u64) -> c_int;
        set_code_slot = c"PyUnstable_Code_SetExtra" | c"_PyCode_SetExtra": fn(Raw, isize, u64) -> c_int;
    }
}

static API: AtomicRef<Api> = AtomicRef::new();

/// `None` if this Python lacks a part. Nothing else in the annotator may run then.
pub fn load() -> Option<()> {
    API.set(Box::leak(Box::new(Api::find()?)));
    Some(())
}

#[inline(always)]
pub fn api() -> &'static Api {
    API.get().expect("the annotator starts only once the interface is loaded")
}
