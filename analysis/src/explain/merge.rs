//! Joins the diagnoses of a job's ranks.
//!
//! Ranks that wait for each other share their losses, so a finding counts once, and not once a rank:
//!
//! - A straggler explains what only it has, and the others' slow steps and waits. Of any other
//!   finding, the median rank's counts.
//! - With no straggler the worst rank's counts, since the others wait for that rank.
//! - Of communication the least counts. The rest is waiting.

use super::diagnosis::RankDiagnosis;
use super::finding::{Code, Diagnosis, Finding, Hint, Phase};
use super::hang::Hang;
use crate::filter::{Filter, Given};
use crate::graph::{Collective, Graph, Kind, Path};
use crate::job::{Job, RunProfile, StepProfile, title};
use crate::keyed::Keyed;
use crate::ranks::{Bubble, Late, Name, late_ranks, waits_in_steps};
use crate::stacks::Place;
use itertools::{Itertools, izip};
use nvtx_settings::format::{counted, duration};
use nvtx_trace::input::UNKNOWN_HOST;
use nvtx_trace::model::Trace;
use nvtx_trace::{Progress, Warning};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeSet;

const LEAST_STRAGGLER_SHARE: f64 = 0.05;
const RANKS_NAMED: usize = 4;
/// The other ranks have these findings because they wait for a straggler.
const ECHOES: [Code; 3] = [Code::SlowSteps, Code::SlowingDown, Code::ExposedCommunication];

#[derive(Default, Serialize)]
pub struct Explanation {
    /// These two are of one rank: that of the dearest finding, or else one whose steps are usual.
    pub run: Option<RunProfile>,
    pub step: Option<StepProfile>,
    pub ranks: usize,
    /// The ranks that a `straggler` finding blames, unless they change from step to step.
    pub stragglers: Vec<u32>,
    /// What most of the path is.
    pub limit: Option<Kind>,
    /// The critical path of the steps after the warm-up. From summaries it is that of the one rank, taken alone.
    pub path: Path,
    pub collectives: Vec<Collective>,
    /// The dearest first.
    pub findings: Vec<Finding>,
    #[serde(serialize_with = "in_words")]
    pub hints: BTreeSet<Hint>,
    pub warnings: Vec<Warning>,
}

fn in_words<S: serde::Serializer>(hints: &BTreeSet<Hint>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(hints.iter().map(|hint| hint.text()))
}

/// What makes two ranks' findings the same. Each range in which a GPU idles has its own, and so has each hot spot.
fn subject(finding: &Finding) -> (Code, Phase, Option<String>) {
    let name = match finding.code {
        Code::GpuIdle => finding.range.clone(),
        Code::HotFunction => Some(finding.place.title()),
        _ => None,
    };
    (finding.code, finding.phase, name)
}

/// The diagnoses that stand for a job's ranks, with how much later than the first each trace began.
struct Diagnoses<'a>(Vec<(u64, &'a Diagnosis)>);

impl Diagnoses<'_> {
    /// Each rank's finding on the same subject, the cheapest first. `None` for a rank that has none.
    fn alike(&self, example: &Finding) -> Vec<Option<Finding>> {
        let of_rank = |&(offset_ns, diagnosis): &(u64, &Diagnosis)| {
            let found =
                diagnosis.findings.iter().find(|found| subject(found) == subject(example))?;
            let [start_ns, end_ns] =
                [found.start_ns, found.end_ns].map(|ns| ns.saturating_add(offset_ns));
            Some(Finding { start_ns, end_ns, ..found.clone() })
        };
        let mut each = Vec::from_iter(self.0.iter().map(of_rank));
        each.sort_by_key(|found| found.as_ref().map(|found| found.cost_ns));
        each
    }

    /// By how much a rank's finding is dearer than the median rank's.
    fn excess_ns(&self, finding: &Finding) -> u64 {
        let each = self.alike(finding);
        let usual = &each[(each.len() - 1) / 2];
        // All ranks have slow steps, but those that only wait have them in another place.
        let is_same = |usual: &&Finding| {
            (&usual.range, &usual.place.function) == (&finding.range, &finding.place.function)
                || !ECHOES.contains(&finding.code)
        };
        finding
            .cost_ns
            .saturating_sub(usual.as_ref().filter(is_same).map_or(0, |usual| usual.cost_ns))
    }

    fn of_job(&self, example: &Finding, straggler: Option<&Finding>) -> Option<Finding> {
        let each = self.alike(example);
        let place = match example.code {
            Code::ExposedCommunication => 0,
            _ if straggler.is_some() => (each.len() - 1) / 2,
            _ => each.len() - 1,
        };
        let mut finding = each[place].clone()?;
        let is_echo =
            |late: &Finding| ECHOES.contains(&finding.code) && finding.cost_ns <= 2 * late.cost_ns;
        if straggler.is_some_and(is_echo) {
            return None;
        }
        if let Some(rank) = finding.rank.filter(|_| each.len() > 1) {
            let count = each.iter().flatten().count();
            finding.message +=
                &format!(" That is on rank {rank}; {count} of {} ranks have it.", each.len());
        }
        Some(finding)
    }
}

