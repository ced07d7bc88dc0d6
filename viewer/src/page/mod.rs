//! The timeline page: its one HTML file, and the JSON that it reads (`web/types.js`).

mod answers;
mod autograd;
mod event_details;
mod findings;
mod focus;
mod grouping;
mod info;
mod samples;

pub use answers::Scope;

use crate::timeline::Timeline;
use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use grouping::Grouping;
use nvtx_analysis::filter::Filter;
use nvtx_trace::Progress;
use nvtx_trace::model::{EventKey, Trace};
use serde_json::json;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

const MODULES: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/modules.rs"));

/// For each operator of an autograd pair: the other one, and the title of the link to it.
type Partners = HashMap<EventKey, (EventKey, &'static str)>;

/// A trace that is ready to be shown.
pub struct TraceView {
    pub trace: Arc<Trace>,
    pub filter: Filter,
    pub timeline: Timeline,
    grouping: Grouping,
    partners: OnceLock<Partners>,
}

impl TraceView {
    pub fn new(trace: impl Into<Arc<Trace>>, filter: Filter, progress: &dyn Progress) -> Self {
        let trace = trace.into();
        Self::with(Timeline::of(&trace, &filter, progress), trace, filter)
    }

    /// As [`Timeline::coarse`].
    pub fn coarse(trace: Arc<Trace>, filter: Filter, exact: Range<u64>) -> Self {
        Self::with(Timeline::coarse(&trace, &filter, exact), trace, filter)
    }

    /// For a trace that will grow.
    pub fn growing(trace: Trace, filter: Filter, progress: &dyn Progress) -> Self {
        Self::with(Timeline::growing(&trace, &filter, progress), trace.into(), filter)
    }

    /// Takes a later opening of the trace, and decodes only what is new. It gives the trace back if
    /// that cannot be done.
    pub fn advance(&mut self, trace: Trace) -> Option<Trace> {
        let labels = self.timeline.labels.len();
        if self.timeline.advance(&trace, &self.filter).is_none() {
            return Some(trace);
        }
        if self.timeline.labels.len() > labels {
            self.grouping = Grouping::of(&trace, &self.filter, &self.timeline);
        }
        (self.trace, self.partners) = (trace.into(), OnceLock::new());
        None
    }

    fn with(timeline: Timeline, trace: Arc<Trace>, filter: Filter) -> Self {
        let grouping = Grouping::of(&trace, &filter, &timeline);
        Self { trace, filter, timeline, grouping, partners: OnceLock::new() }
    }
}

/// The whole page. With `embedded` it shows that JSON, and can make no request at all.
pub fn html(embedded: Option<&str>) -> String {
    // Modules at data URLs cannot import by relative path, so they go by their bare names.
    let as_url = |(name, code): &(&str, &str)| {
        let code = format!(
            "{}\n//# sourceURL={name}",
            code.replace("from \"./", "from \"").replace("import(`./", "import(`")
        );
        (
            name.to_string(),
            json!(format!("data:text/javascript;base64,{}", BASE64_STANDARD.encode(code))),
        )
    };
    let imports =
        json!({ "imports": MODULES.iter().map(as_url).collect::<serde_json::Map<_, _>>() });
    let nonce = format!("{:016x}", getrandom::u64().expect("the system gives random numbers"));
    include_str!("../../web/index.html")
        .replace("{{nonce}}", &nonce)
        .replace("{{connect}}", if embedded.is_some() { "'none'" } else { "'self'" })
        .replace("/*{{style}}*/", include_str!("../../web/style.css"))
        .replace("{{imports}}", &imports.to_string())
        // Last, since it holds users' text. Without `<`, no name can end its script element.
        .replace("{{data}}", &embedded.map_or("null".into(), |data| data.replace('<', "\\u003c")))
}
