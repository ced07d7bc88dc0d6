//! Why a value could not be taken. Each message names the cause and the remedy.

use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum MetricsError {
    #[error(
        "there is no NVIDIA driver ({0}); install it, or give the container a GPU (--gpus all)"
    )]
    NoDriver(String),
    #[error("the driver finds no such GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES")]
    NoDevice,
    #[error(
        "the thread had no CUDA context yet; use the GPU once before the range, \
         or skip its first instances"
    )]
    NoContext,
    /// With the major version of the CUDA that it should belong to, if that is known.
    #[error("CUPTI was not found beside the program's CUDA; install it ({}), or name its file in cupti_path", wheel(*.0))]
    NoCupti(Option<u32>),
    #[error(
        "CUPTI could not start, as happens when it is newer than the driver; name an older one in cupti_path, or update the driver"
    )]
    CuptiTooNew,
    #[error("{} cannot be used ({cause}); name another CUPTI in cupti_path", path.display())]
    BadCupti { path: PathBuf, cause: String },
    #[error(
        "the driver denies access to GPU counters (ERR_NVGPUCTRPERM); {}",
        crate::permission::remedy()
    )]
    Denied,
    #[error(
        "CUPTI cannot start on the GPU's counters (error {0}), as happens where a host withholds them from a container; {remedy}",
        remedy = crate::permission::remedy()
    )]
    NoCounters(u32),
    #[error(
        "the hypervisor denies access to GPU counters; ask its administrator to enable profiling for this virtual GPU"
    )]
    DeniedByHypervisor,
    #[error("GPU counters cannot be read under MPS; run without the MPS daemon")]
    Mps,
    #[error("another tool has CUPTI; run without nsys, ncu and cuda-gdb")]
    Subscribed,
    #[error(
        "the program's own profiler, such as torch.profiler, was using CUPTI, which serves one client at a time"
    )]
    Lent,
    #[error(
        "the program has loaded Proton, which needs CUPTI to itself; do not import triton.profiler"
    )]
    Proton,
    #[error(
        "CUPTI gave up with error {code} ({message}); if the GPU's memory was full, leave it some"
    )]
    Fatal { code: u32, message: String },
    #[error("a call to CUPTI does not return; `nvtx-viewer doctor` checks the set-up")]
    Stuck,
    #[error(
        "{0} counts the whole device, so it cannot share a set with the other metrics; measure it in a run of its own, or with pm_sampling"
    )]
    DeviceLevel(String),
    #[error("PM sampling needs CUPTI 12.6 Update 2 or later; name one in cupti_path")]
    NoPmSampling,
    #[error("PM sampling takes one pass, and these metrics need {0}; name fewer")]
    PmPasses(usize),
    #[error("samples came faster than they could be read; raise pm_interval")]
    PmOverflow,
    #[error("the samples' times are not on CUPTI's clock; run without the program's own profiler")]
    PmUntimed,
    #[error(
        "PM sampling and the GPU metrics of ranges need the same counters; take them in two runs"
    )]
    PmBesideMetrics,
    #[error(
        "another client holds the GPU's counters; end it, or pause DCGM (dcgmi profile --pause)"
    )]
    HardwareBusy,
    #[error("{0} does not allow counters; measure on another GPU or in another mode")]
    Unsupported(&'static str),
    #[error(
        "a range began while another was being measured on its GPU; choose ranges that \
         do not overlap"
    )]
    Overlap,
    /// Not a fault: another range has the counters for its next pass.
    #[error("the range waits for its turn")]
    Waiting,
    #[error(
        "a CUDA graph was being captured, which runs no kernel; choose a range around the \
         graph's launch"
    )]
    Capturing,
    #[error("the CUDA context was destroyed inside the range; choose a range that ends earlier")]
    ContextGone,
    #[error("a forked child cannot use its parent's CUDA; start workers with spawn")]
    Forked,
    #[error("{place} has no metric {name}; {}", suggest(.suggestion))]
    UnknownMetric { name: String, place: String, suggestion: Option<String> },
    #[error("{0} stands for several metrics; name them, as `nvtx-viewer metrics plan` lists them")]
    Preset(String),
    #[error(
        "that was pass {pass} of {passes}, since kernel replay can hang a job of many ranks; \
         measure the same work again, or set metric_replay to kernel-forced"
    )]
    MorePasses { pass: usize, passes: usize },
    #[error("this CUPTI knows no chip {chip}; it knows {known}")]
    UnknownChip { chip: String, known: String },
    #[error("CUPTI dropped some kernels' counters; measure fewer metrics, so that one pass does")]
    Dropped,
    #[error("this machine does not count {name} ({cause}); {remedy}")]
    NoCpuCounter { name: &'static str, cause: String, remedy: &'static str },
    #[error(
        "other programs had the processor's counters for part of a range; end perf and its like"
    )]
    Multiplexed,
    #[error("CPU counters follow one thread, and a range ended on another; end it where it starts")]
    OtherThread,
    #[error("{function} failed with error {code}; `nvtx-viewer doctor` checks the set-up")]
    Failed { function: &'static str, code: u32 },
    #[error("NVML cannot be used ({0}); check nvidia-smi")]
    NoNvml(String),
    #[error("the library has no {0}; CUDA 11.8 or later is needed")]
    Missing(&'static str),
}

fn wheel(major: Option<u32>) -> String {
    match major {
        Some(major @ ..13) => format!("pip install nvidia-cuda-cupti-cu{major}"),
        Some(major) => format!("pip install 'nvidia-cuda-cupti=={major}.*'"),
        None => "pip install nvidia-cuda-cupti".into(),
    }
}

fn suggest(suggestion: &Option<String>) -> String {
    match suggestion {
        Some(name) => format!("did you mean {name}?"),
        None => "`nvtx-viewer metrics list` shows the names".into(),
    }
}

impl MetricsError {
    /// Explains a CUPTI status. Its own texts cannot be used: some versions give none without a
    /// driver.
    pub(crate) fn of_cupti(function: &'static str, code: u32) -> Self {
        match code {
            // CUPTI itself has started by then, so it is not too new.
            15 | 999 if function == "cuptiProfilerInitialize" => Self::NoCounters(code),
            15 => Self::CuptiTooNew,
            26 => Self::HardwareBusy,
            // The host's half knows no device, so there it is the set that cannot be had.
            27 if function.starts_with("cuptiProfilerHost") => Self::Failed { function, code },
            27 | 38 => Self::Unsupported("this GPU or driver"),
            33 => Self::Unsupported("a virtual GPU"),
            35 => Self::Denied,
            40 => Self::DeniedByHypervisor,
            36 | 39 => Self::Subscribed,
            41 => Self::Unsupported("confidential computing"),
            42 => Self::Unsupported("a mining GPU"),
            43 => Self::Unsupported("this MIG configuration"),
            44 => Self::Unsupported("SLI"),
            45 => Self::Unsupported("this version of WSL"),
            _ => Self::Failed { function, code },
        }
    }

    /// Whether trying again on the same device would only fail the same way.
    pub(crate) fn is_permanent(&self) -> bool {
        matches!(
            self,
            Self::Denied
                | Self::NoCounters(_)
                | Self::DeniedByHypervisor
                | Self::Subscribed
                | Self::Unsupported(_)
                | Self::UnknownChip { .. }
                | Self::Missing(_)
        )
    }
}
