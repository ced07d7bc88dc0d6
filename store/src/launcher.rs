//! What a recorded process can ask of the `record` above it, through a socket. Both ends are here.

use nvtx_protocol::handshake::same_secret;
use nvtx_settings::LAUNCHER_VARIABLE;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType, sockopt,
};
use rustix::process::{PidfdFlags, getpid, pidfd_open};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(2);
const REQUEST_BYTES: usize = 8 << 10;
const WAITING_REQUESTS: i32 = 4096;

pub enum Request {
    /// Open this trace for a process that has given up root, as a server's worker does.
    Lend(PathBuf),
    /// Note in the trace when and how this process ends, which it cannot do if it is killed.
    Watch {
        process: u64,
        pidfd: OwnedFd,
        path: PathBuf,
        trace_id: u64,
    },
    /// The process has recorded its exit itself.
    Forget {
        process: u64,
    },
    Annotation(Annotation),
}

/// News from the annotator. `record` speaks for the whole job, and the program's stderr stays its own.
pub enum Annotation {
    /// This item of `annotate` has got a range, or a problem of its own.
    Answered(String),
    /// A sentence on ranges that are missing.
    Problem(String),
}

pub struct Listener {
    pub socket: OwnedFd,
    /// The value for [`LAUNCHER_VARIABLE`]. Any user can see the socket's name, so it adds a secret.
    pub ticket: String,
}

fn socket() -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok(rustix::net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?)
}

impl Listener {
    pub fn bind() -> io::Result<Self> {
        let [name, secret, more] = [(); 3].map(|()| crate::os::random_id());
        let (name, socket) = (format!("nvtx-trace-{name:016x}"), socket()?);
        rustix::net::bind(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
        rustix::net::listen(&socket, WAITING_REQUESTS)?;
        Ok(Self { socket, ticket: format!("{name} {secret:016x}{more:016x}") })
    }

    /// `None` if no one is waiting.
    pub fn accept(&self) -> Option<OwnedFd> {
        rustix::net::accept_with(&self.socket, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK).ok()
    }

    /// Call it once the connection is readable. `None` for anything but a request with the secret.
    pub fn read(&self, connection: &OwnedFd) -> Option<Request> {
        let mut bytes = [0; REQUEST_BYTES];
        let (length, file) = receive(connection, &mut bytes)?;
        let mut parts = bytes[..length].splitn(5, |byte| *byte == b'\n');
        let mut text = || str::from_utf8(parts.next()?).ok();
        same_secret(text()?, &self.ticket).then_some(())?;
        let (kind, process, trace_id) = (text()?, text()?.parse().ok()?, text()?.parse().ok()?);
        let subject = parts.next()?;
        let path = OsStr::from_bytes(subject).into();
        let text = String::from_utf8_lossy(subject).into_owned();
        match kind {
            "lend" => Some(Request::Lend(path)),
            "watch" => Some(Request::Watch { process, pidfd: file?, path, trace_id }),
            "forget" => Some(Request::Forget { process }),
            "answered" => Some(Request::Annotation(Annotation::Answered(text))),
            "problem" => Some(Request::Annotation(Annotation::Problem(text))),
            _ => None,
        }
    }
}

/// Sends one message, and perhaps a descriptor with it.
pub fn send(socket: &OwnedFd, bytes: &[u8], file: Option<BorrowedFd>) -> Option<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    rustix::net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL).ok()?;
    Some(())
}

fn receive(socket: &OwnedFd, bytes: &mut [u8]) -> Option<(usize, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut control, flags) = (RecvAncillaryBuffer::new(&mut space), RecvFlags::CMSG_CLOEXEC);
    let received = rustix::net::recvmsg(socket, &mut [IoSliceMut::new(bytes)], &mut control, flags);
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Some((received.ok()?.bytes, file))
}

/// Never waits. `None` if no `record` listens.
fn ask(
    kind: &str,
    [process, trace]: [u64; 2],
    subject: impl AsRef<OsStr>,
    file: Option<BorrowedFd>,
) -> Option<OwnedFd> {
    let (ticket, socket) = (std::env::var(LAUNCHER_VARIABLE).ok()?, socket().ok()?);
    let address = SocketAddrUnix::new_abstract_name(ticket.split(' ').next()?.as_bytes()).ok()?;
    rustix::net::connect(&socket, &address).ok()?;
    let head = format!("{ticket}\n{kind}\n{process}\n{trace}\n");
    send(&socket, &[head.as_bytes(), subject.as_ref().as_bytes()].concat(), file).map(|()| socket)
}

pub(crate) fn borrow(path: &Path) -> Option<File> {
    let socket = ask("lend", [0, 0], path, None)?;
    rustix::io::ioctl_fionbio(&socket, false).ok()?;
    sockopt::set_socket_timeout(&socket, sockopt::Timeout::Recv, Some(TIMEOUT)).ok()?;
    receive(&socket, &mut [0])?.1.map(File::from)
}

/// Returns whether `record` got the request.
pub fn ask_to_watch(path: &Path, trace_id: u64, process: u64) -> bool {
    let ask = |_| {
        let pidfd = pidfd_open(getpid(), PidfdFlags::empty()).ok()?;
        ask("watch", [process, trace_id], path, Some(pidfd.as_fd()))
    };
    std::env::var_os(LAUNCHER_VARIABLE).and_then(ask).is_some()
}

pub fn ask_to_forget(process: u64) {
    ask("forget", [process, 0], "", None);
}

pub fn tell(news: Annotation) {
    let (kind, text) = match news {
        Annotation::Answered(item) => ("answered", item),
        Annotation::Problem(sentence) => ("problem", sentence),
    };
    ask(kind, [0, 0], text, None);
}
