//! Reads how much memory a process holds.

use super::descriptors::{PolledFile, Purpose};
use super::proc_files::resident_file_kib;
use nvtx_trace::protocol::memory::MemoryReading;

/// A smaller change is not written.
const LEAST_CHANGE_KIB: u64 = 64;

/// From `statm`, which costs a tenth of `status`.
#[derive(Clone, Copy, Default)]
struct Sizes {
    resident_kib: u64,
    /// Mapped files and shared memory together.
    shared_kib: u64,
}

impl Sizes {
    fn parse(text: &str) -> Option<Self> {
        let page_kib = rustix::param::page_size() as u64 / 1024;
        let mut sizes = text.split(' ').skip(1).map(|pages| pages.parse::<u64>().ok());
        Some(Self {
            resident_kib: sizes.next()?? * page_kib,
            shared_kib: sizes.next()?? * page_kib,
        })
    }
}

pub struct Resident {
    pid: u32,
    file: PolledFile,
    /// As the trace has them.
    written: Sizes,
}

impl Resident {
    pub fn new(pid: u32) -> Self {
        let file = PolledFile::new(format!("/proc/{pid}/statm"), Purpose::ThreadFile);
        Self { pid, file, written: Sizes::default() }
    }

    /// `None` if little has changed, unless a reading `is_due`. The caller gives it its tick and thread.
    pub fn read(&mut self, is_due: bool) -> Option<MemoryReading> {
        // A process that is ending has given up its memory, and shows zeros.
        let now = self.file.read(Sizes::parse).ok().filter(|sizes| sizes.resident_kib > 0)?;
        let is_news = |now: u64, before: u64| is_due || now.abs_diff(before) >= LEAST_CHANGE_KIB;
        if !is_news(now.resident_kib, self.written.resident_kib) {
            return None;
        }
        self.written.resident_kib = now.resident_kib;
        let mut file_kib = None;
        if is_news(now.shared_kib, self.written.shared_kib) {
            self.written.shared_kib = now.shared_kib;
            // More may have been mapped between the two readings.
            file_kib = resident_file_kib(self.pid).map(|kib| kib.min(now.shared_kib));
        }
        Some(MemoryReading { resident_kib: now.resident_kib, file_kib, ..MemoryReading::default() })
    }
}
