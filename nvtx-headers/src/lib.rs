//! The NVTX tool ABI, written from its documented layout. It holds no logic.
//!
//! `tests/tests/abi.rs` compares every size, offset and number here with NVIDIA's headers.

#![no_std]
#![forbid(unsafe_code)]

mod attributes;
mod counters;
mod heaps;
mod payloads;
mod tables;
mod types;

pub use attributes::*;
pub use counters::*;
pub use heaps::*;
pub use payloads::*;
pub use tables::*;
pub use types::*;

/// Declares a module of constants, and lists them under their C names for the ABI test.
macro_rules! constants {
    ($(#[$doc:meta])* $module:ident: $type:ty, $prefix:literal {
        $($name:ident = $value:expr, $c_name:literal;)*
    }) => {
        $(#[$doc])*
        pub mod $module {
            $(pub const $name: $type = $value;)*

            /// Each constant with its name in NVIDIA's headers.
            pub const C_NAMES: &[(&str, $type)] = &[$((concat!($prefix, $c_name), $name)),*];
        }
    };
}
pub(crate) use constants;
