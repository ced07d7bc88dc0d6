//! What waited for what: the critical path, and what a change would gain.
//!
//! Each thread and each stream is a lane of [`tasks`]. A wait is no task, but an edge from what it
//! waited for. A replay changes the lengths of tasks, and the waits arise again:
//!
//! ```text
//! host      [launch][launch]·····wait·····[ work ]      order on a thread, and on a stream
//!                  │       ╲             ╱              launch to operation; operation to wait
//! stream           [ kernel ][ kernel ]─╯               event to wait; a full queue
//!                            ╲                          one thread to another: job::threads
//! stream                      ·····[ all-reduce ]       arrival to transfer, on all ranks: peers
//! other rank  [ kernel ··········· ][ all-reduce ]
//! ```
//!
//! The tasks are made for one [`window`] of the run at a time, so memory stays bounded.

mod balance;
mod change;
mod collectives;
mod exchanges;
mod joined;
mod member;
mod path;
mod peers;
mod replay;
mod streams;
mod tasks;
mod timeline;
mod window;

pub use change::{Change, Faster};
pub use collectives::Collective;
pub use exchanges::Wait;
pub use joined::Graph;
pub use member::Extent;
pub use path::{Kind, Path, PathRow};
pub use replay::Outcome;
