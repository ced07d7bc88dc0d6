//! The critical path, as a sentence and a table.

use super::table::{Column, Table};
use crate::text;
use nvtx_analysis::graph::{Collective, Kind, Path, PathRow};

const NAME_COLUMNS: usize = 70;
/// The table leaves out a smaller share, and of each kind all past so many rows.
const LEAST_SHARE: f64 = 0.01;
const ROWS_OF_KIND: usize = 5;
/// A sentence names a row that has this share of its kind.
const MOSTLY: f64 = 0.5;

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

fn name_of(row: &PathRow) -> String {
    let name = if [Kind::Host, Kind::Launches].contains(&row.kind) {
        row.name.as_str()
    } else {
        text::function_name(&row.name)
    };
    text::elided(if row.name.starts_with('(') { &row.name } else { name }, NAME_COLUMNS).into()
}

/// Whether a path says more than that the host works.
pub fn is_varied(path: &Path) -> bool {
    path.kinds().iter().any(|(kind, share)| *kind != Kind::Host && *share >= LEAST_SHARE)
}

/// Such as `the host: 62% of the critical path, mostly data`. It follows the words "is limited by".
pub fn limit_in_words(path: &Path) -> Option<String> {
    let limit = path.limit()?;
    let kinds = path.kinds();
    let share_of = |wanted: Kind| {
        kinds.iter().find(|(kind, _)| *kind == wanted).map_or(0.0, |(_, share)| *share)
    };
    let top = path.0.iter().find(|row| row.kind == limit && row.name != PathRow::OTHERS)?;
    let is_mostly = top.share >= MOSTLY * share_of(limit);
    if !is_varied(path) {
        let name = if top.name.starts_with('(') {
            "work that no range marks".into()
        } else {
            name_of(top)
        };
        let more = if is_mostly { "" } else { " No other part has more." };
        return Some(format!("{name}: {} of the critical path.{more}", percent(top.share)));
    }
    let subject = match limit {
        Kind::Compute => "the GPU's computing",
        Kind::Copies => "copies",
        Kind::Communication => "communication",
        Kind::Launches if is_mostly && top.name == PathRow::GAPS => {
            "the gaps between short GPU operations"
        }
        Kind::Launches => "how fast the host launches GPU work",
        Kind::Host => "the host's work",
    };
    let name = name_of(top);
    let detail = match is_mostly {
        _ if top.name.starts_with('(') => String::new(),
        true => format!(", mostly {name}"),
        false => format!(", led by {name} with {}", percent(top.share)),
    };
    let beside = match limit {
        Kind::Host => Some(("Its launches take", share_of(Kind::Launches))),
        Kind::Launches => Some(("The host's other work takes", share_of(Kind::Host))),
        _ => None,
    };
    let beside = beside.filter(|(_, share)| *share >= LEAST_SHARE && share_of(limit) < MOSTLY);
    let beside =
        beside.map_or(String::new(), |(words, share)| format!(" {words} {} more.", percent(share)));
    Some(format!("{subject}: {} of the critical path{detail}.{beside}", percent(share_of(limit))))
}

/// Each kind, with its larger rows after it. `steps` is how many the path runs through.
pub fn path_table(path: &Path, steps: Option<u64>, indent: &str) -> Table {
    let mut rows = Vec::new();
    for (kind, share) in path.kinds().into_iter().filter(|(_, share)| *share >= LEAST_SHARE / 2.0) {
        let own = path.0.iter().filter(|row| row.kind == kind);
        let total_ns: u64 = own.clone().map(|row| row.total_ns).sum();
        rows.push((share, total_ns, <&str>::from(kind).to_owned()));
        let shown = Vec::from_iter(
            own.filter(|row| row.share >= LEAST_SHARE && row.name != PathRow::OTHERS)
                .take(ROWS_OF_KIND),
        );
        let whole = Vec::from_iter(shown.iter().map(|row| row.name.as_str()));
        let names = match kind {
            Kind::Compute => text::kernel_names(&whole, NAME_COLUMNS),
            _ => shown.iter().map(|row| name_of(row)).collect(),
        };
        rows.extend(
            shown
                .iter()
                .zip(names)
                .map(|(row, name)| (row.share, row.total_ns, format!("{indent}{name}"))),
        );
        let rest_share = share - shown.iter().map(|row| row.share).sum::<f64>();
        if !shown.is_empty() && rest_share >= LEAST_SHARE {
            let rest_ns = total_ns - shown.iter().map(|row| row.total_ns).sum::<u64>();
            rows.push((rest_share, rest_ns, format!("{indent}{}", PathRow::OTHERS)));
        }
    }
    type Line = (f64, u64, String);
    let columns = [
        Column::number("share", |line: &Line| Some(percent(line.0))),
        Column::time("time", |line: &Line| Some(line.1 as f64)),
        Column::time("a step", |line: &Line| Some(line.1 as f64 / steps? as f64)),
        Column::text("critical path", |line: &Line| line.2.clone()),
    ];
    Table::new(rows, &columns).without_empty_columns()
}

/// Those that take at least a hundredth of `total_ns`. The times are means over ranks and steps.
pub fn collectives_table(all: &[Collective], total_ns: u64, steps: Option<u64>) -> Table {
    let shown = all
        .iter()
        .filter(|one| (one.transfer_ns + one.waiting_ns) as f64 >= LEAST_SHARE * total_ns as f64);
    let each = |ns: u64| Some(ns as f64 / steps.unwrap_or(1) as f64);
    let columns = [
        Column::time("transfer", |one: &&Collective| each(one.transfer_ns)),
        Column::time("waiting", |one: &&Collective| each(one.waiting_ns)),
        Column::count("ranks", |one: &&Collective| Some(one.ranks as u64)),
        Column::text(
            if steps.is_some() {
                "communication, in a rank's step"
            } else {
                "communication, of a rank"
            },
            |one: &&Collective| text::elided(text::function_name(&one.name), NAME_COLUMNS).into(),
        ),
    ];
    Table::new(shown, &columns)
}
