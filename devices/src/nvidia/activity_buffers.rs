//! The buffers that CUPTI fills with records, and hands back on any thread.
//!
//! It keeps a buffer for as long as one kernel in it is unfinished, and a kill loses what it keeps.
//! So each buffer is only as large as the program fills in a moment.

use super::Libraries;
use super::activity_walk::{self, NextRecord};
use super::clock::CuptiClock;
use super::library::{as_own, cupti_result, invoke};
use super::params::Handle;
use crate::MetricsError;
use crate::activity::{Activity, HeldGraphs, Observer, Operation};
use crate::held_work::{Progress, Scope, WorkKind};
use crate::raw_data;
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// In words of eight bytes: from 8 KiB, for about 35 kernels, to 1 MiB.
const LENGTHS: [usize; 2] = [1 << 10, 1 << 17];
/// The next buffer is larger if the last was taken less than the first of these ago, and smaller
/// after the second.
const FILLING: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(80)];
/// A buffer this old has been held back at some flush.
const OVERDUE: Duration = Duration::from_millis(250);
const OVERDUE_EXAMINED: usize = 8;
/// More words than any record has.
const RECORD_WORDS: usize = 128;

type Requested = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
type Completed = unsafe extern "C" fn(Handle, u32, *mut u8, usize, usize);
type DroppedRecords = unsafe extern "C" fn(Handle, u32, *mut usize) -> u32;

/// A static, since CUPTI's buffer callbacks take no user pointer.
static BUFFERS: OnceLock<Buffers> = OnceLock::new();

pub struct Buffers {
    observer: &'static dyn Observer,
    clock: Arc<CuptiClock>,
    /// Looked up beforehand, since a look-up waits for the dynamic loader's lock.
    next_record: NextRecord,
    dropped_records: DroppedRecords,
    lent: Mutex<Lent>,
    /// Records without times may be of work that is still running, and will be asked for no more.
    is_closing: AtomicBool,
}

#[derive(Default)]
struct Lent {
    /// The oldest first.
    buffers: Vec<Buffer>,
    /// The length of the last one, and when it was taken.
    last: Option<(usize, Instant)>,
    /// What the observer was last told.
    held_graphs: HeldGraphs,
}

struct Buffer {
    /// Atomic, since we look at them while CUPTI writes.
    words: Box<[AtomicU64]>,
    since: Instant,
    /// The correlation ids that the observer knows to have finished.
    reported: BTreeSet<u32>,
}

/// What a lent buffer held at one moment.
struct Contents {
    /// That of the buffer.
    address: *const AtomicU64,
    /// Its words, and then room for a last record that is torn.
    words: Vec<u64>,
}

impl Contents {
    fn of(buffer: &Buffer) -> Self {
        let words = buffer.words.iter().map(|word| word.load(Relaxed));
        Self { address: buffer.words.as_ptr(), words: words.chain([0; RECORD_WORDS]).collect() }
    }

    fn work(&mut self, next: NextRecord) -> Vec<Progress<'static>> {
        let used = 8 * (self.words.len() - RECORD_WORDS);
        // SAFETY: the words are records and then zeros, and each was read at once.
        unsafe {
            let records = activity_walk::records(next, self.words.as_mut_ptr().cast(), used);
            records.filter_map(|record| activity_walk::progress(record)).collect()
        }
    }
}

