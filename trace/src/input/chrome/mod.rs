//! Imports Chrome's JSON trace format, which the PyTorch profiler, JAX and VizTracer write.
//!
//! [`reader`] streams the file's events, and [`meaning`] says what each stands for. [`collect`]
//! keeps them, since they come in any order, and [`write`] turns them into a trace.

mod activity;
mod collect;
mod cycles;
mod damage;
mod device_numbers;
mod edges;
mod event;
mod flows;
mod gpu_work;
mod jax;
mod meaning;
mod nesting;
mod owners;
mod pytorch;
mod reader;
mod slice;
mod span;
mod unread;
mod write;

pub use cycles::{Author, Cycles, Glance, glance};
pub use owners::CHROME_TRACK;

use super::error::Cause;
use super::importer::{Extent, Importer};
use collect::Collector;
use std::fs::File;
use std::io::Write;
use std::path::Path;

/// How our own exports begin.
pub const CHROME_EXPORT_START: &str =
    "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"process_sort_index\"";

pub struct ChromeJson;

impl Importer for ChromeJson {
    fn recognises(&self, start: &[u8]) -> bool {
        let (text, ..) = encoding_rs::UTF_8.decode(start);
        let has_key = |key: &str| {
            text.match_indices(key)
                .any(|(at, _)| text[at + key.len()..].trim_start().starts_with(':'))
        };
        match text.trim_start().chars().next() {
            // In a large job, PyTorch's list of ranks can come first and fill `start`.
            Some('{') => has_key("\"traceEvents\"") || has_key("\"distributedInfo\""),
            Some('[') => has_key("\"ph\""),
            _ => false,
        }
    }

    fn import(&self, path: &Path, out: &mut dyn Write) -> Result<Extent, Cause> {
        let mut collector = Collector::default();
        let outcome = reader::read(File::open(path)?, &mut collector)?;
        write::write(collector, &outcome, &[], out)?;
        Ok(outcome.extent)
    }

    fn is_recording(&self, _: &Path, start: &[u8]) -> bool {
        !start.starts_with(CHROME_EXPORT_START.as_bytes())
    }
}
