//! What the sampler does at a tick: it looks at every thread, and reads the stacks that have changed.

use super::modules::Files;
use super::observation::Recent;
use super::os::Method;
use super::proc_files::{Blocked, Status};
use super::process::{Process, Program};
use super::thread::{Activity, Awaiting, Thread};
use super::tree::Tree;
use super::unwind::Snapshot;
use super::wait_reason::wait_reason;
use super::window::Windows;
use crate::cgroup::Cgroup;
use nvtx_store::os::monotonic_ns;
use nvtx_trace::protocol::memory::{MemoryReading, Room};
use nvtx_trace::protocol::sampling::{SamplerCost, State};
use std::io;
use std::path::Path;
use std::task::Poll;
use std::time::Duration;

/// The first and the longest pause between two looks for a probe's answer.
const FIRST_PAUSE_NS: u64 = 200_000;
const LONGEST_PAUSE_NS: u64 = 800_000;
/// A thread keeps its perf event for this long without using it, unless another thread lacks one.
const UNUSED_EVENT_NS: u64 = 500_000_000;
/// How often every process's memory is written, changed or not, with what is left of its limit. So a
/// ring or an excerpt has the memory of an idle process too.
const MEMORY_SURVEY_NS: u64 = 500_000_000;

pub struct Looks {
    tree: Tree,
    windows: Windows,
    method: Method,
    files: Files,
    pub recent: Recent,
    pub cost: SamplerCost,
    /// The time of the latest tick, and the time since the one before.
    time: (u64, u64),
    /// Whether some process's window was open at the latest tick.
    is_wanted: bool,
    has_seen_any: bool,
    /// Whether a running thread got no perf event at the latest tick.
    lacks_events: bool,
    memory_survey_due_ns: u64,
}

/// A thread that is not as it was at the tick before.
struct Change {
    /// Its place among its process's threads.
    thread: usize,
    /// `Ok(None)` once its window has closed.
    outcome: io::Result<Option<Activity>>,
}

/// What serving one process's changes needs.
struct Reader<'a> {
    pid: u32,
    program: &'a mut Program,
    files: &'a mut Files,
    recent: &'a mut Recent,
}

/// Whether a look failed for lack of permission, and not because the thread has ended.
fn is_refusal(error: &io::Error, pid: u32, tid: u32) -> bool {
    match error.kind() {
        // The files of a thread that is ending belong to root.
        io::ErrorKind::PermissionDenied => Status::of(tid).is_some_and(|status| status.has_memory),
        // Some sandboxes' `/proc` lacks the files.
        io::ErrorKind::NotFound => {
            let folder = format!("/proc/{pid}/task/{tid}");
            let lacks = |name| !Path::new(&folder).join(name).exists();
            (lacks("syscall") || lacks("schedstat")) && !lacks("status")
        }
        _ => false,
    }
}

impl Looks {
    pub fn new(tree: Tree, windows: Windows, method: Method, start_ns: u64) -> Self {
        Self {
            is_wanted: windows.is_open(None, None, start_ns, start_ns),
            tree,
            windows,
            method,
            files: Files::default(),
            recent: Recent::default(),
            cost: SamplerCost::default(),
            time: (start_ns, 0),
            has_seen_any: false,
            lacks_events: false,
            memory_survey_due_ns: start_ns,
        }
    }

    /// Whether the very first look was refused.
    pub fn is_shut_out(&self) -> bool {
        !self.has_seen_any && self.cost.refused_processes > 0
    }

    /// Counts ticks that were due and not taken. With every window closed, they lose nothing.
    pub fn miss(&mut self, ticks: u64) {
        if self.is_wanted {
            self.cost.lost_ticks += ticks;
        }
    }

    pub fn tick(&mut self) {
        self.poll_probes();
        self.tree.discover(monotonic_ns());
        // Those two can take long, so the tick's time is taken only now.
        let now_ns = monotonic_ns();
        self.time = (now_ns, now_ns - self.time.0);
        self.recent.begin_tick(now_ns);
        let is_survey = now_ns >= self.memory_survey_due_ns;
        if is_survey {
            self.memory_survey_due_ns = now_ns + MEMORY_SURVEY_NS;
        }
        let mut readings = Vec::new();
        for (index, changes) in self.find_changes().into_iter().enumerate() {
            // Just before the stacks, so that the two show which line takes memory.
            if is_survey || !changes.is_empty() {
                let reading = self.tree.processes[index].resident.read(is_survey);
                readings.extend(reading.map(|reading| (index, reading)));
            }
            self.serve(index, changes);
        }
        for (index, reading) in readings {
            let process = &self.tree.processes[index];
            if let Some(thread) = process.observed_thread() {
                let room = is_survey.then(|| self.own_room(process)).flatten();
                self.recent.add_memory(MemoryReading { thread, room, ..reading });
            }
        }
    }