impl Buffers {
    /// Makes CUPTI use our buffers, in place of any other client's.
    pub fn register(
        libraries: &Libraries,
        clock: &Arc<CuptiClock>,
        observer: &'static dyn Observer,
    ) -> Result<&'static Self, MetricsError> {
        let cupti = libraries.cupti()?;
        // SAFETY: the types are those of `cupti_activity.h`.
        unsafe {
            let new = Self {
                observer,
                clock: clock.clone(),
                next_record: cupti.function("cuptiActivityGetNextRecord")?,
                dropped_records: cupti.function("cuptiActivityGetNumDroppedRecords")?,
                lent: Mutex::default(),
                is_closing: AtomicBool::new(false),
            };
            let buffers = BUFFERS.get_or_init(|| new);
            cupti_result(invoke!(cupti, cuptiActivityRegisterCallbacks(
                requested => Requested, completed => Completed
            ))?)?;
            Ok(buffers)
        }
    }

    fn lent(&self) -> MutexGuard<'_, Lent> {
        self.lent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn are_all_back(&self) -> bool {
        self.lent().buffers.is_empty()
    }

    /// Whether some work in `scope` has a record without an end.
    pub fn has_unfinished(&self, scope: Scope) -> bool {
        let lent = Vec::from_iter(self.lent().buffers.iter().map(Contents::of));
        let mut all = lent.into_iter().flat_map(|mut contents| contents.work(self.next_record));
        all.any(|work| !work.has_ended && scope.includes(&work))
    }

    /// Tells the observer which kernels have finished in the buffers that CUPTI holds back, so that
    /// in a hang the first of the others is the one that hangs. Forcing the buffers out would tell
    /// the same, but take the times from kernels that are only slow.
    pub fn report_held(&self) {
        let overdue: Vec<_> = (self.lent().buffers.iter())
            .take_while(|buffer| buffer.since.elapsed() > OVERDUE)
            .take(OVERDUE_EXAMINED)
            .map(Contents::of)
            .collect();
        let kernels_of = |mut contents: Contents| {
            raw_data::keep_held_buffer(&contents.words);
            let mut kernels = contents.work(self.next_record);
            kernels.retain(|work| work.kind != WorkKind::Transfer);
            (contents.address, kernels)
        };
        let by_buffer = Vec::from_iter(overdue.into_iter().map(kernels_of));
        let mut graphs = HeldGraphs::default();
        let mut running = BTreeSet::new();
        for kernel in by_buffer.iter().flat_map(|(_, kernels)| kernels) {
            graphs.add(kernel);
            if !kernel.has_ended {
                running.insert(kernel.correlation);
            }
        }
        for (address, kernels) in by_buffer {
            let ids = kernels.iter().map(|kernel| kernel.correlation);
            self.report_finished(address, ids.filter(|id| !running.contains(id)));
        }
        self.report_graphs(graphs);
    }

    /// Each id of a buffer is reported once.
    fn report_finished(&self, address: *const AtomicU64, ids: impl Iterator<Item = u32>) {
        let mut lent = self.lent();
        let buffer = lent.buffers.iter_mut().find(|buffer| buffer.words.as_ptr() == address);
        let new = buffer.map(|buffer| Vec::from_iter(ids.filter(|id| buffer.reported.insert(*id))));
        drop(lent);
        self.observer.finished(&new.unwrap_or_default());
    }

    /// Only a change is reported.
    pub fn report_graphs(&self, graphs: HeldGraphs) {
        let known = std::mem::replace(&mut self.lent().held_graphs, graphs.clone());
        if known != graphs {
            self.observer.held_graphs(&graphs);
        }
    }

    /// Call it before the last flush, which hands over work that is still running.
    pub fn begin_closing(&self) {
        self.report_graphs(HeldGraphs::default());
        self.is_closing.store(true, Relaxed);
    }

    /// Tells the observer what became of the work in a delivered buffer that has no times.
    fn report_untimed(&self, activities: &[Activity], contents: impl FnOnce() -> Option<Contents>) {
        if self.is_closing.load(Relaxed) {
            let mut graphs = self.lent().held_graphs.clone();
            let work = contents().map(|mut contents| contents.work(self.next_record));
            work.iter().flatten().filter(|work| !work.has_ended).for_each(|work| graphs.add(work));
            return self.report_graphs(graphs);
        }
        let untimed = activities.iter().filter_map(|activity| match activity {
            Activity::Operation(Operation { correlation, times: None, .. }) => *correlation,
            _ => None,
        });
        self.observer.finished(&Vec::from_iter(untimed));
    }

    fn lend(&self) -> Option<(*mut u8, usize)> {
        let (mut lent, now) = (self.lent(), Instant::now());
        let length = lent.last.map_or(0, |(length, then)| match now - then {
            age if age < FILLING[0] => 2 * length,
            age if age < FILLING[1] => length,
            _ => length / 2,
        });
        let (length, mut words) = (length.clamp(LENGTHS[0], LENGTHS[1]), Vec::new());
        words.try_reserve_exact(length).ok()?;
        words.resize_with(length, AtomicU64::default);
        lent.last = Some((length, now));
        lent.buffers.push(Buffer { words: words.into(), since: now, reported: BTreeSet::new() });
        Some((lent.buffers.last()?.words.as_ptr().cast_mut().cast(), 8 * length))
    }
}

unsafe extern "C" fn requested(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    let (start, bytes) = BUFFERS.get().and_then(Buffers::lend).unwrap_or_default();
    // SAFETY: CUPTI passes its own three variables. It takes null as a refusal, and counts drops.
    unsafe { (*buffer, *size, *most_records) = (start, bytes, 0) };
}

unsafe extern "C" fn completed(
    context: Handle,
    stream: u32,
    start: *mut u8,
    _: usize,
    used: usize,
) {
    let _ = std::panic::catch_unwind(|| {
        let all = BUFFERS.get()?;
        let is_it = |buffer: &Buffer| buffer.words.as_ptr().cast() == start.cast_const();
        all.lent().buffers.iter().find(|buffer| is_it(buffer))?;
        let (timebase, mut dropped) = (all.clock.timebase(), 0);
        // SAFETY: the buffer is one of ours, with `used` bytes of records, and CUPTI is done with it.
        let activities: Vec<_> = unsafe {
            raw_data::keep_buffer(std::slice::from_raw_parts(start, used));
            as_own(|| (all.dropped_records)(context, stream, &raw mut dropped));
            activity_walk::records(all.next_record, start, used)
                .filter_map(|record| activity_walk::read(record, &timebase))
                .collect()
        };
        all.observer.activities(&activities, dropped as u64);
        let contents = || all.lent().buffers.iter().find(|buffer| is_it(buffer)).map(Contents::of);
        all.report_untimed(&activities, contents);
        all.lent().buffers.retain(|buffer| !is_it(buffer));
        Some(())
    });
}
