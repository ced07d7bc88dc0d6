//! The CPU counters that we offer, and where each comes from.

use super::os::{self, Event, PerfEvent};
use crate::spelling::nearest;
use crate::{Metric, MetricsError};
use std::io::ErrorKind;

pub const PREFIX: &str = "cpu:";

pub struct Counter {
    pub name: &'static str,
    pub unit: &'static str,
    pub description: &'static str,
    event: Option<Event>,
    /// Reads the counter without a perf event, where none is needed or allowed.
    plain: Option<fn() -> u64>,
}

pub const COUNTERS: &[Counter] = &[
    Counter {
        name: "cpu:time",
        unit: "nanosecond",
        description: "time for which the thread ran, in the program and in the kernel",
        event: None,
        plain: Some(os::thread_time_ns),
    },
    Counter {
        name: "cpu:page-faults",
        unit: "fault",
        description: "page faults, minor and major",
        event: Some(os::PAGE_FAULTS),
        plain: Some(os::page_faults),
    },
    Counter {
        name: "cpu:context-switches",
        unit: "switch",
        description: "times that the thread waited or was put aside",
        event: Some(os::CONTEXT_SWITCHES),
        plain: Some(os::context_switches),
    },
    Counter {
        name: "cpu:instructions",
        unit: "instruction",
        description: "instructions retired in user mode",
        event: Some(os::INSTRUCTIONS),
        plain: None,
    },
    Counter {
        name: "cpu:cycles",
        unit: "cycle",
        description: "processor cycles in user mode",
        event: Some(os::CYCLES),
        plain: None,
    },
    Counter {
        name: "cpu:cache-misses",
        unit: "miss",
        description: "misses of the last-level cache in user mode",
        event: Some(os::CACHE_MISSES),
        plain: None,
    },
];

pub fn counter(name: &str) -> Result<&'static Counter, MetricsError> {
    COUNTERS.iter().find(|counter| counter.name == name).ok_or_else(|| {
        let names = COUNTERS.iter().map(|counter| ((), counter.name.to_owned()));
        let suggestion = nearest(name, names).map(|((), name)| name);
        MetricsError::UnknownMetric { name: name.into(), place: "the CPU".into(), suggestion }
    })
}

pub fn metric(name: &str) -> Metric {
    Metric { name: name.into(), unit: counter(name).map_or("", |counter| counter.unit).into() }
}

pub(super) enum Source {
    Perf(PerfEvent),
    Plain(fn() -> u64),
}

impl Counter {
    pub(super) fn open(&self) -> Result<Source, MetricsError> {
        // Switches and some faults happen in the kernel. If we may not count there, `plain` is
        // better than a partial count.
        let opened = self.event.map(|event| PerfEvent::open(event, self.plain.is_some()));
        let error = match (opened, self.plain) {
            (Some(Ok(event)), _) => return Ok(Source::Perf(event)),
            (_, Some(plain)) => return Ok(Source::Plain(plain)),
            (failed, None) => failed.and_then(Result::err).unwrap_or(ErrorKind::Unsupported.into()),
        };
        let (cause, remedy) = match error.kind() {
            ErrorKind::PermissionDenied => (
                "perf events are denied".into(),
                "set kernel.perf_event_paranoid to 2 or less, and give a container CAP_PERFMON",
            ),
            ErrorKind::NotFound | ErrorKind::Unsupported => (
                "it has no hardware counters, like most virtual machines".into(),
                "cpu:time works everywhere",
            ),
            _ => (error.to_string(), "measure on fewer threads, or raise ulimit -n"),
        };
        Err(MetricsError::NoCpuCounter { name: self.name, cause, remedy })
    }

    /// Names the interface through which the calling thread would read it.
    pub fn source(&self) -> Result<&'static str, MetricsError> {
        Ok(match self.open()? {
            Source::Perf(_) => "perf events",
            Source::Plain(_) if self.event.is_some() => "getrusage",
            Source::Plain(_) => "the thread's clock",
        })
    }
}
