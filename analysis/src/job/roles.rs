//! What ranges, kernels and functions are for. Every name that the analysis knows is in this file.
//!
//! A library's name is a record of what it does. A word in a user's name is only a hint, which
//! whoever reads it must check against the times.

use crate::filter::{Given, PROFILER_STEP};
use crate::stacks::user_code::is_library;
use nvtx_settings::selector::Selector;
use nvtx_trace::model::{EventKind, Samples, Site};
use nvtx_trace::protocol::sampling::Function;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Fetching the next batch.
    Input,
    Communication,
    /// Waiting, perhaps for other ranks.
    Wait,
    /// Python's garbage collector.
    Collection,
    Compilation,
    Checkpoint,
    /// A backward pass or an optimizer.
    Training,
}

/// How a role is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// A word in a user's name.
    Hint,
    /// A library or our annotator named it.
    Recorded,
    /// An option names it.
    Given,
}

/// The domains of our annotator. PyTorch's and JAX's profilers put their frames in the second.
pub const TORCH_DOMAIN: &str = "torch";
pub const PYTHON_DOMAIN: &str = "python";

/// Those of its ranges for requests, for `generate()` and for JAX.
const ASGI_DOMAIN: &str = "asgi";
const TRANSFORMERS_DOMAIN: &str = "transformers";
const JAX_DOMAIN: &str = "jax";
const ANNOTATOR_DOMAINS: [&str; 5] =
    [TORCH_DOMAIN, PYTHON_DOMAIN, ASGI_DOMAIN, TRANSFORMERS_DOMAIN, JAX_DOMAIN];

/// What the requests of all routes are called, as steps.
pub const REQUEST_STEP: &str = "request";

/// What the steps of vLLM and of SGLang are called here.
pub const SERVING_STEPS: [&str; 2] = ["execute_…", "step[…]"];

const OPERATOR_PREFIXES: [&str; 7] =
    ["aten::", "FSDP::", "autograd::", "torch::autograd::", "c10d::", "nccl:", "gloo:"];
const TRAINING_PREFIXES: [&str; 3] = ["autograd::engine", "torch::autograd::", "Optimizer.step#"];
const COMMUNICATION_PREFIXES: [&str; 4] = ["MPI_", "c10d::", "nccl", "gloo:"];
/// Every rank must call each of these as often as the others.
const COLLECTIVES: [&str; 5] = ["allreduce", "allgather", "alltoall", "reducescatter", "barrier"];
/// These words have other meanings too, as in `broadcast_mul`.
const VAGUE_COMMUNICATION: [&str; 8] =
    ["broadcast", "bcast", "send", "recv", "reduce", "gather", "scatter", "collective"];
const WAIT_WORDS: [&str; 6] = ["wait", "sync", "mpi", "halo", "exchange", "receive"];
/// Beside the collectives: the libraries of NCCL's family, the all-reduce of vLLM and SGLang,
/// DeepEP, and PyTorch's symmetric memory.
const COMMUNICATION_KERNELS: [&str; 9] = [
    "nccl",
    "rccl",
    "msccl",
    "nvshmem",
    "crossdevicereduce",
    "quickreduce",
    "deepep",
    "multimem",
    "symmetricmemory",
];
/// Parts of the names of each kind's kernels, in lower case. The first kind that matches counts, since
/// a convolution may run as a matrix product.
const KERNEL_KINDS: [(&str, &[&str]); 6] = [
    ("attention", &["attention", "attn", "fmha", "flash", "sdpa"]),
    (
        "convolution",
        &[
            "convol", "conv1d", "conv2d", "conv3d", "conv_", "fprop", "dgrad", "wgrad", "winograd",
            "scudnn",
        ],
    ),
    ("matmul", &["gemm", "gemv", "matmul", "nvjet", "cijk_"]),
    (
        "normalization",
        &["_norm", "layernorm", "batchnorm", "groupnorm", "rmsnorm", "bn_fw", "bn_bw"],
    ),
    ("reduction", &["reduce", "softmax", "triton_red", "triton_per"]),
    ("elementwise", &["elementwise", "pointwise", "triton_poi", "multi_tensor_apply"]),
];
const INPUT_WORDS: [&str; 7] =
    ["data", "dataloader", "loader", "load", "loading", "fetch", "prefetch"];
