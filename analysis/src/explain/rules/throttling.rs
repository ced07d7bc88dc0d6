//! Time that a GPU loses to a lowered clock.

use super::super::finding::{Code, Finding};
use super::context::{Offer, RuleContext, percent};
use crate::durations::median;
use crate::job::{Span, Spans, Step, usual};
use nvtx_settings::format::duration;
use nvtx_trace::model::{Device, Trace};
use nvtx_trace::protocol::site::Payload;

const LEAST_SHARE: f64 = 0.03;
/// Throttled steps are compared with free ones if there are so many of each.
const FEWEST_STEPS: usize = 3;

/// A device's usual clock while it is throttled, and its highest, in MHz.
fn clocks(trace: &Trace, device: &Device, throttled: &Spans) -> Option<(f64, f64)> {
    let mut series = trace.tables.series.iter();
    let clock = series.find(|series| {
        series.site.thread == device.thread && series.site.name.ends_with("SM clock")
    })?;
    let readings = clock.samples.iter().filter_map(|sample| match sample.payload()? {
        Payload::Float(megahertz) => Some((sample.time_ns, megahertz)),
        _ => None,
    });
    let low = median(
        readings.clone().filter(|(ns, _)| throttled.contains(*ns)).map(|(_, megahertz)| megahertz),
    )?;
    Some((low, readings.map(|(_, megahertz)| megahertz).reduce(f64::max)?))
}

/// The cost is by how much throttled steps are slower, or where too few are not, by how low the clock is.
pub fn throttled(context: &mut RuleContext) -> Option<Finding> {
    let rank = context.rank;
    let devices = rank.trace.gpus().devices.iter().enumerate();
    let devices = devices.filter(|(_, device)| rank.members.processes.contains(&device.process));
    let with_spans =
        devices.map(|(index, device)| (index, device, Spans::from(device.throttled.clone())));
    let (index, device, throttled) = with_spans
        .max_by_key(|(.., spans)| spans.total_ns())
        .filter(|(.., spans)| !spans.is_empty())?;
    let clocks = clocks(rank.trace, device, &throttled);
    let is_held = |step: &&Step| 2 * throttled.ns_inside(step.span) > step.span.1 - step.span.0;
    let (held, free): (Vec<_>, Vec<_>) = rank.steady().iter().partition(is_held);
    let pace = |steps: &[&Step]| {
        usual(steps.iter().copied(), Step::mean_ns).filter(|_| steps.len() >= FEWEST_STEPS)
    };
    let paces = pace(&held).zip(pace(&free));
    let mut busy = throttled.and(&context.time);
    if let Some(time) = context.devices.iter().find(|time| time.device == index) {
        busy = busy.without(&time.idle);
    }
    let amounts: Vec<(Span, u64)> = match (paces, clocks) {
        (Some((held_ns, free_ns)), _) => held
            .iter()
            .map(|step| (step.span, ((held_ns - free_ns) * step.count as f64) as u64))
            .collect(),
        (None, Some((low, high))) => busy
            .iter()
            .map(|span| (span, ((span.1 - span.0) as f64 * (1.0 - low / high)) as u64))
            .collect(),
        (None, None) => return None,
    };
    let cost = context.take(
        Offer::measured(context.ledger.offer_amounts(&amounts, |_| busy.clone())),
        LEAST_SHARE,
    )?;
    let share = percent(context.share(throttled.and(&context.time).total_ns()));
    let clocks = clocks.filter(|(low, high)| low < high);
    let clocks = clocks
        .map_or(String::new(), |(low, high)| format!(", at {low:.0} MHz in place of {high:.0}"));
    let paces = paces.map_or(String::new(), |(held, free)| {
        format!(" A step then takes {} in place of {}.", duration(held), duration(free))
    });
    let message =
        format!("GPU {} is throttled for {share} of the time{clocks}.{paces}", device.index);
    let advice = "The timeline gives the reason. Check the cooling and the power limit with nvidia-smi -q -d PERFORMANCE,POWER,TEMPERATURE.";
    Some(context.finding(Code::Throttled, &cost, message, advice))
}
