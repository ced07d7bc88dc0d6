//! What heads the page: a job's status, if it runs or has suspects, and the findings.

use super::TraceView;
use crate::here::here;
use crate::report::explain::{headline, unsaid_place};
use crate::report::status::{main_of, sentence, verdict};
use nvtx_analysis::explain::{Explanation, Finding};
use nvtx_analysis::filter::Filter;
use nvtx_analysis::ranks::Suspect;
use nvtx_analysis::status::{Status, Watch};
use nvtx_trace::model::Ending;
use serde_json::{Value, json};

const SUSPECTS_SHOWN: usize = 8;

impl TraceView {
    fn status_lines(&self, status: &Status) -> Vec<Value> {
        let (first_ns, last_ns) = self.timeline.span;
        let suspect = |one: &Suspect| {
            let own = main_of(status, one.rank);
            let silent_ns =
                own.and_then(|own| own.threads.first()).map_or(0, |thread| thread.silent_ns);
            let from_ns =
                last_ns.saturating_sub(silent_ns + silent_ns / 4 + 100_000_000).max(first_ns);
            json!({ "headline": format!("Suspect: rank {}", one.rank), "message": sentence(status, one), "advice": "", "rank": own.map(|_| one.rank), "from": from_ns, "to": last_ns })
        };
        let is_shown = status.suspects.is_empty() && self.trace.is_live();
        let general = is_shown.then(|| json!({ "headline": "Status", "message": verdict(status), "advice": "", "rank": null, "from": first_ns, "to": last_ns }));
        general.into_iter().chain(status.reasons.iter().take(SUSPECTS_SHOWN).map(suspect)).collect()
    }

    /// `followed` is the status of a job that is being followed. Its findings come once it has ended,
    /// since they take two passes.
    pub fn findings(&self, followed: Option<&Status>) -> Value {
        if let Some(status) = followed.filter(|_| self.trace.is_live()) {
            return self.status_lines(status).into();
        }
        // They would hold up the reading of the timeline.
        if self.timeline.exact.is_some() {
            return json!([]);
        }
        // In a cut, a rank may seem silent or missing only because its events were left out.
        let may_have_suspects = !self.filter.is_repeated
            && self
                .trace
                .processes
                .iter()
                .any(|one| one.rank.is_some() && one.ending != Ending::Exited);
        let status = may_have_suspects.then(|| {
            Watch::new(
                Filter { given: self.filter.given.clone(), ..Filter::default() },
                here(),
                true,
            )
            .look_at(&self.trace)
        });
        let filter = self.filter.with_step(None);
        let shown = |finding: &Finding| {
            let Finding { message, advice, rank, start_ns, end_ns, .. } = finding;
            let at = unsaid_place(finding).map(|place| format!(" At {place}."));
            let message = format!("{message}{}", at.unwrap_or_default());
            json!({ "headline": headline(finding), "message": message, "advice": advice, "rank": rank, "from": start_ns, "to": end_ns })
        };
        let findings = Explanation::of(&self.trace, &filter, &()).findings;
        status
            .iter()
            .flat_map(|status| self.status_lines(status))
            .chain(findings.iter().map(shown))
            .collect()
    }
}
