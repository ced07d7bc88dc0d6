//! One trace, reduced to what the analyses of ranks need. Its size does not follow the trace's.

use super::align::{Anchors, anchors};
use super::last_seen::LastSeen;
use super::options::RankOptions;
use super::sampling::step_logs;
use super::sketch::Sketch;
use super::step_log::{Name, StepLog};
use crate::filter::Filter;
use crate::job::{Job, roles};
use crate::stats::{Aggregator, RangeStats, SLICES, StatsKey};
use anyhow::{Context, ensure};
use nvtx_trace::model::{Process, Trace, Unfinished};
use nvtx_trace::{Code, Progress, Warning};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeSet;
use std::io::{BufReader, Read};

const VERSION: u32 = 3;
/// This many of each rank's longest names keep their time by slice, as do waiting ranges and those
/// that `--range` names.
const NAMES_SLICED: usize = 8;

/// The instances of one name in one rank.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RankStats {
    pub count: u64,
    pub total_ns: u64,
    pub self_ns: u64,
    pub min_ns: u64,
    pub max_ns: u64,
    /// Starts count from the summary's own start.
    pub first_start_ns: u64,
    pub last_start_ns: u64,
    pub sum_of_starts_ns: f64,
    pub sketch: Sketch,
    /// The time inside it, in equal slices of the summary's span.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slices: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct SummarizedRank {
    pub rank: Option<u32>,
    pub host: String,
    pub names: Vec<(Name, RankStats)>,
    /// Version 1 has neither of these.
    pub steps: Option<StepLog>,
    pub last_seen: Option<LastSeen>,
}

#[derive(Serialize, Deserialize)]
pub struct Summary {
    /// The version of this format.
    pub nvtx_summary: u32,
    /// Tells a trace and its copies from other traces. Version 1 has none.
    pub trace_id: Option<String>,
    pub start_unix_ns: u64,
    pub span_ns: u64,
    /// The job's size, as its launcher gave it.
    pub size: Option<u32>,
    pub ranks: Vec<SummarizedRank>,
    pub anchors: Vec<Anchors>,
    /// What `explain` makes of each of `ranks`. Only `reduce` fills it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diagnoses: Vec<Value>,
    pub warnings: Vec<Warning>,
}

impl RankStats {
    /// `None` if no instance finished.
    fn of(stats: RangeStats) -> Option<Self> {
        let timing = stats.timing?;
        let mut all = Self {
            self_ns: stats.self_ns.try_into().unwrap_or(u64::MAX),
            min_ns: u64::MAX,
            first_start_ns: timing.first_start_ns,
            last_start_ns: timing.last_start_ns,
            sum_of_starts_ns: timing.sum_of_starts_ns,
            slices: timing.slices.into(),
            ..Self::default()
        };
        for (duration, times) in stats.durations.weighted() {
            all.count += times;
            all.total_ns = all.total_ns.saturating_add(duration.saturating_mul(times));
            all.min_ns = all.min_ns.min(duration);
            all.max_ns = all.max_ns.max(duration);
            all.sketch.add(duration, times);
        }
        Some(all)
    }

    /// Both sides must count time from the same start, and have the same slices.
    pub fn merge(&mut self, other: &Self) {
        let is_first = self.count == 0;
        self.min_ns = if is_first { other.min_ns } else { self.min_ns.min(other.min_ns) };
        self.first_start_ns = if is_first {
            other.first_start_ns
        } else {
            self.first_start_ns.min(other.first_start_ns)
        };
        self.max_ns = self.max_ns.max(other.max_ns);
        self.last_start_ns = self.last_start_ns.max(other.last_start_ns);
        self.count = self.count.saturating_add(other.count);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.self_ns = self.self_ns.saturating_add(other.self_ns);
        self.sum_of_starts_ns += other.sum_of_starts_ns;
        self.sketch.merge(&other.sketch);
        self.slices.resize(self.slices.len().max(other.slices.len()), 0);
        for (ours, theirs) in self.slices.iter_mut().zip(&other.slices) {
            *ours = ours.saturating_add(*theirs);
        }
    }
}

impl Summary {
    /// Reads the lines that `reduce` writes, and keeps of each what `filter` can still choose.
    pub fn read_all(
        lines: impl Read,
        filter: &Filter,
    ) -> impl Iterator<Item = anyhow::Result<Self>> {
        let values =
            serde_json::Deserializer::from_reader(BufReader::new(lines)).into_iter::<Value>();
        values.map(|value| {
            let value = value?;
            let version = value["nvtx_summary"]
                .as_u64()
                .context("it is JSON, but not a summary from `reduce`")?;
            ensure!(
                version <= VERSION.into(),
                "it has a newer format; install a newer nvtx-viewer"
            );
            let mut summary = Self { nvtx_summary: VERSION, ..serde_json::from_value(value)? };
            let domains = summary
                .ranks
                .iter()
                .flat_map(|rank| &rank.names)
                .map(|((_, domain, _), _)| &**domain);
            summary.warnings.extend(filter.absent_domains(domains));
            for rank in &mut summary.ranks {
                rank.last_seen.iter_mut().for_each(|seen| seen.complete(rank.steps.as_ref()));
                rank.steps.take_if(|steps| !filter.wants_domain(&steps.step.1));
                rank.names.retain(|((_, domain, _), _)| filter.wants_domain(domain));
            }
            Ok(summary)
        })
    }

