//! The ranges of Transformers' `generate()`.
//!
//! ```text
//! [generate                                                 ▪ tokens]
//! [prefill                ][decode         ][decode         ]
//!  set-up  forward  choice  forward  choice  forward  choice
//! ```
//!
//! Each way of decoding asks `_has_unfinished_sequences` before it chooses its first token, and again
//! after each. So a pass ends with that question, and holds the logits processors and the streamer.

use super::api::api;
use super::call_hook::{Call, Outcome, hook, hook_at};
use super::object::Object;
use super::ranges::LazyLabel;
use super::{imports, lookup};
use std::cell::Cell;

const DOMAIN: &str = "transformers";
/// In the arguments of `generate`.
const CUSTOM_GENERATE_AT: usize = 11;

static GENERATE: LazyLabel = LazyLabel::new(DOMAIN, "generate");
static PREFILL: LazyLabel = LazyLabel::new(DOMAIN, "prefill");
static DECODE: LazyLabel = LazyLabel::new(DOMAIN, "decode");
static TOKENS: LazyLabel = LazyLabel::new(DOMAIN, "tokens");

#[derive(Clone, Copy, Default)]
struct Generation {
    prompt_length: Option<usize>,
    has_asked: bool,
    is_in_pass: bool,
    /// An assistant's `generate` runs, which is a part of this one's pass.
    is_assisted: bool,
}

thread_local! {
    static GENERATION: Cell<Option<Generation>> = const { Cell::new(None) };
}

pub fn on_import(name: &str, module: &Object) {
    if name == "transformers.generation.utils" {
        imports::expect_understood(name, hook_mixin(module));
    }
}

/// In a forked child, whose parent's ranges are not its own.
pub fn forget_generation() {
    GENERATION.take();
}

fn hook_mixin(module: &Object) -> Option<()> {
    let mixin = lookup::member(module, "GenerationMixin")?;
    hook_at(&mixin, "_has_unfinished_sequences", &ask_for_more)?;
    hook_at(&mixin, "_get_logits_processor", &note_prompt)?;
    // Its decorators call it as `f(*arguments)`.
    hook(&lookup::unwrapped(lookup::member(&mixin, "generate")?), &generate)
}

/// Changes the state of the thread's outermost call, unless an assistant's runs.
fn change(change: impl FnOnce(&mut Generation)) {
    if let Some(mut generation) = GENERATION.get().filter(|one| !one.is_assisted) {
        change(&mut generation);
        GENERATION.set(Some(generation));
    }
}

impl Generation {
    fn begin_pass(&mut self, label: &LazyLabel) {
        self.is_in_pass = label.get().inspect(|label| label.push()).is_some();
    }

    fn end_pass(&mut self) {
        if let Some(label) = GENERATE.get().filter(|_| std::mem::take(&mut self.is_in_pass)) {
            label.pop();
        }
    }
}

fn note_prompt(call: &Call) -> Outcome {
    let length = call.argument(2, "input_ids_seq_length").and_then(Object::as_number);
    change(|generation| generation.prompt_length = generation.prompt_length.or(length));
    call.run()
}

fn ask_for_more(call: &Call) -> Outcome {
    let outcome = call.run();
    let Some(answer) = outcome.value() else { return outcome };
    change(|generation| {
        if std::mem::replace(&mut generation.has_asked, true) {
            generation.end_pass();
            if answer.is(api().truth) {
                generation.begin_pass(&DECODE);
            }
        }
    });
    outcome
}

/// `None` where reading it would run a `__torch_function__`, which may be the program's.
fn shape_of(tensor: &Object) -> Option<Vec<usize>> {
    let torch = lookup::module("torch")?;
    let is_plain = tensor.class().is(&*lookup::member(&torch, "Tensor")?);
    let is_overridden = lookup::at_path(&torch, "_C._has_torch_function_unary")?;
    if !is_plain || !is_overridden.call(&[tensor])?.is(api().falsehood) {
        return None;
    }
    tensor.attribute("shape")?.items()?.iter().map(|length| length.as_number()).collect()
}

/// Of all sequences. One that has ended early is padded, and that counts too.
fn new_tokens(result: &Object, prompt_length: usize) -> Option<usize> {
    let is_dictionary = result.is_a(api().dictionary_class);
    let sequences = if is_dictionary { result.entry("sequences")? } else { result.retained() };
    let [rows, length] = shape_of(&sequences)?[..] else { return None };
    rows.checked_mul(length.checked_sub(prompt_length)?)
}

fn generate(call: &Call) -> Outcome {
    if let Some(outer) = GENERATION.get() {
        GENERATION.set(Some(Generation { is_assisted: true, ..outer }));
        let outcome = call.run();
        GENERATION.set(GENERATION.get().map(|_| outer));
        return outcome;
    }
    // A loop of the program's own does not say where its passes end.
    if call.argument(CUSTOM_GENERATE_AT, "custom_generate").is_some_and(|own| !own.is(api().none)) {
        return GENERATE.around(|| call.run());
    }
    GENERATE.around(|| {
        GENERATION.set(Some(Generation::default()));
        change(|generation| generation.begin_pass(&PREFILL));
        let outcome = call.run();
        change(Generation::end_pass);
        if let Some(prompt_length) = GENERATION.take().and_then(|one| one.prompt_length)
            && let Some(tokens) = outcome.value().and_then(|made| new_tokens(made, prompt_length))
            && let Some(label) = TOKENS.get()
        {
            label.mark(tokens as u64);
        }
        outcome
    })
}
