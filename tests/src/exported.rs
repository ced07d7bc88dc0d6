//! The viewer's JSON, read back.

use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Event {
    pub id: Option<u64>,
    pub parent: Option<u64>,
    pub kind: String,
    pub name: String,
    pub domain: String,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    /// Zero where the export has null.
    #[serde(deserialize_with = "zero_for_null")]
    pub tid: u32,
    pub device: Option<u32>,
    pub stream: Option<u32>,
    pub stream_name: Option<String>,
    pub value: Value,
    pub unit: Option<String>,
    pub identifier_type: i32,
    pub thread: Option<String>,
    pub category: Option<u32>,
    pub category_name: Option<String>,
    pub color: Option<u32>,
    pub payload: Value,
    pub start_ns: u64,
    pub end_ns: Option<u64>,
    pub end_tid: Option<u32>,
    pub style: String,
    pub depth: u32,
    pub unfinished: bool,
    pub identifier: u64,
    pub metrics: Value,
    pub measurement: Value,
}

fn zero_for_null<'de, D: serde::Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

impl Event {
    pub fn duration_ns(&self) -> u64 {
        self.end_ns.unwrap() - self.start_ns
    }

    pub fn contains(&self, inner: &Self) -> bool {
        self.start_ns <= inner.start_ns
            && inner.end_ns.unwrap_or(inner.start_ns) <= self.end_ns.unwrap()
    }
}

#[derive(Debug, PartialEq)]
pub struct Exported(pub Vec<Event>);

impl Exported {
    pub fn parse(lines: &str) -> Self {
        Self(lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
    }

    pub fn named(&self, name: &str) -> Vec<&Event> {
        self.0.iter().filter(|event| event.name == name).collect()
    }

    #[track_caller]
    pub fn one(&self, name: &str) -> &Event {
        match self.named(name)[..] {
            [only] => only,
            ref found => panic!("{} events are named {name:?}", found.len()),
        }
    }

    /// Of a counter.
    pub fn values(&self, name: &str) -> Value {
        self.named(name).iter().map(|sample| sample.value.clone()).collect()
    }

    pub fn names(&self) -> Vec<&str> {
        self.0.iter().map(|event| event.name.as_str()).collect()
    }
}

#[derive(Debug, Deserialize, PartialEq)]
pub struct Stats {
    pub ranges: Vec<Value>,
    pub marks: Vec<Value>,
    pub counters: Vec<Value>,
    pub locks: Vec<Value>,
    pub gpu: Value,
    pub api_calls: Vec<Value>,
    pub gpu_operations: Vec<Value>,
    pub syncs: Vec<Value>,
    #[serde(default)]
    pub roofline: Value,
    pub filters: Vec<Value>,
    pub warnings: Vec<Value>,
}

impl Stats {
    /// Over all rows of ranges and marks with that name.
    pub fn count(&self, name: &str) -> u64 {
        let rows = self.ranges.iter().chain(&self.marks).filter(|row| row["name"] == name);
        rows.map(|row| row["count"].as_u64().unwrap()).sum()
    }

    #[track_caller]
    pub fn row(&self, name: &str) -> &Value {
        self.ranges
            .iter()
            .find(|row| row["name"] == name)
            .unwrap_or_else(|| panic!("no {name} in {self:#?}"))
    }

    pub fn warned(&self, code: &str) -> u64 {
        self.warning_counts()
            .into_iter()
            .find(|(found, _)| *found == code)
            .map_or(0, |(_, count)| count)
    }

    /// Sorted by code. It leaves out `missed_samples`, which any busy machine causes.
    pub fn warning_counts(&self) -> Vec<(&str, u64)> {
        let mut counts = BTreeMap::new();
        for warning in self.warnings.iter().filter(|warning| warning["code"] != "missed_samples") {
            *counts.entry(warning["code"].as_str().unwrap()).or_default() +=
                warning["count"].as_u64().unwrap();
        }
        counts.into_iter().collect()
    }
}