const BATCH_VERBS: [&str; 5] = ["next", "get", "read", "wait", "make"];
/// Beside one of these, a word for input means something else.
const NOT_INPUT_WORDS: [&str; 13] = [
    "parallel",
    "copy",
    "state",
    "checkpoint",
    "weights",
    "model",
    "cache",
    "balance",
    "process",
    "compute",
    "forward",
    "backward",
    "fsdp",
];

/// The words of a name, in lower case. `allReduce`, `all_reduce` and `All reduce` have the same.
struct Words(Vec<String>);

impl Words {
    fn of(name: &str) -> Self {
        let mut spaced = String::new();
        let mut is_after_lower_case = false;
        for letter in name.chars() {
            if letter.is_uppercase() && is_after_lower_case {
                spaced.push(' ');
            }
            is_after_lower_case = letter.is_lowercase();
            spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        }
        Self(spaced.split_whitespace().map(str::to_owned).collect())
    }

    fn has(&self, any: &[&str]) -> bool {
        self.0.iter().any(|word| any.contains(&word.as_str()))
    }

    fn are_only(&self, any: &[&str]) -> bool {
        !self.0.is_empty() && self.0.iter().all(|word| any.contains(&word.as_str()))
    }

    /// Whether one of these begins where a word does. So `small_reduce` has no `allreduce`.
    fn has_phrase(&self, any: &[&str]) -> bool {
        let joined = self.0.concat();
        let mut rest = joined.as_str();
        self.0.iter().any(|word| {
            let begins = any.iter().any(|phrase| rest.starts_with(phrase));
            rest = &rest[word.len()..];
            begins
        })
    }
}

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

fn any_matches(selectors: &[Selector], name: &str, domain: &str) -> bool {
    selectors.iter().any(|selector| selector.matches(name, domain))
}

pub fn is_annotators(domain: &str) -> bool {
    ANNOTATOR_DOMAINS.contains(&domain)
}

/// Our annotator's events in a program that serves.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Served {
    Request,
    Generate,
    Prefill,
    Decode,
    /// A mark, with the number of tokens that a call of `generate()` has made.
    Tokens,
}

pub fn served(name: &str, domain: &str) -> Option<Served> {
    match (domain, name) {
        (ASGI_DOMAIN, _) => Some(Served::Request),
        (TRANSFORMERS_DOMAIN, "generate") => Some(Served::Generate),
        (TRANSFORMERS_DOMAIN, "prefill") => Some(Served::Prefill),
        (TRANSFORMERS_DOMAIN, "decode") => Some(Served::Decode),
        (TRANSFORMERS_DOMAIN, "tokens") => Some(Served::Tokens),
        _ => None,
    }
}

/// Our annotator's ranges in JAX.
#[derive(Clone, Copy, PartialEq)]
pub enum InJax {
    /// A call of a jitted function.
    Call,
    /// Tracing and lowering, which come before compiling.
    Preparing,
    Compiling,
    Waiting,
}

pub fn in_jax(name: &str, domain: &str) -> Option<InJax> {
    match (domain, name) {
        (JAX_DOMAIN, "trace" | "lower") => Some(InJax::Preparing),
        (JAX_DOMAIN, "compile") => Some(InJax::Compiling),
        (JAX_DOMAIN, "block_until_ready") => Some(InJax::Waiting),
        (JAX_DOMAIN, _) => name.starts_with("jit(").then_some(InJax::Call),
        _ => None,
    }
}

