//! Checks each of the page's requests and passes it to its answer.

use super::current::Snapshot;
use super::refine::Refiner;
use crate::page::{Scope, TraceView};
use crate::timeline::{Direction, Located, Row, TrackKind, TrackSet, Window};
use axum::extract::Query;
use axum::http::{StatusCode, Uri};
use nvtx_analysis::stats::Breakdown;
use serde::Deserialize;
use serde_json::{Value, json};

const MOST_PIXELS: u64 = 16_384;
const MOST_ROWS: usize = 4096;

pub struct HttpError(pub StatusCode, pub String);

/// A content type and a body.
pub type Answer = (&'static str, Vec<u8>);

#[derive(Deserialize)]
struct Parameters {
    version: Option<u64>,
    from: Option<u64>,
    to: Option<u64>,
    pixels: Option<u64>,
    /// `TRACK.ROW`, separated by commas.
    rows: Option<String>,
    track: Option<usize>,
    row: Option<usize>,
    start: Option<u64>,
    direction: Option<Direction>,
    text: Option<String>,
    name: Option<String>,
    #[serde(default)]
    domain: String,
    #[serde(default)]
    group: bool,
    #[serde(default)]
    tree: bool,
    #[serde(default)]
    tracks: TrackSet,
    style: Option<TrackKind>,
}

fn bad(cause: impl Into<String>) -> HttpError {
    HttpError(StatusCode::BAD_REQUEST, cause.into())
}

fn needed<T>(value: Option<T>, name: &str) -> Result<T, HttpError> {
    value.ok_or_else(|| bad(format!("the parameter {name} is missing")))
}

impl Parameters {
    fn span(&self) -> Result<(u64, u64), HttpError> {
        let (from, to) = (needed(self.from, "from")?, needed(self.to, "to")?);
        if from <= to { Ok((from, to)) } else { Err(bad("to is before from")) }
    }

    fn scope(&self) -> Result<Scope, HttpError> {
        let span = self.from.or(self.to).map(|_| self.span()).transpose()?;
        Ok(Scope { span, tracks: self.tracks.clone(), group: self.group })
    }

    fn row<'a>(&self, trace_view: &'a TraceView) -> Result<(usize, usize, &'a Row), HttpError> {
        let (track, row) = (needed(self.track, "track")?, needed(self.row, "row")?);
        Ok((
            track,
            row,
            trace_view
                .timeline
                .row(track, row)
                .ok_or_else(|| bad(format!("there is no row {track}.{row}")))?,
        ))
    }

    fn rows(&self, trace_view: &TraceView) -> Result<Vec<u8>, HttpError> {
        let ((from, to), pixels) = (self.span()?, needed(self.pixels, "pixels")?);
        let names: Vec<&str> =
            needed(self.rows.as_deref(), "rows")?.split_terminator(',').collect();
        if !(1..=MOST_PIXELS).contains(&pixels) || names.len() > MOST_ROWS {
            return Err(bad(format!(
                "pixels must be from 1 to {MOST_PIXELS}, with at most {MOST_ROWS} rows"
            )));
        }
        let row = |name: &&str| {
            name.split_once('.')
                .and_then(|(track, row)| Some((track.parse().ok()?, row.parse().ok()?)))
        };
        let rows: Option<Vec<_>> = names.iter().map(row).collect();
        rows.and_then(|rows| trace_view.rows(&rows, Window::new(from, to, pixels)))
            .ok_or_else(|| bad(format!("there is no row {}", names.join(" or "))))
    }
}

pub fn answer(
    snapshot: &Snapshot,
    refiner: Option<&Refiner>,
    endpoint: &str,
    uri: &Uri,
) -> Result<Answer, HttpError> {
    let Query(given) =
        Query::<Parameters>::try_from_uri(uri).map_err(|error| bad(error.body_text()))?;
    let (trace_view, timeline) = (&snapshot.trace_view, &snapshot.trace_view.timeline);
    let is_current = given.version == Some(snapshot.version);
    // Requests name tracks by index, which is valid only within one version.
    if given.version.is_some() && !is_current && endpoint != "info" {
        return Err(HttpError(StatusCode::CONFLICT, "the trace has been read again since".into()));
    }
    let nearest = |direction| {
        let (track, row, found) = given.row(trace_view)?;
        Ok(timeline
            .nearest(found, needed(given.start, "start")?, direction, None)
            .map(|span| Located { track, row, span }))
    };
    let exactly = || {
        let found = nearest(Direction::Next)?.filter(|found| Some(found.span.start) == given.start);
        found.ok_or_else(|| HttpError(StatusCode::NOT_FOUND, "nothing starts there".into()))
    };
    let answer: Value = match endpoint {
        "rows" => {
            let (rows, (from, to)) = (given.rows(trace_view)?, given.span()?);
            refiner.inspect(|refiner| refiner.show(from..to.saturating_add(1)));
            return Ok(("application/octet-stream", rows));
        }
        "info" if is_current => Value::Null,
        "info" => return Ok(("application/json", snapshot.info.to_string().into_bytes())),
        "longest" => {
            let ((track, row, found), (from, to)) = (given.row(trace_view)?, given.span()?);
            timeline
                .longest_in(found, from, to)
                .map(|span| trace_view.located(Located { track, row, span }))
                .into()
        }
        "nearest" => nearest(needed(given.direction, "direction")?)?
            .map(|found| trace_view.located(found))
            .into(),
        "details" => trace_view.details(exactly()?),
        "samples" => trace_view.samples(&given.scope()?),
        "samples-of" => trace_view.samples_of(exactly()?),
        "search" => {
            let wanted = timeline.labels_matching(needed(given.text.as_deref(), "text")?);
            let place =
                given.start.map(|start| (start, given.track.unwrap_or(0), given.row.unwrap_or(0)));
            let found = given
                .direction
                .and_then(|direction| timeline.step(&wanted, &given.tracks, place, direction));
            json!({
                "count": timeline.count(&wanted, &given.tracks),
                "found": found.map(|found| trace_view.located(found)),
            })
        }
        "stats" => trace_view
            .stats(&given.scope()?, if given.tree { Breakdown::Tree } else { Breakdown::Names }),
        "findings" => trace_view.findings(snapshot.status.as_ref()),
        "ranks" => trace_view.ranks(),
        "profile" => trace_view.profile(
            needed(given.name.as_deref(), "name")?,
            &given.domain,
            needed(given.style, "style")?,
            &given.scope()?,
        ),
        _ => return Err(HttpError(StatusCode::NOT_FOUND, "there is no such request".into())),
    };
    Ok(("application/json", answer.to_string().into_bytes()))
}
