//! Each setting, defined once. Flags and variables are derived from this table.

use crate::values::{
    annotation, boolean, domain, lines, list, number, one_of, rank_span, time, variant, word,
};
use crate::{Output, SMALLEST_MAX_SIZE, Settings, units};
use std::ffi::{OsStr, OsString};

const VARIABLE_PREFIX: &str = "NVTX_TRACE_";

// `record` passes these to the library. They are not a user's settings.
/// The folder from which it ships chunks.
pub const SPOOL_VARIABLE: &str = "NVTX_TRACE_SPOOL";
/// The file through which the processes that `profile` runs share one recording window.
pub const WINDOW_VARIABLE: &str = "NVTX_TRACE_WINDOW";
/// The name of its socket, and after a space the secret that a request must hold.
pub const LAUNCHER_VARIABLE: &str = "NVTX_TRACE_LAUNCHER";
/// The variable of the setting `annotate`. The preload library knows it too.
pub const ANNOTATE_VARIABLE: &str = "NVTX_TRACE_ANNOTATE";

pub struct Key {
    pub name: &'static str,
    pub value_name: &'static str,
    pub help: &'static str,
    pub(super) apply: fn(&mut Settings, &OsStr) -> Result<(), String>,
}

impl Key {
    pub fn variable(&self) -> String {
        format!("{}{}", VARIABLE_PREFIX, self.name.to_uppercase())
    }

    pub fn flag(&self) -> String {
        self.name.replace('_', "-")
    }

    /// Whether the flag alone means `true`.
    pub fn is_switch(&self) -> bool {
        self.value_name.starts_with("true")
    }

    /// Whether it may be given several times. The values are then joined by line breaks.
    pub fn is_list(&self) -> bool {
        self.value_name.ends_with("...")
    }
}

/// A message for each variable that has our prefix but names no setting.
pub fn misspelt_variables(names: impl Iterator<Item = OsString>) -> Vec<String> {
    let known = || KEYS.iter().map(Key::variable);
    let names =
        names.filter(|name| name.as_encoded_bytes().starts_with(VARIABLE_PREFIX.as_bytes()));
    let is_internal = |name: &OsStr| {
        [SPOOL_VARIABLE, WINDOW_VARIABLE, LAUNCHER_VARIABLE].iter().any(|own| name == *own)
    };
    let unknown = names.filter(|name| !is_internal(name) && !known().any(|known| *name == *known));
    unknown
        .map(|name| {
            format!(
                "the variable {}",
                crate::config_file::unknown(&name.to_string_lossy(), known())
            )
        })
        .collect()
}

