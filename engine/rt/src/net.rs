//! TCP listeners and connections, with zero-copy sending.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::task::{Context, Poll};

use bytes::BytesMut;
use futures_lite::future::poll_fn;

use crate::backend::{AcceptBackend, BoundBackend, SocketBackend, StreamBackend};
use crate::{BytePosition, File, Instant, Lane, Rt, SendPath};

/// The most that one zero-copy call sends. That takes the thread under 100 µs, even if each page is a folio of its own.
const SLICE_BYTES: usize = 256 * 1024;
/// The most that is looked for in the page cache, and loaded, at once.
const LOAD_BYTES: usize = 1024 * 1024;

/// Settings of a listener and of the connections that it accepts.
#[derive(Clone, Copy, Debug)]
pub struct ListenOptions {
    /// How many connections may wait to be accepted.
    pub backlog: u32,
    /// `SO_SNDBUF`. Without it the kernel sizes the buffer as it goes.
    pub send_buffer_bytes: Option<usize>,
    /// `SO_RCVBUF`. Without it the kernel sizes the buffer as it goes.
    pub receive_buffer_bytes: Option<usize>,
}

impl Default for ListenOptions {
    fn default() -> Self {
        Self { backlog: 1024, send_buffer_bytes: None, receive_buffer_bytes: None }
    }
}

/// A bound port, on its way to the thread that will accept from it. Clients can connect already.
pub struct Listener(Box<dyn BoundBackend>);

impl Listener {
    pub(crate) fn new(bound: Box<dyn BoundBackend>) -> Self {
        Self(bound)
    }

    /// The address that was bound, with the real port if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.0.address()
    }

    /// Ties the listener to the current thread.
    pub fn open(self, rt: &Rt) -> Acceptor {
        Acceptor(rt.executor().listen(self.0))
    }
}

/// A listener on its thread.
pub struct Acceptor(Box<dyn AcceptBackend>);

impl Acceptor {
    /// The next connection. After an error, such as a lack of descriptors, the listener still works.
    pub async fn accept(&self) -> io::Result<Socket> {
        poll_fn(|cx| self.0.poll_accept(cx)).await.map(Socket)
    }
}

/// A connection on its way to the thread that will serve it. Dropping it closes it.
pub struct Socket(Box<dyn SocketBackend>);

impl Socket {
    pub(crate) fn new(socket: Box<dyn SocketBackend>) -> Self {
        Self(socket)
    }

    /// The other end's address.
    pub fn peer(&self) -> SocketAddr {
        self.0.peer()
    }

    /// Ties the connection to the current thread.
    pub fn open(self, rt: &Rt) -> Stream {
        Stream { rt: rt.clone(), peer: self.peer(), backend: rt.executor().adopt(self.0) }
    }
}

/// Which side of a zero-copy send failed.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// The connection: the peer's doing.
    #[error("cannot write to the connection: {0}")]
    Socket(io::Error),
    /// The file: a fault of the disk, never a mere disconnect.
    #[error("cannot read the file: {0}")]
    File(io::Error),
}

/// A TCP connection with `TCP_NODELAY`. One task at a time may wait for each direction. Dropping it closes it.
pub struct Stream {
    rt: Rt,
    peer: SocketAddr,
    backend: Box<dyn StreamBackend>,
}

impl Stream {
    /// The other end's address.
    pub fn peer(&self) -> SocketAddr {
        self.peer
    }

    /// Unties the connection from this thread, so that another can serve it. No byte is lost.
    pub fn release(self) -> Socket {
        Socket(self.backend.release(self.peer))
    }

    /// Ready when [`Stream::try_read`] is worth calling.
    pub fn poll_readable(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.backend.poll_readable(cx)
    }

    /// Appends between 1 and `max` bytes to `into`, or returns 0 at the end of the stream, or fails with `WouldBlock`.
    pub fn try_read(&self, into: &mut BytesMut, max: usize) -> io::Result<usize> {
        assert!(max > 0);
        self.backend.try_read(into, max)
    }

