//! A recorder's start, its restart in a forked child, and its end.

use super::state::{Recorder, ThreadInfo};
use super::thread_metrics::ThreadMetrics;
use super::watch_list::WatchList;
use crate::os::{self, Chunk};
use crate::process::{self, Process};
use crate::registry::NameKey;
use nvtx_protocol::record::{RANGE_COUNT_BITS, Record};
use std::sync::atomic::Ordering::Relaxed;

/// Small, so that thousands of short threads stay cheap.
const FIRST_CHUNK_BYTES: usize = 1536;
/// The most that a thread takes in the `exit` record.
const THREAD_NAME_BYTES: usize = 56;

impl Recorder {
    pub fn new(process: &'static Process) -> Self {
        let number = process::next_thread_number();
        let metrics = process.measuring.as_ref().map(|shared| Box::new(ThreadMetrics::new(shared)));
        Self {
            watch: WatchList::new(
                &process.window.filter.capture,
                metrics.iter().flat_map(|metrics| metrics.matcher.prefixes()),
            ),
            aux: Default::default(),
            metrics,
            chunk: Chunk::default(),
            clock: process.clock,
            last_ticks: process.head.clock.origin.ticks,
            backdated_to: None,
            clock_pair_due: u64::MAX,
            deadlines: Default::default(),
            checks: Default::default(),
            sites: Default::default(),
            stack: Default::default(),
            last_range_id: u64::from(number.unwrap_or(0)) << RANGE_COUNT_BITS,
            process,
            definitions: Default::default(),
            counts: Default::default(),
            has_fast_path: false,
            thread: ThreadInfo {
                number,
                tid: os::thread_id(),
                sequence: 0,
                next_chunk_bytes: FIRST_CHUNK_BYTES,
                refused: None,
                has_gap: false,
                stalled_ticks: 0,
                os_name: String::new(),
                name: None,
            },
        }
    }

    /// Starts afresh if `process` is not the recorder's own. The chunk and the open ranges are the
    /// parent's, so the child keeps only their depths, for the pops that it may still make.
    pub fn restart_after_fork(&mut self, process: &'static Process) {
        if !std::ptr::eq(self.process, process) {
            os::with_signals_blocked(|| {
                let mut stack = std::mem::take(&mut self.stack);
                stack.abandon_outermost(stack.ranges().len());
                *self = Self { stack, ..Self::new(process) };
            });
        }
    }

    /// Writes what the host has changed since it was last written.
    pub fn write_changes(&mut self) {
        if self.chunk.exists() {
            self.write_os_name();
        }
        // Until the first chunk there is nothing to correct.
        if self.process.has_written_preamble.load(Relaxed) && self.process.rank.take_change() {
            self.write_metadata(&Record::Process(self.process.description()));
        }
    }

    /// Writes what the last call added to a chunk that is not mapped.
    pub fn write_through(&mut self) {
        self.process.sink.write_through(&mut self.chunk);
    }

    /// In a forked child where this thread has made no call, `current` is not the recorder's
    /// process. The chunk is then the parent's, and is left alone.
    pub fn finish_thread(mut self, current: Option<&'static Process>) {
        if current.is_some_and(|current| std::ptr::eq(self.process, current)) {
            self.write_os_name();
            self.retire_chunk();
            NameKey::Thread { tid: self.thread.tid }.take();
        }
    }

    pub fn finish_process(&mut self) {
        self.process.refresh_rank();
        if self.process.window.is_rank_excluded()
            && !self.process.has_written_preamble.load(Relaxed)
        {
            return;
        }
        self.write_clock_pair();
        self.write_changes();
        // A thread that was renamed after its last call cannot write that itself.
        let mut threads = os::with_signals_blocked(os::thread_names).unwrap_or_default();
        threads.retain(|thread| thread.tid != self.thread.tid);
        threads.truncate(self.process.limits.largest_chunk / 4 / THREAD_NAME_BYTES);
        self.write_metadata(&Record::Exit { ticks: self.clock.now(), threads });
        self.retire_chunk();
        self.thread.next_chunk_bytes = FIRST_CHUNK_BYTES;
    }
}
