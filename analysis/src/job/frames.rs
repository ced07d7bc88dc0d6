//! What the libraries' sampled frames are for, by their names.

use crate::stacks::user_code::is_library;
use nvtx_trace::protocol::sampling::Function;

/// Whatever a thread does inside these, it runs a model or waits for one.
const MODEL_MODULES: [&str; 11] = [
    "torch.autograd",
    "torch.optim",
    "torch._dynamo",
    "torch._inductor",
    "jax._src",
    "libjax",
    "_jax",
    "xla_extension",
    "tensorflow.",
    "keras.",
    "onnxruntime",
];
/// Parts of the names of the operators in which a model should spend its time.
const MODEL_OPERATORS: [&str; 8] =
    ["mm", "matmul", "linear", "conv", "attention", "rnn", "lstm", "gru"];
const SAVING_FUNCTIONS: [&str; 4] =
    ["save_pretrained", "save_checkpoint", "_save_checkpoint", "save_state"];
/// In these, each function whose name begins with `save` does.
const SAVING_MODULES: [&str; 4] =
    ["torch.serialization", "torch.distributed.checkpoint", "safetensors", "orbax"];
const POOL_MODULES: [&str; 6] =
    ["concurrent.futures", "multiprocessing", "threading", "queue", "joblib", "dask"];
const ROW_FUNCTIONS: [&str; 4] = ["apply", "iterrows", "itertuples", "map"];

fn is_in(function: &Function, modules: &[&str]) -> bool {
    modules.iter().any(|module| function.module.starts_with(module))
}

/// Whether a function calls a PyTorch module's `forward`.
pub fn calls_forward(function: &Function) -> bool {
    function.module == "torch.nn.modules.module" && function.name.ends_with("_call_impl")
}

/// Whether a function makes a forward pass, a backward pass or an update.
pub fn runs_model(function: &Function) -> bool {
    calls_forward(function) || is_in(function, &MODEL_MODULES)
}

/// Whether an operator, such as `aten::addmm`, is a matrix product or the like.
pub fn is_models_own_work(operator: &str) -> bool {
    MODEL_OPERATORS.iter().any(|part| operator.contains(part))
}

pub fn saves_checkpoint(function: &Function) -> bool {
    is_library(function)
        && (SAVING_FUNCTIONS.contains(&function.name.as_str())
            || function.name.starts_with("save") && is_in(function, &SAVING_MODULES))
}

/// Whether a function hands work to other threads or processes, or waits for them.
pub fn is_of_pool(function: &Function) -> bool {
    is_library(function) && is_in(function, &POOL_MODULES) || function.name.contains("pthread_join")
}

/// Whether a function of pandas calls Python once for each row.
pub fn goes_row_by_row(function: &Function) -> bool {
    function.module.starts_with("pandas.core") && ROW_FUNCTIONS.contains(&function.name.as_str())
}

/// Whether a function is the loop of a DataLoader's worker.
pub fn is_loader_worker(function: &Function) -> bool {
    function.name == "_worker_loop" && function.module.starts_with("torch.utils.data")
}

/// Whether a range is our annotator's around the start of a pass over a DataLoader.
pub fn starts_loader(name: &str) -> bool {
    name == "start data loader"
}

/// Whether a kernel is one of PyTorch's.
pub fn is_pytorch_kernel(name: &str) -> bool {
    name.contains("at::native") || name.starts_with("triton_poi")
}