    /// `None` if the process's parent is sampled, and has the same limit.
    fn own_room(&self, process: &Process) -> Option<Room> {
        let group = Cgroup::of(process.pid);
        let shares_it = |other: &Process| {
            other.pid == process.about.parent_pid
                && other.observed_thread().is_some()
                && Cgroup::of(other.pid) == group
        };
        if self.tree.processes.iter().any(shares_it) { None } else { group.room() }
    }

    /// For each process. All states are read before any stack, so that they are those of the tick's
    /// instant. Idle threads, which seldom change, come last.
    fn find_changes(&mut self) -> Vec<Vec<Change>> {
        let (now_ns, weight_ns) = self.time;
        let unused_ns =
            if std::mem::take(&mut self.lacks_events) { weight_ns } else { UNUSED_EVENT_NS };
        let is_open = |Process { program, about, .. }: &Process| {
            let published = program.window.map(|address| (&program.memory, address));
            self.windows.is_open(published, about.rank, about.since_ns, now_ns)
        };
        let are_open = Vec::from_iter(self.tree.processes.iter().map(is_open));
        self.is_wanted = are_open.contains(&true);
        let mut changes = Vec::from_iter(are_open.iter().map(|_| Vec::new()));
        for is_idle in [false, true] {
            for (index, process) in self.tree.processes.iter_mut().enumerate() {
                for (place, thread) in process.threads.iter_mut().enumerate() {
                    if thread.looked_ns == now_ns || thread.is_idle(now_ns) != is_idle {
                        continue;
                    }
                    thread.looked_ns = now_ns;
                    if thread.awaiting.is_none() {
                        thread.probe.rest_if_unused(now_ns.saturating_sub(unused_ns));
                    }
                    let activity = thread.look(now_ns, weight_ns, &mut self.recent);
                    self.has_seen_any |= activity.is_ok();
                    match activity.map(|activity| are_open[index].then_some(activity)) {
                        Ok(Some(Activity::Unchanged)) => {}
                        Ok(None) if !thread.is_observed => {}
                        outcome => changes[index].push(Change { thread: place, outcome }),
                    }
                }
            }
        }
        changes
    }

    /// Makes an observation of each change in one process, and forgets its threads that are gone.
    fn serve(&mut self, index: usize, changes: Vec<Change>) {
        let now_ns = self.time.0;
        let process = &mut self.tree.processes[index];
        if changes.is_empty() && !self.windows.differ() {
            return;
        }
        process.follow_exec(now_ns);
        let Process { pid, program, threads, was_refused, .. } = process;
        program.follow_libraries(*pid, &mut self.files, now_ns, self.windows.differ());
        let mut reader =
            Reader { pid: *pid, program, files: &mut self.files, recent: &mut self.recent };
        for Change { thread, outcome } in changes {
            let thread = &mut threads[thread];
            match outcome {
                Ok(Some(Activity::Blocked(blocked))) => reader.blocked(thread, blocked, self.time),
                Ok(Some(_)) => {
                    let asked = reader.running(thread, self.method, self.time);
                    // A thread that has just ended has no frames to miss.
                    if asked.is_err_and(|error| error.raw_os_error() != Some(libc::ESRCH)) {
                        self.cost.unprobed_samples += 1;
                        self.lacks_events = true;
                    }
                }
                Ok(None) => reader.unobserved(thread, self.time),
                Err(error) => {
                    if !*was_refused && is_refusal(&error, *pid, thread.tid) {
                        *was_refused = true;
                        self.cost.refused_processes += 1;
                    }
                    reader.unobserved(thread, self.time);
                    thread.is_gone = true;
                }
            }
        }
        threads.retain(|thread| !thread.is_gone);
    }

    /// Returns whether some probe has yet to answer.
    fn poll_probes(&mut self) -> bool {
        let mut is_pending = false;
        for Process { pid, program, threads, .. } in &mut self.tree.processes {
            let mut reader =
                Reader { pid: *pid, program, files: &mut self.files, recent: &mut self.recent };
            for thread in threads.iter_mut().filter(|thread| thread.awaiting.is_some()) {
                is_pending |= reader.poll(thread).is_pending();
            }
        }
        is_pending
    }

