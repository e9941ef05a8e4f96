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

    /// Writes everything, in one call if the socket takes it.
    pub fn poll_flush<S: AsyncWrite + Unpin>(&mut self, cx: &mut Context<'_>, stream: &mut S) -> Poll<io::Result<()>> {
        while !self.is_empty() {
            let written = if self.shared.is_empty() {
                Pin::new(&mut *stream).poll_write(cx, &self.own)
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
        }
        Poll::Ready(Ok(()))
    }

    fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        let pairs = self.shared.iter().flat_map(move |(position, shared)| {
            let end = position - self.own_written;
            [&self.own[std::mem::replace(&mut start, end)..end], &shared[..]]
        });
        let tail = self.shared.back().map_or(0, |(position, _)| position - self.own_written);
        pairs.chain([&self.own[tail..]])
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
