//! The annotator: ranges for a Python program that has none.
//!
//! It must not change the program. So it has no Python code, imports nothing from the program's path,
//! replaces no function, and finds things only by reading dictionaries. It learns of calls in two ways:
//!
//! ```text
//!                        by the callable object             by the code that runs
//! mechanism              `call_hook`: its vectorcall        `monitoring` (3.12 and later)
//!                        pointer                            `evaluator` (before 3.12)
//! sees                   the arguments and the result       every call, however it is made
//! serves                 each framework, `imports`, and     the Python functions that
//!                        a pattern's compiled functions     patterns name
//! ```
//!
//! `patterns` decides what gets a range, `calls` pairs each call's start with its end, and `ranges`
//! writes them. Problems go to `record`, never to the program's stderr.
//!
//! Everything here runs on a thread that may call Python. At exit Python ends its other threads by
//! unwinding them, so a frame that runs the program's code holds nothing that needs dropping.

mod address_map;
#[allow(unsafe_code)]
mod api;
mod asgi;
#[allow(unsafe_code)]
mod call_hook;
mod calls;
#[allow(unsafe_code)]
mod code_mark;
mod collector;
#[allow(unsafe_code)]
mod evaluator;
mod generation;
mod greenlets;
mod imports;
mod jax;
mod lookup;
mod monitoring;
#[allow(unsafe_code)]
mod object;
mod patterns;
#[allow(unsafe_code)]
mod ranges;
#[allow(unsafe_code)]
mod start;
mod targets;
mod torch;
#[allow(unsafe_code)]
mod twin;
