//! The instances of the few ranges that matter to a rank.

use super::batch::Batch;
use super::outline::RangeName;
use super::roles::{self, Evidence, InJax, Role, Served};
use super::service::Service;
use super::spans::Spans;
use crate::filter::Given;
use nvtx_settings::format;
use nvtx_trace::model::Trace;

/// Where a range lies. Of several places, the greatest counts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placement {
    #[default]
    Deeper,
    /// Outermost in another domain than the step's, or a start/end range. It may lie anywhere.
    Foreign,
    /// Outside the step's range.
    Sibling,
    /// Directly inside the step's range.
    Child,
    Step,
}

pub struct KeptName {
    pub name: RangeName,
    /// Its name and domain, as a sentence has them.
    pub title: String,
    pub role: Option<(Role, Evidence)>,
    pub served: Option<Served>,
    pub in_jax: Option<InJax>,
    pub placement: Placement,
    /// It is an operator or a profiler's frame.
    pub is_library: bool,
    /// In order of start.
    pub batches: Vec<Batch>,
}

#[derive(Default)]
pub struct Ranges {
    /// If a range marks the steps, it is the first.
    pub names: Vec<KeptName>,
    /// The backward passes and optimizers of all threads.
    pub training: Spans,
    /// The start of a step that never ended.
    pub unfinished_step_ns: Option<u64>,
    /// How many threads make steps side by side. Only the busiest is kept.
    pub parallel_threads: usize,
    pub service: Service,
}

impl KeptName {
    pub(super) fn new(trace: &Trace, given: &Given, name: RangeName) -> Self {
        let domain = &**trace.domain_name(name.domain);
        Self {
            title: title(&name.name, domain),
            role: roles::role_of(given, &name.name, domain),
            served: roles::served(&name.name, domain),
            in_jax: roles::in_jax(&name.name, domain),
            placement: Placement::Deeper,
            is_library: roles::is_operator(&name.name) || roles::is_frame(&name.name, domain),
            batches: Vec::new(),
            name,
        }
    }

    pub fn has_role(&self, role: Role) -> bool {
        self.role.is_some_and(|(own, _)| own == role)
    }

    /// Whether it is an outermost range that may lie between steps.
    pub fn is_beside_steps(&self) -> bool {
        [Placement::Sibling, Placement::Foreign].contains(&self.placement)
    }

    pub fn spans(&self) -> Spans {
        self.batches.iter().map(Batch::packed).collect()
    }

    /// How much of each batch's `time` lies in a window, taking its instances as evenly spread.
    pub fn ns_in(&self, window: &Spans, time: impl Fn(&Batch) -> u64) -> f64 {
        let part = |batch: &Batch| {
            let length_ns = (batch.end_ns - batch.start_ns).max(1);
            time(batch) as f64 * window.ns_inside(batch.hull()) as f64 / length_ns as f64
        };
        self.batches.iter().map(part).sum()
    }
}

impl Ranges {
    /// The requests of all routes, if they are the steps.
    pub fn requests(&self) -> Option<&KeptName> {
        let step = self.names.first().filter(|kept| kept.placement == Placement::Step);
        step.filter(|kept| kept.served == Some(Served::Request))
    }

    pub fn in_jax(&self, kind: InJax) -> impl Iterator<Item = &KeptName> + Clone {
        self.names.iter().filter(move |kept| kept.in_jax == Some(kind))
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &KeptName> + Clone {
        self.names.iter().filter(move |kept| kept.has_role(role))
    }

    pub fn spans_with_role(&self, role: Role) -> Spans {
        self.with_role(role).flat_map(|kept| &kept.batches).map(Batch::packed).collect()
    }
}

/// A range's name in a sentence. The annotator's domains are not the user's, so they are left out.
pub fn title(name: &str, domain: &str) -> String {
    format::qualified(name, if roles::is_annotators(domain) { "" } else { domain })
}

/// A kernel's name in a sentence, without its types and arguments.
pub fn kernel_title(name: &str) -> String {
    const LETTERS: usize = 60;
    let name = name.trim_start_matches("void ").replace("(anonymous namespace)::", "");
    name.split(['(', '<']).next().unwrap_or_default().trim_end().chars().take(LETTERS).collect()
}
