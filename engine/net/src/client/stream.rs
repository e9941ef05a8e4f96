//! What a client needs of a socket.

use std::io;
use std::task::{Context, Poll};

use bytes::BytesMut;

use crate::transport::{RawSocket, poll_attempts, poll_read};

/// A reliable stream of bytes in both directions. A call that is pending has moved no bytes.
pub trait ByteStream {
    /// Appends between 1 and `max` bytes to `into`, or gives 0 at the end of the stream.
    fn poll_read(&mut self, cx: &mut Context<'_>, into: &mut BytesMut, max: usize) -> Poll<io::Result<usize>>;

    /// Takes some of `bytes`, and says how many.
    fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>>;

    /// Ready once all that was taken is on its way.
    fn poll_flush(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl<S: RawSocket> ByteStream for S {
    fn poll_read(&mut self, cx: &mut Context<'_>, into: &mut BytesMut, max: usize) -> Poll<io::Result<usize>> {
        poll_read(self, cx, into, max)
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        poll_attempts(|| self.poll_writable(cx), || self.try_write(bytes, false))
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        poll_attempts(|| self.poll_writable(cx), || self.try_flush())
    }
}
