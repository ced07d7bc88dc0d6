//! Samples a program that already runs, from this thread.

use super::block::{Block, Stage};
use super::descriptors::{PolledFile, Purpose};
use super::looks::Looks;
use super::memory::Memory;
use super::observation::Tick;
use super::os::{self, Method};
use super::run::{Session, WITHOUT_PERF, description, is_readable_by, take_ticks};
use super::tree::Tree;
use super::window::Windows;
use super::writer::Writing;
use nvtx_settings::{CaptureFilter, Settings};
use nvtx_store::os::monotonic_ns;
use nvtx_trace::protocol::sampling::Sampler;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// The pause between two looks at whether a block has begun.
const BLOCK_POLL_NS: u64 = 200_000;
/// In `/proc/PID/stat`, counted from the state.
const THREAD_COUNT_FIELD: usize = 17;

/// Why sampling ended.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    /// The duration is over, or the block.
    AsPlanned,
    Interrupted,
    ProgramEnded,
}

pub struct Attached {
    tree: Tree,
    windows: Windows,
    method: Method,
    writing: Writing,
    interval_ns: u64,
    duration_ns: Option<u64>,
    session: AttachedSession,
}

struct AttachedSession {
    /// Kept open, it cannot come to mean a later process with the same pid.
    stat_file: PolledFile,
    block: Option<(Block, Memory)>,
    interrupts: UnixStream,
    deadline_ns: u64,
    end: End,
}

/// A first thread that has ended before the others is a zombie too.
fn shows_life(stat: &str) -> Option<bool> {
    let fields = Vec::from_iter(stat.rsplit_once(") ")?.1.split(' '));
    Some(*fields.first()? != "Z" || *fields.get(THREAD_COUNT_FIELD)? != "1")
}

impl AttachedSession {
    fn stage(&self) -> Stage {
        self.block.as_ref().map_or(Stage::Inside, |(block, memory)| block.stage(memory))
    }

    /// Waits until `until_ns`, unless something ends sampling before its time.
    fn is_cut_short_by(&mut self, until_ns: u64) -> bool {
        if is_readable_by(&self.interrupts, until_ns) {
            self.end = End::Interrupted;
        } else if !self.stat_file.read(shows_life).unwrap_or(false) {
            self.end = End::ProgramEnded;
        }
        self.end != End::AsPlanned
    }
}

impl Session for AttachedSession {
    fn ends_by(&mut self, until_ns: u64) -> bool {
        self.is_cut_short_by(until_ns.min(self.deadline_ns))
            || until_ns >= self.deadline_ns
            || self.has_moved_on()
    }

    fn has_moved_on(&self) -> bool {
        self.stage() == Stage::After
    }

    fn edit(&self, ticks: &mut [Tick]) {
        let Some((block, _)) = &self.block else { return };
        for observation in ticks.iter_mut().flat_map(|tick| &mut tick.observations) {
            observation.stack = block.users_part(&observation.stack);
        }
    }
}

impl Attached {
    /// Does what takes time before the first sample. A byte on `interrupts` will end sampling.
    pub fn prepare(
        settings: &Settings,
        pid: u32,
        block: Option<Block>,
        interrupts: UnixStream,
    ) -> io::Result<Self> {
        let method = Method::best();
        if method == Method::Proc {
            log::info!("{WITHOUT_PERF}");
        }
        let block_tid = block.as_ref().map(|block| block.tid);
        let sampler = Sampler { attached: true, block_tid, ..description(settings, method) };
        let interval_ns = sampler.interval_ns;
        let is_paused = Arc::new(AtomicBool::new(false));
        let writing = Writing::start(settings, sampler, is_paused.clone())?;
        let filter = CaptureFilter::default();
        let session = AttachedSession {
            stat_file: PolledFile::new(format!("/proc/{pid}/task/{pid}/stat"), Purpose::Memory),
            block: block.map(|block| (block, Memory::open(pid))),
            interrupts,
            deadline_ns: u64::MAX,
            end: End::AsPlanned,
        };
        Ok(Self {
            tree: Tree::of_running(pid, monotonic_ns()),
            windows: Windows { filter, job: None, is_paused, obeys_library: false },
            method,
            writing,
            interval_ns,
            duration_ns: settings.filter.duration_ns,
            session,
        })
    }

    pub fn descendants(&self) -> usize {
        self.tree.processes.len().saturating_sub(1)
    }

    /// Returns once all is in the trace.
    pub fn sample(self) -> End {
        let Self { tree, windows, method, writing, interval_ns, duration_ns, mut session } = self;
        os::ask_for_prompt_turns();
        while session.stage() == Stage::Before
            && !session.is_cut_short_by(monotonic_ns() + BLOCK_POLL_NS)
        {}
        let start_ns = monotonic_ns();
        session.deadline_ns = duration_ns.map_or(u64::MAX, |ns| start_ns.saturating_add(ns));
        let mut looks = Looks::new(tree, windows, method, start_ns);
        take_ticks(&mut looks, &writing, interval_ns, start_ns, &mut session);
        drop(looks);
        writing.finish();
        session.end
    }
}
