//! The sending end of a stream, whatever is at the other end.

use crate::Refusal;
use crate::archive::Archive;
use crate::connection::Connection;
use crate::route::Target;
use nvtx_protocol::control::Control;
use nvtx_protocol::diagnostic::Diagnostic;
use nvtx_protocol::frame::{COUNTS_THREAD, ChunkId, FRAME_BYTES, Frame};
use nvtx_protocol::header::Header;
use nvtx_protocol::record::{Count, Record};
use std::io;
use std::path::Path;
use std::time::Duration;

/// Larger writes to a pipe may interleave with those of other processes.
const PIPE_PIECE_BYTES: usize = libc::PIPE_BUF - FRAME_BYTES;

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// The piece is lost, and the trace has counted it unless that was left to the sender.
    #[error(transparent)]
    Refused(Refusal),
    /// The outlet can no longer be used. A new one must be sent each chunk from its start, unless
    /// its end was confirmed.
    #[error(transparent)]
    Broken(io::Error),
}

enum Transport {
    File(Box<Archive>),
    Wire {
        connection: Connection,
        piece_bytes: usize,
        /// Something was sent since the last confirmation.
        is_unconfirmed: bool,
    },
}

pub struct Outlet(Transport);

impl From<Archive> for Outlet {
    fn from(archive: Archive) -> Self {
        Self(Transport::File(Box::new(archive)))
    }
}

impl Outlet {
    /// A refusal is `permanent` if trying again later cannot help.
    pub fn open(target: &Target) -> Result<Self, Refusal> {
        let greeting = Header::encode(0, &target.greeting());
        let (connection, piece_bytes) = match target {
            Target::File(request) => {
                let refused = |cause| Refusal::permanent(Diagnostic::DroppedWriteError, cause);
                let trace = request.open().map_err(|error| refused(error.cause.to_string()))?;
                return Ok(Archive::new(trace).into());
            }
            Target::Pipe(path) => (Connection::pipe(path, &greeting), PIPE_PIECE_BYTES),
            Target::Collector { address, .. } => {
                (Connection::collector(address, &greeting), usize::MAX)
            }
        };
        let connection = connection.map_err(|error| Refusal {
            permanent: error.kind() == io::ErrorKind::PermissionDenied,
            ..Refusal::temporary(Diagnostic::DroppedBacklog, error.to_string())
        })?;
        Ok(Self(Transport::Wire { connection, piece_bytes, is_unconfirmed: false }))
    }

    /// For a sender that knows how many events a refused piece held, and counts those itself.
    pub fn leaving_refusals_uncounted(mut self) -> Self {
        if let Transport::File(archive) = &mut self.0 {
            archive.counts_refusals = false;
        }
        self
    }

    /// Sends the bytes that belong at `offset` in a chunk's body; `last` ends the chunk. With a
    /// slow receiver, `keep_waiting` gets the time without progress, and decides whether to go on.
    pub fn send(
        &mut self,
        (id, mut offset, last): (ChunkId, usize, bool),
        mut bytes: &[u8],
        keep_waiting: &dyn Fn(Duration) -> bool,
    ) -> Result<(), SendError> {
        let (connection, piece_bytes) = match &mut self.0 {
            Transport::File(archive) => {
                let frame = Frame::piece(id, offset, bytes, last);
                return archive.store(&frame, bytes).map_err(SendError::Refused);
            }
            Transport::Wire { connection, piece_bytes, is_unconfirmed } => {
                *is_unconfirmed = true;
                (connection, *piece_bytes)
            }
        };
        loop {
            let (piece, rest) = bytes.split_at(bytes.len().min(piece_bytes));
            let frame = Frame::piece(id, offset, piece, last && rest.is_empty()).encode();
            connection.write(&[&frame, piece].concat(), keep_waiting).map_err(SendError::Broken)?;
            if rest.is_empty() {
                return Ok(());
            }
            (offset, bytes) = (offset + piece.len(), rest);
        }
    }

    /// Returns once the receiver has stored all that was sent, if it is one that says so.
    pub fn confirm(&mut self, keep_waiting: &dyn Fn(Duration) -> bool) -> io::Result<()> {
        if let Transport::Wire { connection, is_unconfirmed, .. } = &mut self.0
            && std::mem::take(is_unconfirmed)
            && connection.confirms
        {
            let id = ChunkId { thread: COUNTS_THREAD, ..ChunkId::default() };
            connection.write(&Frame::piece(id, 0, &[], true).encode(), keep_waiting)?;
            connection.await_confirmation(keep_waiting)?;
        }
        Ok(())
    }

    /// Moves the counters in `control` to the trace. If that fails, they stay in `control`. Where
    /// the trace is a file, `control` also learns whether the job is paused.
    pub fn send_counts(
        &mut self,
        process: u64,
        control: Control,
        keep_waiting: &dyn Fn(Duration) -> bool,
    ) -> Result<(), SendError> {
        if let Transport::File(archive) = &self.0 {
            let _ = archive.trace().edit_control(|traces| control.follow_switch(traces));
        }
        let counts = control.take_counts();
        if counts.is_empty() {
            return Ok(());
        }
        let by_index = counts
            .iter()
            .map(|(diagnostic, count)| Count { counter: *diagnostic as u32, amount: *count });
        let body = Record::Counts(by_index.collect()).encoded();
        let id = ChunkId { process, thread: COUNTS_THREAD, sequence: 0 };
        self.send((id, 0, true), &body, keep_waiting)
            .and_then(|()| self.confirm(keep_waiting).map_err(SendError::Broken))
            .inspect_err(|_| control.add_counts(&counts))
    }

    /// The file that the pieces go to, if it is one.
    pub fn path(&self) -> Option<&Path> {
        let Transport::File(archive) = &self.0 else { return None };
        Some(archive.trace().path())
    }

    /// Shows the process as running at once, instead of at its first piece.
    pub fn arrive(&mut self, process: u64) {
        if let Transport::File(archive) = &mut self.0 {
            archive.arrive(process);
        }
    }

    /// The process whose chunks were sent has ended.
    pub fn depart(&mut self, process: u64) {
        if let Transport::File(archive) = &mut self.0 {
            archive.depart(process);
        }
    }
}
