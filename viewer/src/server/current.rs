//! What the server shows. Following and refining replace it with newer versions.

use crate::page::TraceView;
use nvtx_analysis::status::Status;
use parking_lot::RwLock;
use serde_json::Value;
use std::sync::Arc;
use std::time::SystemTime;

/// The trace as it was read at one moment. Track and label numbers are valid only within it.
pub struct Snapshot {
    pub version: u64,
    pub trace_view: TraceView,
    pub info: Value,
    /// Set while following.
    pub status: Option<Status>,
}

/// The newest snapshot.
pub struct Current(pub RwLock<Arc<Snapshot>>);

impl Snapshot {
    pub fn new(version: u64, trace_view: TraceView, status: Option<Status>, follows: bool) -> Self {
        let mut snapshot = Self { version, trace_view, info: Value::Null, status };
        snapshot.describe(follows);
        snapshot
    }

    pub fn describe(&mut self, follows: bool) {
        self.info = self.trace_view.info();
        (self.info["version"], self.info["follows"]) = (self.version.into(), follows.into());
    }
}

impl Current {
    pub fn new(trace_view: TraceView, status: Option<Status>, follows: bool) -> Arc<Self> {
        // A page that was opened before a restart must not take this for the version that it has.
        let version = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64);
        Arc::new(Self(RwLock::new(Arc::new(Snapshot::new(version, trace_view, status, follows)))))
    }

    pub fn get(&self) -> Arc<Snapshot> {
        self.0.read().clone()
    }
}
