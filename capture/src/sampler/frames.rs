//! Merges a thread's native frames and Python's into one stack.

use super::python::{Activation, Interpreter};
use super::unwind::{Code, NativeFrame, NativeStack};
use nvtx_trace::protocol::sampling::Function;
use std::sync::Arc;

#[derive(Clone)]
pub enum Frame {
    /// The frames outside this one could not be seen.
    Truncated,
    Native(Code),
    /// With its line.
    Python(Arc<Function>, u32),
}

fn add(frames: &mut Vec<Frame>, activation: &Activation) {
    frames.extend(
        activation.frames.iter().map(|(function, line)| Frame::Python(function.clone(), *line)),
    )
}

/// With Python's outer frames missing, the two stacks cannot be matched from the root. So this has
/// Python's frames, and then only the native ones that its innermost frame has called.
fn merged_ends(native: NativeStack, python: &[Activation], own: &Interpreter) -> Vec<Frame> {
    let mut frames = vec![Frame::Truncated];
    python.iter().for_each(|activation| add(&mut frames, activation));
    let is_evaluator = |frame: &NativeFrame| {
        frame.code.is_in(&own.file) && frame.code.function_start == Some(own.evaluator)
    };
    let inner = native.frames.iter().position(is_evaluator).unwrap_or(0);
    let called = native.frames.into_iter().take(inner).rev().map(|frame| frame.code);
    frames.extend(called.filter(|code| !code.is_in(&own.file)).map(Frame::Native));
    frames
}

/// The outermost first. Python's frames take the place of the interpreter's own.
pub fn merged(
    native: NativeStack,
    python: &[Activation],
    interpreter: Option<&Interpreter>,
) -> Vec<Frame> {
    if let Some(interpreter) = interpreter
        && python.first().is_some_and(|outermost| outermost.is_cut)
    {
        return merged_ends(native, python, interpreter);
    }
    let is_cut = !native.reaches_root && !native.frames.is_empty();
    let mut frames = Vec::from_iter((is_cut && python.is_empty()).then_some(Frame::Truncated));
    let (mut activations, mut agreed) = (python.iter().peekable(), 0);
    let interpreter = interpreter.filter(|_| !python.is_empty());
    for (depth, NativeFrame { code, sp }) in native.frames.into_iter().rev().enumerate() {
        let own = interpreter.filter(|own| code.is_in(&own.file));
        let is_evaluator = own.is_some_and(|own| code.function_start == Some(own.evaluator));
        let is_here =
            |next: &&Activation| next.on_c_stack.map_or(is_evaluator, |address| address >= sp);
        if is_cut && depth == 0 && interpreter.is_some() {
            frames.push(Frame::Truncated);
            while let Some(outer) =
                activations.next_if(|next| next.on_c_stack.is_some() && is_here(next))
            {
                add(&mut frames, outer);
            }
            agreed = frames.len();
        }
        match activations.next_if(|next| own.is_some() && is_here(next)) {
            Some(activation) => {
                add(&mut frames, activation);
                agreed = frames.len();
            }
            // The thread ran on between the two readings, so from here only Python's counts.
            None if is_evaluator && !is_cut || activations.peek().is_some_and(is_here) => {
                frames.truncate(agreed);
                break;
            }
            None if own.is_none() || depth == 0 => {
                frames.push(Frame::Native(code));
                agreed = if depth == 0 && !is_cut { 1 } else { agreed };
            }
            None => {}
        }
    }
    if activations.peek().is_some() {
        frames.truncate(agreed);
    }
    activations.for_each(|activation| add(&mut frames, activation));
    frames
}