/// Whether a range is an operator of PyTorch.
pub fn is_operator(name: &str) -> bool {
    starts_with_any(name, &OPERATOR_PREFIXES)
}

/// Whether a range is that in which PyTorch's profiler shows a DataLoader taking a batch from its workers.
pub fn has_workers(name: &str) -> bool {
    name.contains("MultiProcessing")
}

/// Whether a range is our annotator's around the work of a DataLoader's worker.
pub fn makes_batch(name: &str) -> bool {
    name == "make batch"
}

/// Whether a range is a Python frame that a profiler has added.
pub fn is_frame(name: &str, domain: &str) -> bool {
    domain == PYTHON_DOMAIN && name.contains([':', '<', '$'])
}

/// Whether PyTorch's profiler or our annotator calls a range a step.
pub fn is_declared_step(name: &str, domain: &str) -> bool {
    name == PROFILER_STEP || domain == TORCH_DOMAIN && ["step", "eval step"].contains(&name)
}

/// Whether a range is a step that our annotator has inferred from PyTorch's calls.
pub fn is_inferred_step(name: &str, domain: &str) -> bool {
    domain == TORCH_DOMAIN && is_declared_step(name, domain)
}

/// The name under which the steps of vLLM and SGLang add up. Theirs hold each batch's sizes.
pub fn serving_step(name: &str) -> Option<&'static str> {
    let counts_requests = |words: [&str; 2]| words.iter().all(|word| name.contains(word));
    let is_vllm =
        counts_requests(["_context_", "_generation_"]) || counts_requests(["_new_", "_cached_"]);
    if name.starts_with("execute_") && is_vllm {
        Some(SERVING_STEPS[0])
    } else {
        (name.starts_with("step[") && name.ends_with(']')).then_some(SERVING_STEPS[1])
    }
}

/// Whether the names of a range and of one that repeats inside it say which is the step: `Some(true)`
/// for the inner one.
pub fn inner_is_step(outer: &str, inner: &str) -> Option<bool> {
    let rank = |name: &str| {
        let words = Words::of(name);
        i8::from(words.has(&["step", "timestep", "iteration", "iter", "batch"]))
            - i8::from(words.has(&["epoch", "layer", "block"]))
    };
    (rank(outer) != rank(inner)).then(|| rank(inner) > rank(outer))
}

/// Whether a word in a range's name suggests that it is a step.
pub fn suggests_step(name: &str) -> bool {
    inner_is_step("", name) == Some(true)
}

/// What a range is called as a step.
pub fn step_name(name: &str) -> &str {
    serving_step(name).unwrap_or(name)
}

/// Whether a range in the domain of a step is one of its instances. A request is named by its method and route.
pub fn is_instance_of_step(step: &str, name: &str) -> bool {
    step == step_name(name) || step == REQUEST_STEP && (name.contains(" /") || name.ends_with(')'))
}

/// Whether every rank must enter a range as often as the others.
pub fn is_collective(name: &str) -> bool {
    Words::of(name).has_phrase(&COLLECTIVES)
}

pub fn is_communication_kernel(given: &Given, name: &str) -> bool {
    let words = Words::of(name);
    words.has_phrase(&COMMUNICATION_KERNELS)
        || words.has_phrase(&COLLECTIVES[..4])
        || any_matches(&given.communication, name, "")
}

/// What a GPU operation does, as far as its name tells. `None` for a site of calls or waits.
pub fn operation_kind(given: &Given, site: &Site) -> Option<&'static str> {
    match site.kind {
        EventKind::Memcpy | EventKind::Memset => Some("copy"),
        EventKind::Kernel | EventKind::Graph if is_communication_kernel(given, &site.name) => {
            Some("communication")
        }
        EventKind::Kernel | EventKind::Graph => {
            let name = site.name.to_ascii_lowercase();
            let known =
                KERNEL_KINDS.iter().find(|(_, parts)| parts.iter().any(|part| name.contains(part)));
            Some(known.map_or("other", |(kind, _)| kind))
        }
        _ => None,
    }
}

