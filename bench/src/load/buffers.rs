//! The bytes that wait on either side of a connection.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::clock;
use super::error::Fault;

/// Below this, a copy is cheaper than another slice to write.
const SHARE_BYTES: usize = 2 << 10;
const MAX_SLICES: usize = 128;
const MAX_FRAME_BYTES: usize = 256 << 20;

/// Requests that are yet to be written.
#[derive(Default)]
pub(super) struct Outgoing {
    /// All but the shared parts.
    pub own: BytesMut,
    /// Each shared part, and where it goes among all the own bytes that there have been.
    shared: VecDeque<(usize, Bytes)>,
    /// Where each request ends among them, if more than one may wait.
    ends: VecDeque<usize>,
    own_written: usize,
}

impl Outgoing {
    pub fn is_empty(&self) -> bool {
        self.own.is_empty() && self.shared.is_empty()
    }

    /// Appends bytes, with no copy if they are many.
    pub fn share(&mut self, bytes: &Bytes) {
        if bytes.len() < SHARE_BYTES {
            self.own.extend_from_slice(bytes);
        } else {
            self.shared.push_back((self.own_written + self.own.len(), bytes.clone()));
        }
    }

    /// Ends a request, so that no write joins it to the next. Real clients write each by itself, and a broker that
    /// answers several at once would gain from getting them together.
    pub fn seal(&mut self) {
        self.ends.push_back(self.own_written + self.own.len());
    }

    /// Writes everything, with one call for each request if the socket takes it.
    pub fn poll_flush<S: AsyncWrite + Unpin>(&mut self, cx: &mut Context<'_>, stream: &mut S) -> Poll<io::Result<()>> {
        while !self.is_empty() {
            let written = if self.shared.is_empty() {
                Pin::new(&mut *stream).poll_write(cx, &self.own[..self.first_end() - self.own_written])
            } else {
                let mut slices = [IoSlice::new(&[]); MAX_SLICES];
                let count =
                    slices.iter_mut().zip(self.parts()).map(|(slice, part)| *slice = IoSlice::new(part)).count();
                Pin::new(&mut *stream).poll_write_vectored(cx, &slices[..count])
            };
            match ready!(written)? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                written => self.advance(written),
            }
            // A request ends in bytes of its own, so it is out when they are.
            if self.ends.front() == Some(&self.own_written) {
                self.ends.pop_front();
            }
        }
        Pin::new(stream).poll_flush(cx)
    }

    fn first_end(&self) -> usize {
        self.ends.front().copied().unwrap_or(self.own_written + self.own.len())
    }

    /// What is left of the first request.
    fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        let first_end = self.first_end();
        let shared = self.shared.range(..self.shared.partition_point(|(position, _)| *position <= first_end));
        let tail = shared.clone().next_back().map_or(0, |(position, _)| position - self.own_written);
        let pairs = shared.flat_map(move |(position, shared)| {
            let end = position - self.own_written;
            [&self.own[std::mem::replace(&mut start, end)..end], &shared[..]]
        });
        pairs.chain([&self.own[tail..first_end - self.own_written]])
    }

    fn advance(&mut self, mut written: usize) {
        while let Some((position, shared)) = self.shared.front_mut() {
            let own = written.min(*position - self.own_written);
            let of_shared = (written - own).min(shared.len());
            self.own.advance(own);
            self.own_written += own;
            shared.advance(of_shared);
            written -= own + of_shared;
            if !shared.is_empty() {
                return;
            }
            self.shared.pop_front();
        }
        self.own.advance(written);
        self.own_written += written;
    }
}

/// Bytes that were read and are yet to be parsed.
pub(super) struct Incoming {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// When the last of them came.
    pub arrived_ns: u64,
}

impl Incoming {
    pub fn new(capacity: usize) -> Self {
        Self { buffer: vec![0; capacity], start: 0, end: 0, arrived_ns: 0 }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
        if self.start == self.end {
            (self.start, self.end) = (0, 0);
        }
    }

