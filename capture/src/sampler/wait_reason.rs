//! Why a thread is blocked, by its system call.

use super::proc_files::{Blocked, Status, wait_channel};
use libc::*;
use nvtx_trace::protocol::sampling::State;
use std::ops::Range;

#[cfg(target_arch = "x86_64")]
const OLDER: [c_long; 5] = [SYS_select, SYS_poll, SYS_pause, SYS_epoll_wait, SYS_open];
/// Newer architectures lack these calls, so they get numbers that no call has.
#[cfg(not(target_arch = "x86_64"))]
const OLDER: [c_long; 5] = [-2, -3, -4, -5, -6];
const SELECT: c_long = OLDER[0];
const POLL: c_long = OLDER[1];
const PAUSE: c_long = OLDER[2];
const EPOLL_WAIT: c_long = OLDER[3];
const OPEN: c_long = OLDER[4];
const FUTEX_WAITV: c_long = 449;
const SENDFILE: c_long = if cfg!(target_arch = "x86_64") { 40 } else { 71 };

/// Which timed wait the kernel goes on with, for a thread that was not seen in it before its stop.
fn restarted_call(tid: u32) -> c_long {
    let channel = wait_channel(tid);
    [("futex", SYS_futex), ("nanosleep", SYS_nanosleep), ("poll", SYS_ppoll)]
        .into_iter()
        .find(|(word, _)| channel.contains(word))
        .map_or(SYS_restart_syscall, |(_, call)| call)
}

/// `interpreter` is the memory of Python's runtime, in which its GIL lies.
#[allow(non_upper_case_globals)]
pub fn wait_reason(tid: u32, blocked: &Blocked, interpreter: Option<&Range<u64>>) -> State {
    let call = if blocked.call == SYS_restart_syscall { restarted_call(tid) } else { blocked.call };
    match (call, blocked.arguments) {
        (SYS_futex, [address, _]) if interpreter.is_some_and(|span| span.contains(&address)) => {
            State::Gil
        }
        (SYS_futex | FUTEX_WAITV | SYS_flock | SYS_semop | SYS_semtimedop | SYS_fcntl, _) => {
            State::Lock
        }
        // With no descriptor these only sleep, as Python's `time.sleep` did until 3.11.
        (SELECT | SYS_pselect6, [0, _]) | (POLL | SYS_ppoll, [_, 0]) => State::Sleep,
        (
            SYS_nanosleep | SYS_clock_nanosleep | PAUSE | SYS_rt_sigsuspend | SYS_rt_sigtimedwait,
            _,
        ) => State::Sleep,
        (
            SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 | SYS_write | SYS_writev
            | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg
            | SYS_sendto | SYS_sendmsg | SYS_sendmmsg | SYS_accept | SYS_accept4 | SYS_connect
            | SELECT | SYS_pselect6 | POLL | SYS_ppoll | EPOLL_WAIT | SYS_epoll_pwait
            | SYS_epoll_pwait2 | OPEN | SYS_openat | SYS_close | SYS_fsync | SYS_fdatasync
            | SYS_sync | SYS_syncfs | SYS_msync | SYS_splice | SENDFILE | SYS_copy_file_range
            | SYS_io_getevents | SYS_io_uring_enter | SYS_getdents64 | SYS_newfstatat | SYS_statx
            | SYS_msgrcv | SYS_mq_timedreceive,
            _,
        ) => State::Io,
        // These wait for the lock on the process's own mappings.
        (SYS_mmap | SYS_munmap | SYS_mprotect | SYS_mremap | SYS_madvise | SYS_brk, _) => {
            State::Lock
        }
        (SYS_wait4 | SYS_waitid | SYS_clone | SYS_clone3 | SYS_ioctl, _) => State::Other,
        // A page fault, or a rarer call on a file.
        _ if Status::of(tid).is_some_and(|status| status.state == 'D') => State::Io,
        _ => State::Other,
    }
}

/// Whether a function returns only once the GPU has done something. The driver mostly spins in them.
pub fn waits_for_gpu(function: &str) -> bool {
    let call = ["cuda", "cu", "hip"].iter().find_map(|prefix| function.strip_prefix(prefix));
    call.filter(|call| call.starts_with(char::is_uppercase))
        .is_some_and(|call| call.contains("Synchronize") || call.starts_with("Memcpy"))
}
