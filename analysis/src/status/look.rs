//! The one walk of a look: the outline, the open ranges, and what counts steps.

use crate::filter::Filter;
use crate::job::{Outline, roles};
use crate::ranks::is_open;
use foldhash::HashMap;
use itertools::Itertools;
use nvtx_trace::Warning;
use nvtx_trace::model::{DomainId, Node, Range, Site, Trace, Unfinished, Visitor};
use nvtx_trace::protocol::site::Payload;
use std::sync::Arc;

/// The range that is a thread's step, and how far an earlier look has counted its instances.
pub struct CountedStep {
    pub name: Arc<str>,
    pub domain: DomainId,
    /// The instances that began by this time are counted.
    pub until_ns: u64,
}

#[derive(Clone, Copy, Default)]
pub struct StepTally {
    /// The steps that began after [`CountedStep::until_ns`].
    pub fresh: u64,
    /// The highest number that `--annotate torch` gave a step.
    pub number: Option<u64>,
}

struct LookVisitor<'a> {
    look: Look,
    counted: &'a HashMap<usize, CountedStep>,
    torch: Option<DomainId>,
}

impl Visitor for LookVisitor<'_> {
    /// The outline's memo, and whether the site is a step.
    type Memo = (<Outline as Visitor>::Memo, Option<bool>);

    fn reads_arguments(&self) -> bool {
        false
    }

    #[inline(always)]
    fn enter(&mut self, site: &Site, memo: &mut Self::Memo, parent: Option<Node>) -> Node {
        self.look.outline.enter(site, &mut memo.0, parent)
    }

    #[inline(always)]
    fn range(&mut self, site: &Site, (memo, is_step): &mut Self::Memo, range: &Range) {
        self.look.outline.range(site, memo, range);
        let is_torchs = || Some(site.domain) == self.torch && &*site.name == "step";
        let is_here = |step: &&CountedStep| {
            roles::is_instance_of_step(&step.name, &site.name) && step.domain == site.domain
        };
        let counted = || self.counted.get(&site.thread).filter(is_here);
        if *is_step.get_or_insert_with(|| is_torchs() || counted().is_some()) {
            let tally = self.look.tallies.entry(site.thread).or_default();
            tally.fresh += u64::from(counted().is_some_and(|step| range.start_ns > step.until_ns));
            if let Some(Payload::Unsigned(number)) = range.payload.filter(|_| is_torchs()) {
                tally.number = tally.number.max(Some(number));
            }
        }
    }
}

#[derive(Default)]
pub struct Look {
    pub outline: Outline,
    pub tallies: HashMap<usize, StepTally>,
    /// By thread, the outermost first.
    pub open: HashMap<usize, Vec<Unfinished>>,
    pub warnings: Vec<Warning>,
}

impl Look {
    /// `filter` gives the names that ranges had in the looks before.
    pub fn at(trace: &Trace, filter: Filter, counted: &HashMap<usize, CountedStep>) -> Self {
        let torch = trace.domains.iter().position(|name| &**name == roles::TORCH_DOMAIN);
        let torch = torch.map(|domain| domain as DomainId);
        let visitor = || LookVisitor { look: Self::default(), counted, torch };
        let (visitors, result) = filter.walk(trace, visitor, &());
        let mut look = Self { warnings: result.warnings, ..Self::default() };
        for LookVisitor { look: of_core, .. } in visitors {
            look.outline = look.outline.merged(of_core.outline);
            for (thread, more) in of_core.tallies {
                let tally = look.tallies.entry(thread).or_default();
                tally.fresh += more.fresh;
                tally.number = tally.number.max(more.number);
            }
        }
        look.outline = Outline { filter, ..look.outline }.without_counters();
        let open_ranges = result.unfinished.into_iter().filter(|range| is_open(trace, range));
        for open in open_ranges.sorted_by_key(|open| open.range.start_ns) {
            look.open.entry(open.site.thread).or_default().push(open);
        }
        look
    }
}
