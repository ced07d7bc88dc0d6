//! For how long nsys recorded. That is mostly longer than the events which we read: a program may
//! start up for seconds before its first kernel.

use super::database::{Database, TABLES};

/// nsys notes its own start-up in this table, some tens of milliseconds into a session.
const OVERHEAD: &str = "PROFILER_OVERHEAD";
/// An export with no row before this time has had rows deleted.
const LATEST_FIRST_ROW_NS: i64 = 1_000_000_000;

/// The session's first and last time, in the ticks of the import. `None` if the export holds only a
/// part of the session, since nothing is known of the rest.
pub fn recorded_span(database: &Database) -> Option<(u64, u64)> {
    let duration_ns: i64 = database.one("ANALYSIS_DETAILS", "max(duration)", "1")?;
    let condition = "name = 'EXPORT_PARAM_TIMES_TO_EXPORT'";
    let chosen_times: Option<String> = database.one("META_DATA_EXPORT", "value", condition);
    // Our own export may have been filtered, and does not say so.
    if chosen_times.is_some_and(|times| !times.is_empty()) || database.is_ours() {
        return None;
    }
    let start = database.lead_ns;
    let limit = start.saturating_add(LATEST_FIRST_ROW_NS);
    let is_early = format!("end IS NOT NULL AND {} < {limit}", database.time("start"));
    let mut tables = [OVERHEAD].into_iter().chain(TABLES);
    let has_start = tables.any(|table| database.one::<i64>(table, "1", &is_early).is_some());
    let end = start.saturating_add(duration_ns);
    (has_start && start < end).then_some((start as u64, end as u64))
}
