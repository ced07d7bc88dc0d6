//! Tells a DataLoader's `next` that gives a batch from the one that ends the loop, which begins no step.
//!
//! Asking for the sampler's length would run the program's code. Workers have been given their tasks
//! ahead, so a loader with workers shows that it has run out. One without them finds that out only as it
//! asks its sampler. So there the ranges are written once it begins to fetch, with the time of the call.

use super::phases::{self, Entered};
use super::steps::Range;
use crate::python::call_hook::{Call, Outcome};
use crate::python::object::Object;
use crate::python::ranges::Time;
use std::cell::Cell;

/// PyTorch's `_DatasetKind.Map`.
const MAP_STYLE: usize = 0;

enum Prospect {
    /// It fetches, or waits for a worker. An iterable data set may still turn out to be at its end.
    Batch,
    End,
    UpToTheSampler,
}

/// How far a `next` that is up to the sampler has come.
#[derive(Clone, Copy)]
enum Progress {
    Sampling { since: Time },
    Fetching(Option<Entered>),
}

thread_local! {
    static PROGRESS: Cell<Option<Progress>> = const { Cell::new(None) };
}

fn prospect(batches: &Object) -> Option<Prospect> {
    // A class of the program's could make a property of a field, and its `__dict__` never runs one.
    let fields = batches.attribute("__dict__")?;
    let number = |name| fields.entry(name)?.as_number();
    Some(match fields.entry("_task_info") {
        Some(tasks) if tasks.entry_count()? == 0 => Prospect::End,
        None if number("_num_workers")? == 0 && number("_dataset_kind")? == MAP_STYLE => {
            Prospect::UpToTheSampler
        }
        _ => Prospect::Batch,
    })
}

pub fn next_batch(call: &Call) -> Outcome {
    let Some(batches) = call.argument(0, "self").filter(|_| !phases::is_in_phase()) else {
        return call.run();
    };
    match prospect(batches).unwrap_or(Prospect::Batch) {
        Prospect::End => {
            phases::end_epoch(false);
            call.run()
        }
        Prospect::Batch => {
            let entered = enter_data(Time::Now);
            leave_data(entered, call.run())
        }
        Prospect::UpToTheSampler => next_from_sampler(call),
    }
}

fn next_from_sampler(call: &Call) -> Outcome {
    let since = phases::note_time();
    let outer = PROGRESS.replace(Some(Progress::Sampling { since }));
    let outcome = call.run();
    match PROGRESS.replace(outer) {
        Some(Progress::Fetching(entered)) => leave_data(entered, outcome),
        // It has a fetcher of its own.
        _ if outcome.value().is_some() => leave_data(enter_data(since), outcome),
        _ => {
            phases::end_epoch(false);
            outcome
        }
    }
}

fn enter_data(time: Time) -> Option<Entered> {
    phases::enter(Range::Data, 0, false, time)
}

fn leave_data(entered: Option<Entered>, outcome: Outcome) -> Outcome {
    if let Some(entered) = entered {
        entered.leave();
        if outcome.value().is_none() {
            phases::end_epoch(true);
        }
    }
    outcome
}

/// Around a fetcher's `fetch`, in a worker or in the loader's own process.
pub fn fetch(call: &Call) -> Outcome {
    if let Some(Progress::Sampling { since }) = PROGRESS.get() {
        PROGRESS.set(Some(Progress::Fetching(enter_data(since))));
    }
    phases::run_phase(Range::Fetch, call)
}
