//! The ranges of `--annotate torch`.
//!
//! [`hooks`] puts hooks on PyTorch's functions as their modules are imported. [`phases`] turns their
//! calls into the events from which [`steps`] tells the steps.

mod collectives;
mod hooks;
mod loader;
mod memory;
mod operators;
mod optimizers;
mod phases;
#[allow(unsafe_code)]
mod reducer;
mod steps;

pub use hooks::{Levels, on_import};
pub use phases::forget_step;
