//! A connection's bytes, plain or under TLS.

mod handshake;
mod session;
mod socket;

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use ringmill_rt::{Instant, Rt, Socket, Stream};
use rustls::pki_types::CertificateDer;

pub(crate) use self::handshake::tls_error;
pub use self::handshake::trial_handshake;
use self::session::Session;
pub use self::socket::RawSocket;
pub(crate) use self::socket::{poll_attempts, poll_read};

/// A connection, plain or under TLS. One task at a time may wait for each direction. Dropping it closes it.
///
/// Under TLS a write may leave encrypted bytes unsent, so the last one is followed by a [flush](Self::flush).
pub struct Transport<S = Stream> {
    socket: S,
    tls: Option<RefCell<Box<Session>>>,
}

impl<S: RawSocket> Transport<S> {
    /// One with no TLS.
    pub fn plain(socket: S) -> Self {
        Self { socket, tls: None }
    }

    /// The bare socket, unless it is under TLS.
    pub fn into_plain(self) -> Result<S, Self> {
        if self.tls.is_none() { Ok(self.socket) } else { Err(self) }
    }

    /// Whether its bytes are encrypted, so that none can be sent straight from a file.
    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    /// The certificate that the other end has proved to be its own.
    pub fn peer_certificate(&self) -> Option<CertificateDer<'static>> {
        self.tls.as_ref()?.borrow().state().peer_certificates()?.first().cloned()
    }

    /// How many bytes wait for a flush.
    pub fn unsent_bytes(&self) -> usize {
        self.tls.as_ref().map_or(0, |tls| tls.borrow_mut().unsent().len())
    }

    /// Appends between 1 and `max` bytes to `into`, or gives 0 at the end of the stream. Dropping the future loses
    /// nothing.
    pub async fn read(&self, into: &mut BytesMut, max: usize) -> io::Result<usize> {
        poll_fn(|cx| poll_read(self, cx, into, max)).await
    }

    /// Takes some of `bytes`, waiting for room if there is none. `more` says that others follow at once. Dropping the
    /// future writes nothing.
    pub async fn write(&self, bytes: &[u8], more: bool) -> io::Result<usize> {
        poll_fn(|cx| poll_attempts(|| self.poll_writable(cx), || self.try_write(bytes, more))).await
    }

    /// Ends once the socket has all that was written.
    pub async fn flush(&self) -> io::Result<()> {
        poll_fn(|cx| poll_attempts(|| self.poll_writable(cx), || self.try_flush())).await
    }

    /// Writes all of `bytes`, and flushes.
    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.write(bytes, false).await?..];
        }
        self.flush().await
    }

    /// Closes it, and says so in TLS if that takes no wait. Clients otherwise log an orderly end as a fault.
    pub fn close(self) {
        if let Some(tls) = self.tls {
            _ = tls.into_inner().try_close(&self.socket);
        }
    }
}

impl<S: RawSocket> RawSocket for Transport<S> {
    fn try_read(&self, into: &mut BytesMut, max: usize) -> io::Result<usize> {
        match &self.tls {
            None => self.socket.try_read(into, max),
            Some(tls) => tls.borrow_mut().try_read(&self.socket, into, max),
        }
    }

    fn try_write(&self, bytes: &[u8], more: bool) -> io::Result<usize> {
        match &self.tls {
            None => self.socket.try_write(bytes, more),
            Some(tls) => tls.borrow_mut().try_write(&self.socket, bytes, more),
        }
    }

    fn poll_readable(&self, cx: &mut Context<'_>) -> Poll<()> {
        if !self.tls.as_ref().is_some_and(|tls| tls.borrow().has_news()) {
            ready!(self.socket.poll_readable(cx));
        }
        Poll::Ready(())
    }

    fn poll_writable(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.socket.poll_writable(cx)
    }

    fn try_flush(&self) -> io::Result<()> {
        self.tls.as_ref().map_or(Ok(()), |tls| tls.borrow_mut().try_flush(&self.socket, false))
    }
}

impl Transport {
    /// The other end's address.
    pub fn peer(&self) -> SocketAddr {
        self.socket.peer()
    }

    /// Ends once the peer has closed or reset its side, even if bytes remain unread. It waits in the read direction.
    pub async fn hung_up(&self) {
        self.socket.hung_up().await;
    }

    /// Unties the connection from this thread, so that another can serve it. No byte is lost.
    pub fn release(self) -> Released {
        Released { socket: self.socket.release(), tls: self.tls }
    }

    /// See [`Stream::arrival`].
    pub fn arrival(&self, since: Instant) -> Instant {
        self.socket.arrival(since)
    }

    /// The socket beneath, to which only a plain connection may write.
    pub(crate) fn socket(&self) -> &Stream {
        &self.socket
    }
}

/// A transport on its way to another thread.
pub struct Released {
    socket: Socket,
    tls: Option<RefCell<Box<Session>>>,
}

impl Released {
    /// The other end's address.
    pub fn peer(&self) -> SocketAddr {
        self.socket.peer()
    }

    /// Ties it to the current thread.
    pub fn open(self, rt: &Rt) -> Transport {
        Transport { socket: self.socket.open(rt), tls: self.tls }
    }
}
