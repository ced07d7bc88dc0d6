//! A thread that serves the recorded processes' requests, and notes in the trace how each ends.

use super::annotator::Annotated;
use super::os;
use super::out_of_memory::OomWatch;
use crossbeam_channel::{Receiver, Sender};
use nvtx_store::launcher::{self, Listener, Request};
use nvtx_store::os::{monotonic_ns, random_id};
use nvtx_store::{TraceFile, is_present};
use nvtx_trace::protocol::frame::{COUNTS_THREAD, ChunkId, Frame};
use nvtx_trace::protocol::record::{Ended, Record};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Resource, getrlimit, pidfd_open};
use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::rc::Rc;
use std::thread::JoinHandle;

const HEARTBEAT: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// How soon to ask again for a status that the kernel gives only once the parent has taken it.
const STATUS_PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 2_000_000 };
const STATUS_TRIES: u8 = 5;

pub struct Watcher {
    pub ticket: String,
    /// Closing the socket stops the thread.
    running: Option<(UnixStream, JoinHandle<Annotated>)>,
    program: Sender<Program>,
}

/// The program that `record` started. Without an NVTX call, it never asks to be watched.
struct Program {
    pidfd: OwnedFd,
    memory: OomWatch,
    /// The path and the id of the job's trace, if it has just one.
    trace: Option<(PathBuf, u64)>,
}

struct Watched {
    process: u64,
    pidfd: OwnedFd,
    trace: Rc<TraceFile>,
    /// When it was first seen to be gone. That is before its end if it called `exec`.
    gone_ns: Option<u64>,
    /// How often it has been asked for its status since its end.
    tries: u8,
    memory: Option<OomWatch>,
}

struct State {
    listener: Listener,
    lendable: Option<PathBuf>,
    connections: Vec<OwnedFd>,
    watched: Vec<Watched>,
    last_heartbeat_ns: u64,
    annotated: Annotated,
    started: Receiver<Program>,
    program: Option<Program>,
    /// The pids of the processes that were killed for lack of memory.
    killed: BTreeSet<u32>,
}

impl Watcher {
    /// Call it with signals blocked. `lendable` is the trace that any process of the job may borrow.
    pub fn start(lendable: Option<PathBuf>) -> io::Result<Self> {
        let (listener, (stop, stopped)) = (Listener::bind()?, UnixStream::pair()?);
        let ticket = listener.ticket.clone();
        let (program, started) = crossbeam_channel::unbounded();
        let thread = std::thread::Builder::new().spawn(move || {
            let mut state = State {
                listener,
                lendable,
                connections: Vec::new(),
                watched: Vec::new(),
                last_heartbeat_ns: 0,
                annotated: Annotated::default(),
                started,
                program: None,
                killed: BTreeSet::new(),
            };
            state.run(&stopped);
            for pid in state.killed {
                log::info!("the kernel killed pid {pid} for lack of memory");
            }
            state.annotated
        })?;
        Ok(Self { ticket, running: Some((stop, thread)), program })
    }

    /// Looks out for a kill of the program for lack of memory.
    pub fn follow(&self, pid: u32, trace: Option<&TraceFile>) {
        let program = || {
            let pidfd = pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok()?;
            let trace = trace.map(|trace| (trace.path().into(), trace.header().trace_id()));
            Some(Program { memory: OomWatch::of(&pidfd)?, pidfd, trace })
        };
        if let Some(program) = program() {
            let _ = self.program.send(program);
        }
    }

    /// Waits until every process that has ended is noted, and returns what the annotator has told.
    pub fn finish(&mut self) -> Option<Annotated> {
        let (stop, thread) = self.running.take()?;
        drop(stop);
        thread.join().ok()
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.finish();
    }
}