pub fn is_backward_kernel(name: &str) -> bool {
    Words::of(name).has(&["backward", "bwd", "wgrad", "dgrad"])
}

/// Whether a call of the GPU's API always waits for the GPU.
pub fn is_synchronizing_call(name: &str) -> bool {
    name.contains("Synchronize")
}

fn recorded_role(name: &str, domain: &str) -> Option<Role> {
    let is_loader = name.starts_with("enumerate(DataLoader)")
        || name.contains("dataloader.py(") && name.ends_with("__next__");
    match (domain, name) {
        (TORCH_DOMAIN, "data" | "start data loader") => Some(Role::Input),
        (TORCH_DOMAIN, "backward" | "optimizer") => Some(Role::Training),
        (TORCH_DOMAIN, "compile") => Some(Role::Compilation),
        (TORCH_DOMAIN, "checkpoint") => Some(Role::Checkpoint),
        (TORCH_DOMAIN, "wait") | ("MPI" | "NCCL", _) => Some(Role::Communication),
        (PYTHON_DOMAIN, "garbage collection") | (_, "Python GC") => Some(Role::Collection),
        _ if matches!(in_jax(name, domain), Some(InJax::Preparing | InJax::Compiling)) => {
            Some(Role::Compilation)
        }
        _ if is_loader => Some(Role::Input),
        _ if starts_with_any(name, &TRAINING_PREFIXES) => Some(Role::Training),
        _ if starts_with_any(name, &COMMUNICATION_PREFIXES) => Some(Role::Communication),
        (TORCH_DOMAIN, _) => {
            let words = Words::of(name);
            let sends = words.has_phrase(&COLLECTIVES) || words.has(&["isend", "irecv"]);
            (sends || words.are_only(&VAGUE_COMMUNICATION)).then_some(Role::Communication)
        }
        _ => None,
    }
}

fn hinted_role(name: &str) -> Option<Role> {
    let words = Words::of(name);
    let is_input = words.has(&INPUT_WORDS) || words.has(&["batch"]) && words.has(&BATCH_VERBS);
    if words.are_only(&["gc", "python"]) && words.has(&["gc"]) || words.has(&["garbage"]) {
        Some(Role::Collection)
    } else if words.has(&["compile", "recompile", "compilation"]) && !words.has(&["region"]) {
        Some(Role::Compilation)
    } else if words.has_phrase(&COLLECTIVES) || words.are_only(&VAGUE_COMMUNICATION) {
        Some(Role::Communication)
    } else if words.are_only(&["backward", "pass"]) && words.has(&["backward"]) {
        Some(Role::Training)
    } else if is_input && !words.has(&NOT_INPUT_WORDS) {
        Some(Role::Input)
    } else {
        (words.has(&WAIT_WORDS) || words.has(&VAGUE_COMMUNICATION)).then_some(Role::Wait)
    }
}

/// The role of a range. Where the user names the waits, no other range is guessed to be one.
pub fn role_of(given: &Given, name: &str, domain: &str) -> Option<(Role, Evidence)> {
    if any_matches(&given.communication, name, domain) || any_matches(&given.waits, name, domain) {
        return Some((Role::Communication, Evidence::Given));
    }
    if let Some(role) = recorded_role(name, domain) {
        return Some((role, Evidence::Recorded));
    }
    let is_users = !is_operator(name) && !is_frame(name, domain) && !name.starts_with("Optimizer.");
    // A route or a jitted function is named after anything, as `GET /data` is.
    let is_call = served(name, domain).is_some() || in_jax(name, domain).is_some();
    let role = hinted_role(name).filter(|_| is_users && !is_call)?;
    let is_overruled = !given.waits.is_empty() && [Role::Communication, Role::Wait].contains(&role);
    (!is_overruled).then_some((role, Evidence::Hint))
}

