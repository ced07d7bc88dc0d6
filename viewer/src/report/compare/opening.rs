//! The sentences that `diff` and `check` begin with: the step, the run, and what to blame.

use super::remarks::{NAME_COLUMNS, short, word};
use crate::text;
use nvtx_analysis::compare::{Cause, Comparison, Measure, RunChange, Shift, StepChange};
use nvtx_analysis::job::StepSource;

fn from_to(base_ns: f64, new_ns: f64) -> String {
    format!("from {} to {}", text::duration(base_ns), text::duration(new_ns))
}

/// Such as `slower, +20.1% (+15.0% to +25.4%)`.
fn judgement(shift: &Shift) -> String {
    let interval =
        shift.interval.map_or(String::new(), |ends| format!(" {}", text::interval(Some(ends))));
    format!("{}, {}{interval}", word(shift.verdict), text::percent(shift.change))
}

fn kernel(name: &str) -> String {
    short(&text::kernel_names(&[name], NAME_COLUMNS).concat(), "")
}

fn of_step(step: &StepChange) -> String {
    let name = if step.source == StepSource::Kernels {
        kernel(step.name)
    } else {
        short(step.name, step.domain)
    };
    if let Some(other) = step.other_step {
        let [base, new] = [step.base_ns, step.new_ns].map(text::duration);
        return format!(
            "The steps are not compared: {base} from one {} to the next before, and {new} from one {name} now. --step names one for both.",
            kernel(other)
        );
    }
    let judged = from_to(step.shift.base, step.shift.new);
    let basis = match step.measure {
        Measure::Tail => format!(", and its mean {judged}"),
        _ if step.shift.adjusted => format!(", and its quickest tenth {judged}"),
        _ => String::new(),
    };
    format!(
        "The step ({name}, start to start) went {}{basis}: {}.",
        from_to(step.base_ns, step.new_ns),
        judgement(&step.shift)
    )
}

fn of_run(run: &RunChange) -> String {
    let steps = run.steps.filter(|[base, new]| base != new).map_or(String::new(), |[base, new]| {
        format!(", and from {base} steps to {new}. With as many steps")
    });
    let part = if run.skips_start_up { " after its warm-up" } else { "" };
    format!(
        "The run{part} went {}{steps}: {}.",
        from_to(run.base_ns, run.new_ns),
        judgement(&run.shift)
    )
}

fn of_cause(cause: &Cause) -> String {
    let name = match cause.name.strip_prefix('(').and_then(|name| name.strip_suffix(')')) {
        Some(words) if !cause.is_on_gpu => short(words, ""),
        _ if cause.is_on_gpu => kernel(&cause.name),
        _ => short(&cause.name, cause.domain),
    };
    format!(
        "The likeliest cause is {name} ({}), which adds {} to a run.",
        cause.reason,
        text::duration(cause.added_ns)
    )
}

fn of_gpus(all: &Comparison) -> Option<String> {
    let [base, new] = &all.gpu.as_ref()?.gpus;
    let differ = !base.is_empty() && !new.is_empty() && base != new;
    let [base, new] =
        [base, new].map(|products| Vec::from_iter(products.iter().copied()).join(" and "));
    differ.then(|| format!("The GPUs differ: {base} before, {new} now."))
}

pub fn opening(all: &Comparison) -> Vec<String> {
    let no_run = "The runs' times are not compared, since one is from an older baseline or an excerpt with gaps.";
    let run = all.run.as_ref().map_or(no_run.into(), of_run);
    let lines =
        [all.step.as_ref().map(of_step), Some(run), of_gpus(all), all.cause.as_ref().map(of_cause)];
    lines.into_iter().flatten().collect()
}