pub const KEYS: &[Key] = &[
    Key {
        name: "config",
        value_name: "FILE",
        help: "A TOML file of settings; flags and variables win over it",
        apply: |settings, text| {
            settings.config = Some(text.into());
            Ok(())
        },
    },
    Key {
        name: "output",
        value_name: "FILE",
        help: "Where the trace goes: a path, which may hold %p %h %q{VAR} %n %%, \
               or unix:PATH or tcp:HOST:PORT [default: trace.msgpack]",
        apply: |settings, text| Output::parse(text).map(|output| settings.output = output),
    },
    Key {
        name: "job",
        value_name: "NAME",
        help: "Processes with the same job share a trace, even when they run one after another",
        apply: |settings, text| word(text).map(|job| settings.job = Some(job)),
    },
    Key {
        name: "sink",
        value_name: "mapped|stream",
        help: "Map the trace or stream to it [default: mapped on a local disk, else stream]",
        apply: |settings, text| variant(text).map(|sink| settings.sink = Some(sink)),
    },
    Key {
        name: "max_size",
        value_name: "SIZE",
        help: "The most that the whole trace may take, such as 200MB",
        apply: |settings, text| {
            let size = units::parse_size(&text.to_string_lossy()).map_err(|e| e.to_string())?;
            if size < SMALLEST_MAX_SIZE {
                return Err(format!("{size} bytes is below the smallest size, 64kB"));
            }
            settings.max_size = Some(size);
            Ok(())
        },
    },
    Key {
        name: "when_full",
        value_name: "stop|keep-newest",
        help: "At max_size, stop recording or overwrite the oldest events [default: stop]",
        apply: |settings, text| {
            one_of(text, &[("stop", false), ("keep-newest", true)])
                .map(|keep| settings.keep_newest = keep)
        },
    },
    Key {
        name: "token",
        value_name: "TOKEN",
        help: "The secret that a collector asks for",
        apply: |settings, text| word(text).map(|token| settings.token = Some(token)),
    },
    Key {
        name: "clock",
        value_name: "auto|monotonic",
        help: "Use the CPU's counter where the kernel trusts it, or never [default: auto]",
        apply: |settings, text| {
            one_of(text, &[("auto", false), ("monotonic", true)])
                .map(|monotonic| settings.monotonic_clock = monotonic)
        },
    },
    Key {
        name: "command_line",
        value_name: "true|false",
        help: "Store all of the program's arguments [default: only its script or module]",
        apply: |settings, text| boolean(text).map(|all| settings.command_line = all),
    },
    Key {
        name: "only_ranks",
        value_name: "RANK,...",
        help: "Record only on these ranks, such as 0,8-15",
        apply: |settings, text| {
            list(text, rank_span).map(|ranks| settings.filter.only_ranks = ranks)
        },
    },
    Key {
        name: "domain_include",
        value_name: "NAME,...",
        help: "Record only these domains; the unnamed one is \"default\"",
        apply: |settings, text| list(text, domain).map(|all| settings.filter.domain_include = all),
    },
    Key {
        name: "domain_exclude",
        value_name: "NAME,...",
        help: "Record all but these domains",
        apply: |settings, text| list(text, domain).map(|all| settings.filter.domain_exclude = all),
    },
    Key {
        name: "capture",
        value_name: "SELECTOR,...",
        help: "Record only while such a range is open (name, name@domain, 'step 1*'), or with \
               cuda-profiler-api, between cudaProfilerStart and cudaProfilerStop",
        apply: |settings, text| list(text, str::parse).map(|all| settings.filter.capture = all),
    },
    Key {
        name: "capture_count",
        value_name: "N",
        help: "Capture only the first N times [default: every time]",
        apply: |settings, text| {
            number(text, 1).map(|count| settings.filter.capture_count = Some(count))
        },
    },
    Key {
        name: "delay",
        value_name: "TIME",
        help: "Start recording this long after the first NVTX call, such as 30s",
        apply: |settings, text| time(text).map(|ns| settings.filter.delay_ns = ns),
    },
    Key {
        name: "duration",
        value_name: "TIME",
        help: "Stop recording this long after the delay",
        apply: |settings, text| {
            time(text).map(|ns| settings.filter.duration_ns = Some(ns).filter(|ns| *ns > 0))
        },
    },
    Key {
        name: "paused",
        value_name: "true|false",
        help: "Record nothing until `nvtx-viewer resume`",
        apply: |settings, text| boolean(text).map(|paused| settings.filter.paused = paused),
    },
    Key {
        name: "metrics",
        value_name: "NAME,...",
        help: "What to measure on chosen ranges: cpu:time, dram__bytes.sum, or a preset such as \
               memory; `nvtx-viewer metrics list` has all",
        apply: |settings, text| {
            list(text, |name| Ok::<_, String>(name.to_lowercase()))
                .map(|names| settings.measuring.metrics = names)
        },
    },
    Key {
        name: "metric_ranges",
        value_name: "SELECTOR,...",
        help: "The ranges to measure: name, name@domain, 'attention*' or 'regex:...' [default: all]",
        apply: |settings, text| {
            list(text, str::parse).map(|ranges| settings.measuring.ranges = ranges)
        },
    },
    Key {
        name: "nvtx_include",
        value_name: "EXPRESSION...",
        help: "Also measure these ranges, in the grammar of ncu: 'domain@outer/inner'",
        apply: |settings, text| lines(text, str::parse).map(|all| settings.measuring.include = all),
    },
    Key {
        name: "nvtx_exclude",
        value_name: "EXPRESSION...",
        help: "Measure nothing that starts in these ranges, in the grammar of ncu",
        apply: |settings, text| lines(text, str::parse).map(|all| settings.measuring.exclude = all),
    },
    Key {
        name: "metric_skip",
        value_name: "N",
        help: "Leave the first N instances of each chosen range unmeasured",
        apply: |settings, text| number(text, 0).map(|skip| settings.measuring.skip = skip),
    },
    Key {
        name: "metric_count",
        value_name: "N",
        help: "Measure at most N instances of each chosen range",
        apply: |settings, text| number(text, 1).map(|count| settings.measuring.count = Some(count)),
    },
    Key {
        name: "metric_every",
        value_name: "N",
        help: "Measure every Nth instance of each chosen range",
        apply: |settings, text| number(text, 1).map(|every| settings.measuring.every = Some(every)),
    },
    Key {
        name: "metric_replay",
        value_name: "MODE",
        help: "Where several passes are needed: instances, numbered (names may differ in their \
               numbers), kernel, or kernel-forced (in a job of many ranks too) [default: instances]",
        apply: |settings, text| variant(text).map(|replay| settings.measuring.replay = replay),
    },
    Key {
        name: "metric_kernels",
        value_name: "true|false",
        help: "Also give each kernel of a measured range its own values, by kernel replay",
        apply: |settings, text| boolean(text).map(|is_on| settings.measuring.per_kernel = is_on),
    },
    Key {
        name: "snapshot_when",
        value_name: "RANGE>LIMIT,...",
        help: "Save the seconds around a range that runs too long as a trace of their own: 'step>200ms', or 'step>3x' the usual",
        apply: |settings, text| list(text, str::parse).map(|all| settings.snapshot_when = all),
    },
    Key {
        name: "snapshot_count",
        value_name: "N",
        help: "Keep at most N snapshots, the worst ones [default: 10]",
        apply: |settings, text| number(text, 1).map(|count| settings.snapshot_count = Some(count)),
    },
    Key {
        name: "snapshot_interval",
        value_name: "TIME",
        help: "Take no snapshot this soon after another, unless its range is twice as bad [default: 10s]",
        apply: |settings, text| time(text).map(|ns| settings.snapshot_interval_ns = Some(ns)),
    },
    Key {
        name: "all",
        value_name: "true|false",
        help: "Annotate PyTorch, JAX and web servers, sample threads, and record GPU work and telemetry: whatever this machine has",
        apply: |settings, text| boolean(text).map(|is_on| settings.all = is_on),
    },
    Key {
        name: "annotate",
        value_name: "WHAT,...",
        help: "Put ranges into Python: torch, torch-modules, torch-ops, torch-shapes, jax, asgi, or functions such as 'pkg.mod:Class.*'",
        apply: |settings, text| list(text, annotation).map(|all| settings.annotate = all),
    },
    Key {
        name: "sample",
        value_name: "true|HZ",
        help: "Sample each thread's state and stack from outside, 199 times a second or as given",
        apply: |settings, text| {
            let hertz = text
                .to_str()
                .and_then(|text| text.trim().to_lowercase().trim_end_matches("hz").parse().ok());
            // A prime, so that it keeps step with no loop of the program's.
            let usual = boolean(text).map(|is_on| is_on.then_some(199));
            settings.sample_hz = match (usual, hertz) {
                (Ok(usual), _) => usual,
                (_, Some(hertz @ 2..=5000)) => Some(hertz),
                _ => return Err("it must be true, false or a rate from 2 to 5000".into()),
            };
            Ok(())
        },
    },
    Key {
        name: "gpu_activity",
        value_name: "true|false",
        help: "Also record kernels, copies, waits, allocations and the calls that make them",
        apply: |settings, text| boolean(text).map(|is_on| settings.gpu_activity = is_on),
    },
    Key {
        name: "gpu_telemetry",
        value_name: "true|TIME",
        help: "Sample the GPUs' clocks, power, temperature and throttling, every 100ms or as given",
        apply: |settings, text| {
            let interval = boolean(text)
                .map(|is_on| is_on.then_some(100_000_000))
                .or_else(|_| time(text).map(Some))?;
            settings.gpu_telemetry_ns = interval.map(|ns| ns.max(1_000_000));
            Ok(())
        },
    },
    Key {
        name: "pm_sampling",
        value_name: "true|NAME,...",
        help: "Sample the GPUs' hardware counters: the usual ones, or these metrics",
        apply: |settings, text| {
            let names = |_| list(text, |name| Ok::<_, String>(name.to_lowercase())).map(Some);
            settings.pm_sampling =
                boolean(text).map(|is_on| is_on.then(Vec::new)).or_else(names)?;
            Ok(())
        },
    },
    Key {
        name: "pm_interval",
        value_name: "TIME",
        help: "The time between those samples, from 100us [default: 1ms]",
        apply: |settings, text| {
            time(text).map(|ns| settings.pm_interval_ns = Some(ns.max(100_000)))
        },
    },
    Key {
        name: "cupti_path",
        value_name: "FILE",
        help: "The CUPTI library, if it is not found beside the program's CUDA",
        apply: |settings, text| {
            settings.cupti_path = Some(text.into());
            Ok(())
        },
    },
];
