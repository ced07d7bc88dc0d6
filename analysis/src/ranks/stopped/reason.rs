//! The ways in which a rank can hold up a job.

use serde::Serialize;
use std::sync::Arc;

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "reason")]
pub enum Reason {
    /// A signal has stopped it.
    Stopped,
    Dead,
    /// It has exited, and the others have not.
    Ended,
    /// The others have got further, and wait.
    Behind,
    Elsewhere,
    Missing,
    /// It has begun a collective less often than the others, and gone on.
    Skipped {
        range: Arc<str>,
        count: u64,
        usual: u64,
    },
    /// It waits in a collective that it has begun more often than the others.
    Extra {
        range: Arc<str>,
        count: u64,
        usual: u64,
    },
    /// It has left the loop and the others have not, or the reverse. The counts are of steps.
    Uneven {
        count: u64,
        usual: u64,
    },
}