/// How it is known that a rank may wait for others in a range. `None` if it is not.
pub fn waits_in(given: &Given, name: &str, domain: &str) -> Option<Evidence> {
    match role_of(given, name, domain)? {
        (_, Evidence::Recorded) if !given.waits.is_empty() => None,
        (Role::Communication | Role::Wait, evidence) => Some(evidence),
        _ => None,
    }
}

/// What a sampled stack shows its thread doing.
#[derive(Clone, Copy)]
pub enum Activity {
    Importing,
    /// A DataLoader is asked for its next batch.
    NextBatch,
    /// A DataLoader's worker makes a batch.
    MakingBatch,
    TakingFromQueue,
    /// It is in a user's function whose name suggests input.
    NamedInput,
    /// An event loop or a server waits for its sockets.
    AwaitingRequests,
    InPyTorch,
    /// A thread of a pool runs a task.
    InThreadPool,
    Communicating,
}

impl Activity {
    pub fn is_shown_by(self, function: &Function) -> bool {
        let Function { name, module, is_system, .. } = function;
        match self {
            Self::Importing => name == "_find_and_load",
            Self::NextBatch => name == "__next__" && module.starts_with("torch.utils.data"),
            Self::MakingBatch => name == "fetch" && module.starts_with("torch.utils.data"),
            Self::TakingFromQueue => name == "get" && module.starts_with("queue"),
            Self::NamedInput => {
                let is_binary_only = module.contains(".so") && function.file.is_none();
                !is_library(function) && !is_binary_only && hinted_role(name) == Some(Role::Input)
            }
            Self::AwaitingRequests => {
                let waits = ["_run_once", "serve_forever", "epoll_wait", "accept", "accept4"];
                *is_system && waits.contains(&name.as_str())
            }
            Self::Communicating => call_of(function) == Some(Call::Communication),
            Self::InPyTorch => module.starts_with("torch."),
            Self::InThreadPool => name == "run" && THREAD_POOL_MODULES.contains(&module.as_str()),
        }
    }

    /// For each stack's number, whether any of its frames shows this activity.
    pub fn by_stack(self, samples: &Samples) -> Vec<bool> {
        let by_function = Vec::from_iter(samples.functions.iter().map(|one| self.is_shown_by(one)));
        let mut by_stack = vec![false];
        for frame in &samples.stacks {
            by_stack.push(by_stack[frame.caller as usize] || by_function[frame.function as usize]);
        }
        by_stack
    }
}

const THREAD_POOL_MODULES: [&str; 2] = ["concurrent.futures.thread", "anyio._backends._asyncio"];
const SERVER_MODULES: [&str; 12] = [
    "uvicorn",
    "hypercorn",
    "granian",
    "daphne",
    "starlette",
    "fastapi",
    "litestar",
    "quart",
    "sanic",
    "aiohttp.web",
    "tornado.web",
    "django.core.handlers",
];
/// A server makes its app and starts it in these, and a notebook runs its cells.
const ALONE_MODULES: [&str; 4] = ["uvicorn.config", "uvicorn.lifespan", "ipykernel", "IPython"];

/// What a sampled function is to an asyncio loop.
#[derive(Clone, Copy, PartialEq)]
pub enum LoopFrame {
    Runs,
    /// Any other part of asyncio.
    Helps,
    Serves,
    /// What it calls has the loop to itself.
    RunsAlone,
}

pub fn loop_frame(function: &Function) -> Option<LoopFrame> {
    let Function { name, module, is_system, .. } = function;
    if *is_system && module.starts_with("asyncio.") {
        // uvloop has no frames of its own below the runner's.
        let runs = module == "asyncio.runners" && name == "run" || name == "run_forever";
        return Some(if runs { LoopFrame::Runs } else { LoopFrame::Helps });
    }
    let serves = starts_with_any(module, &SERVER_MODULES);
    let is_alone = Activity::Importing.is_shown_by(function)
        || starts_with_any(module, &ALONE_MODULES)
        || serves && name == "lifespan";
    let frame =
        if is_alone { Some(LoopFrame::RunsAlone) } else { serves.then_some(LoopFrame::Serves) };
    frame.filter(|_| is_library(function))
}