    /// Reads until `count` bytes are here. tokio takes a short read for an empty socket, so none is made in vain.
    pub fn poll_fill<S: AsyncRead + Unpin>(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut S,
        count: usize,
    ) -> Poll<Result<(), Fault>> {
        while self.bytes().len() < count {
            if self.start + count > self.buffer.len() {
                self.buffer.copy_within(self.start..self.end, 0);
                (self.start, self.end) = (0, self.end - self.start);
                // With room for several, few are cut by the buffer's end and moved.
                self.buffer.resize(self.buffer.len().max(count + 3 * count.min(1 << 20)), 0);
            }
            let mut room = ReadBuf::new(&mut self.buffer[self.end..]);
            ready!(Pin::new(&mut *stream).poll_read(cx, &mut room))?;
            match room.filled().len() {
                0 => return Poll::Ready(Err(Fault::closed())),
                read => self.end += read,
            }
            self.arrived_ns = clock::now_ns();
        }
        Poll::Ready(Ok(()))
    }

    /// The size of the next frame with its length, which stays unconsumed.
    pub fn poll_frame_size<S: AsyncRead + Unpin>(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut S,
    ) -> Poll<Result<usize, Fault>> {
        ready!(self.poll_fill(cx, stream, size_of::<u32>()))?;
        let length = self.bytes().get_u32() as usize;
        Poll::Ready(if length > MAX_FRAME_BYTES { Err(Fault::Malformed) } else { Ok(size_of::<u32>() + length) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A socket that keeps each write apart, and takes only so much in one.
    struct Writes(Vec<Vec<u8>>, usize);

    impl AsyncWrite for Writes {
        fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
            self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
        }

        fn poll_write_vectored(
            mut self: Pin<&mut Self>,
            _: &mut Context<'_>,
            slices: &[IoSlice<'_>],
        ) -> Poll<io::Result<usize>> {
            let taken: Vec<u8> = slices.iter().flat_map(|slice| slice.iter().copied()).take(self.1).collect();
            let count = taken.len();
            self.0.push(taken);
            Poll::Ready(Ok(count))
        }

        fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Ready(Ok(()))
        }

        fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            self.poll_flush(cx)
        }
    }

    #[test]
    fn no_write_has_parts_of_two_requests() {
        for most in [7, SHARE_BYTES + 1, 100_000] {
            let (mut outgoing, mut socket, mut expected) = (Outgoing::default(), Writes(Vec::new(), most), Vec::new());
            for (byte, length) in [(0, 3), (1, SHARE_BYTES), (2, SHARE_BYTES), (3, 5), (4, 5)] {
                for part in [1, length, 1] {
                    outgoing.share(&vec![byte; part].into());
                }
                outgoing.seal();
                expected.extend(vec![byte; length + 2].chunks(most).map(<[u8]>::to_vec));
            }
            assert!(outgoing.poll_flush(&mut Context::from_waker(std::task::Waker::noop()), &mut socket).is_ready());
            assert_eq!(socket.0, expected);
        }
    }

    #[test]
    fn own_and_shared_bytes_leave_in_order_wherever_a_write_stops() {
        for step in [1, 7, SHARE_BYTES, SHARE_BYTES + 3, 100_000] {
            let (mut outgoing, mut expected, mut written) = (Outgoing::default(), Vec::new(), Vec::new());
            for (byte, length) in [3, SHARE_BYTES, SHARE_BYTES + 1, 5, SHARE_BYTES, 2].into_iter().enumerate() {
                let part = Bytes::from(vec![byte as u8; length]);
                outgoing.share(&part);
                expected.extend_from_slice(&part);
            }
            while !outgoing.is_empty() {
                let taken: Vec<u8> = outgoing.parts().flatten().copied().take(step).collect();
                outgoing.advance(taken.len());
                written.extend(taken);
            }
            assert_eq!(written, expected);
        }
    }
}
