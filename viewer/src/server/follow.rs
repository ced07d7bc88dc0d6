//! Keeps the served trace up to date while a job writes it.

use super::current::{Current, Snapshot};
use crate::here::here;
use crate::message::say;
use crate::page::TraceView;
use nvtx_analysis::filter::Filter;
use nvtx_analysis::status::{Status, Watch};
use nvtx_trace::Progress;
use nvtx_trace::input::{self, Cause, ReadError};
use nvtx_trace::model::{Reading, Trace};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

const SHORTEST_PAUSE: Duration = Duration::from_millis(400);
/// Pausing this many times as long as a read takes leaves most of the machine to the job.
const PAUSE_PER_READ: u32 = 4;

pub struct Follower {
    paths: Vec<PathBuf>,
    reading: Reading,
    watch: Watch,
}

fn stamps(paths: &[PathBuf]) -> Vec<Option<(SystemTime, u64)>> {
    paths
        .iter()
        .map(|path| path.metadata().and_then(|file| Ok((file.modified()?, file.len()))).ok())
        .collect()
}

impl Follower {
    /// Opens a trace that its job may not have begun yet.
    pub fn start(
        paths: &[PathBuf],
        filter: &Filter,
        progress: &dyn Progress,
    ) -> anyhow::Result<(Self, TraceView)> {
        anyhow::ensure!(
            paths.iter().all(|path| path != "-"),
            "--follow needs a file, not standard input"
        );
        let reading = Reading { known: Some(Default::default()), ..Reading::default() };
        let (mut follower, mut has_said) = (
            Self {
                paths: paths.into(),
                reading,
                watch: Watch::new(
                    Filter { given: filter.given.clone(), ..Filter::default() },
                    here(),
                    false,
                ),
            },
            false,
        );
        let trace = loop {
            match follower.open(progress) {
                Err(ReadError {
                    path,
                    cause: Cause::Missing | Cause::Empty | Cause::NoTraceInFolder,
                }) => {
                    if !std::mem::replace(&mut has_said, true) {
                        say(format!("waiting for {}", path.display()));
                    }
                    std::thread::sleep(SHORTEST_PAUSE / 4);
                }
                opened => break opened?,
            }
        };
        let filter = filter.placed_in(&trace).map_err(anyhow::Error::msg)?;
        Ok((follower, TraceView::growing(trace, filter, progress)))
    }

    fn open(&mut self, progress: &dyn Progress) -> Result<Trace, ReadError> {
        Trace::read(input::open_all(&self.paths)?.0, &mut self.reading, progress)
    }

    fn status(&mut self) -> Option<Status> {
        self.watch.look(&self.paths).ok()
    }

    /// Returns false if a request is using the snapshot, which therefore cannot change now.
    fn update(&mut self, current: &Current, trace: Trace) -> bool {
        let (status, mut guard) = (self.status(), current.0.write());
        let Some(snapshot) = Arc::get_mut(&mut guard) else { return false };
        let (version, filter) = (snapshot.version + 1, snapshot.trace_view.filter.clone());
        match snapshot.trace_view.advance(trace) {
            None => {
                (snapshot.version, snapshot.status) = (version, status);
                snapshot.describe(true);
            }
            Some(trace) => {
                drop(guard);
                trace.forget_other_chunks(&mut self.reading);
                let trace = self.open(&()).unwrap_or(trace);
                *current.0.write() = Arc::new(Snapshot::new(
                    version,
                    TraceView::growing(trace, filter, &()),
                    status,
                    true,
                ));
            }
        }
        true
    }

    pub(super) fn spawn(mut self, trace_view: TraceView) -> Arc<Current> {
        let current = Current::new(trace_view, self.status(), true);
        let shared = current.clone();
        std::thread::spawn(move || self.follow(&shared));
        current
    }

    fn follow(mut self, current: &Current) {
        let (mut seen, mut pause) = (Vec::new(), SHORTEST_PAUSE);
        let outline =
            |trace: &Trace| (trace.events(), trace.span, trace.is_live(), trace.warnings.clone());
        loop {
            std::thread::sleep(pause);
            let (began, old) = (Instant::now(), outline(&current.get().trace_view.trace));
            // Writes through a mapping do not change a file's times, so a live one is always read.
            let has_changed = std::mem::replace(&mut seen, stamps(&self.paths)) != seen || old.2;
            let trace = has_changed
                .then(|| self.open(&()).ok())
                .flatten()
                .filter(|trace| outline(trace) != old);
            let is_done = trace.is_none_or(|trace| self.update(current, trace));
            pause = (if is_done { SHORTEST_PAUSE } else { SHORTEST_PAUSE / 8 })
                .max(began.elapsed() * PAUSE_PER_READ);
            seen.retain(|_| is_done);
        }
    }
}
