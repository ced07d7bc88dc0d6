//! What it takes to read one process's GPU records.

use crate::clock::Clock;
use crate::index::Definitions;
use nvtx_protocol::definition::{Defined, Definition};
use nvtx_protocol::gpu::{GRAPH_NAME, Launch, Properties};
use std::sync::LazyLock;

#[derive(Clone, Copy)]
pub struct GpuProcess<'a> {
    pub clock: &'a Clock,
    pub definitions: &'a Definitions,
}

impl<'a> GpuProcess<'a> {
    /// Those with a definition's number, or else empty ones.
    pub fn properties(self, number: Option<u32>) -> &'a Properties {
        static NONE: LazyLock<Properties> = LazyLock::new(Properties::default);
        match number.and_then(|number| self.definitions.numbered(number)) {
            Some(Defined { what: Definition::Operation(known), .. }) => known,
            _ => &NONE,
        }
    }

    /// The name of a kernel or a function, as the linker has it.
    pub fn symbol(self, number: u32) -> &'a str {
        self.definitions.object(number.into()).1
    }

    pub(super) fn is_in_graph(self, properties: Option<u32>) -> bool {
        self.properties(properties).graph.is_some()
    }

    pub(super) fn launches_graph(self, launch: &Launch) -> bool {
        launch.kernel.is_some_and(|name| self.symbol(name) == GRAPH_NAME)
    }
}