    /// As [`Stream::try_read`], but waits. Dropping the future loses nothing.
    pub async fn read(&self, into: &mut BytesMut, max: usize) -> io::Result<usize> {
        loop {
            poll_fn(|cx| self.poll_readable(cx)).await;
            match self.try_read(into, max) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                read => return read,
            }
        }
    }

    /// Ends once the peer has closed or reset its side, even if bytes remain unread. It waits in the read direction.
    pub async fn hung_up(&self) {
        poll_fn(|cx| self.backend.poll_hung_up(cx)).await;
    }

    /// As [`Stream::write`], but it fails with `WouldBlock` rather than wait.
    pub fn try_write(&self, bytes: &[u8], more: bool) -> io::Result<usize> {
        self.backend.try_write(bytes, more)
    }

    /// Writes some of `bytes`, waiting for room if there is none. With `more`, the kernel holds back a last partial
    /// packet for what follows. Dropping the future writes nothing.
    pub async fn write(&self, bytes: &[u8], more: bool) -> io::Result<usize> {
        loop {
            match self.backend.try_write(bytes, more) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.writable().await,
                written => return written,
            }
        }
    }

    /// Writes all of `bytes`.
    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.write(bytes, false).await?..];
        }
        Ok(())
    }

    /// Sends some of a range with no copy, waiting for room if there is none: by `splice` on that path, and otherwise
    /// by `sendfile`. A helper loads cold pages first. The range must not change until the peer has read it.
    /// After an error, or if the future is dropped, any part of it may have been sent.
    pub async fn send_file(&self, file: &File, position: BytePosition, length: usize) -> Result<usize, SendError> {
        loop {
            self.writable().await;
            match self.try_send_file(file, position, length).await? {
                0 => {}
                sent => return Ok(sent),
            }
        }
    }

    /// As [`Stream::send_file`], but it waits only for the disk: with no room in the socket, it sends 0 bytes.
    pub async fn try_send_file(&self, file: &File, position: BytePosition, length: usize) -> Result<usize, SendError> {
        assert!(length > 0);
        let length = length.min(LOAD_BYTES);
        if !file.backend().is_cached(position.0, length) {
            let file = file.clone();
            let load = self.rt.blocking(Lane::Reads, move |_| file.backend().load(position.0, length));
            load.await.map_err(SendError::File)?;
        }
        let (splice, mut done) = (self.rt.send_path() == SendPath::Splice, 0);
        loop {
            let slice = SLICE_BYTES.min(length - done);
            let sent = match self.backend.try_send_file(file, (position + done).0, slice, splice) {
                Err(SendError::Socket(error)) if error.kind() == ErrorKind::WouldBlock => 0,
                Ok(0) => return Err(SendError::File(ErrorKind::UnexpectedEof.into())),
                sent => sent?,
            };
            done += sent;
            self.rt.executor().meter().count(|usage| {
                *(if splice { &mut usage.splice_bytes } else { &mut usage.sendfile_bytes }) += sent as u64;
            });
            if sent < slice || done == length {
                return Ok(done);
            }
            self.rt.yield_if_needed().await;
        }
    }

    /// When the bytes that have just been read reached the machine, which was after `since`. That is now, unless they
    /// lay in the socket while the thread did not run. It takes a system call only after a stall or a long sleep.
    pub fn arrival(&self, since: Instant) -> Instant {
        self.rt.executor().meter().arrival(since, self.rt.recent(), || self.backend.quiet_for())
    }

    /// While corked, only full packets leave. Uncorking sends the rest.
    pub fn set_cork(&self, corked: bool) {
        self.backend.set_cork(corked);
    }

    /// Ready when a write is worth trying.
    pub fn poll_writable(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.backend.poll_writable(cx)
    }

    /// Ends when a write is worth trying.
    pub async fn writable(&self) {
        poll_fn(|cx| self.poll_writable(cx)).await;
    }
}
