//! The columns of `stats`. This table drives the terminal, Markdown, CSV, JSON and the page.

use super::row::Row;
use nvtx_settings::format;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Number {
    Integer(u64),
    Float(f64),
}

impl Number {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Count,
    Nanoseconds,
    /// One that [`format::quantity`] knows, such as `J` or `byte`.
    #[serde(untagged)]
    Quantity(&'static str),
}

impl Unit {
    /// A value as people read it.
    pub fn show(self, value: Number) -> String {
        match self {
            Self::Count => format::count(value.as_f64() as u64),
            Self::Nanoseconds => format::duration(value.as_f64()),
            Self::Quantity(unit) => format::quantity(value.as_f64(), unit),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    /// Columns that every row has.
    Time,
    /// Columns that only the program's ranges have. CSV leaves them out of a trace with no GPU.
    Gpu,
}

pub struct Column {
    /// Its name in JSON and CSV, which have every column.
    pub key: &'static str,
    pub heading: &'static str,
    pub unit: Unit,
    pub section: Section,
    /// Its place in the table of ranges on a terminal and in Markdown, if it has one.
    pub terminal_place: Option<u8>,
    pub is_on_page: bool,
    /// `None` where the value is unknown.
    pub value: Getter,
}

#[rustfmt::skip]
pub const COLUMNS: &[Column] = {
    use Unit::{Count, Nanoseconds as Ns, Quantity};
    &[
        time("count", "count", Count, |row| integer(row.summary.map_or(0, |summary| summary.count))).on_terminal(3).on_page(),
        time("total_ns", "total", Ns, |row| integer(row.summary?.total_ns)).on_terminal(1).on_page(),
        time("self_ns", "self", Ns, |row| row.summary.and(integer(row.self_ns))).on_terminal(2).on_page(),
        time("min_ns", "min", Ns, |row| integer(row.summary?.min_ns)).on_page(),
        time("median_ns", "median", Ns, |row| float(row.summary?.median_ns)).on_terminal(4).on_page(),
        time("mean_ns", "mean", Ns, |row| float(row.summary?.mean_ns)).on_terminal(5).on_page(),
        time("p99_ns", "p99", Ns, |row| integer(row.summary?.p99_ns)).on_terminal(6).on_page(),
        time("max_ns", "max", Ns, |row| integer(row.summary?.max_ns)).on_terminal(7).on_page(),
        time("stddev_ns", "stddev", Ns, |row| float(row.summary?.stddev_ns)),
        gpu("gpu_ns", "GPU time", Ns, |row| integer(row.gpu.as_ref()?.gpu_ns?)),
        gpu("projected_ns", "projected", Ns, |row| integer(row.gpu.as_ref()?.projected_ns?)),
        gpu("kernels", "kernels", Count, |row| integer(row.gpu.as_ref()?.kernels?)),
        gpu("gpu_operations", "GPU operations", Count, |row| integer(row.gpu.as_ref()?.gpu_operations?)),
        gpu("throttled", "throttled", Count, |row| integer(row.gpu.as_ref()?.throttled?)),
        gpu("energy_j", "energy", Quantity("J"), |row| float(row.gpu.as_ref()?.energy_j?)),
        gpu("energy_count", "instances with energy", Count, |row| integer(row.gpu.as_ref()?.energy_count?)),
    ]
};

type Getter = fn(&Row) -> Option<Number>;

const fn time(key: &'static str, heading: &'static str, unit: Unit, value: Getter) -> Column {
    let section = Section::Time;
    Column { key, heading, unit, section, terminal_place: None, is_on_page: false, value }
}

const fn gpu(key: &'static str, heading: &'static str, unit: Unit, value: Getter) -> Column {
    Column { section: Section::Gpu, ..time(key, heading, unit, value) }
}

impl Column {
    const fn on_terminal(self, place: u8) -> Self {
        Self { terminal_place: Some(place), ..self }
    }

    const fn on_page(self) -> Self {
        Self { is_on_page: true, ..self }
    }

    pub fn of_section(section: Section) -> impl Iterator<Item = &'static Self> {
        COLUMNS.iter().filter(move |column| column.section == section)
    }
}

/// A sum past 64 bits is unknown, since readers of JSON would get it wrong.
fn integer(value: impl TryInto<u64>) -> Option<Number> {
    value.try_into().ok().map(Number::Integer)
}

fn float(value: f64) -> Option<Number> {
    Some(Number::Float(value))
}
