//! `profile`: takes the flags of `nsys profile`.

use super::settings::RecordFlags;
use crate::cli::export::{Export, ExportFormat};
use crate::cli::input_args::InputArgs;
use anyhow::{Context, bail, ensure};
use nvtx_capture::launch::{JobOptions, Recording, exit_as};
use nvtx_settings::KEYS;
use nvtx_viewer::message::say;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZeroU64;
use std::process::ExitCode;

const SHORT_FLAGS: [(char, &str); 12] = [
    ('t', "trace"),
    ('o', "output"),
    ('f', "force-overwrite"),
    ('c', "capture-range"),
    ('p', "nvtx-capture"),
    ('y', "delay"),
    ('d', "duration"),
    ('e', "env-var"),
    ('s', "sample"),
    ('b', "backtrace"),
    ('w', "show-output"),
    ('x', "stop-on-exit"),
];

/// The flags that mean something here. As in nsys, the start of a name stands for it.
const LONG_FLAGS: [&str; 20] = [
    "capture-range",
    "capture-range-end",
    "delay",
    "duration",
    "env-var",
    "export",
    "force-overwrite",
    "gpu-metrics-devices",
    "gpu-metrics-frequency",
    "nvtx-capture",
    "nvtx-domain-exclude",
    "nvtx-domain-include",
    "output",
    "python-functions-trace",
    "python-sampling",
    "pytorch",
    "sample",
    "stats",
    "trace",
    "wait",
];

fn completed(name: &str) -> String {
    let mut longer = LONG_FLAGS.iter().filter(|flag| flag.starts_with(name));
    match (longer.next(), longer.next()) {
        (Some(only), None) => only.to_string(),
        _ => name.into(),
    }
}

/// The flags by their long names, and the command.
fn split(words: &[OsString]) -> anyhow::Result<(BTreeMap<String, String>, &[OsString])> {
    let (mut flags, mut rest) = (BTreeMap::new(), words);
    while let Some(word) =
        rest.first().and_then(|word| word.to_str()).filter(|word| word.starts_with('-'))
    {
        rest = &rest[1..];
        let (name, attached) = match (word.strip_prefix("--"), word.chars().nth(1)) {
            (Some(""), _) | (_, None) => break,
            (Some(long), _) => long
                .split_once('=')
                .map_or((completed(long), None), |(name, value)| (completed(name), Some(value))),
            (None, Some(letter)) => {
                let name = SHORT_FLAGS
                    .iter()
                    .find(|(short, _)| *short == letter)
                    .map_or(letter.to_string(), |(_, long)| long.to_string());
                (
                    name,
                    Some(word[1 + letter.len_utf8()..].trim_start_matches('='))
                        .filter(|value| !value.is_empty()),
                )
            }
        };
        // It is the one flag of nsys whose value may be left out.
        let is_bare = name == "python-backtrace"
            && !rest.first().is_some_and(|next| next == "cuda" || next == "none");
        let value = attached
            .or(is_bare.then_some(""))
            .or_else(|| rest.split_off_first()?.to_str())
            .with_context(|| format!("{word} needs a value"))?;
        let earlier = flags.remove(&name).filter(|_| name == "export" || name == "pytorch");
        flags.insert(name, earlier.map_or(String::new(), |earlier| earlier + ",") + value.trim());
    }
    ensure!(!rest.is_empty(), "there is no command to run");
    Ok((flags, rest))
}

