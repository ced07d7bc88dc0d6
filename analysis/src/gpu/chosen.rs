//! Lists the GPU work, the waits and the calls that a filter keeps.

use crate::filter::Filter;
use nvtx_trace::model::{Operation, Range, Site, Trace, Visitor};
use nvtx_trace::{Progress, Warning};

struct Operations(Vec<Operation>);

impl Visitor for Operations {
    type Memo = ();

    fn reads_arguments(&self) -> bool {
        false
    }

    fn range(&mut self, _: &Site, (): &mut (), _: &Range) {}

    fn operation(&mut self, _: &Site, (): &mut (), operation: &Operation) {
        self.0.push(*operation);
    }
}

/// In order of start, with the trace's warnings.
pub fn chosen_operations(
    trace: &Trace,
    filter: &Filter,
    progress: &dyn Progress,
) -> (Vec<Operation>, Vec<Warning>) {
    let (visitors, result) = filter.walk(trace, || Operations(Vec::new()), progress);
    let mut operations: Vec<_> = visitors.into_iter().flat_map(|Operations(found)| found).collect();
    operations.sort_by_key(|operation| (operation.start_ns, operation.correlation));
    (operations, result.warnings)
}