fn is_readable(descriptor: &impl AsFd) -> bool {
    poll(&mut [PollFd::new(descriptor, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
}

impl State {
    fn run(&mut self, stopped: &UnixStream) {
        loop {
            let is_last = is_readable(stopped);
            // Asked before the requests are read, so that one to forget a process is not missed.
            let ended: Vec<u64> = (self.watched.iter().filter(|one| is_readable(&one.pidfd)))
                .map(|one| one.process)
                .collect();
            let has_news = self.serve();
            let killed = &mut self.killed;
            self.watched.retain_mut(|one| !(ended.contains(&one.process) && one.note_end(killed)));
            self.program = self.program.take().or_else(|| self.started.try_recv().ok());
            // Only now has the supervisor taken its status, so that the kernel gives it.
            if let Some(program) = self.program.take_if(|one| is_last && is_readable(&one.pidfd)) {
                program.note_end(&mut self.killed);
            }
            self.beat();
            let is_asking = self.watched.iter().any(|one| one.tries > 0);
            if is_last && !has_news && !is_asking {
                return;
            }
            let living =
                self.watched.iter().filter(|one| one.tries == 0).map(|one| one.pidfd.as_fd());
            let sockets = self.connections.iter().chain([&self.listener.socket]).map(AsFd::as_fd);
            let all =
                living.chain(sockets).chain((!is_last || !is_asking).then(|| stopped.as_fd()));
            let mut all: Vec<_> =
                all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            let _ = poll(&mut all, Some(if is_asking { &STATUS_PAUSE } else { &HEARTBEAT }));
        }
    }

    /// Returns whether there was a request.
    fn serve(&mut self) -> bool {
        // Each watched process may take two descriptors, and the launcher needs some itself.
        let most = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) as usize / 3;
        let mut has_news = false;
        loop {
            let accepted = self.listener.accept();
            let is_done = accepted.is_none();
            // One that never sends its request must not keep others out.
            self.connections.drain(..self.connections.len().saturating_sub(most / 4));
            self.connections.extend(accepted);
            for connection in
                self.connections.extract_if(.., |one| is_readable(one)).collect::<Vec<_>>()
            {
                match self.listener.read(&connection) {
                    Some(Request::Lend(path)) if Some(&path) == self.lendable.as_ref() => {
                        let file = File::options().read(true).write(true).open(path).ok();
                        launcher::send(&connection, &[0], file.as_ref().map(AsFd::as_fd));
                    }
                    Some(Request::Watch { process, pidfd, path, trace_id })
                        if self.watched.len() < most =>
                    {
                        let open = self
                            .watched
                            .iter()
                            .find(|one| one.trace.header().trace_id() == trace_id);
                        let trace = open.map(|one| one.trace.clone());
                        let trace =
                            trace.or_else(|| TraceFile::visit(&path, trace_id).ok().map(Rc::new));
                        let memory = OomWatch::of(&pidfd);
                        let watched = |trace| Watched {
                            process,
                            pidfd,
                            trace,
                            gone_ns: None,
                            tries: 0,
                            memory,
                        };
                        self.watched.extend(trace.map(watched));
                    }
                    Some(Request::Forget { process }) => {
                        self.watched.retain(|one| one.process != process)
                    }
                    Some(Request::Annotation(news)) => self.annotated.note(news),
                    _ => continue,
                }
                has_news = true;
            }
            if is_done {
                return has_news;
            }
        }
    }

    /// Tells each trace that its processes still live, in case we are killed together with them.
    fn beat(&mut self) {
        let now = monotonic_ns();
        if now - self.last_heartbeat_ns < HEARTBEAT.tv_nsec as u64 {
            return;
        }
        self.last_heartbeat_ns = now;
        self.watched.iter_mut().flat_map(|one| &mut one.memory).for_each(OomWatch::look);
        self.program.iter_mut().for_each(|program| program.memory.look_anew());
        for one in self.watched.iter_mut().filter(|one| one.gone_ns.is_none()) {
            if one.trace.file().is_ok_and(|file| is_present(&file, one.process)) {
                let _ = one.trace.edit_control(|control| control.note_alive(now));
            } else {
                one.gone_ns = Some(now);
            }
        }
    }
}

fn write_end(trace: &TraceFile, process: u64, ended: Ended) {
    // Readers take a chunk of this thread to begin with counts.
    let records = [Record::Counts(Vec::new()), Record::Ended(ended)];
    let body = records.map(|record| record.encoded()).concat();
    let id = ChunkId { process, thread: COUNTS_THREAD, sequence: 0 };
    let place = trace.reserve(Frame::piece(id, 0, &body, true), &body, 0);
    place.into_iter().for_each(|place| trace.release(place));
}

impl Program {
    fn note_end(self, killed: &mut BTreeSet<u32>) {
        let status = os::status_of(&self.pidfd);
        let pid = self.memory.pid;
        if !self.memory.was_killed(status) || !killed.insert(pid) {
            return;
        }
        if let Some(trace) = self.trace.and_then(|(path, id)| TraceFile::visit(&path, id).ok()) {
            let ended = Ended { ns: monotonic_ns(), status, out_of_memory: true, pid: Some(pid) };
            write_end(&trace, random_id(), ended);
        }
    }
}

impl Watched {
    /// Returns false if it is worth asking for the status again.
    fn note_end(&mut self, killed: &mut BTreeSet<u32>) -> bool {
        let (ns, status) =
            (*self.gone_ns.get_or_insert_with(monotonic_ns), os::status_of(&self.pidfd));
        self.tries += 1;
        if status.is_none() && self.tries < STATUS_TRIES {
            return false;
        }
        let victim = self.memory.as_ref().filter(|memory| memory.was_killed(status));
        killed.extend(victim.map(|memory| memory.pid));
        let ended = Ended { ns, status, out_of_memory: victim.is_some(), pid: None };
        write_end(&self.trace, self.process, ended);
        true
    }
}
