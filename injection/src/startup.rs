//! Sets a process up for recording: at its first NVTX call, and again after each fork.

use crate::config::configuration;
use crate::measuring::ProcessMetrics;
use crate::os::{self, AtomicRef};
use crate::process::{self, Process, SizeLimits};
use crate::rank::{Rank, placement_at_start};
use crate::sink::{Sink, WRITTEN_CHUNK_BYTES};
use crate::started_ranges::StartedRanges;
use crate::window::Window;
use nvtx_protocol::command_line;
use nvtx_protocol::header::Ring;
use nvtx_protocol::limits;
use nvtx_protocol::record::{self, Head, HeadClock};
use nvtx_store::{Route, Target, launcher};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::{SystemTime, UNIX_EPOCH};

/// Large enough that getting a chunk costs little per event, small enough to stay in cache.
const MAPPED_CHUNK_BYTES: usize = 256 << 10;
const PROGRAM_NAME_BYTES: usize = 64;

/// The state that was created last. In a forked child, that is its parent's.
static PARENT: AtomicRef<Process> = AtomicRef::new();

/// Opens the trace. Call it with signals blocked. `may_spawn` is false after a fork that bypassed
/// the C library, whose locks may then be held for ever.
pub fn start(may_spawn: bool) -> &'static Process {
    let configuration = configuration();
    let (id, clock) = (nvtx_store::os::random_id(), configuration.clock);
    let (origin, wall) = (clock.pair(), SystemTime::now().duration_since(UNIX_EPOCH));
    let lineage = os::lineage(configuration.boot);

    let mut route = Route::for_process(&configuration.settings, &configuration.folder);
    if let Target::File(request) = &mut route.target {
        request.lineage = lineage;
    }
    let may_be_ring = matches!(route.target, Target::Collector { .. });
    let settings = &configuration.settings;
    let rank = Rank::new(PARENT.get().map_or_else(placement_at_start, |old| old.rank.current().0));
    rank.refresh();
    rank.take_change();
    let placement = rank.current().0;
    let is_wanted = settings.filter.wants_rank(placement.rank);
    let inherited = PARENT.get().map(|parent| &parent.sink).filter(|sink| !sink.is_standing_by());
    let sink = match is_wanted {
        true => Sink::open(route, configuration.spool.as_deref(), inherited, id, may_spawn),
        false => Sink::standing_by(),
    };

    let asked_slot = settings.max_size.filter(|_| settings.keep_newest).map(Ring::slot_bytes_for);
    let slot = sink.ring().map(|ring| ring.slot_bytes).or(asked_slot);
    let limits = match slot {
        Some(slot) => SizeLimits::slots_of(slot),
        None if sink.is_direct() => SizeLimits::growing_to(MAPPED_CHUNK_BYTES),
        None if sink.is_written() => SizeLimits::growing_to(WRITTEN_CHUNK_BYTES),
        None => SizeLimits::growing_to(Ring::LARGEST_SLOT as usize),
    };

    let whole = os::command_line();
    let command =
        if settings.command_line { whole } else { command_line::without_arguments(&whole) };
    let program =
        command.first().and_then(|first| Path::new(first).file_name()).unwrap_or_default();
    let program = limits::cut(program.as_encoded_bytes(), PROGRAM_NAME_BYTES);
    let process = Box::leak(Box::new(Process {
        id,
        clock,
        limits,
        head: Head {
            host: nvtx_store::os::host_name(),
            program: String::from_utf8_lossy(program).into_owned(),
            pid: std::process::id(),
            clock: HeadClock { origin, latest: origin },
            wall_ns: wall.map_or(0, |wall| wall.as_nanos() as u64),
            boot: configuration.boot,
            ..Head::default()
        },
        description: record::Process {
            command: command_line::shortened(command, limits.largest_chunk / 16),
            parent_pid: std::os::unix::process::parent_id(),
            lineage,
            forked: os::is_forked(),
            watched: sink.file().is_some_and(|trace| {
                launcher::ask_to_watch(trace.path(), trace.header().trace_id(), id)
            }),
            reading_ticks: clock.reading_ticks(),
            buffered: sink.is_buffered(),
            filters: settings.filter.described(),
            ..record::Process::default()
        },
        rank,
        is_standing_by: AtomicBool::new(!is_wanted),
        warnings: if inherited.is_none() { configuration.warnings.clone() } else { Vec::new() },
        has_written_preamble: AtomicBool::new(false),
        started: (slot.is_some() || may_be_ring).then(StartedRanges::new).flatten(),
        inherited_threads: process::threads_so_far(),
        measuring: is_wanted.then(|| ProcessMetrics::new(settings, placement)).flatten(),
        window: Window::new(
            &settings.filter,
            sink.switch(settings.filter.paused),
            configuration.job_window.as_ref(),
            configuration.first_call_ns,
        ),
        watched: (!settings.measuring.metrics.is_empty() || !settings.filter.capture.is_empty())
            .then(Default::default),
        sink,
    }));
    process.window.exclude_rank(!is_wanted);
    let process = &*process;
    os::publish(process.window.published());
    PARENT.set(process);
    process
}
