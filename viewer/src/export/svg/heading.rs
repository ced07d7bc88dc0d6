//! What a picture says of its trace, above the tracks.

use super::super::page::shown_in_cut;
use crate::text;
use crate::timeline::Timeline;
use nvtx_analysis::filter::Filter;
use nvtx_protocol::command_line::without_arguments;
use nvtx_trace::Warning;
use nvtx_trace::model::{Trace, setting_without_names};

pub struct Heading {
    pub title: String,
    pub notes: Vec<String>,
    pub warnings: Vec<Warning>,
}

impl Heading {
    /// If the filter leaves events out, it names only what is drawn.
    pub fn of(trace: &Trace, timeline: &Timeline, filter: &Filter) -> Self {
        let warnings = &timeline.walk_result.warnings;
        if !filter.leaves_events_out() {
            let title = text::trace_title(trace);
            return Self { title, notes: text::notes(trace), warnings: warnings.clone() };
        }
        let drawn = timeline.tracks.iter().map(|track| trace.track_groups[track.thread].process);
        let settings = (trace.filters.iter())
            .map(|(setting, value)| (setting, setting_without_names(setting, value)));
        let command = drawn.min().map(|first| without_arguments(&trace.processes[first].command));
        Self {
            title: text::command_title(&command.unwrap_or_default()),
            notes: Vec::from_iter(text::settings_note(settings)),
            warnings: shown_in_cut(warnings),
        }
    }
}