    pub fn of_unreadable(cause: String) -> Self {
        let warnings = vec![Warning::new(Code::UnreadableFile, cause, 1)];
        Self {
            nvtx_summary: VERSION,
            trace_id: None,
            start_unix_ns: 0,
            span_ns: 0,
            size: None,
            ranks: Vec::new(),
            anchors: Vec::new(),
            diagnoses: Vec::new(),
            warnings,
        }
    }

    /// The job from which a summary is made. A window only chooses among its steps, so that each
    /// keeps the number that it has on the other ranks.
    pub fn job_of<'a>(trace: &'a Trace, filter: &Filter) -> Job<'a> {
        Job::new(trace, &Filter { from_ns: None, to_ns: None, ..filter.clone() }, &())
    }

    pub fn of(job: &Job, options: &RankOptions, progress: &dyn Progress) -> Self {
        let trace = job.trace;
        let filter = Filter { ranges: Vec::new(), ..options.filter.with_fewer_names(trace) };
        let slice_ns = trace.span.1 / SLICES as u64 + 1;
        // The processes of one rank on one host are added up.
        let places: BTreeSet<_> =
            trace.processes.iter().map(|process| (process.rank, &process.host)).collect();
        let places = Vec::from_iter(places);
        let place_of = |process: &Process| {
            places.partition_point(|place| *place < (process.rank, &process.host))
        };
        let owners: Vec<_> = (0..trace.track_groups.len())
            .map(|thread| place_of(trace.process_of(thread)))
            .collect();
        let aggregator =
            Aggregator { owners: Some(&owners), slice_ns: Some(slice_ns), ..Aggregator::default() };
        let (mut all, walk_result) = aggregator.run(trace, &filter, progress);
        // The heatmap shows ranks that still wait, although statistics leave those ranges out.
        for Unfinished { site, range } in &walk_result.unfinished {
            let name = site.name.clone();
            let owner = Some(owners[site.thread]);
            let key = StatsKey { owner, parent: None, name, domain: site.domain, kind: site.kind };
            if let Some(timing) = all.names.get_mut(&key).and_then(|stats| stats.timing.as_mut()) {
                timing.add_to_slices(range.start_ns, range.end_ns, slice_ns);
            }
        }

        // The job's ranks are in the order of `places`.
        let mut logs = step_logs(job, &filter).into_iter().zip(LastSeen::of_job(job));
        let rank = |(rank, host): &(Option<u32>, &String)| {
            let (steps, last_seen) = logs.next().unwrap_or_default();
            SummarizedRank {
                rank: *rank,
                host: host.to_string(),
                names: Vec::new(),
                steps,
                last_seen,
            }
        };
        let mut ranks: Vec<_> = places.iter().map(rank).collect();
        for (key, stats) in all.names {
            if let Some((owner, stats)) = key.owner.zip(RankStats::of(stats)) {
                ranks[owner]
                    .names
                    .push(((key.name, trace.domain_name(key.domain).clone(), key.kind), stats));
            }
        }
        let is_asked_about = |(name, domain, _): &Name| {
            roles::waits_in(&filter.given, name, domain).is_some()
                || options
                    .filter
                    .step_selectors()
                    .iter()
                    .any(|selector| selector.matches(name, domain))
        };
        for SummarizedRank { names, .. } in &mut ranks {
            names.sort_by(|a, b| b.1.total_ns.cmp(&a.1.total_ns).then(a.0.cmp(&b.0)));
            for (_, stats) in
                names.iter_mut().skip(NAMES_SLICED).filter(|(name, _)| !is_asked_about(name))
            {
                stats.slices = Vec::new();
            }
        }
        Self {
            nvtx_summary: VERSION,
            // As text, since many readers of JSON would round the number.
            trace_id: trace
                .sources
                .first()
                .and_then(|source| source.trace_id)
                .map(|id| format!("{id:016x}")),
            start_unix_ns: trace.start_unix_ns,
            span_ns: slice_ns * SLICES as u64,
            size: trace.processes.iter().filter_map(|process| process.ranks).max(),
            ranks,
            anchors: options
                .align
                .iter()
                .flat_map(|selector| anchors(trace, selector, progress))
                .collect(),
            diagnoses: Vec::new(),
            warnings: walk_result.warnings,
        }
    }
}
