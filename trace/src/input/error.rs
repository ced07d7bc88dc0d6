//! Why a file could not be read as a trace.

use super::scratch::blame_tmpdir;
use nvtx_protocol::header::HeaderError;
use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", path.display())]
pub struct ReadError {
    pub path: PathBuf,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("there is no such file")]
    Missing,
    #[error("it is empty")]
    Empty,
    #[error("the folder holds no NVTX trace")]
    NoTraceInFolder,
    #[error("it is {0}, not an NVTX trace")]
    Other(&'static str),
    #[error(transparent)]
    Header(#[from] HeaderError),
    #[error("it is not a usable export of Nsight Systems ({0})")]
    Sqlite(rusqlite::Error),
    #[error("it is not a usable Chrome JSON trace: {0}")]
    Chrome(String),
    #[error("none of its events can be read: {0}")]
    NothingRead(String),
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound { Self::Missing } else { Self::Io(error) }
    }
}

impl From<rusqlite::Error> for Cause {
    fn from(error: rusqlite::Error) -> Self {
        // The export is only read, so what SQLite could not write is the file in which it sorts.
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DiskFull) => Self::Io(blame_tmpdir(error)),
            _ => Self::Sqlite(error),
        }
    }
}
