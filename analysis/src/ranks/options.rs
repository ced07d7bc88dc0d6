//! The options of `ranks` and `reduce`.

use crate::filter::Filter;
use nvtx_settings::selector::Selector;

#[derive(Clone, Default)]
pub struct RankOptions {
    /// Here its `ranges` only choose the step, and leave no event out.
    pub filter: Filter,
    /// The event on which the hosts' clocks are aligned.
    pub align: Option<Selector>,
}
