//! One sampled thread: what it is doing, and which of its samples were waits for a core.

use super::descriptors::{PolledFile, Purpose};
use super::observation::{Observation, Place, Recent};
use super::os::Probe;
use super::proc_files::{Blocked, Schedule};
use super::python::{Activation, PythonThread};
use nvtx_store::os::monotonic_ns;
use nvtx_trace::protocol::sampling::{SampledThread, State};
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

/// After this long in one wait, only the cheaper of a thread's two files is read.
const IDLE_NS: u64 = 500_000_000;
/// The kernel counts a running thread's time at least every 10 ms.
const STARVED_NS: u64 = 25_000_000;
const NEW_NS: u64 = 30_000_000;
const SAMPLES_KEPT: usize = 256;

pub enum Activity {
    /// In the same wait as at the last tick.
    Unchanged,
    Blocked(Blocked),
    /// Running, or waiting for a core.
    Ready,
}

/// The samples that wait for the probe's answer, and Python's frames as of the first.
pub struct Awaiting {
    pub places: Vec<Place>,
    pub python: Vec<Activation>,
}

pub struct Thread {
    pub number: u32,
    pub tid: u32,
    pub about: Arc<SampledThread>,
    pub python: PythonThread,
    pub has_python_name: bool,
    pub named_ns: u64,
    pub looked_ns: u64,
    pub probe: Probe,
    pub awaiting: Option<Awaiting>,
    /// Whether its last observation has a state.
    pub is_observed: bool,
    /// It has ended, or may no longer be looked at.
    pub is_gone: bool,
    since_ns: u64,
    schedule_file: PolledFile,
    call_file: PolledFile,
    schedule: Option<Schedule>,
    blocked: Option<Blocked>,
    /// The wait that it was last seen in, which may be over.
    latest_wait: Option<Blocked>,
    /// When it was last known to have run.
    pub progressed_ns: u64,
    /// Its latest samples that count as running, each with its time and weight.
    running: VecDeque<(Place, u64, u64)>,
    /// The kernel's count of its waits for a core, less the samples that show them.
    unshown_wait_ns: i64,
}

impl Thread {
    pub fn new(number: u32, pid: u32, tid: u32, about: SampledThread, since_ns: u64) -> Self {
        let file =
            |name| PolledFile::new(format!("/proc/{pid}/task/{tid}/{name}"), Purpose::ThreadFile);
        Self {
            number,
            tid,
            python: PythonThread::default(),
            has_python_name: false,
            named_ns: 0,
            looked_ns: 0,
            probe: Probe::default(),
            awaiting: None,
            is_observed: false,
            is_gone: false,
            since_ns,
            schedule_file: file("schedstat"),
            call_file: file("syscall"),
            schedule: None,
            blocked: None,
            latest_wait: None,
            progressed_ns: 0,
            running: VecDeque::new(),
            unshown_wait_ns: 0,
            about: Arc::new(about),
        }
    }

    /// It may yet be named, or begin to run Python.
    pub fn is_new(&self, now_ns: u64) -> bool {
        now_ns - self.since_ns < NEW_NS
    }

    pub fn is_idle(&self, now_ns: u64) -> bool {
        self.blocked.is_some() && self.is_observed && now_ns - self.progressed_ns > IDLE_NS
    }

    /// It fails once the thread has ended, or may not be looked at.
    pub fn look(
        &mut self,
        now_ns: u64,
        weight_ns: u64,
        recent: &mut Recent,
    ) -> io::Result<Activity> {
        let early =
            (!self.is_idle(now_ns)).then(|| self.call_file.read(Blocked::parse)).transpose()?;
        let schedule = self.schedule_file.read(Schedule::parse)?;
        let before = self.schedule.replace(schedule).filter(|_| self.is_observed);
        let blocked = match early {
            Some(blocked) => blocked,
            None if before == Some(schedule) => self.blocked,
            None => self.call_file.read(Blocked::parse)?,
        };
        let was_blocked = std::mem::replace(&mut self.blocked, blocked);
        if before != Some(schedule) || was_blocked != blocked {
            self.progressed_ns = now_ns;
        }
        let waited_ns =
            before.map_or(0, |before| schedule.waited_ns.saturating_sub(before.waited_ns));
        if waited_ns > 0 {
            self.unshown_wait_ns += waited_ns as i64;
            self.show_waits(now_ns.saturating_sub(waited_ns + 2 * weight_ns), true, recent);
            self.unshown_wait_ns =
                self.unshown_wait_ns.clamp(-2 * weight_ns as i64, 2 * weight_ns as i64);
        }
        Ok(match blocked {
            Some(_) if blocked == was_blocked && before == Some(schedule) => Activity::Unchanged,
            Some(blocked) => {
                let wait = blocked.continuing(self.latest_wait);
                self.latest_wait = Some(wait);
                Activity::Blocked(wait)
            }
            None => Activity::Ready,
        })
    }

    /// Whether it has stayed in the wait that the last look found.
    pub fn is_still_blocked(&self) -> bool {
        self.call_file.read(Blocked::parse).is_ok_and(|blocked| blocked == self.blocked)
    }

    /// Makes the next look find it changed.
    pub fn forget_wait(&mut self) {
        self.blocked = None;
    }

    /// Turns the latest samples since `from_ns` from running into waiting for a core: all of them, or
    /// as many as the kernel has counted.
    fn show_waits(&mut self, from_ns: u64, is_counted: bool, recent: &mut Recent) {
        while let Some((place, _, weight_ns)) = self.running.pop_back_if(|(_, ns, weight_ns)| {
            *ns >= from_ns && (!is_counted || 2 * self.unshown_wait_ns >= *weight_ns as i64)
        }) {
            self.unshown_wait_ns -= weight_ns as i64;
            recent
                .get(place)
                .into_iter()
                .for_each(|observation| observation.state = Some(State::Runnable));
        }
    }

    /// Call it after its stack was read.
    pub fn observe(
        &mut self,
        state: Option<State>,
        (now_ns, weight_ns): (u64, u64),
        recent: &mut Recent,
    ) -> Place {
        self.is_observed = state.is_some();
        let place = recent.add(Observation {
            thread: self.number,
            about: self.about.clone(),
            state,
            stack: Arc::default(),
            read_ns: monotonic_ns(),
        });
        if state == Some(State::Running) {
            self.running.drain(..self.running.len().saturating_sub(SAMPLES_KEPT));
            self.running.push_back((place, now_ns, weight_ns));
            if now_ns.saturating_sub(self.progressed_ns) > STARVED_NS {
                self.show_waits(self.progressed_ns + 1, false, recent);
            }
        }
        place
    }
}
