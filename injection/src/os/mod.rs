//! Linux, and the memory that is shared without locks.

mod chunk;
mod clock;
mod facts;
mod fork;
mod heap;
pub mod quick_slot;
mod shelter;
pub mod text_blocks;
mod threads;

pub use chunk::{Backing, Buffer, Chunk};
pub use clock::{Clock, monotonic_ns, other_clocks};
pub use facts::*;
pub use fork::{ForkWiped, Latest};
pub use heap::is_out_of_memory;
pub use shelter::{Errno, Stderr, sheltered, without_write_signals};
pub use threads::*;
