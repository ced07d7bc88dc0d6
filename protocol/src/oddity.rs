//! What the library counts: events it could not record, and calls that broke NVTX's rules.

macro_rules! oddities {
    ($($name:ident = $index:literal, $code:literal, $message:literal;)*) => {
        /// The number is the counter's place in the trace, so it never changes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Oddity {
            $($name = $index,)*
        }

        impl Oddity {
            pub const ALL: &[Oddity] = &[$(Oddity::$name),*];

            pub fn code(self) -> &'static str {
                match self {
                    $(Oddity::$name => $code,)*
                }
            }

            /// What was counted, worded to stand after the count.
            pub fn message(self) -> &'static str {
                match self {
                    $(Oddity::$name => $message,)*
                }
            }
        }
    };
}

oddities! {
    DroppedSizeLimit = 0, "dropped_size_limit",
        "events were dropped because the trace reached max_size";
    DroppedDiskFull = 1, "dropped_disk_full",
        "events were dropped because the disk was nearly full";
    DroppedFileLimit = 2, "dropped_file_limit",
        "events were dropped because the trace reached the file size limit (ulimit -f)";
    DroppedWriteError = 3, "dropped_write_error",
        "events were dropped because the trace could not be written";
    DroppedBacklog = 4, "dropped_backlog",
        "events were dropped because the stream's receiver was slow or absent";
    DroppedNoSlot = 5, "dropped_no_slot",
        "events were dropped because running threads held all of max_size; raise it";
    DroppedReentrant = 6, "dropped_reentrant",
        "calls were dropped because they interrupted another NVTX call on their thread";
    DroppedNoResources = 7, "dropped_no_resources",
        "calls were dropped because the process was out of memory or past a limit on threads or domains";
    DroppedNesting = 8, "dropped_nesting",
        "ranges were left unfinished because their thread had too many open";
    DroppedChunks = 9, "dropped_chunks",
        "chunks were dropped because the receiver had no room for them";
    OverwrittenChunks = 10, "overwritten_chunks",
        "chunks of older events were overwritten to stay within max_size";
    StrayPop = 11, "stray_pops",
        "pops had no open range in their thread and domain";
    NullPointer = 12, "null_pointers",
        "calls passed a null text or attributes pointer; their events have no name";
    UnknownHandle = 13, "unknown_handles",
        "calls passed a domain, string or resource handle that was never issued";
    ShortStruct = 14, "short_structs",
        "calls passed attributes whose size field was too small; fields past it were not read";
    UnknownType = 15, "unknown_attribute_types",
        "calls passed a colour, message or payload type that is not recorded; the rest was kept";
    NameCut = 16, "names_cut",
        "names were cut to the length limit";
    ClockBackwards = 17, "clock_backwards",
        "events saw the clock go backwards and took the time of the event before";
    InternalError = 18, "internal_errors",
        "calls failed inside the recording library; please report this";
}

/// How many counters a trace has room for.
pub const COUNTERS: usize = 32;

impl Oddity {
    pub fn from_index(index: usize) -> Option<Self> {
        Self::ALL.get(index).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_oddity_sits_at_its_index() {
        for (index, oddity) in Oddity::ALL.iter().enumerate() {
            assert_eq!(*oddity as usize, index);
        }
        assert!(Oddity::ALL.len() <= COUNTERS);
    }
}
