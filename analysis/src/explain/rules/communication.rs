//! Time in which ranks communicate, and compute nothing.

use super::super::finding::{Code, Finding};
use super::context::{RuleContext, percent};
use super::gpu::main_name;
use crate::job::roles::{Evidence, Role};
use crate::job::{GpuClass, Spans};

const LEAST_SHARE: f64 = 0.1;
const NAME_LETTERS: usize = 60;
const ADVICE: &str = "Overlap it with computing, or send less: accumulate gradients under no_sync(), use larger buckets or bf16, and check the links with nccl-tests. \
    Some of it may be waiting for a late rank, which the traces of all ranks together would show.";

/// With no GPU, nothing is computed while the thread is in a range that communicates.
fn communication_on_host(context: &mut RuleContext) -> Option<Finding> {
    let rank = context.rank;
    let names = rank.ranges.with_role(Role::Communication).filter(|kept| !rank.is_whole_loop(kept));
    let main = names.clone().max_by_key(|kept| kept.spans().and(&context.time).total_ns())?;
    let spans =
        names.fold(Spans::default(), |spans, kept| spans.or(&kept.spans())).and(&context.time);
    let cost = context.take(context.offer_on_host(&spans), LEAST_SHARE)?;
    let is_guessed = main.role.is_some_and(|(_, evidence)| evidence == Evidence::Hint);
    let message = format!(
        "Communication takes {}, with nothing computed meanwhile. It is mostly in {}{}.{}",
        context.each(spans.total_ns()),
        main.title,
        if is_guessed { ", which by its name communicates" } else { "" },
        context.of_that(spans.total_ns(), &cost),
    );
    let range = Some(main.title.clone());
    Some(Finding { range, ..context.finding(Code::ExposedCommunication, &cost, message, ADVICE) })
}

pub fn exposed_communication(context: &mut RuleContext) -> Option<Finding> {
    if context.devices.is_empty() {
        return communication_on_host(context);
    }
    let cost = context
        .take(context.offer_on_gpus(|device, _| device.communication.clone()), LEAST_SHARE)?;
    let gpu = &context.rank.gpu;
    let kernels =
        || gpu.operations().filter(|kernel| gpu.traits(kernel).class == GpuClass::Communication);
    let (name, _) = main_name(context, kernels())?;
    let name = name.trim_start_matches("void ").split(['(', '<']).next().unwrap_or_default();
    let name = String::from_iter(name.chars().take(NAME_LETTERS));
    let all = Spans::from_iter(kernels().map(|kernel| (kernel.start_ns, kernel.end_ns)))
        .and(&context.time);
    let exposed =
        Spans::from_iter(context.devices.iter().flat_map(|device| device.communication.iter()));
    let exposed_ns =
        context.devices.iter().map(|device| device.communication.total_ns()).sum::<u64>()
            / context.devices.len() as u64;
    let message = format!(
        "The GPU only communicates for {}, which is {} of all communication. Most of it is {name}.",
        context.each(exposed_ns),
        percent(exposed.total_ns() as f64 / all.total_ns().max(1) as f64),
    );
    Some(context.finding(Code::ExposedCommunication, &cost, message, ADVICE))
}
