//! The one walk of a look: the outline, the open ranges, and what counts steps.

use crate::filter::{Filter, Selection};
use crate::stats::Outline;
use foldhash::HashMap;
use nvtx_trace::Warning;
use nvtx_trace::model::{DomainId, EventKind, Node, Range, Site, Trace, Unfinished, Visitor};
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
    /// The steps that began after that.
    pub fresh: u64,
    /// The highest number that `--annotate torch` gave a step.
    pub number: Option<u64>,
}

struct Looker<'a> {
    outline: Outline,
    counted: &'a HashMap<usize, CountedStep>,
    torch: Option<DomainId>,
    tallies: HashMap<usize, StepTally>,
}

impl Visitor for Looker<'_> {
    /// The outline's, and whether the site is a step.
    type Memo = (<Outline as Visitor>::Memo, Option<bool>);

    fn reads_arguments(&self) -> bool {
        false
    }

    #[inline(always)]
    fn enter(&mut self, site: &Site, memo: &mut Self::Memo, parent: Option<Node>) -> Node {
        self.outline.enter(site, &mut memo.0, parent)
    }

    #[inline(always)]
    fn range(&mut self, site: &Site, (memo, is_step): &mut Self::Memo, range: &Range) {
        self.outline.range(site, memo, range);
        let is_torchs = || Some(site.domain) == self.torch && &*site.name == "step";
        let counted = || {
            self.counted
                .get(&site.thread)
                .filter(|step| step.name == site.name && step.domain == site.domain)
        };
        if *is_step.get_or_insert_with(|| is_torchs() || counted().is_some()) {
            let tally = self.tallies.entry(site.thread).or_default();
            tally.fresh += u64::from(counted().is_some_and(|step| range.start_ns > step.until_ns));
            if let Some(Payload::Unsigned(number)) = range.payload.filter(|_| is_torchs()) {
                tally.number = tally.number.max(Some(number));
            }
        }
    }
}

pub struct Look {
    pub outline: Outline,
    pub tallies: HashMap<usize, StepTally>,
    /// By thread, the outermost first.
    pub open: HashMap<usize, Vec<Unfinished>>,
    pub warnings: Vec<Warning>,
}

impl Look {
    pub fn at(trace: &Trace, counted: &HashMap<usize, CountedStep>) -> Self {
        let (filter, torch) = (
            Filter::default().for_steps(),
            trace.domains.iter().position(|name| &**name == "torch").map(|at| at as DomainId),
        );
        let selection = Selection::new(trace, &filter, &());
        let (visitors, walked) = trace.walk(
            || {
                selection.apply(Looker {
                    outline: Outline::default(),
                    counted,
                    torch,
                    tallies: HashMap::default(),
                })
            },
            &(),
        );
        let mut look = Self {
            outline: Outline::default(),
            tallies: HashMap::default(),
            open: HashMap::default(),
            warnings: walked.warnings,
        };
        for Looker { outline, tallies, .. } in visitors.into_iter().map(|visitor| visitor.inner) {
            look.outline = look.outline.merged(outline);
            for (thread, StepTally { fresh, number }) in tallies {
                let all = look.tallies.entry(thread).or_default();
                (all.fresh, all.number) = (all.fresh + fresh, all.number.max(number));
            }
        }
        // One that a gap in the trace left without its end is not open now.
        let is_open = |one: &Unfinished| {
            one.site.kind == EventKind::PushPop
                && one.range.end_ns >= trace.process_of(one.site.thread).until_ns
        };
        walked
            .unfinished
            .into_iter()
            .filter(is_open)
            .for_each(|one| look.open.entry(one.site.thread).or_default().push(one));
        look.open.values_mut().for_each(|own| own.sort_by_key(|one| one.range.start_ns));
        look
    }
}
