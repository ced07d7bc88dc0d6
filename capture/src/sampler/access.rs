//! Whether a process that already runs may be sampled, and if not, why.

use super::proc_files::Status;
use anyhow::{bail, ensure};
use rustix::process::{Pid, getegid, geteuid, getpgid};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;

const SCOPE_FILE: &str = "/proc/sys/kernel/yama/ptrace_scope";
/// Its bit in `CapEff`.
const CAP_SYS_PTRACE: u64 = 1 << 19;
const AS_ROOT: &str = "run this with sudo, which in a container needs --cap-add=SYS_PTRACE";

/// Yama's setting. At 1 only a process's ancestors may look at it, at 2 only root, and at 3 nobody.
pub fn ptrace_scope() -> u32 {
    let text = std::fs::read_to_string(SCOPE_FILE).unwrap_or_default();
    text.trim().parse().unwrap_or(0)
}

/// Reads what the sampler would.
fn try_to_look(pid: u32) -> io::Result<()> {
    File::open(format!("/proc/{pid}/mem"))?;
    std::fs::read(format!("/proc/{pid}/task/{pid}/syscall"))?;
    std::fs::read(format!("/proc/{pid}/task/{pid}/schedstat")).map(drop)
}

/// Whether permission is what it takes to sample the process.
pub fn is_forbidden(pid: u32) -> bool {
    try_to_look(pid).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}

fn has_ptrace_capability() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let bits = status.lines().find_map(|line| line.strip_prefix("CapEff:\t"));
    let bits = bits.and_then(|bits| u64::from_str_radix(bits, 16).ok());
    bits.is_some_and(|bits| bits & CAP_SYS_PTRACE != 0)
}

/// The cause and the remedy. Each cause that is passed over has a remedy that would not be enough.
fn why_forbidden(pid: u32) -> io::Result<String> {
    let folder = std::fs::metadata(format!("/proc/{pid}"))?;
    let is_dumpable = std::fs::metadata(format!("/proc/{pid}/mem"))?.uid() == folder.uid();
    let scope = ptrace_scope();
    let words = if scope >= 3 {
        "kernel.yama.ptrace_scope is 3, which lets no process look at another; lowering it takes a reboot"
            .into()
    } else if has_ptrace_capability() {
        "it is outside this container or user namespace, or SELinux or AppArmor forbids it; \
         run this as root on the host"
            .into()
    } else if geteuid().is_root() {
        "root lacks the capability SYS_PTRACE here, as it does in a container; start that with \
         --cap-add=SYS_PTRACE, or run this on the host"
            .into()
    } else if folder.uid() != geteuid().as_raw() {
        format!("it belongs to another user (uid {}); {AS_ROOT}", folder.uid())
    } else if !is_dumpable || folder.gid() != getegid().as_raw() {
        format!("it has changed its user or group, or made itself undumpable; {AS_ROOT}")
    } else if scope == 2 {
        format!("kernel.yama.ptrace_scope is 2, which lets only root look at it; {AS_ROOT}")
    } else if scope == 1 {
        format!(
            "kernel.yama.ptrace_scope is 1, which lets only its ancestors look at it; start the \
             program under `record --sample`, set `sysctl kernel.yama.ptrace_scope=0`, or {AS_ROOT}"
        )
    } else {
        format!("it has privileges that we lack, or SELinux or AppArmor forbids it; {AS_ROOT}")
    };
    Ok(words)
}

/// Returns the process's name.
pub fn check_access(pid: u32) -> anyhow::Result<String> {
    let Some(status) = Status::of(pid) else {
        // `/proc` may be mounted with `hidepid`.
        let id = i32::try_from(pid).ok().and_then(Pid::from_raw);
        let is_hidden = id.is_some_and(|id| getpgid(Some(id)).is_ok());
        ensure!(
            !is_hidden,
            "cannot sample process {pid}: /proc hides it from this user; {AS_ROOT}"
        );
        bail!(
            "there is no process {pid}; a container has pids of its own, so give the one that \
             `ps` shows here"
        );
    };
    ensure!(
        status.pid == pid,
        "{pid} is a thread of process {0}; --pid {0} samples all of its threads",
        status.pid
    );
    ensure!(pid != std::process::id(), "process {pid} is this command itself");
    let cause = match try_to_look(pid) {
        _ if status.state == 'Z' => "it has ended".into(),
        _ if !status.has_memory => "it is the kernel's, or is ending".into(),
        Ok(()) => return Ok(status.name),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            why_forbidden(pid).unwrap_or_else(|_| "it has ended".into())
        }
        Err(_) if Status::of(pid).is_none() => "it has ended".into(),
        Err(error) => format!("this system's /proc lacks mem, syscall or schedstat: {error}"),
    };
    bail!("cannot sample process {pid} ({}): {cause}", status.name)
}
