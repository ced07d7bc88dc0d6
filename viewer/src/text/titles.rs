//! What a trace, its processes and its threads are called, and the notes shown under its title.

use nvtx_settings::format::duration;
use nvtx_trace::model::{Process, Trace};
use std::fmt::Display;

/// The first process's command, without the folders of its paths.
pub fn trace_title(trace: &Trace) -> String {
    command_title(trace.processes.first().map_or(&[], |process| &process.command))
}

pub fn command_title(words: &[String]) -> String {
    let names: Vec<_> = words
        .iter()
        .map(|word| word.rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or(word))
        .collect();
    if names.is_empty() { "NVTX trace".into() } else { names.join(" ") }
}

pub fn process_title(process: &Process) -> String {
    format!(
        "{} ({}pid {})",
        process.program,
        process.rank.map_or(String::new(), |rank| format!("rank {rank}, ")),
        process.pid
    )
}

pub fn thread_title(trace: &Trace, thread: usize) -> String {
    let thread = &trace.track_groups[thread];
    let name = thread.name.as_deref().unwrap_or("thread");
    thread.known_tid().map_or(name.into(), |tid| format!("{name} (tid {tid})"))
}

/// `None` unless clocks were aligned.
pub fn clock_offsets(offsets: &std::collections::BTreeMap<String, i64>) -> Option<String> {
    let mut furthest: Vec<_> = offsets.iter().collect();
    furthest.sort_by_key(|(_, ns)| std::cmp::Reverse(ns.unsigned_abs()));
    let each = furthest.iter().take(8).map(|(host, ns)| {
        format!("{host} {}{}", if **ns < 0 { "-" } else { "+" }, duration(ns.unsigned_abs() as f64))
    });
    (!offsets.is_empty()).then(|| {
        format!(
            "Clocks were off by: {}{}",
            each.collect::<Vec<_>>().join(", "),
            if offsets.len() > 8 { ", ..." } else { "" }
        )
    })
}

/// Which settings left events out, and how clocks were aligned.
pub fn notes(trace: &Trace) -> Vec<String> {
    let filters = settings_note(trace.filters.iter().map(|(setting, value)| (setting, value)));
    filters.into_iter().chain(clock_offsets(&trace.clock_offsets)).collect()
}

/// `None` if no setting left events out.
pub fn settings_note<'a>(
    settings: impl Iterator<Item = (&'a String, impl Display)>,
) -> Option<String> {
    let settings = Vec::from_iter(settings.map(|(setting, value)| format!("{setting} = {value}")));
    (!settings.is_empty()).then(|| format!("Recorded only in part: {}", settings.join("; ")))
}
