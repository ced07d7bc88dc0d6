//! Time in which ranks communicate, and compute nothing.

use super::super::finding::{Code, Finding};
use super::context::{Offer, RuleContext, percent};
use super::gpu::main_name;
use super::pricing::Cure;
use crate::job::roles::{Evidence, Role};
use crate::job::threads::awaited_by_host;
use crate::job::{GpuClass, Spans, kernel_title, title};
use crate::stacks::Place;
use itertools::Itertools;

const LEAST_SHARE: f64 = 0.1;

fn advice(context: &RuleContext) -> String {
    let remedy = context.advice(
        "Overlap it with computing, or send less: accumulate gradients under no_sync(), use larger buckets or bf16, and check the links with nccl-tests.",
        "Overlap it with computing, with calls that do not block, or send fewer and larger messages.",
    );
    format!(
        "{remedy} Some of it may be waiting for a late rank, which the traces of all ranks together would show."
    )
}

/// With no GPU, nothing is computed while the thread is in a range that communicates, or waits for one on another thread.
fn communication_on_host(context: &mut RuleContext) -> Option<Finding> {
    let rank = context.rank;
    let own = rank.ranges.with_role(Role::Communication).filter(|kept| !rank.is_whole_loop(kept));
    let own = own.map(|kept| (kept.title.clone(), kept.role, kept.spans()));
    let awaited = awaited_by_host(context.threads)
        .into_iter()
        .map(|one| (one.name, one.span))
        .into_group_map();
    let awaited = awaited
        .into_iter()
        .filter(|(name, _)| context.names.role(*name) == Some(Role::Communication));
    let awaited = awaited.sorted_by_key(|(name, _)| *name).map(|(id, spans)| {
        let name = context.names.name(id);
        (
            title(&name.name, rank.trace.domain_name(name.domain)),
            context.names.names[id as usize],
            Spans::from(spans),
        )
    });
    let all = Vec::from_iter(own.chain(awaited));
    let (main, role, _) =
        all.iter().max_by_key(|(.., spans)| spans.and(&context.time).total_ns())?;
    let spans =
        Spans::from_iter(all.iter().flat_map(|(.., spans)| spans.iter())).and(&context.time);
    let cost = context.take(context.offer_on_host(&spans), LEAST_SHARE)?;
    let is_guessed = role.is_some_and(|(_, evidence)| evidence == Evidence::Hint);
    let message = format!(
        "Communication takes {}, with nothing computed meanwhile. It is mostly in {}{}.{}",
        context.each(spans.total_ns()),
        main,
        if is_guessed { ", which by its name communicates" } else { "" },
        context.of_that(spans.total_ns(), &cost),
    );
    let range = Some(main.clone());
    Some(Finding {
        range,
        ..context.finding(Code::ExposedCommunication, &cost, message, &advice(context))
    })
}

pub fn exposed_communication(context: &mut RuleContext) -> Option<Finding> {
    if context.devices.is_empty() {
        return communication_on_host(context);
    }
    let claim = context.offer_on_gpus(|device, _| device.communication.clone());
    if claim.total_ns() == 0 {
        return None;
    }
    let gpu = &context.rank.gpu;
    let kernels =
        || gpu.operations().filter(|kernel| gpu.traits(kernel).class == GpuClass::Communication);
    let cure = Cure::Without(kernels().map(|kernel| kernel.site_index()).unique().collect());
    let cost = context.take(Offer { claim, cure }, LEAST_SHARE)?;
    let name = kernel_title(&main_name(context, kernels())?.0);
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
    // The host may be anywhere while the GPU communicates.
    let place = Place::default();
    Some(Finding {
        place,
        ..context.finding(Code::ExposedCommunication, &cost, message, &advice(context))
    })
}
