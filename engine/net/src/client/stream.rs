//! What a client needs of a socket.

use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{BufMut, BytesMut};
use tokio::io::AsyncWrite;

/// A reliable stream of bytes in both directions. A call that is pending has moved no bytes.
pub trait ByteStream {
    /// Appends between 1 and `max` bytes to `into`, or gives 0 at the end of the stream.
    fn poll_read(&mut self, cx: &mut Context<'_>, into: &mut BytesMut, max: usize) -> Poll<io::Result<usize>>;

    /// Writes some of `bytes`, and says how many.
    fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>>;
}

// The waker stays with the stream rather than with its futures, so each of those can be dropped after one poll.
impl ByteStream for ringmill_rt::Stream {
    fn poll_read(&mut self, cx: &mut Context<'_>, into: &mut BytesMut, max: usize) -> Poll<io::Result<usize>> {
        pin!(self.read(into, max)).poll(cx)
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        pin!(self.write(bytes, false)).poll(cx)
    }
}

impl ByteStream for tokio::net::TcpStream {
    fn poll_read(&mut self, cx: &mut Context<'_>, into: &mut BytesMut, max: usize) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.poll_read_ready(cx))?;
            into.reserve(max);
            match self.try_read_buf(&mut (&mut *into).limit(max)) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                read => return Poll::Ready(read),
            }
        }
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        AsyncWrite::poll_write(Pin::new(self), cx, bytes)
    }
}
