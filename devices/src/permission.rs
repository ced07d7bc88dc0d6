//! Who may read the GPU's counters, and what to do about it here.

use std::path::Path;

const SYS_ADMIN: u32 = 21;
const PERFMON: u32 = 38;
/// Container runtimes leave one of these.
const CONTAINER_FILES: [&str; 3] = ["/.dockerenv", "/run/.containerenv", "/.singularity.d"];

/// Whether the process has one of the capabilities that the driver asks for. A container's root
/// has neither.
pub fn has_capability() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let bits = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    bits.is_some_and(|bits| bits & (1 << SYS_ADMIN | 1 << PERFMON) != 0)
}

pub fn remedy() -> &'static str {
    let is_named = |variable| std::env::var_os(variable).is_some();
    if ["container", "KUBERNETES_SERVICE_HOST"].into_iter().any(is_named)
        || CONTAINER_FILES.iter().any(|file| Path::new(file).exists())
    {
        "start the container with --cap-add=SYS_ADMIN, or from driver 565 with --cap-add=PERFMON, \
         or load the host's nvidia module with NVreg_RestrictProfilingToAdminUsers=0"
    } else {
        "run as root, with CAP_SYS_ADMIN, or from driver 565 with CAP_PERFMON, or load the nvidia \
         module with NVreg_RestrictProfilingToAdminUsers=0"
    }
}