    pub fn collect_answers(&mut self, until_ns: u64) {
        let mut pause_ns = FIRST_PAUSE_NS;
        while self.poll_probes() && monotonic_ns() + pause_ns < until_ns {
            std::thread::sleep(Duration::from_nanos(pause_ns));
            pause_ns = (2 * pause_ns).min(LONGEST_PAUSE_NS);
        }
    }
}

impl Reader<'_> {
    fn unobserved(&mut self, thread: &mut Thread, time: (u64, u64)) {
        self.give_up(thread);
        thread.observe(None, time, self.recent);
    }

    fn blocked(&mut self, thread: &mut Thread, blocked: Blocked, time: (u64, u64)) {
        self.give_up(thread);
        let program = &mut *self.program;
        let python = program.python_stack(thread, time.0);
        program.name(thread, python.as_deref().unwrap_or_default(), time.0);
        let whole = python
            .as_ref()
            .map(|python| program.blocked_stack(self.pid, self.files, blocked, python));
        let runtime = program.interpreter.as_ref().map(|own| &own.runtime);
        let state = wait_reason(thread.tid, &blocked, runtime);
        // A zombie has no stack, and waits only for its parent.
        let place = thread.observe((blocked.sp != 0).then_some(state), time, self.recent);
        let whole = whole.filter(|_| thread.is_still_blocked());
        if whole.as_ref().is_none_or(|(_, may_be_stale)| *may_be_stale) {
            thread.forget_wait();
        }
        // If the wait ended as its native frames were read, only Python's can be trusted.
        let stack = whole
            .map(|(stack, _)| stack)
            .or_else(|| Some(program.stack(self.pid, self.files, None, &python?)));
        if let Some((stack, observation)) = stack.zip(self.recent.get(place)) {
            observation.stack = stack;
        }
    }

    /// After an error, the sample has only Python's frames.
    fn running(&mut self, thread: &mut Thread, method: Method, time: (u64, u64)) -> io::Result<()> {
        if let Some(awaiting) = &thread.awaiting {
            // If it has run at all, Python's frames of an earlier tick may be gone.
            let is_outdated = thread.progressed_ns == time.0 && !awaiting.python.is_empty();
            if self.poll(thread).is_pending() && !is_outdated {
                self.still_awaiting(thread, time);
                return Ok(());
            }
            self.give_up(thread);
        }
        if method != Method::Proc {
            self.program.verify_libraries(self.pid, self.files);
        }
        let asked = thread.probe.ask(method, thread.tid, time.0);
        let python = self.program.python_stack(thread, time.0);
        self.program.name(thread, python.as_deref().unwrap_or_default(), time.0);
        let place = thread.observe(Some(State::Running), time, self.recent);
        thread.awaiting = python.map(|python| Awaiting { places: vec![place], python });
        match thread.awaiting {
            // With no event, the answer is there at once.
            Some(_) => _ = self.poll(thread),
            None => thread.probe.cancel(),
        }
        asked
    }

    /// The thread has had no core since it was asked. Its samples may be written before it gets one,
    /// so they have Python's frames meanwhile.
    fn still_awaiting(&mut self, thread: &mut Thread, time: (u64, u64)) {
        let place = thread.observe(Some(State::Running), time, self.recent);
        if let Some(awaiting) = &mut thread.awaiting {
            awaiting.places.retain(|place| self.recent.get(*place).is_some());
            awaiting.places.push(place);
            self.fill(awaiting, None);
        }
    }

    fn poll(&mut self, thread: &mut Thread) -> Poll<()> {
        thread.probe.poll().map(|snapshot| {
            if snapshot.is_some() {
                thread.progressed_ns = thread.looked_ns;
            }
            self.answer(thread, snapshot);
        })
    }

    /// Leaves a thread's waiting samples with only Python's frames.
    fn give_up(&mut self, thread: &mut Thread) {
        if thread.awaiting.is_some() {
            thread.probe.cancel();
            self.answer(thread, None);
        }
    }

    /// Gives a thread's waiting samples their stack for good.
    fn answer(&mut self, thread: &mut Thread, snapshot: Option<Snapshot>) {
        if let Some(awaiting) = thread.awaiting.take() {
            self.fill(&awaiting, snapshot);
        }
    }

    fn fill(&mut self, Awaiting { places, python }: &Awaiting, snapshot: Option<Snapshot>) {
        let copied_ns = snapshot.as_ref().map_or(0, |snapshot| snapshot.copied_ns);
        let stack = self.program.stack(self.pid, self.files, snapshot, python);
        for place in places {
            if let Some(observation) = self.recent.get(*place) {
                observation.stack = stack.clone();
                observation.read_ns = observation.read_ns.max(copied_ns);
            }
        }
    }
}