/// Such as `Ranks 1, 2 are late, in load.`, for each range in which some are.
fn who_is_late(late: &Late, host: &str) -> String {
    let mut by_cause = Keyed::<_, Vec<String>>::default();
    for (rank, cause, function) in izip!(&late.ranks, &late.causes, &late.functions) {
        by_cause.entry((cause, function)).or_default().push(rank.to_string());
    }
    let sentence =
        |((cause, function), mut ranks): ((&Option<Name>, &Option<String>), Vec<String>)| {
            if ranks.len() > RANKS_NAMED {
                let more = ranks.split_off(RANKS_NAMED).len();
                ranks.push(format!("{more} more"));
            }
            let who = match &ranks[..] {
                _ if late.changes => "A different rank each time is".into(),
                [rank] if late.ranks.len() == 1 && host != UNKNOWN_HOST => {
                    format!("Rank {rank} on {host} is")
                }
                [rank] => format!("Rank {rank} is"),
                _ => format!("Ranks {} are", ranks.join(", ")),
            };
            let place = cause.as_ref().map_or("outside any range".into(), |(name, domain, _)| {
                format!("in {}", title(name, domain))
            });
            let function = function
                .as_ref()
                .map_or(String::new(), |name| format!(", {}", Place::within(name)));
            format!("{who} late, {place}{function}.")
        };
    by_cause.into_iter().take(RANKS_NAMED).map(sentence).join(" ")
}

fn straggler(
    late: &Late,
    worst: &RankDiagnosis,
    diagnoses: &Diagnoses,
    origin_ns: u64,
    is_pipeline: bool,
) -> Option<Finding> {
    let share = late.cost_ns / late.whole_ns;
    if share < LEAST_STRAGGLER_SHARE {
        return None;
    }
    let range = late.causes[0].as_ref().map(|(name, domain, _)| title(name, domain));
    let waiting = late.waiting.as_ref().map_or(String::new(), |(name, ..)| format!(" in {name}"));
    // A finding of the late rank is the cause only as far as the other ranks lack it.
    let explains_it = |own: &&Finding| {
        !late.changes
            && own.code != Code::ExposedCommunication
            && own.phase == Phase::Steps
            && 2.0 * diagnoses.excess_ns(own) as f64 > late.cost_ns
    };
    let own_findings = worst.diagnosis.iter().flat_map(|diagnosis| &diagnosis.findings);
    let cause = own_findings.filter(explains_it).max_by_key(|own| own.cost_ns);
    let detail =
        cause.map_or(String::new(), |own| format!(" On rank {}: {}", late.ranks[0], own.message));
    let advice = match cause {
        Some(own) => &own.advice,
        None if late.changes => {
            "Even out the work: give each rank's batch the same size, as by sorting samples by length."
        }
        None if is_pipeline => {
            "Move layers from that stage to the others. `nvtx-viewer whatif --balance` says what even stages would gain."
        }
        None => {
            "Give that rank less to do there, or move the work off its thread. If its work is the same as the others', check its device and its machine."
        }
    };
    let who = who_is_late(late, &worst.host);
    let behind = if 2.0 * late.late_steps < late.steps {
        format!(
            "{} in {}",
            duration(late.cost_ns),
            counted(late.late_steps.round() as u64, "step", "steps")
        )
    } else {
        format!("{} a step", duration(late.cost_ns / late.steps))
    };
    let run = worst.diagnosis.as_ref().and_then(|diagnosis| diagnosis.run.as_ref());
    let mut places = worst.diagnosis.iter().flat_map(|diagnosis| &diagnosis.places);
    let late_in = places.find(|place| Some(place.title()) == late.functions[0]);
    let place = cause.map(|own| &own.place).filter(|place| place.function.is_some()).or(late_in);
    let [start_ns, end_ns] = late.worst_unix_ns.map(|ns| ns.saturating_sub(origin_ns));
    Some(Finding {
        code: Code::Straggler,
        message: format!("{who} The others wait{waiting}, for {behind}.{detail}"),
        cost_ns: late.cost_ns as u64,
        share,
        share_of_run: run.map(|run| late.cost_ns / (run.total_ns - run.unrecorded_ns) as f64),
        advice: advice.into(),
        start_ns,
        end_ns,
        rank: worst.rank,
        range,
        place: place.cloned().unwrap_or_else(|| Place::named(late.functions[0].clone())),
        phase: Phase::Steps,
    })
}

