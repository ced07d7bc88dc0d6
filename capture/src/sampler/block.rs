//! A block of code in a running Python, which has asked to be sampled.
//!
//! A word in that Python's memory says whether it is inside the block. A message could not say so at
//! the right instant, and a pipe's end would stay open in each child that the block forks.

use super::frames::Frame;
use super::memory::Memory;
use nvtx_trace::protocol::sampling::Function;
use std::collections::HashMap;
use std::sync::Arc;

/// The word's values, as `python/nvtx_viewer/_sampler.py` writes them. Any other follows the block.
const BEFORE: u64 = 1;
const INSIDE: u64 = 2;
/// Python's name for the code at the top level of a cell.
const TOP_LEVEL: &str = "<module>";
/// The module in which a cell's code runs.
const MAIN_MODULE: &str = "__main__";

pub struct Block {
    /// The thread that runs it.
    pub tid: u32,
    pub word_address: u64,
    /// The folder of our Python package, with a slash at its end.
    pub package: String,
    /// By the temporary name that a notebook's cell is compiled under, the cell's number.
    pub cells: HashMap<String, u64>,
}

#[derive(PartialEq)]
pub(super) enum Stage {
    Before,
    Inside,
    After,
}

fn file_of(frame: &Frame) -> Option<&str> {
    let Frame::Python(function, _) = frame else { return None };
    function.file.as_deref()
}

impl Block {
    pub(super) fn stage(&self, memory: &Memory) -> Stage {
        match memory.word(self.word_address) {
            Some(BEFORE) => Stage::Before,
            Some(INSIDE) => Stage::Inside,
            _ => Stage::After,
        }
    }

    fn cell_of(&self, frame: &Frame) -> Option<u64> {
        self.cells.get(file_of(frame)?).copied()
    }

    fn begins_cell(&self, frame: &Frame) -> bool {
        matches!(frame, Frame::Python(function, _) if function.name == TOP_LEVEL)
            && self.cell_of(frame).is_some()
    }

    fn named_for_user(&self, frame: &Frame) -> Frame {
        match (frame, self.cell_of(frame)) {
            (Frame::Python(function, line), Some(cell)) => {
                let function = Function {
                    file: Some(format!("{}{cell}]", Function::CELL_PREFIX)),
                    module: MAIN_MODULE.into(),
                    ..Function::clone(function)
                };
                Frame::Python(Arc::new(function), *line)
            }
            _ => frame.clone(),
        }
    }

    /// A stack that passes through a cell begins there: outside it are only the kernel's event loop and
    /// our magic. And a stack that ends in our package ends at its caller.
    pub(super) fn users_part(&self, stack: &[Frame]) -> Arc<[Frame]> {
        let start = stack.iter().rposition(|frame| self.begins_cell(frame)).unwrap_or(0);
        let stack = &stack[start..];
        let is_ours = |file: &str| file.starts_with(&self.package);
        let python = stack.iter().enumerate().filter_map(|(at, frame)| Some((at, file_of(frame)?)));
        let ours = python.rev().take_while(|(_, file)| is_ours(file));
        let end = ours.last().map_or(stack.len(), |(at, _)| at);
        stack[..end].iter().map(|frame| self.named_for_user(frame)).collect()
    }
}
