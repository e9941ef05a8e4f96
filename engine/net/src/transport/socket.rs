//! What a transport needs of a socket.

use std::io;
use std::task::{Context, Poll};

use bytes::{BufMut, BytesMut};
use tokio::net::TcpStream;

/// A socket that never waits. Its `try_` calls fail with `WouldBlock`, and its `poll_` calls say when to try again.
pub trait RawSocket {
    /// Appends between 1 and `max` bytes to `into`, or gives 0 at the end of the stream.
    fn try_read(&self, into: &mut BytesMut, max: usize) -> io::Result<usize>;

    /// Writes some of `bytes`. `more` says that others follow at once.
    fn try_write(&self, bytes: &[u8], more: bool) -> io::Result<usize>;

    /// Ready when a read is worth trying.
    fn poll_readable(&self, cx: &mut Context<'_>) -> Poll<()>;

    /// Ready when a write is worth trying.
    fn poll_writable(&self, cx: &mut Context<'_>) -> Poll<()>;

    /// Sends on whatever a write has taken and kept.
    fn try_flush(&self) -> io::Result<()> {
        Ok(())
    }
}

impl RawSocket for ringmill_rt::Stream {
    fn try_read(&self, into: &mut BytesMut, max: usize) -> io::Result<usize> {
        self.try_read(into, max)
    }

    fn try_write(&self, bytes: &[u8], more: bool) -> io::Result<usize> {
        self.try_write(bytes, more)
    }

    fn poll_readable(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_readable(cx)
    }

    fn poll_writable(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_writable(cx)
    }
}

// Readiness fails only once the runtime is gone, and then nothing is polled.
impl RawSocket for TcpStream {
    fn try_read(&self, into: &mut BytesMut, max: usize) -> io::Result<usize> {
        into.reserve(max);
        self.try_read_buf(&mut into.limit(max))
    }

    fn try_write(&self, bytes: &[u8], _more: bool) -> io::Result<usize> {
        self.try_write(bytes)
    }

    fn poll_readable(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_read_ready(cx).map(drop)
    }

    fn poll_writable(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_write_ready(cx).map(drop)
    }
}

/// Makes `attempt` until it does not fail with `WouldBlock`, each time once `is_worth_it` says so.
pub(crate) fn poll_attempts<T>(
    mut is_worth_it: impl FnMut() -> Poll<()>,
    mut attempt: impl FnMut() -> io::Result<T>,
) -> Poll<io::Result<T>> {
    loop {
        match attempt() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => std::task::ready!(is_worth_it()),
            done => return Poll::Ready(done),
        }
    }
}

/// Waits for a read, and makes none that is not worth it.
pub(crate) fn poll_read(
    socket: &impl RawSocket,
    cx: &mut Context<'_>,
    into: &mut BytesMut,
    max: usize,
) -> Poll<io::Result<usize>> {
    std::task::ready!(socket.poll_readable(cx));
    poll_attempts(|| socket.poll_readable(cx), || socket.try_read(into, max))
}
