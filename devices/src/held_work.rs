//! What the records in buffers that CUPTI has not handed over tell of their work.

use crate::activity::HeldGraphs;

/// The first launch that has not ended is the one that hangs, so a few are enough.
const MOST_RUNNING_GRAPHS: usize = 16;

/// A kernel, a copy or a memset, as far as its record is written.
pub struct Progress<'a> {
    pub correlation: u32,
    pub device: u32,
    pub context: u32,
    pub has_ended: bool,
    pub kind: WorkKind<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WorkKind<'a> {
    Kernel,
    /// A kernel of a graph, with its name if it has not ended.
    GraphKernel(&'a [u8]),
    Transfer,
}

/// Some of the process's work.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    All,
    Device(u32),
    /// By CUPTI's number for it.
    Context(u32),
}

impl Scope {
    pub fn includes(self, work: &Progress) -> bool {
        match self {
            Self::All => true,
            Self::Device(device) => work.device == device,
            Self::Context(context) => work.context == context,
        }
    }
}

impl HeldGraphs {
    /// Takes the records in the order of their launch.
    pub(crate) fn add(&mut self, work: &Progress) {
        let WorkKind::GraphKernel(name) = work.kind else { return };
        if work.has_ended {
            self.ended_kernels += 1;
        } else if self.running.len() < MOST_RUNNING_GRAPHS
            && self.running.iter().all(|(correlation, _)| *correlation != work.correlation)
        {
            self.running.push((work.correlation, name.into()));
        }
    }
}
