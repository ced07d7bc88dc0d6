//! What the recording library and the viewer agree on: the trace format (`docs/format.md`),
//! the settings and the range selectors. Nothing here calls the operating system.
//!
//! A trace is a [`header`] and then chunks. A chunk is a [`frame`] around a body, which
//! [`encode`] writes and [`decode`] reads:
//!
//! ```
//! use nvtx_protocol::{decode::{Body, Item}, encode::Encoder};
//!
//! let mut room = [0; 16];
//! let mut out = Encoder::new(&mut room);
//! out.pop(300);
//! let written = out.written();
//! assert_eq!(Body::new(&room[..written]).next_item(), Ok(Some(Item::Pop { elapsed: 300 })));
//! ```

#![forbid(unsafe_code)]

pub mod aside;
pub mod control;
pub mod decode;
pub mod definition;
pub mod encode;
pub mod fold;
pub mod frame;
pub mod gpu;
pub mod handshake;
pub mod header;
pub mod limits;
pub mod measured;
pub mod ncu;
pub mod oddity;
pub mod pattern;
pub mod payload;
pub mod progress;
pub mod rank;
pub mod record;
pub mod selector;
pub mod settings;
pub mod site;
pub mod typed;
pub mod units;
mod values;

/// The atomics of the shared structures, which loom replaces to check them.
pub mod atomic {
    #[cfg(loom)]
    pub use loom::sync::atomic::{AtomicU32, AtomicU64, Ordering};
    #[cfg(not(loom))]
    pub use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
}
