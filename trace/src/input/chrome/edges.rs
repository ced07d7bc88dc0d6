//! Joins the events that begin and end a range: `B` and `E` of a thread, and `b` and `e` of an id.
//!
//! An end closes the innermost open range of its name, or else the innermost. Times order the
//! edges. Where they are equal, the file's order counts only within a **run**: a stretch of the file
//! in which the thread's time never goes back.

use super::event::Event;
use super::slice::{Role, Slice, UNFINISHED};
use crate::json::Raw;
use crate::spill::{Entries, Key};
use nvtx_protocol::fingerprint;

/// How many of a group's open ranges are searched for the one that an end closes.
const RANGES_SEARCHED: usize = 64;

/// A group is a thread's index, or else has this bit and the hash of an id.
const ASYNC_GROUP: i64 = i64::MIN;
/// Set beside it for a plain `id`. Such a range ends in its own process if it can, since merged
/// files repeat their ids, and else in any.
const MAY_CROSS_PROCESSES: i64 = 1 << 62;

#[derive(Default)]
pub struct Edges {
    sorter: Entries,
    /// By thread.
    progress: Vec<Option<Progress>>,
}

#[derive(Clone, Copy)]
struct Progress {
    last_ns: i64,
    run: i64,
}

/// Most ends are used at once, and so never own their bytes.
struct Edge<Bytes = Vec<u8>> {
    group: i64,
    time_ns: i64,
    run: i64,
    /// Its place among the sorted edges.
    serial: u64,
    bytes: Bytes,
}

type End<'a> = Edge<&'a [u8]>;

struct Joiner<'a> {
    progress: &'a [Option<Progress>],
    slices: &'a mut Entries,
    /// The process of each thread.
    process_of: &'a dyn Fn(u32) -> usize,
    /// Takes the edges that may yet find their partner in another process. `None` once they have tried.
    unmatched: Option<Entries>,
    /// The beginnings that are open in the current group.
    open: Vec<Edge>,
    /// The ends of the current instant whose beginning may still come.
    waiting: Vec<Edge>,
    /// Ranges that have ended inside one with the same start, which must be sorted before them.
    held: Vec<(Edge, i64)>,
    /// Buffers of ranges that are done, to be filled again.
    spare: Vec<Vec<u8>>,
    strays: u64,
}

/// Turns the group of an id in all processes into that in one, and back.
fn toggle_process(group: i64, process: usize) -> i64 {
    group ^ process as i64
}

/// The group of an async event in the process with that index.
pub fn async_group(event: &Event, process: usize) -> i64 {
    let group = |id: Raw| {
        let hash = fingerprint([event.category.bare(), event.scope.bare(), id.bare()]);
        hash as i64 & !MAY_CROSS_PROCESSES | ASYNC_GROUP
    };
    let global = event.id.field("global");
    let local = event.id.field("local");
    if !global.0.is_empty() {
        group(global)
    } else if !local.0.is_empty() {
        toggle_process(group(local), process)
    } else {
        toggle_process(group(event.id), process) | MAY_CROSS_PROCESSES
    }
}

impl Edges {
    pub fn push(&mut self, edge: Slice, group: i64) {
        let run = if group < 0 { 0 } else { self.run_of(edge.thread as usize, edge.start_ns) };
        edge.push_with_key(&mut self.sorter, [group, edge.start_ns, run])
    }

    fn run_of(&mut self, thread: usize, time_ns: i64) -> i64 {
        if self.progress.len() <= thread {
            self.progress.resize(thread + 1, None);
        }
        let run = self.progress[thread]
            .map_or(0, |before| before.run + i64::from(time_ns < before.last_ns));
        self.progress[thread] = Some(Progress { last_ns: time_ns, run });
        run
    }

    /// Adds each range to `slices`. Returns how many ends had no beginning.
    pub fn join(self, slices: &mut Entries, process_of: &dyn Fn(u32) -> usize) -> u64 {
        let mut joiner = Joiner {
            progress: &self.progress,
            slices,
            process_of,
            unmatched: Some(Entries::default()),
            open: Vec::new(),
            waiting: Vec::new(),
            held: Vec::new(),
            spare: Vec::new(),
            strays: 0,
        };
        joiner.join(self.sorter);
        if let Some(unmatched) = joiner.unmatched.take() {
            joiner.join(unmatched);
        }
        joiner.strays
    }
}

impl<Bytes: AsRef<[u8]>> Edge<Bytes> {
    #[inline]
    fn slice(&self) -> Slice<'_> {
        Slice::from_entry([self.group, self.time_ns, 0], self.bytes.as_ref())
    }

    #[inline]
    fn with_bytes<Other>(&self, bytes: Other) -> Edge<Other> {
        Edge { group: self.group, time_ns: self.time_ns, run: self.run, serial: self.serial, bytes }
    }

    /// Whether this beginning is known to come before `end`. The edges of an id may be on several
    /// threads, so their order in the file tells nothing.
    #[inline]
    fn surely_precedes(&self, end: &End) -> bool {
        self.time_ns < end.time_ns
            || self.group >= 0 && self.run == end.run && self.serial < end.serial
    }
}