fn pipeline_bubble(bubble: &Bubble, run: Option<&RunProfile>) -> Finding {
    let (name, domain, _) = &bubble.waiting;
    let range = title(name, domain);
    Finding {
        code: Code::PipelineBubble,
        message: format!(
            "The ranks form a pipeline. Even the busiest stage waits {} a step while it fills and drains. The stages wait mostly in {range}.",
            duration(bubble.cost_ns / bubble.steps)
        ),
        cost_ns: bubble.cost_ns as u64,
        share: bubble.cost_ns / bubble.whole_ns,
        share_of_run: run.map(|run| bubble.cost_ns / (run.total_ns - run.unrecorded_ns) as f64),
        advice:
            "Split each batch into more micro-batches, use fewer stages, or interleave the stages."
                .into(),
        start_ns: bubble.worst_ns[0] as u64,
        end_ns: bubble.worst_ns[1] as u64,
        rank: None,
        range: Some(range),
        place: Place::default(),
        phase: Phase::Steps,
    }
}

/// The stages of a pipeline wait in their communication, and that time is the bubble's.
fn take_out_bubble(findings: &mut Vec<Finding>, bubble: &Finding) {
    findings.retain_mut(|finding| {
        if finding.code == Code::ExposedCommunication {
            finding.set_cost(finding.cost_ns.saturating_sub(bubble.cost_ns));
        }
        finding.code != Code::ExposedCommunication || finding.share >= LEAST_STRAGGLER_SHARE
    });
}

/// Findings of different ranks come from different ledgers, and may have claimed the same time of the
/// job. Together they get no more than the straggler has left.
fn fit_into(findings: &mut [Finding], room: f64) {
    let in_steps =
        Vec::from_iter(findings.iter_mut().filter(|finding| finding.phase == Phase::Steps));
    let scale = room / in_steps.iter().map(|finding| finding.share).sum::<f64>();
    for finding in in_steps.into_iter().filter(|_| scale < 1.0) {
        finding.set_cost((scale * finding.cost_ns as f64) as u64);
    }
}

/// One diagnosis for each rank. A launcher has no rank, and a worker with a file of its own no steps.
fn one_for_each_rank(mut all: Vec<RankDiagnosis>) -> Vec<RankDiagnosis> {
    let some_have_ranks = all.iter().any(|one| one.rank.is_some());
    all.retain(|one| one.rank.is_some() == some_have_ranks);
    let some_have_steps = all.iter().any(|one| one.attempt().has_steps);
    all.retain(|one| one.attempt().has_steps == some_have_steps);
    let place = |one: &RankDiagnosis| (one.rank, one.rank.is_none().then(|| one.host.clone()));
    all.sort_by_key(|one| (place(one), Reverse(one.attempt()), one.start_unix_ns));
    all.dedup_by_key(|one| place(one));
    all
}

impl Explanation {
    pub fn of(trace: &Trace, filter: &Filter, progress: &dyn Progress) -> Self {
        Self::of_job(&Job::new(trace, filter, progress), filter)
    }

    pub fn of_job(job: &Job, filter: &Filter) -> Self {
        let all = RankDiagnosis::of_each(job, filter);
        let waits = waits_in_steps(job, all.iter().map(|one| one.steps.clone()));
        let mut explanation = Self::merged(all, &filter.given, job.warnings.clone());
        if let Some(graph) = job.is_ranked().then(|| Graph::of_job(job, waits.as_deref())).flatten()
        {
            explanation.collectives = graph.collectives();
            if !explanation.collectives.is_empty() {
                explanation.path = graph.path();
                explanation.limit = explanation.path.limit();
            }
        }
        explanation
    }

