//! What the library counts: events it could not record, and calls that broke NVTX's rules.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The trace lacks events that it should have, so a gate fails.
    Loss,
    Notice,
}

macro_rules! diagnostics {
    ($($name:ident = $index:literal, $code:literal, $severity:ident, $message:literal;)*) => {
        /// The number is the counter's place in the trace, so it never changes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Diagnostic {
            $($name = $index,)*
        }

        impl Diagnostic {
            pub const ALL: &[Diagnostic] = &[$(Diagnostic::$name),*];

            pub fn code(self) -> &'static str {
                match self {
                    $(Diagnostic::$name => $code,)*
                }
            }

            pub fn severity(self) -> Severity {
                match self { $(Diagnostic::$name => Severity::$severity,)* }
            }

            /// What was counted, worded to stand before the count.
            pub fn message(self) -> &'static str {
                match self {
                    $(Diagnostic::$name => $message,)*
                }
            }
        }
    };
}

diagnostics! {
    DroppedSizeLimit = 0, "dropped_size_limit", Loss,
        "events dropped because the trace reached max_size";
    DroppedDiskFull = 1, "dropped_disk_full", Loss,
        "events dropped because the disk was nearly full";
    DroppedFileLimit = 2, "dropped_file_limit", Loss,
        "events dropped at the file size limit (ulimit -f)";
    DroppedWriteError = 3, "dropped_write_error", Loss,
        "events dropped because the trace could not be written";
    DroppedBacklog = 4, "dropped_backlog", Loss,
        "events dropped because the stream's receiver was slow or absent";
    DroppedNoSlot = 5, "dropped_no_slot", Loss,
        "events dropped because running threads held all of max_size";
    DroppedReentrant = 6, "dropped_reentrant", Loss,
        "calls dropped because they interrupted another NVTX call on their thread";
    DroppedNoResources = 7, "dropped_no_resources", Loss,
        "calls dropped for lack of memory, or past the limit on threads or domains";
    DroppedNesting = 8, "dropped_nesting", Loss,
        "ranges left unfinished because their thread had too many open";
    DroppedChunks = 9, "dropped_chunks", Loss,
        "pieces of a stream that broke off, or that the trace had no room for";
    OverwrittenChunks = 10, "overwritten_chunks", Loss,
        "chunks of older events overwritten to stay within max_size";
    StrayPop = 11, "stray_pops", Notice,
        "pops with no open range in their thread and domain";
    NullPointer = 12, "null_pointers", Notice,
        "calls with a null text or attributes pointer, recorded without a name";
    UnknownHandle = 13, "unknown_handles", Notice,
        "calls with a handle or id that was never issued";
    ShortStruct = 14, "short_structs", Notice,
        "calls whose attributes had too small a size field, read only that far";
    UnknownType = 15, "unknown_attribute_types", Notice,
        "colours, messages or payloads of a type that is not recorded";
    NameCut = 16, "names_cut", Notice,
        "names cut to the length limit";
    ClockBackwards = 17, "clock_backwards", Notice,
        "events that saw the clock go backwards, and took the time of the one before";
    InternalError = 18, "internal_errors", Loss,
        "calls that failed inside the recording library (please report this)";
    DroppedPayload = 19, "dropped_payloads", Loss, "payloads, samples and batches left out for their size";
    BadRegistration = 20, "bad_registrations", Notice, "schemas, enums, scopes, time domains and counters refused as malformed, recursive, too large, or for an id in use";
    DroppedGpuRecord = 21, "dropped_gpu_records", Loss, "GPU operations and launches that CUPTI dropped";
    UntimedGpuRecord = 22, "untimed_gpu_records", Loss, "GPU operations left out because CUPTI gave them no times, or impossible ones";
}

/// How many counters a trace has room for.
pub const COUNTERS: usize = 32;

impl Diagnostic {
    pub fn from_index(index: usize) -> Option<Self> {
        Self::ALL.get(index).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_diagnostic_sits_at_its_index() {
        for (index, diagnostic) in Diagnostic::ALL.iter().enumerate() {
            assert_eq!(*diagnostic as usize, index);
        }
        assert!(Diagnostic::ALL.len() <= COUNTERS);
    }
}