const COMMUNICATION_MODULES: [&str; 7] = [
    "libmpi",
    "libnccl",
    "librccl",
    "libgloo",
    "liboshmem",
    "libcaf",
    "torch.distributed.distributed_c10d",
];
const COMMUNICATION_FUNCTIONS: [&str; 5] =
    ["MPI_", "PMPI_", "c10d::", "gloo::", "pthread_barrier_wait"];

/// What a thread waits for, if it stays inside a library's function.
#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    /// A collective, a send or a receive.
    Communication,
    /// Reading a socket or a pipe's messages.
    Receiving,
    AwaitingRequests,
    /// A queue or a condition.
    AwaitingWork,
}

pub fn call_of(function: &Function) -> Option<Call> {
    let Function { name, module, scope, is_system, .. } = function;
    let name = if *is_system { name.trim_start_matches('_') } else { name };
    let is_method = |class: &str| *is_system && scope.as_deref() == Some(class);
    let is_any = |prefixes: &[&str]| *is_system && starts_with_any(name, prefixes);
    if starts_with_any(module, &COMMUNICATION_MODULES)
        || starts_with_any(name, &COMMUNICATION_FUNCTIONS)
        || is_method("Barrier")
    {
        Some(Call::Communication)
    } else if Activity::AwaitingRequests.is_shown_by(function) || is_any(&["libc_accept"]) {
        Some(Call::AwaitingRequests)
    } else if is_any(&["recv", "libc_recv"]) {
        Some(Call::Receiving)
    } else {
        let awaits = is_method("Condition")
            || is_any(&["pthread_cond_", "worker"])
            || Activity::TakingFromQueue.is_shown_by(function);
        awaits.then_some(Call::AwaitingWork)
    }
}

/// A call of MPI under the name that the program has for it. The library's own begins with `P`.
pub fn call_name(name: &str) -> &str {
    if starts_with_any(name, &["PMPI_", "pmpi_"]) { &name[1..] } else { name }
}

#[cfg(test)]
mod tests {
    use super::Evidence::{Hint, Recorded};
    use super::Role::*;
    use super::*;

    #[test]
    fn libraries_record_roles_and_users_words_only_hint() {
        for (name, role) in [
            ("load batch", Some((Input, Hint))),
            ("nextBatch", Some((Input, Hint))),
            ("enumerate(DataLoader)#_Iter.__next__", Some((Input, Recorded))),
            ("DistributedDataParallel.forward", None),
            ("load_state_dict", None),
            ("aten::broadcast_tensors", None),
            ("Torch-Compiled Region: 0/0", None),
            ("_compile.compile_inner (dynamo_timed)", Some((Compilation, Hint))),
            ("MPI_Iallreduce", Some((Communication, Recorded))),
            ("grad AllReduce", Some((Communication, Hint))),
            ("broadcast_mul", Some((Wait, Hint))),
            ("backward substitution", None),
        ] {
            assert_eq!(role_of(&Given::default(), name, ""), role, "{name}");
        }
    }

    #[test]
    fn a_kernel_communicates_only_if_whole_words_say_so() {
        for (name, communicates) in [
            ("ncclDevKernel_SendRecv", true),
            ("void sglang::cross_device_reduce_2stage<half, 8>", true),
            ("void deep_ep::internode_ll::combine<3, 10>", true),
            ("two_shot_all_reduce_kernel_inplace", true),
            ("SmallReduceKernel", false),
            ("reduce_kernel<512, 1>", false),
        ] {
            assert_eq!(is_communication_kernel(&Given::default(), name), communicates, "{name}");
        }
    }
}
