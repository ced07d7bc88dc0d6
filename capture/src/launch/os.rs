//! The calls on signals and processes that have no safe wrapper, or none that takes a real-time signal.

use libc::{c_int, sigset_t};
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};
use std::ffi::{CStr, OsStr};
use std::io;
use std::mem::zeroed;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// The signals whose action we change, each with whether our parent had it ignored.
static INHERITED: [(c_int, AtomicBool); 2] =
    [(libc::SIGPIPE, AtomicBool::new(false)), (libc::SIGCHLD, AtomicBool::new(false))];

/// Runs before `main`, by when Rust has set SIGPIPE to be ignored.
#[ctor::ctor(unsafe)]
fn remember_ignored_signals() {
    for (signal, was_ignored) in &INHERITED {
        was_ignored.store(is_ignored(*signal), Relaxed);
    }
}

pub fn is_ignored(signal: c_int) -> bool {
    // SAFETY: the call only writes the action given to it.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Received {
    pub signal: c_int,
    /// Zero for the kernel.
    pub sender: i32,
    /// What `sigqueue` sent with it.
    pub value: Option<usize>,
}

/// While this lives, every signal waits for [`next_signal`]. Those left over are discarded.
pub struct BlockedSignals {
    before: sigset_t,
}

fn all_signals() -> sigset_t {
    // SAFETY: the call fills the set given to it.
    unsafe {
        let mut all = zeroed();
        libc::sigfillset(&raw mut all);
        all
    }
}

/// Returns the mask that it replaced.
fn set_mask(mask: &sigset_t) -> sigset_t {
    // SAFETY: the call reads one set and writes the other.
    unsafe {
        let mut before = zeroed();
        libc::pthread_sigmask(libc::SIG_SETMASK, mask, &raw mut before);
        before
    }
}

impl BlockedSignals {
    pub fn all() -> Self {
        // SAFETY: the default action runs none of our code. Ignoring it would lose exit statuses.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        Self { before: set_mask(&all_signals()) }
    }

    /// Gives the program the signals that it would have had without us, and has the kernel kill it
    /// if this thread ends first: SIGKILL cannot be passed on, and its sender means the program.
    pub fn prepare_program(&self, command: &mut Command) {
        let (launcher, mask) = (getpid(), self.before);
        let prepare = move || {
            for (signal, _) in INHERITED.iter().filter(|(_, is_ignored)| is_ignored.load(Relaxed)) {
                // SAFETY: ignoring a signal runs none of our code.
                unsafe { libc::signal(*signal, libc::SIG_IGN) };
            }
            set_mask(&mask);
            set_parent_process_death_signal(Some(Signal::KILL))?;
            // We may have been killed before the call above.
            if getppid() == Some(launcher) {
                Ok(())
            } else {
                Err(io::ErrorKind::Interrupted.into())
            }
        };
        // SAFETY: the closure makes only system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(prepare) };
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        while next_signal(Duration::ZERO).is_some() {}
        set_mask(&self.before);
    }
}

/// Starts the command with every signal blocked.
pub fn block_signals_in(command: &mut Command) {
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(_ = set_mask(&all_signals()))) };
}

/// Takes a blocked signal, waiting at most `timeout` for one.
pub fn next_signal(timeout: Duration) -> Option<Received> {
    let timeout =
        libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos().into() };
    // SAFETY: the call writes one `siginfo_t`, and its sender and value are plain numbers.
    unsafe {
        let mut info = zeroed();
        let signal = libc::sigtimedwait(&all_signals(), &raw mut info, &raw const timeout);
        let value = (info.si_code == libc::SI_QUEUE).then(|| info.si_value().sival_ptr.addr());
        (signal > 0).then(|| Received { signal, sender: info.si_pid(), value })
    }
}

pub fn is_pending(signal: c_int) -> bool {
    // SAFETY: the calls only read and write the set given to them.
    unsafe {
        let mut pending = zeroed();
        libc::sigpending(&raw mut pending);
        libc::sigismember(&raw const pending, signal) == 1
    }
}

/// A negative `target` is a process group.
pub fn send(target: i32, signal: c_int, value: Option<usize>) {
    // SAFETY: neither call touches memory.
    unsafe {
        match value {
            Some(value) => libc::sigqueue(target, signal, libc::sigval { sival_ptr: value as _ }),
            None => libc::kill(target, signal),
        }
    };
}

/// Stops or ends this process by `signal`, as its default action does.
pub fn act_on(signal: c_int) {
    // SAFETY: the default action runs none of our code, and the calls only use the sets given.
    unsafe {
        let (mut only, mut before) = zeroed();
        libc::sigaddset(&raw mut only, signal);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const only, &raw mut before);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, null_mut());
    }
}

/// How a process that is not our child has ended, as `wait` would give it. Linux 6.15 keeps that
/// with a pidfd. Older kernels show it only until the process's parent has taken it.
pub fn status_of(pidfd: &OwnedFd) -> Option<i32> {
    // From `linux/pidfd.h`: the request, the bit that asks for the status, and the answer.
    const GET_INFO: u32 = 0xc040_ff0b;
    const EXIT: u64 = 1 << 3;
    #[repr(C)]
    struct Info(u64, [u32; 13], i32);
    let mut info = Info(EXIT, [0; 13], 0);
    // SAFETY: the request's number gives the size of `Info`, and the kernel writes no more.
    let is_answered = unsafe { libc::ioctl(pidfd.as_raw_fd(), GET_INFO as _, &raw mut info) } == 0;
    if is_answered && info.0 & EXIT != 0 {
        return Some(info.2);
    }
    let about = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd())).ok()?;
    let pid = about.lines().find_map(|line| line.strip_prefix("Pid:"))?.trim();
    // The status is the last field.
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat).split_whitespace().next_back()?.parse().ok()
}

/// The program that loaded this one, such as `ld-linux-x86-64.so.2`.
pub fn dynamic_loader() -> Option<PathBuf> {
    // SAFETY: after a call that succeeds, the name is a C string that lives as long as the process.
    unsafe {
        let mut info: libc::Dl_info = zeroed();
        (libc::dladdr(libc::getauxval(libc::AT_BASE) as _, &raw mut info) != 0)
            .then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}
