//! The trace format (`docs/format.md`), which the recording library writes and the viewer reads.
//! Nothing here calls the operating system.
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

pub mod aux_events;
pub mod command_line;
pub mod control;
pub mod decode;
pub mod definition;
pub mod diagnostic;
pub mod encode;
pub mod evolution;
mod fingerprint;
pub mod flow;
pub mod frame;
pub mod gpu;
pub mod handshake;
pub mod header;
pub mod limits;
pub mod measured;
pub mod memory;
mod msgpack;
pub mod payload;
pub mod progress;
pub mod record;
pub mod sampling;
pub mod site;
pub mod tally;
pub mod writer;

pub use fingerprint::fingerprint;
/// Records hold some of NVTX's constants as they are, so readers need their names.
pub use nvtx_headers as headers;

/// The atomics of the shared structures, which loom replaces to check them.
pub mod atomic {
    #[cfg(loom)]
    pub use loom::sync::atomic::{AtomicU32, AtomicU64, Ordering};
    #[cfg(not(loom))]
    pub use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
}
