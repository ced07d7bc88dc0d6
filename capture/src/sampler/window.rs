//! Whether a process's recording window is open.

use super::memory::{Memory, word_in};
use nvtx_settings::CaptureFilter;
use nvtx_store::JobWindow;
use nvtx_store::published_window::PublishedWindow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Windows {
    pub filter: CaptureFilter,
    pub job: Option<JobWindow>,
    /// As the trace says.
    pub is_paused: Arc<AtomicBool>,
    /// Unless we started the program, its library's window is that of another recording.
    pub obeys_library: bool,
}

impl Windows {
    /// Whether the settings can close a window for only some processes.
    pub fn differ(&self) -> bool {
        self.filter.has_window() || !self.filter.only_ranks.is_empty()
    }

    /// `published` is where the process's library tells its own. Until it does, the window counts from
    /// `since_ns`.
    pub fn is_open(
        &self,
        published: Option<(&Memory, u64)>,
        rank: Option<u32>,
        since_ns: u64,
        now_ns: u64,
    ) -> bool {
        let is_job_capturing = self.job.as_ref().is_some_and(JobWindow::is_capturing);
        let own = published.filter(|_| self.obeys_library).and_then(|(memory, address)| {
            let bytes = memory.array::<40>(address)?;
            let window = PublishedWindow::from_words(
                [0, 8, 16, 24, 32].map(|at| word_in(&bytes, at).unwrap_or(0)),
            )?;
            window.is_open(|address| memory.word(address), now_ns, is_job_capturing)
        });
        let from_ns = self
            .job
            .as_ref()
            .map_or(since_ns, JobWindow::launch_ns)
            .saturating_add(self.filter.delay_ns);
        let by_settings = || {
            now_ns
                .checked_sub(from_ns)
                .is_some_and(|ns| self.filter.duration_ns.is_none_or(|most| ns < most))
                && (self.filter.capture.is_empty() || is_job_capturing)
                && self.filter.wants_rank(rank)
        };
        !self.is_paused.load(Relaxed) && own.unwrap_or_else(by_settings)
    }
}