impl Joiner<'_> {
    fn join(&mut self, edges: Entries) {
        let mut last: Option<Key> = None;
        let mut serial = 0;
        let mut edges = edges.into_sorted();
        while let Some((key, bytes)) = edges.next_entry() {
            let [group, time_ns, run] = key;
            match last.replace(key) {
                Some([other, ..]) if other != group => self.finish_group(),
                Some([_, earlier_ns, _]) if earlier_ns != time_ns && !self.waiting.is_empty() => {
                    self.finish_instant()
                }
                _ => {}
            }
            serial += 1;
            self.add(Edge { group, time_ns, run, serial, bytes });
        }
        self.finish_group()
    }

    fn add(&mut self, edge: Edge<&[u8]>) {
        let Slice { role, name, arguments, .. } = edge.slice();
        if role != Role::End {
            let mut bytes = self.spare.pop().unwrap_or_default();
            edge.bytes.clone_into(&mut bytes);
            self.open.push(edge.with_bytes(bytes));
            return;
        }
        let found = match name {
            [] => self.innermost(|begun| begun.surely_precedes(&edge)),
            _ => self.namesake(&edge, name),
        };
        match found {
            Some(position) => self.close(position, edge.time_ns, arguments),
            None if self.is_in_order(edge.group) => self.close_any(&edge),
            None => {
                self.waiting.push(edge.with_bytes(edge.bytes.to_vec()));
            }
        }
    }

    fn is_in_order(&self, group: i64) -> bool {
        let progress = usize::try_from(group).ok().and_then(|thread| self.progress[thread]);
        progress.is_some_and(|progress| progress.run == 0)
    }

    fn innermost(&self, is_meant: impl Fn(&Edge) -> bool) -> Option<usize> {
        let first = self.open.len().saturating_sub(RANGES_SEARCHED);
        Some(first + self.open[first..].iter().rposition(is_meant)?)
    }

    fn namesake(&self, end: &End, name: &[u8]) -> Option<usize> {
        let has_name = |begun: &Edge| begun.slice().name == name;
        self.innermost(|begun| begun.surely_precedes(end) && has_name(begun))
            .or_else(|| self.innermost(has_name))
    }

    /// For an end that can wait no longer.
    fn close_any(&mut self, end: &End) {
        let Slice { name, arguments, .. } = end.slice();
        let found = Some(name)
            .filter(|name| !name.is_empty())
            .and_then(|name| self.namesake(end, name))
            .or_else(|| self.innermost(|begun| begun.surely_precedes(end)))
            .or(self.open.len().checked_sub(1));
        match found {
            Some(position) => self.close(position, end.time_ns, arguments),
            None => {
                self.strays += u64::from(!self.try_other_processes(end));
            }
        }
    }

    fn close(&mut self, position: usize, end_ns: i64, arguments: &[u8]) {
        let mut begun = self.open.remove(position);
        begun.bytes.extend_from_slice(arguments);
        let start_ns = begun.time_ns;
        self.held.push((begun, end_ns));
        if self.open.last().is_some_and(|other| other.time_ns == start_ns) {
            return;
        }
        let earlier = self.held.iter().rposition(|(other, _)| other.time_ns != start_ns);
        self.release(earlier.map_or(0, |position| position + 1))
    }

    fn release(&mut self, from: usize) {
        self.held[from..].sort_unstable_by_key(|(begun, _)| begun.serial);
        for (begun, end_ns) in self.held.drain(from..) {
            let slice = Slice { end_ns, ..begun.slice() };
            slice.push_to(self.slices, slice.thread.into());
            self.spare.push(begun.bytes);
        }
    }

    /// False if the edge has no partner there either.
    fn try_other_processes(&mut self, edge: &Edge<impl AsRef<[u8]>>) -> bool {
        let may_cross = edge.group < 0 && edge.group & MAY_CROSS_PROCESSES != 0;
        let Some(unmatched) = self.unmatched.as_mut().filter(|_| may_cross) else {
            return false;
        };
        let slice = edge.slice();
        let group = toggle_process(edge.group, (self.process_of)(slice.thread));
        slice.push_with_key(unmatched, [group, edge.time_ns, 0]);
        true
    }

    fn finish_instant(&mut self) {
        let waiting = std::mem::take(&mut self.waiting);
        waiting.iter().for_each(|end| self.close_any(&end.with_bytes(&end.bytes[..])))
    }

    fn finish_group(&mut self) {
        self.finish_instant();
        for begun in std::mem::take(&mut self.open) {
            if !self.try_other_processes(&begun) {
                self.held.push((begun, UNFINISHED));
            }
        }
        self.release(0)
    }
}
