//! The table of warnings that readers raise. The library's own are in `nvtx_protocol::diagnostic`,
//! and `docs/warnings.md` lists both.

use nvtx_protocol::diagnostic::{Diagnostic, Severity};

/// The subject of [`Code::StrayEnds`] in a trace that lost events, where the program may not be at
/// fault.
pub const AFTER_LOSS: &str = "after a loss";

#[derive(
    Clone, Copy, Debug, PartialEq, strum::EnumIter, strum::EnumString, strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    NewerCounters,
    TraceCut,
    DamagedHeader,
    DamagedChunks,
    MissingChunks,
    UnknownRecords,
    SkippedEvents,
    UnreadData,
    ProfilerLoss,
    ProfilerWarning,
    SeveralRuns,
    UnplacedEvents,
    GpuWorkWithoutLaunch,
    GpuTailLost,
    UnfinishedKernels,
    MetricsIncomplete,
    MissedSamples,
    NativeFramesMissing,
    ProcessesNotSampled,
    SamplerCutShort,
    ProcessCutShort,
    StreamTailLost,
    ProcessRunning,
    UnreadableFile,
    NoMatch,
    CutWithGaps,
    UnfinishedRanges,
    StrayEnds,
    EndsWithoutStart,
    UndecodedPayloads,
    LostEnds,
    SelfTimeOverstated,
    Throttled,
    SingleRun,
    BaselineOptions,
    NamesGrouped,
    CoarseDetail,
}

/// How a warning's subject and count become a message.
#[derive(Clone, Copy)]
pub(super) enum Wording {
    /// This text, then the count.
    Counted(&'static str),
    /// This text, the count, and the subject, which names a few examples.
    Listed(&'static str),
    /// This text, then the subject, which is a list of names and counts from `tally`.
    Tallied(&'static str),
    Fixed(&'static str),
    /// The subject is the whole cause, such as an error's text.
    Cause,
}

impl Code {
    fn meaning(self, subject: &str) -> (Severity, Wording) {
        use Severity::{Loss, Notice};
        use Wording::{Cause, Counted, Fixed, Listed, Tallied};
        match self {
            Self::NewerCounters => {
                (Notice, Counted("diagnostics of kinds that only a newer nvtx-viewer knows"))
            }
            Self::TraceCut => {
                (Loss, Counted("files that end early, without the events past the cut"))
            }
            Self::DamagedHeader => {
                (Loss, Counted("files with a damaged header, whose loss counters are gone"))
            }
            Self::DamagedChunks => (
                Loss,
                Counted("damaged or incomplete chunks, of which only what is intact was read"),
            ),
            Self::MissingChunks => (Loss, Counted("chunks missing between others of their thread")),
            Self::UnknownRecords => (Notice, Counted("records of a newer kind, skipped")),
            Self::SkippedEvents | Self::ProfilerLoss => (Loss, Cause),
            Self::UnreadData => (Notice, Tallied("recorded, but not read by nvtx-viewer")),
            Self::ProfilerWarning => (Notice, Cause),
            Self::SeveralRuns => (
                Notice,
                Counted(
                    "ranks with files of several pids, so that different runs are added together \
                     (give each run a folder of its own)",
                ),
            ),
            Self::UnplacedEvents => (
                Loss,
                Counted(
                    "events and samples left out because their clock is not tied to ours (see nvtxTimeSyncPoint)",
                ),
            ),
            Self::GpuWorkWithoutLaunch => (
                Notice,
                Counted("GPU operations that belong to no range because their launch is missing"),
            ),
            Self::GpuTailLost => (
                Loss,
                Counted("kernels that finished, but whose times were lost with their process"),
            ),
            Self::UnfinishedKernels => {
                (Notice, Listed("kernels that were launched and not seen to finish"))
            }
            Self::MetricsIncomplete => (
                Notice,
                Counted(
                    "series of passes left incomplete, since their range did not occur often enough \
                     (run longer, measure fewer metrics, or see metric_replay)",
                ),
            ),
            // These four leave every range and its time whole, so they fail no gate.
            Self::MissedSamples => {
                (Notice, Listed("times that the sampler was due to look, and missed"))
            }
            Self::NativeFramesMissing => {
                (Notice, Listed("samples of running threads that lack their native frames"))
            }
            Self::ProcessesNotSampled => (
                Notice,
                Counted(
                    "processes that the sampler was not allowed to look at (--cap-add=SYS_PTRACE allows it)",
                ),
            ),
            Self::SamplerCutShort => (
                Notice,
                Counted("samplers that died early, and saw nothing of the rest of their job"),
            ),
            Self::ProcessCutShort => {
                (Notice, Listed("processes cut short by a signal, _exit or exec"))
            }
            Self::StreamTailLost => (
                Loss,
                Listed("processes cut short while streaming, whose last 100 ms may be missing"),
            ),
            Self::ProcessRunning => (Loss, Listed("processes still running")),
            Self::UnreadableFile => (Loss, Cause),
            Self::NoMatch => (Notice, Cause),
            Self::CutWithGaps => (
                Notice,
                Fixed(
                    "this excerpt was cut by more than time, so it has no findings and no GPU's idle \
                     time: what was cut would look like waiting",
                ),
            ),
            Self::UnfinishedRanges => {
                (Notice, Counted("ranges with no end in the trace, which statistics leave out"))
            }
            Self::StrayEnds => (
                Notice,
                if subject == AFTER_LOSS {
                    Counted("ends whose start was lost, or whose id was wrong")
                } else {
                    Counted("ends that named no open start/end range")
                },
            ),
            Self::EndsWithoutStart => (Notice, Cause),
            Self::UndecodedPayloads => (
                Notice,
                Counted(
                    "payloads of which some is kept as bytes, since no registered schema fits it",
                ),
            ),
            Self::LostEnds => {
                (Loss, Counted("start/end ranges left out because their end was lost"))
            }
            Self::SelfTimeOverstated => (
                Notice,
                Counted("ranges that span lost events, whose self time includes lost children"),
            ),
            Self::Throttled => (
                Notice,
                Counted("ranges that at times ran on a throttled GPU, which may explain a change"),
            ),
            Self::SingleRun => (
                Notice,
                Fixed(
                    "with one run a side, runs are assumed to differ by 5%; `record --repeat 5` measures that",
                ),
            ),
            Self::BaselineOptions => (Notice, Cause),
            Self::NamesGrouped => (Notice, Cause),
            Self::CoarseDetail => (Notice, Cause),
        }
    }
}

/// A code that is in neither table comes from a `warning` record, which brings its own words.
pub(super) fn meaning(code: &str, subject: &str) -> (Severity, Wording) {
    let of_library = Diagnostic::ALL.iter().find(|diagnostic| diagnostic.code() == code);
    match (code.parse::<Code>(), of_library) {
        (Ok(code), _) => code.meaning(subject),
        (_, Some(diagnostic)) if !subject.is_empty() => {
            (diagnostic.severity(), Wording::Listed(diagnostic.message()))
        }
        (_, Some(diagnostic)) => (diagnostic.severity(), Wording::Counted(diagnostic.message())),
        _ => (Severity::Notice, Wording::Cause),
    }
}
