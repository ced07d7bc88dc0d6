//! Makes room in the current chunk, and replaces it when it is full.

use super::chunk_definitions::ChunkDefinitions;
use super::state::Recorder;
use crate::os;
use crate::report;
use nvtx_protocol::diagnostic::Diagnostic;
use nvtx_protocol::encode::EVENT_BYTES;
use nvtx_protocol::frame::{ChunkId, FRAME_BYTES};
use nvtx_protocol::record::{Record, Stall};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

/// The most that the `stall` record takes, which says how long getting the room took.
const STALL_BYTES: usize = 26;
/// After a refusal, events are dropped for this long before the sink is asked again.
const RETRY_PAUSE: Duration = Duration::from_millis(5);

impl Recorder {
    /// Seals the current chunk and gives it back to the sink.
    pub(super) fn retire_chunk(&mut self) {
        if self.chunk.exists() {
            let began = self.clock.now();
            os::with_signals_blocked(|| {
                self.write_tally();
                self.process.sink.retire(std::mem::take(&mut self.chunk))
            });
            self.thread.stalled_ticks = self.clock.now().saturating_sub(began);
        }
    }

    /// Makes room for `bytes`, or counts one event as dropped.
    pub(super) fn make_room_or_count(&mut self, bytes: usize) -> bool {
        self.make_room(bytes).map_err(|diagnostic| self.count_dropped(diagnostic)).is_ok()
    }

    pub(super) fn count_dropped(&mut self, diagnostic: Diagnostic) {
        self.process.sink.count(diagnostic, 1);
        self.thread.has_gap = true;
    }

    pub(super) fn make_room(&mut self, bytes: usize) -> Result<(), Diagnostic> {
        if self.chunk.has_room(bytes) || self.grow_chunk(bytes) {
            return Ok(());
        }
        self.retire_chunk();
        let paused = self.thread.refused.filter(|(_, when)| when.elapsed() < RETRY_PAUSE);
        if let Some(diagnostic) =
            self.process.sink.stopped().or(paused.map(|(diagnostic, _)| diagnostic))
        {
            return Err(diagnostic);
        }
        let opened = os::with_signals_blocked(|| self.open_chunk(bytes))
            .unwrap_or(Err(Diagnostic::InternalError));
        self.thread.refused = opened.err().map(|diagnostic| (diagnostic, Instant::now()));
        opened
    }

    /// Whether the current chunk could be given room for `bytes`.
    fn grow_chunk(&mut self, bytes: usize) -> bool {
        let (bytes, began) = (STALL_BYTES + bytes, self.clock.now());
        if self.chunk.can_grow_for(bytes) {
            os::with_signals_blocked(|| self.process.sink.grow(&mut self.chunk, bytes));
        }
        let has_grown = self.chunk.has_room(bytes);
        if has_grown {
            self.write_stall(began);
        }
        has_grown
    }

    fn write_stall(&mut self, began: u64) {
        let now = self.clock.now();
        let waited = now.saturating_sub(began) + std::mem::take(&mut self.thread.stalled_ticks);
        let stall = Record::Stall(Stall { end: now, length: waited }).encoded();
        self.write_records(&stall);
    }

    /// Gets a chunk with room for `bytes` after its prologue. Sizes double from one to the next.
    fn open_chunk(&mut self, bytes: usize) -> Result<(), Diagnostic> {
        let (process, limits, began) = (self.process, self.process.limits, self.clock.now());
        let thread = self.thread.number.ok_or(Diagnostic::DroppedNoResources)?;
        let sequence = self.thread.sequence.wrapping_add(self.thread.has_gap.into());
        let writes_preamble = !process.has_written_preamble.swap(true, Ordering::Relaxed);
        // Each chunk defines its names again, so a thread with many names gets larger chunks.
        let factor = if self.sites.call_cache.has_many_entries() && process.sink.is_direct() {
            4
        } else {
            1
        };
        let prologue = self.prologue(writes_preamble);

        let least = FRAME_BYTES + prologue.len() + STALL_BYTES + bytes;
        let most =
            if least > limits.usual_chunk / 2 { limits.largest_chunk } else { limits.usual_chunk };
        let wanted = self.thread.next_chunk_bytes.max(2 * least).min(most);
        let wanted = (wanted * factor).min(limits.largest_chunk);
        let id = ChunkId { process: process.id, thread, sequence };
        let chunk = if least > most {
            Err(Diagnostic::DroppedNoSlot)
        } else {
            process.sink.chunk(id, least, wanted)
        };
        self.chunk = chunk.inspect_err(|_| {
            process.has_written_preamble.fetch_and(!writes_preamble, Ordering::Relaxed);
        })?;
        self.chunk.keep_tally_room(least);
        self.begin_tally();
        self.write_records(&prologue);
        self.write_stall(began);

        let next = &mut self.thread.next_chunk_bytes;
        *next = (*next * 2).next_power_of_two().min(limits.usual_chunk);
        (self.thread.sequence, self.thread.has_gap) = (sequence.wrapping_add(1), false);
        Ok(())
    }

    /// Makes room in a chunk that has the names of the domain and the category.
    /// If it cannot, one event is counted as dropped.
    pub(super) fn make_room_in_context(
        &mut self,
        bytes: usize,
        domain: u32,
        category: u32,
    ) -> bool {
        self.make_room_with(bytes, (domain, category), &[])
            .map_err(|diagnostic| self.count_dropped(diagnostic))
            .is_ok()
    }

    /// Makes room in a chunk that has the domain and category of `context`, and the definitions in
    /// `needs`. A failure is not counted.
    pub(super) fn make_room_with(
        &mut self,
        bytes: usize,
        context: (u32, u32),
        needs: &[u32],
    ) -> Result<(), Diagnostic> {
        let mut records = self.definitions.missing(context, needs, self.last_ticks);
        let needed = records.len() + bytes;
        if !self.chunk.has_room(needed) && !self.grow_chunk(needed) {
            // The next chunk starts with no names, so it needs all of them.
            let all = ChunkDefinitions::default().missing(context, needs, self.last_ticks).len();
            self.retire_chunk();
            self.make_room(all + bytes)?;
            records = self.definitions.missing(context, needs, self.last_ticks);
        }
        if !records.is_empty() {
            self.write_records(&records);
        }
        Ok(())
    }

    /// Makes room for a pop or an end, and writes the records that belong to it.
    #[inline(always)]
    pub(super) fn prepare_pop_or_end(&mut self, records: &[u8]) -> bool {
        if records.is_empty() {
            return self.make_room_or_count(EVENT_BYTES);
        }
        // If both do not fit, drop the metrics and payloads, and keep the range.
        if self.make_room(records.len() + EVENT_BYTES).is_err() {
            return self.make_room_or_count(EVENT_BYTES);
        }

        self.write_records(records)
    }

    /// Writes a record of our own. If there is no room, that does not count as a dropped event.
    pub fn write_metadata(&mut self, record: &Record) {
        let bytes = record.encoded();
        if self.make_room(bytes.len()).is_ok() {
            self.write_records(&bytes);
        }
    }

    /// Warns on stderr and in the trace, unless this process or its parent has given that warning.
    pub fn warn_once(&mut self, code: &str, message: String) {
        if report::print_once(&message) {
            self.write_metadata(&Record::Warning { code: code.into(), message });
        }
    }
}
