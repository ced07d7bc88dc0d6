//! A time as a log gives it, and where that is in a trace.

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp, ZonedDateTime};
use nvtx_trace::model::Trace;
use std::str::FromStr;

/// An imported trace with an earlier start counts from its machine's boot, or from nothing.
const EARLIEST_UNIX_NS: u64 = 1_000_000_000_000_000_000;
/// A time without a date is looked for on so many days, from the one before the trace began.
const DAYS_TRIED: usize = 4;

#[derive(Clone, Copy)]
pub enum TimeOfDay {
    Dated(Timestamp),
    /// In the local zone, on whichever day the trace has it.
    Daily(Time),
}

impl FromStr for TimeOfDay {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, jiff::Error> {
        // Logs put a time in brackets, and a space before its zone.
        let text = text.trim().trim_matches(['[', ']']);
        let text = text.replace(" UTC", "Z").replace(" +", "+").replace(" -", "-");
        if let Ok(instant) = text.parse().or_else(|_| local_instant(text.parse()?)) {
            return Ok(Self::Dated(instant));
        }
        let leading_zero = if text.find(':') == Some(1) { "0" } else { "" };
        format!("{leading_zero}{text}").parse().map(Self::Daily)
    }
}

fn local_instant(time: DateTime) -> Result<Timestamp, jiff::Error> {
    Ok(time.to_zoned_datetime(TimeZone::system())?.timestamp())
}

/// In the local zone. `None` if the trace does not know the date.
pub fn time_of_day(trace: &Trace, ns: u64) -> Option<ZonedDateTime> {
    let unix_ns =
        Some(trace.start_unix_ns).filter(|start| *start >= EARLIEST_UNIX_NS)?.checked_add(ns)?;
    Some(Timestamp::from_nanosecond(unix_ns.into()).ok()?.to_zoned_datetime(TimeZone::system()))
}

/// In the form that `--from` takes.
pub fn written(time: &ZonedDateTime) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S%.3f%:z").to_string()
}

/// The instant with that time of day that lies between `first` and `last`, or else nearest to them.
fn nearest(time: Time, first: &ZonedDateTime, last: &ZonedDateTime) -> Result<Timestamp, String> {
    let day = Span::new().days(1);
    let dates = (first.date() - day).series(day).take(DAYS_TRIED);
    let instants =
        Vec::from_iter(dates.filter_map(|date| local_instant(date.to_datetime(time)).ok()));
    let distance = |instant: &Timestamp| {
        let before = first.timestamp().duration_since(*instant);
        before.max(instant.duration_since(last.timestamp())).max(SignedDuration::ZERO)
    };
    if instants.iter().filter(|instant| distance(instant).is_zero()).count() > 1 {
        let days = format!("several days, from {} on", written(first));
        return Err(format!("the trace has {time} on {days}; give the date too"));
    }
    Ok(instants.into_iter().min_by_key(distance).ok_or("no day has that time")?)
}

impl TimeOfDay {
    /// Nanoseconds from the trace's start. A time before that is zero.
    pub fn place_in(self, trace: &Trace) -> Result<u64, String> {
        let (first_ns, last_ns) = trace.held.unwrap_or(trace.span);
        let ends = time_of_day(trace, first_ns).zip(time_of_day(trace, last_ns));
        let (first, last) = ends.ok_or("the trace does not know its time of day")?;
        let instant = match self {
            Self::Dated(instant) => instant,
            Self::Daily(time) => nearest(time, &first, &last)?,
        };
        let ns = instant.as_nanosecond() - i128::from(trace.start_unix_ns);
        Ok(ns.clamp(0, i64::MAX.into()) as u64)
    }
}
