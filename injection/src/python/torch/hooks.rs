//! Which functions of PyTorch get a hook, by the module that has them.

use super::steps::DOMAIN;
use super::{collectives, loader, operators, optimizers, phases, reducer};
use crate::python::api::api;
use crate::python::call_hook::{Call, Outcome, hook, hook_at};
use crate::python::lookup::{self, at_path};
use crate::python::object::Object;
use crate::python::ranges::LazyLabel;
use crate::python::{evaluator, imports, twin};
use std::cell::Cell;

static START_LOADER: LazyLabel = LazyLabel::new(DOMAIN, "start data loader");
static COMPILE: LazyLabel = LazyLabel::new(DOMAIN, "compile");
static CHECKPOINT: LazyLabel = LazyLabel::new(DOMAIN, "checkpoint");

/// What the setting asks for beyond the steps and their phases.
#[derive(Clone, Copy)]
pub struct Levels {
    modules: bool,
    operators: bool,
    shapes: bool,
}

impl Levels {
    /// `None` if no item asks for PyTorch's ranges.
    pub fn from_items(items: &[&str]) -> Option<Self> {
        let shapes = items.contains(&"torch-shapes");
        let operators = shapes || items.contains(&"torch-ops");
        let modules = items.contains(&"torch-modules");
        (modules || operators || items.contains(&"torch")).then_some(Self {
            modules,
            operators,
            shapes,
        })
    }
}

pub fn on_import(name: &str, module: &Object, levels: Levels) {
    let hooked = match name {
        "torch" => hook_torch(module, levels),
        "torch.distributed.distributed_c10d" => hook_distributed(module),
        "torch.distributed._functional_collectives" => collectives::hook_functional(module),
        "torch._dynamo.eval_frame" if twin::is_needed() => {
            at_path(module, "OptimizeContext.__init__")
                .and_then(|constructor| hook(&constructor, &prepare_to_compile))
        }
        "torch._dynamo.convert_frame" => hook_at(module, "_compile", &compile),
        "torch._dynamo.output_graph" => hook_compiled_graphs(module),
        "torch.serialization" => hook_at(module, "save", &save),
        "torch.distributed.checkpoint.state_dict_saver" => hook_at(module, "save", &checkpoint),
        "safetensors.torch" => hook_at(module, "save_file", &checkpoint),
        _ => return,
    };
    imports::expect_understood(name, hooked);
}

/// One part that is not understood does not cost the others.
fn hook_torch(torch: &Object, levels: Levels) -> Option<()> {
    phases::prepare(at_path(torch, "_C.is_grad_enabled")?.keep(), levels.modules);
    let parts = [
        at_path(torch, "nn.Module.__call__").and_then(|call| hook(&call, &phases::run_module)),
        hook_loaders(torch),
        // Before PyTorch 2.3, there is only the second.
        hook_at(torch, "autograd._engine_run_backward", &phases::run_backward)
            .or_else(|| hook_at(torch, "autograd.backward", &phases::run_backward)),
        hook_at(torch, "optim.Optimizer._patch_step_function", &optimizers::on_new_optimizer),
        hook_at(torch, "amp.GradScaler.update", &phases::update_scale)
            .or_else(|| hook_at(torch, "cuda.amp.GradScaler.update", &phases::update_scale)),
        // Only this runs as a child of `multiprocessing` ends, and `atexit` does not.
        lookup::module("threading").and_then(|own| hook_at(&own, "_shutdown", &shut_down)),
        if levels.operators { operators::start(torch, levels.shapes) } else { Some(()) },
    ];
    parts.into_iter().collect()
}

fn hook_distributed(c10d: &Object) -> Option<()> {
    let parts = [
        collectives::hook_process_groups(c10d),
        collectives::hook_data_parallel(),
        reducer::hook(),
    ];
    parts.into_iter().collect()
}

fn hook_loaders(torch: &Object) -> Option<()> {
    let data = at_path(torch, "utils.data")?;
    hook(&*at_path(&data, "dataloader._BaseDataLoaderIter.__next__")?, &loader::next_batch)?;
    hook(&*at_path(&data, "DataLoader.__iter__")?, &|call| START_LOADER.around(|| call.run()))?;
    hook_at(&data, "_utils.fetch._MapDatasetFetcher.fetch", &loader::fetch)?;
    hook_at(&data, "_utils.fetch._IterableDatasetFetcher.fetch", &loader::fetch)
}

/// `torch.compile` stores each graph that it has compiled as a global, which its new code then calls.
fn hook_compiled_graphs(output_graph: &Object) -> Option<()> {
    fn install_global(call: &Call) -> Outcome {
        let name = call.argument(1, "name").and_then(Object::as_text);
        if name.is_some_and(|name| name.starts_with("__compiled_fn"))
            && let Some(graph) = call.argument(2, "value")
        {
            hook(graph, &phases::run_graph);
        }
        call.run()
    }
    // Before PyTorch 2.3, there is only the second.
    hook_at(output_graph, "OutputGraph.install_global_unsafe", &install_global)
        .or_else(|| hook_at(output_graph, "OutputGraph.install_global", &install_global))
}

fn shut_down(call: &Call) -> Outcome {
    phases::end_step();
    operators::make_way();
    call.run()
}

/// Around the call with which `torch.compile` or an export first takes a function.
fn prepare_to_compile(call: &Call) -> Outcome {
    evaluator::watch();
    call.run()
}

fn compile(call: &Call) -> Outcome {
    COMPILE.around(|| phases::as_compiler(|| call.run()))
}

fn checkpoint(call: &Call) -> Outcome {
    thread_local! {
        // A distributed checkpoint saves each of its parts.
        static IS_SAVING: Cell<bool> = const { Cell::new(false) };
    }
    CHECKPOINT.around_outermost(&IS_SAVING, || call.run())
}

/// Pickling a tensor saves its storage into memory. A dictionary that is saved there is still a
/// checkpoint: Lightning writes each of its own that way.
fn save(call: &Call) -> Outcome {
    let is_to_memory = call.argument(1, "f").is_some_and(|to| to.class_name() == c"_io.BytesIO");
    let is_state = call.argument(0, "obj").is_some_and(|what| what.is_a(api().dictionary_class));
    if is_to_memory && !is_state { call.run() } else { checkpoint(call) }
}
