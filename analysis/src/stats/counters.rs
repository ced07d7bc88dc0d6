//! Statistics of counters, and of the contention for locks.

use super::Row;
use itertools::Itertools;
use nvtx_trace::model::{EventClass, EventKind, Mark, Site, Trace};
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::Arc;

/// All series of one name.
#[derive(Default, Serialize)]
pub struct CounterRow {
    pub name: Arc<str>,
    pub domain: Arc<str>,
    pub unit: String,
    pub description: String,
    /// Only samples with a finite value count, here and in the statistics below.
    pub count: u64,
    pub min: Option<f64>,
    pub mean: Option<f64>,
    pub max: Option<f64>,
    pub last: Option<f64>,
    /// Set only for a counter whose samples are deltas.
    pub total: Option<f64>,
    pub lower_limit: Option<f64>,
    pub upper_limit: Option<f64>,
    #[serde(skip)]
    sum: f64,
    #[serde(skip)]
    last_ns: u64,
}

impl CounterRow {
    pub(super) fn new(trace: &Trace, site: &Site) -> Self {
        let gauge = site.gauge().cloned().unwrap_or_default();
        Self {
            name: site.name.clone(),
            domain: trace.domain_name(site.domain).clone(),
            unit: gauge.unit,
            description: gauge.description,
            total: gauge.is_delta.then_some(0.0),
            lower_limit: gauge.min,
            upper_limit: gauge.max,
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, sample: &Mark) {
        let value = sample.payload.map(|value| value.as_f64());
        let Some(value) = value.filter(|value| value.is_finite()) else { return };
        self.count += 1;
        self.sum += value;
        self.mean = Some(self.sum / self.count as f64);
        self.total = self.total.map(|_| self.sum);
        self.min = Some(self.min.map_or(value, |min| min.min(value)));
        self.max = Some(self.max.map_or(value, |max| max.max(value)));
        if sample.time_ns >= self.last_ns {
            self.last_ns = sample.time_ns;
            self.last = Some(value);
        }
    }
}

/// All locks of one name. Waits that failed count in the waiting times.
#[derive(Default, Serialize)]
pub struct LockRow {
    pub name: Arc<str>,
    pub domain: Arc<str>,
    pub acquired: u64,
    pub failed: u64,
    pub wait_ns: u64,
    pub longest_wait_ns: u64,
    pub hold_ns: u64,
    pub longest_hold_ns: u64,
}

/// One row for each lock name, the longest total wait first.
pub(super) fn contention<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<LockRow> {
    let mut locks: BTreeMap<_, LockRow> = BTreeMap::new();
    for row in rows.filter(|row| row.kind.class() == EventClass::Lock) {
        let Some(summary) = row.summary else { continue };
        let named =
            || LockRow { name: row.name.clone(), domain: row.domain.clone(), ..LockRow::default() };
        let lock = locks.entry((&row.name, &row.domain)).or_insert_with(named);
        if row.kind == EventKind::LockHold {
            lock.acquired += summary.count;
            lock.hold_ns = lock.hold_ns.saturating_add(summary.total_ns as u64);
            lock.longest_hold_ns = lock.longest_hold_ns.max(summary.max_ns);
        } else {
            lock.failed += if row.kind == EventKind::LockFailure { summary.count } else { 0 };
            lock.wait_ns = lock.wait_ns.saturating_add(summary.total_ns as u64);
            lock.longest_wait_ns = lock.longest_wait_ns.max(summary.max_ns);
        }
    }
    locks.into_values().sorted_by_key(|lock| std::cmp::Reverse(lock.wait_ns)).collect()
}
