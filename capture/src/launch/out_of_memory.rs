//! Tells a kill for lack of memory from any other `SIGKILL`.
//!
//! The kernel counts such kills, but does not say whom it killed. So a process was killed for memory
//! only if the count has risen since it was last seen unharmed.

use crate::cgroup::{Cgroup, KillCount};
use std::os::fd::{AsRawFd, OwnedFd};

pub struct OomWatch {
    pub pid: u32,
    count: KillCount,
    /// The count when the process was last known to be unharmed.
    kills: u64,
}

fn field_of(path: String, name: &str) -> Option<String> {
    let bytes = std::fs::read(path).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    Some(text.lines().find_map(|line| line.strip_prefix(name))?.trim().into())
}

/// Whether it lives, and has not been sent `SIGKILL`. A large process takes seconds to die.
fn is_unharmed(pid: u32) -> bool {
    let pending = field_of(format!("/proc/{pid}/status"), "ShdPnd:");
    let pending = pending.and_then(|mask| u128::from_str_radix(&mask, 16).ok());
    pending.is_some_and(|mask| mask & 1 << (libc::SIGKILL - 1) == 0)
}

impl OomWatch {
    /// `None` if the process is gone, or the kernel has no count.
    pub fn of(pidfd: &OwnedFd) -> Option<Self> {
        let about = format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd());
        let pid = field_of(about, "Pid:")?.parse().ok()?;
        let count = Cgroup::of(pid).kill_count();
        Some(Self { pid, kills: count.read()?, count })
    }

    /// Call it often, so that a kill of another process is not taken for this one's.
    pub fn look(&mut self) {
        let risen = self.count.read().filter(|kills| *kills != self.kills);
        self.kills = risen.filter(|_| is_unharmed(self.pid)).unwrap_or(self.kills);
    }

    /// The same, for a launcher such as `systemd-run`, which moves itself into another group.
    pub fn look_anew(&mut self) {
        let count = Cgroup::of(self.pid).kill_count();
        if let Some(kills) = count.read().filter(|_| is_unharmed(self.pid)) {
            self.kills = kills;
            self.count = count;
        }
    }

    /// `status` is the ended process's, as `wait` gives it. An older kernel may not tell it.
    pub fn was_killed(&self, status: Option<i32>) -> bool {
        status.is_none_or(|status| status == libc::SIGKILL)
            && self.count.read().is_some_and(|kills| kills > self.kills)
    }
}
