//! The control block: the words in a trace's header that all of its writers share.
//!
//! No operation waits for another writer, so a stopped or killed process blocks nobody.

use crate::atomic::{AtomicU64, Ordering};
use crate::diagnostic::{COUNTERS, Diagnostic};
use std::ops::Range;

pub(crate) const TRACE_ID: usize = 0;
/// Bytes handed out so far. In a ring, how many slots were tried, which gives the next one.
pub(crate) const CURSOR: usize = 1;
/// Bytes of a spool that were shipped and freed.
const FREED: usize = 2;
/// The index of the [`Diagnostic`] for which recording stopped, plus one, or zero.
pub(crate) const STOPPED: usize = 3;
/// Zero until someone has paused or resumed the job.
pub(crate) const SWITCH: usize = 4;
pub const PAUSED: u64 = 1;
pub const RESUMED: u64 = 2;
/// The last time, on the monotonic clock, at which `record` saw the processes that it watches.
pub(crate) const ALIVE_NS: usize = 5;
/// A length that the file has had. Unlike the cursor, it moves only once the bytes are written.
pub(crate) const REACHED: usize = 6;
/// The lineages of some writers. A lineage is an id of a process that survives `exec`.
const RECENT_WRITERS: Range<usize> = 8..24;
pub(crate) const COUNTER_WORDS: Range<usize> = 24..24 + COUNTERS;
/// The words that every trace has. A ring has one more for each slot: the id of the process that
/// owns it, or zero.
pub const FIXED_WORDS: usize = COUNTER_WORDS.end;

/// Whether a copy of the control words lists `lineage` as a recent writer.
pub fn had_writer(words: &[u64; FIXED_WORDS], lineage: u64) -> bool {
    lineage != 0 && words[RECENT_WRITERS].contains(&lineage)
}

#[derive(Clone, Copy)]
pub struct Control<'a> {
    words: &'a [AtomicU64],
}

/// A ring slot that its claimer alone may write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Claim {
    pub slot: usize,
    /// The ring has gone round, so the slot holds an older chunk.
    pub reused: bool,
}

impl<'a> Control<'a> {
    /// `words` holds [`FIXED_WORDS`] words, and one more for each ring slot.
    pub fn new(words: &'a [AtomicU64]) -> Self {
        Self { words }
    }

    pub fn trace_id(self) -> u64 {
        self.words[TRACE_ID].load(Ordering::Relaxed)
    }

    pub fn count(self, diagnostic: Diagnostic, times: u64) {
        self.words[COUNTER_WORDS.start + diagnostic as usize].fetch_add(times, Ordering::Relaxed);
    }

    /// The counters that are not zero. It sets them to zero, so that their counts can be passed on.
    pub fn take_counts(self) -> Vec<(Diagnostic, u64)> {
        let counters = Diagnostic::ALL.iter().zip(&self.words[COUNTER_WORDS]);
        let counted = counters.filter(|(_, word)| word.load(Ordering::Relaxed) > 0);
        counted.map(|(diagnostic, word)| (*diagnostic, word.swap(0, Ordering::Relaxed))).collect()
    }

    pub fn add_counts(self, counts: &[(Diagnostic, u64)]) {
        counts.iter().for_each(|(diagnostic, count)| self.count(*diagnostic, *count));
    }

    /// Takes `bytes` of the `room` after the header, and returns their offset in that room.
    pub fn allocate(self, bytes: u64, room: u64) -> Option<u64> {
        let advance = |at: u64| at.checked_add(bytes).filter(|end| *end <= room);
        self.words[CURSOR].fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance).ok()
    }

    pub fn allocated(self) -> u64 {
        self.words[CURSOR].load(Ordering::Relaxed)
    }

    pub fn note_reached(self, length: u64) {
        self.words[REACHED].fetch_max(length, Ordering::Relaxed);
    }

    pub fn note_freed(self, bytes: u64) {
        self.words[FREED].fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn freed(self) -> u64 {
        self.words[FREED].load(Ordering::Relaxed)
    }

    pub fn note_alive(self, ns: u64) {
        if self.trace_id() != 0 {
            self.words[ALIVE_NS].fetch_max(ns, Ordering::Relaxed);
        }
    }

    /// Stops recording in every process. Only the first caller gets `true`, so that only one tells
    /// the user.
    pub fn stop(self, reason: Diagnostic) -> bool {
        let stopped = &self.words[STOPPED];
        stopped.compare_exchange(0, reason as u64 + 1, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }

    pub fn stopped(self) -> Option<Diagnostic> {
        let reason = self.words[STOPPED].load(Ordering::Relaxed).checked_sub(1)?;
        Diagnostic::from_index(reason as usize)
    }

    /// Holds zero, [`PAUSED`] or [`RESUMED`].
    pub fn switch(self) -> &'a AtomicU64 {
        &self.words[SWITCH]
    }

    /// Pauses the job, unless someone has already paused or resumed it.
    pub fn begin_paused(self) {
        let _ = self.switch().compare_exchange(0, PAUSED, Ordering::Relaxed, Ordering::Relaxed);
    }

    /// For words that stand in for a trace's: takes over whether the job is paused, or tells the
    /// trace that it begins so.
    pub fn follow_switch(self, traces: Control) {
        match traces.switch().load(Ordering::Relaxed) {
            0 if self.switch().load(Ordering::Relaxed) != 0 => traces.begin_paused(),
            0 => {}
            told => self.switch().store(told, Ordering::Relaxed),
        }
    }

    /// Remembers a writer, so that it can join again after `exec`. Once the list is full, it
    /// replaces an entry in the second half: the first writers are kept, since they start the
    /// others.
    pub fn note_writer(self, lineage: u64) {
        let words = &self.words[RECENT_WRITERS];
        let takes = |word: &AtomicU64| {
            let held = word.compare_exchange(0, lineage, Ordering::Relaxed, Ordering::Relaxed);
            held.is_ok() || held == Err(lineage)
        };
        if !words.iter().any(takes) {
            let later = &words[words.len() / 2..];
            later[lineage as usize % later.len()].store(lineage, Ordering::Relaxed);
        }
    }

    /// Claims the next slot that no living process owns, trying once round the ring.
    pub fn claim(self, process: u64, is_alive: impl Fn(u64) -> bool) -> Option<Claim> {
        let owners = &self.words[FIXED_WORDS..];
        let mut known_alive = process;
        for _ in 0..owners.len() {
            let turn = self.words[CURSOR].fetch_add(1, Ordering::Relaxed);
            let slot = (turn % owners.len() as u64) as usize;
            let owner = owners[slot].load(Ordering::Relaxed);
            if owner != 0 && (owner == known_alive || is_alive(owner)) {
                known_alive = owner;
                continue;
            }
            // Acquire: the last owner's writes are done before ours begin.
            if owners[slot]
                .compare_exchange(owner, process, Ordering::Acquire, Ordering::Relaxed)
                .is_ok()
            {
                return Some(Claim { slot, reused: turn >= owners.len() as u64 });
            }
        }
        None
    }

    pub fn release(self, slot: usize) {
        self.words[FIXED_WORDS + slot].store(0, Ordering::Release);
    }
}
