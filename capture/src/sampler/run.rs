//! The sampler's loop: when to look, and when to hand what was seen to the writer.

use super::looks::Looks;
use super::observation::Tick;
use super::os::{self, Method};
use super::tree::Tree;
use super::window::Windows;
use super::writer::Writing;
use nvtx_settings::Settings;
use nvtx_store::JobWindow;
use nvtx_store::os::monotonic_ns;
use nvtx_trace::protocol::fingerprint;
use nvtx_trace::protocol::sampling::{Sampler, SamplerCost};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// How long a tick waits for what is known only later.
const HELD_NS: u64 = 60_000_000;
/// How often ticks go to the writer.
const BATCH_NS: u64 = 30_000_000;
const REFUSED: &str = "nothing is sampled, since the program's threads may not be looked at; allow ptrace, \
    as with --cap-add=SYS_PTRACE or sysctl kernel.yama.ptrace_scope=1";
pub(super) const WITHOUT_PERF: &str = "perf events are refused, so a running thread shows its state and its Python \
    frames, but no native ones; --cap-add=PERFMON or sysctl kernel.perf_event_paranoid=2 allows them";

pub struct Job {
    pub settings: Settings,
    /// The file of the window that its processes share, if they do.
    pub window: Option<PathBuf>,
}

pub(super) fn description(settings: &Settings, method: Method) -> Sampler {
    Sampler {
        interval_ns: 1_000_000_000 / u64::from(settings.sample_hz.unwrap_or(1)),
        method: if method == Method::Proc { "proc" } else { "perf" }.into(),
        ..Sampler::default()
    }
}

/// Waits until `until_ns`, or until the socket has a byte or is closed, and tells whether it is so.
pub(super) fn is_readable_by(socket: &UnixStream, until_ns: u64) -> bool {
    let left = Duration::from_nanos(until_ns.saturating_sub(monotonic_ns()));
    let left = Timespec::try_from(left).unwrap_or_default();
    poll(&mut [PollFd::new(socket, PollFlags::IN)], Some(&left)) == Ok(1)
}

/// What says for how long the sampler runs, and what it keeps.
pub(super) trait Session {
    /// Waits until `until_ns`, or until sampling is to end, and tells whether it is.
    fn ends_by(&mut self, until_ns: u64) -> bool;

    /// Whether the program has left the code that is wanted. The latest tick may then show other code.
    fn has_moved_on(&self) -> bool {
        false
    }

    /// Changes ticks before they are written.
    fn edit(&self, _ticks: &mut [Tick]) {}
}

/// The launcher's socket. Sampling ends when the launcher stops writing.
impl Session for UnixStream {
    fn ends_by(&mut self, until_ns: u64) -> bool {
        is_readable_by(self, until_ns)
    }
}

/// Returns once the writer has been given the last tick.
pub(super) fn take_ticks<S: Session>(
    looks: &mut Looks,
    writing: &Writing,
    interval_ns: u64,
    start_ns: u64,
    session: &mut S,
) {
    let send_before = |ns: u64, looks: &mut Looks, session: &S| {
        let mut ticks = looks.recent.release_before(ns);
        session.edit(&mut ticks);
        writing.send(ticks, looks.cost);
    };
    let mut due_ns = start_ns + interval_ns / 4;
    let mut sent_ns = start_ns;
    let end_ns = loop {
        // Ticks at even times would beat against a loop of about their period, and show one that is not there.
        let tick_ns = due_ns + fingerprint(due_ns) % (interval_ns / 2).max(1);
        looks.collect_answers(tick_ns);
        let is_last = session.ends_by(tick_ns);
        let now_ns = monotonic_ns();
        let missed = now_ns.saturating_sub(tick_ns) / interval_ns;
        looks.miss(missed);
        due_ns += (missed + 1) * interval_ns;
        if is_last {
            break u64::MAX;
        }
        if writing.is_behind() {
            looks.miss(1);
            continue;
        }
        if now_ns - sent_ns >= BATCH_NS {
            send_before(now_ns - HELD_NS, looks, session);
            sent_ns = now_ns;
        }
        looks.tick();
        if session.has_moved_on() {
            break now_ns;
        }
        if looks.is_shut_out() {
            break u64::MAX;
        }
    };
    send_before(end_ns, looks, session);
}

/// Writes a byte to `launcher` once it is ready, and reads the program's pid. It samples until
/// `launcher` stops writing, and writes another byte once all is in the trace.
pub fn sample(Job { settings, window }: Job, mut launcher: UnixStream) -> io::Result<()> {
    let method = Method::best();
    let sampler = description(&settings, method);
    let interval_ns = sampler.interval_ns;
    let is_paused = Arc::new(AtomicBool::new(settings.filter.paused));
    let writing = Writing::start(&settings, sampler, is_paused.clone())?;
    let mark = format!("NVTX_TRACE_JOB={}", settings.job.as_deref().unwrap_or_default());
    let mut tree = Tree::new(Some(mark));
    let windows = Windows {
        job: window.and_then(|path| JobWindow::open(&path).ok()),
        filter: settings.filter,
        is_paused,
        obeys_library: true,
    };
    // `all` takes what the machine offers without remark. The trace has its warning either way.
    if method == Method::Proc && !settings.all {
        log::info!("{WITHOUT_PERF}");
    }
    let mut pid = [0; 4];
    launcher.write_all(&[0]).and_then(|()| launcher.read_exact(&mut pid))?;
    os::ask_for_prompt_turns();
    let start_ns = monotonic_ns();
    tree.adopt(u32::from_ne_bytes(pid), start_ns);
    let mut looks = Looks::new(tree, windows, method, start_ns);
    take_ticks(&mut looks, &writing, interval_ns, start_ns, &mut launcher);
    if looks.is_shut_out() && !settings.all {
        log::info!("{REFUSED}");
    }
    drop(looks);
    writing.finish();
    launcher.write_all(&[0])
}

/// Notes in the trace that its sampler died before the program ended.
pub fn note_early_end(settings: &Settings) -> io::Result<()> {
    let writing = Writing::start(settings, description(settings, Method::best()), Arc::default())?;
    writing.send(Vec::new(), SamplerCost { early_ends: 1, ..SamplerCost::default() });
    writing.finish();
    Ok(())
}