/// The settings that the flags stand for. It takes those flags, and adds to `ignored` the values
/// that mean nothing here.
fn settings(
    flags: &mut BTreeMap<String, String>,
    ignored: &mut Vec<String>,
) -> anyhow::Result<Vec<(&'static str, String)>> {
    let output = flags.remove("output").unwrap_or("report%n".into());
    let stem = [".nsys-rep", ".qdrep", ".msgpack"]
        .iter()
        .find_map(|extension| output.strip_suffix(extension))
        .unwrap_or(&output);
    let mut all = vec![("output", format!("{stem}.msgpack"))];
    let traced = flags.remove("trace").map(|apis| apis.to_lowercase());
    let apis: Vec<_> = traced.iter().flat_map(|apis| apis.split(',')).map(str::trim).collect();
    // By default nsys traces CUDA, and says nothing where there is none.
    if apis.iter().any(|api| api.starts_with("cuda"))
        || traced.is_none() && nvtx_devices::driver().is_ok()
    {
        all.push(("gpu_activity", "true".into()));
    }
    ignored.extend(
        apis.iter()
            .filter(|api| !api.starts_with("cuda") && **api != "nvtx")
            .map(|api| format!("--trace={api}")),
    );
    let capture = match flags.remove("capture-range").map(|kind| kind.to_lowercase()).as_deref() {
        None | Some("none") => None,
        Some("cudaprofilerapi") => Some(nvtx_settings::PROFILER_API.into()),
        Some("nvtx") => Some(
            // nsys takes one name, so a comma is part of it.
            flags
                .remove("nvtx-capture")
                .context("--capture-range=nvtx needs --nvtx-capture")?
                .replace(',', "\\,"),
        ),
        Some(other) => {
            bail!("--capture-range={other} is not supported; use nvtx or cudaProfilerApi")
        }
    };
    if let Some(capture) = capture {
        let end = flags.remove("capture-range-end").unwrap_or("stop".into()).to_lowercase();
        let mut parts = end.split(':');
        let count = match parts.next() {
            Some("repeat" | "repeat-shutdown") => {
                parts.next().filter(|count| !["sync", "async", "defer"].contains(count))
            }
            Some("stop" | "stop-shutdown" | "none") => Some("1"),
            _ => bail!(
                "--capture-range-end={end} is not supported; use none, stop, stop-shutdown or repeat[:N]"
            ),
        };
        ignored
            .extend(end.contains("shutdown").then(|| "the shutdown in --capture-range-end".into()));
        all.extend(
            [("capture", capture)]
                .into_iter()
                .chain(count.map(|count| ("capture_count", count.into()))),
        );
    }
    let sampled = flags.remove("gpu-metrics-devices").or(flags.remove("gpu-metrics-device"));
    if sampled.is_some_and(|devices| !devices.eq_ignore_ascii_case("none")) {
        all.push(("pm_sampling", "true".into()));
    }
    if let Some(given) = flags.remove("gpu-metrics-frequency") {
        let hertz: NonZeroU64 = given
            .parse()
            .with_context(|| format!("--gpu-metrics-frequency={given} is not in Hz"))?;
        all.push(("pm_interval", format!("{}ns", 1_000_000_000 / hertz)));
    }
    let samples = ["sample", "python-sampling"]
        .map(|flag| flags.remove(flag).map(|value| value.to_lowercase()));
    if samples.iter().flatten().any(|value| value != "none" && value != "false") {
        all.push(("sample", "true".into()));
    }
    let annotations = super::nsys_python::annotations(
        flags.remove("pytorch"),
        flags.remove("python-functions-trace"),
    )?;
    all.push(("annotate", annotations.join(",")));
    for (flag, key, unit) in [
        ("nvtx-domain-include", "domain_include", ""),
        ("nvtx-domain-exclude", "domain_exclude", ""),
        ("delay", "delay", "s"),
        ("duration", "duration", "s"),
    ] {
        all.extend(flags.remove(flag).map(|value| (key, value + unit)));
    }
    Ok(all)
}

pub fn run(words: &[OsString]) -> anyhow::Result<ExitCode> {
    let ((mut flags, command), mut ignored) = (split(words)?, Vec::new());
    let job = JobOptions {
        shares_window: true,
        capture_never_ends: flags
            .get("capture-range-end")
            .is_some_and(|end| end.eq_ignore_ascii_case("none")),
        waits_for_all: match flags.remove("wait").map(|whom| whom.to_lowercase()).as_deref() {
            None | Some("all") => true,
            Some("primary") => false,
            Some(other) => bail!("--wait={other} is not supported; use all or primary"),
        },
    };
    let given = settings(&mut flags, &mut ignored)?.into_iter().filter_map(|(name, value)| {
        Some((KEYS.iter().find(|key| key.name == name)?, value.into()))
    });
    let given = RecordFlags { given: given.collect() };
    let [replace, wants_stats] = ["force-overwrite", "stats"]
        .map(|flag| flags.remove(flag).is_some_and(|value| value.eq_ignore_ascii_case("true")));
    let mut exports = Vec::new();
    for kind in flags
        .remove("export")
        .iter()
        .flat_map(|kinds| kinds.split(','))
        .map(|kind| kind.trim().to_lowercase())
    {
        match kind.as_str() {
            "sqlite" => exports.push((ExportFormat::Sqlite, "sqlite")),
            "json" | "jsonlines" => exports.push((ExportFormat::Jsonl, "jsonl")),
            "parquetdir" => exports.push((ExportFormat::Parquet, "parquet")),
            "arrow" => exports.push((ExportFormat::Arrow, "arrows")),
            "none" => {}
            other => ignored.push(format!("--export={other}")),
        }
    }
    // nsys makes its statistics from a database, and scripts count on finding that.
    if wants_stats && !exports.iter().any(|(_, extension)| *extension == "sqlite") {
        exports.push((ExportFormat::Sqlite, "sqlite"));
    }
    let variables = flags.remove("env-var");
    let launcher = variables
        .iter()
        .flat_map(|variables| ["env"].into_iter().chain(variables.split(',')))
        .map(OsString::from);
    let command = launcher.chain(command.iter().cloned()).collect();
    ignored.extend(
        flags.keys().map(|name| format!("{}{name}", if name.len() == 1 { "-" } else { "--" })),
    );
    if !ignored.is_empty() {
        say(format!("ignored: {}", ignored.join(", ")));
    }

    let (status, traces) =
        Recording { settings: given.settings()?, flags: given.given, replace, command, job }
            .run()?;
    for trace in traces {
        let input = || InputArgs {
            traces: vec![trace.clone()],
            align: None,
            filter_args: Default::default(),
        };
        for (format, extension) in &exports {
            Export {
                columns: Vec::new(),
                format: Some(*format),
                output: Some(trace.with_extension(extension)),
                input: input(),
            }
            .run()?;
            say(format!("wrote {}", trace.with_extension(extension).display()));
        }
        wants_stats.then(|| crate::cli::summary::print(&input()).map(drop)).transpose()?;
    }
    Ok(exit_as(status))
}