    /// Whether a lack of findings says nothing, since a trace had gaps.
    pub fn is_withheld(&self) -> bool {
        self.hints.contains(&Hint::WholeTrace)
    }

    /// Times count from the start of the earliest trace.
    pub fn merged(all: Vec<RankDiagnosis>, given: &Given, warnings: Vec<Warning>) -> Self {
        let origin_ns = all.iter().map(|one| one.start_unix_ns).min().unwrap_or(0);
        let hang = Hang::of(&all, origin_ns, given);
        let all = one_for_each_rank(all);
        let with_offset = |one: &'_ RankDiagnosis| one.start_unix_ns - origin_ns;
        let diagnoses = Diagnoses(
            all.iter()
                .filter_map(|one| Some((with_offset(one), one.diagnosis.as_ref()?)))
                .collect(),
        );
        let logs = all.iter().filter_map(|one| {
            Some((one.rank?, one.host.clone(), one.start_unix_ns, one.steps.clone()?))
        });
        let (late, bubble) = late_ranks(logs, given);
        let straggler = late.as_ref().and_then(|late| {
            let worst = all.iter().find(|one| one.rank == late.ranks.first().copied())?;
            straggler(late, worst, &diagnoses, origin_ns, bubble.is_some())
        });

        let mut examples =
            Vec::from_iter(diagnoses.0.iter().flat_map(|(_, diagnosis)| &diagnosis.findings));
        examples.sort_by_key(|finding| subject(finding));
        examples.dedup_by_key(|finding| subject(finding));
        let mut findings = Vec::from_iter(
            examples
                .into_iter()
                .filter_map(|example| diagnoses.of_job(example, straggler.as_ref())),
        );
        // The ranks' times have shown that a range is work, whatever its name.
        let overruled = Vec::from_iter(
            late.iter()
                .flat_map(|late| &late.overruled)
                .map(|(name, domain, _)| title(name, domain)),
        );
        findings.retain(|finding| {
            finding.code != Code::ExposedCommunication
                || !finding.range.as_ref().is_some_and(|range| overruled.contains(range))
        });
        let some_run = diagnoses.0.iter().find_map(|(_, diagnosis)| diagnosis.run.as_ref());
        let bubble = bubble.map(|bubble| pipeline_bubble(&bubble, some_run));
        if let Some(bubble) = &bubble {
            take_out_bubble(&mut findings, bubble);
        }
        let awaited = late.filter(|late| straggler.is_some() && !late.changes);
        let of_job = Vec::from_iter(straggler.into_iter().chain(bubble));
        fit_into(&mut findings, 1.0 - of_job.iter().map(|finding| finding.share).sum::<f64>());
        findings.extend(of_job);
        findings.sort_by_key(Finding::order);

        let mut by_length = Vec::from_iter(all.iter().filter(|one| one.diagnosis.is_some()));
        by_length.sort_by_key(|one| {
            one.diagnosis.as_ref().and_then(|own| Some(own.step.as_ref()?.length_ns as u64))
        });
        let blamed = findings.first().and_then(|first| {
            by_length.iter().find(|one| one.rank.is_some() && one.rank == first.rank)
        });
        let shown =
            blamed.or(by_length.get(by_length.len() / 2)).and_then(|one| one.diagnosis.as_ref());
        let old = all.iter().any(|one| one.diagnosis.is_none()).then_some(Hint::OldSummary);
        let path = shown.map(|diagnosis| diagnosis.path.clone()).unwrap_or_default();
        let mut run = shown.and_then(|diagnosis| diagnosis.run.clone());
        if let Some(hang) = hang {
            hang.lead(&mut findings, &mut run);
        }
        Self {
            stragglers: awaited.map(|late| late.ranks).unwrap_or_default(),
            limit: path.limit(),
            path,
            collectives: Vec::new(),
            run,
            step: shown.and_then(|diagnosis| diagnosis.step.clone()),
            ranks: all.iter().filter(|one| one.rank.is_some()).count(),
            findings,
            hints: diagnoses
                .0
                .iter()
                .flat_map(|(_, own)| own.hints.iter().copied())
                .chain(old)
                .collect(),
            warnings,
        }
    }
}
