//! Temporary files whose errors name `TMPDIR`, so that nobody looks for the fault in the trace.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

const BUFFER_BYTES: usize = 128 << 10;

/// It has no name, so nothing is left behind if we are killed.
pub struct ScratchFile(BufWriter<File>);

pub fn blame_tmpdir(error: impl Display) -> io::Error {
    let folder = tempfile::env::temp_dir();
    io::Error::other(format!("it needs room in TMPDIR ({}): {error}", folder.display()))
}

impl ScratchFile {
    pub fn new() -> io::Result<Self> {
        let file = tempfile::tempfile().map_err(blame_tmpdir)?;
        Ok(Self(BufWriter::with_capacity(BUFFER_BYTES, file)))
    }

    /// The file, to be read from its start.
    pub fn finish(self) -> io::Result<File> {
        let mut file = self.0.into_inner().map_err(blame_tmpdir)?;
        file.rewind().map(|()| file)
    }
}

impl Write for ScratchFile {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes).map_err(blame_tmpdir)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().map_err(blame_tmpdir)
    }
}
