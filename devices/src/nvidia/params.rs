//! Declares the structs through which CUPTI and NVPW take all of their arguments.

use std::ffi::{CStr, c_char, c_void};

pub type Handle = *mut c_void;
pub type Text = *const c_char;

/// The memory layout of one of our structs, which a test compares with NVIDIA's headers.
#[derive(Clone, Copy)]
pub struct Layout {
    pub c_name: &'static str,
    /// Name, offset and size.
    pub fields: &'static [(&'static str, usize, usize)],
    /// For a call's argument, the values of `structSize` that versions expect, newest first.
    pub sizes: &'static [usize],
}

/// The one argument of a function. It starts with its own size, less any padding at its end.
pub trait Params: Copy {
    const FUNCTION: &'static str;
    const LAYOUT: Layout;

    fn with_size(self, size: usize) -> Self;
}

macro_rules! layout {
    ($name:ident, $c_name:literal, $sizes:expr, $($field:ident: $type:ty,)*) => {
        super::Layout {
            c_name: $c_name,
            fields: &[$((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>())),*],
            sizes: $sizes,
        }
    };
}

/// Declares structs that are not a call's argument. They may leave out fields at the end.
macro_rules! structs {
    ($($name:ident = $c_name:literal { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy, Default)]
            pub struct $name { $(pub $field: $type),* }
        )*
        pub const STRUCTS: &[super::Layout] = &[$(layout!($name, $c_name, &[], $($field: $type,)*)),*];
    };
}

/// Declares each function with the struct that it takes. A field after `;` was added in a later
/// version.
macro_rules! calls {
    ($($name:ident = $function:literal($c_name:literal) {
        $($field:ident: $type:ty),* $(; $newer:ident: $newer_type:ty)? $(,)?
    })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy, Default)]
            pub struct $name {
                pub structSize: usize,
                pub pPriv: Handle,
                $(pub $field: $type,)*
                $(pub $newer: $newer_type,)?
            }

            impl Params for $name {
                const FUNCTION: &'static str = $function;
                const LAYOUT: super::Layout = layout!(
                    $name,
                    $c_name,
                    &[
                        $(std::mem::offset_of!($name, $newer) + size_of::<$newer_type>(),)?
                        *[16 $(, std::mem::offset_of!($name, $field) + size_of::<$type>())*].last().unwrap(),
                    ],
                    structSize: usize,
                    pPriv: Handle,
                    $($field: $type,)*
                    $($newer: $newer_type,)?
                );

                fn with_size(self, size: usize) -> Self {
                    Self { structSize: size, ..self }
                }
            }
        )*
        pub const CALLS: &[super::Layout] = &[$($name::LAYOUT),*];
    };
}

macro_rules! constants {
    ($($name:ident = $value:literal, $c_name:literal;)*) => {
        $(pub const $name: u32 = $value;)*
        pub const CONSTANTS: &[(&str, u32)] = &[$(($c_name, $value)),*];
    };
}

/// A call's struct with these fields, and zeros in the others.
macro_rules! with {
    ($name:ident { $($field:ident: $value:expr),* $(,)? }) => {
        $name { $($field: $value,)* ..Default::default() }
    };
}

pub(super) use {calls, constants, layout, structs, with};

/// # Safety
/// `text` is null or a C string.
pub unsafe fn string(text: Text) -> String {
    // SAFETY: the caller's promise.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}

/// # Safety
/// `first` is null or points to `count` values that outlive `'a`.
pub unsafe fn list<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

/// # Safety
/// As for [`list`], and each value is a C string.
pub unsafe fn strings(first: *const Text, count: usize) -> Vec<String> {
    // SAFETY: the caller's promise.
    unsafe { list(first, count).iter().map(|text| string(*text)).collect() }
}

pub fn pointers(names: &[std::ffi::CString]) -> Vec<Text> {
    names.iter().map(|name| name.as_ptr()).collect()
}
