//! A connection's bytes, in the clear or through TLS.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use ringmill_net::Transport;
use ringmill_net::client::ByteStream;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// Four whole TLS records.
const GATHER_BYTES: usize = 64 << 10;

pub(super) enum Socket {
    /// With no layer between, so that its writes stay vectored and its reads copy nothing.
    Plain(TcpStream),
    Tls(Box<Encrypted>),
}

pub(super) struct Encrypted {
    transport: Transport<TcpStream>,
    /// Room for one read or write, and empty between them.
    scratch: BytesMut,
}

impl Socket {
    pub fn new(transport: Transport<TcpStream>) -> Self {
        match transport.into_plain() {
            Ok(stream) => Self::Plain(stream),
            Err(transport) => Self::Tls(Box::new(Encrypted { transport, scratch: BytesMut::new() })),
        }
    }
}

impl Encrypted {
    fn poll_read(&mut self, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        ready!(self.transport.poll_read(cx, &mut self.scratch, into.remaining()))?;
        into.put_slice(&self.scratch);
        self.scratch.clear();
        Poll::Ready(Ok(()))
    }

    /// Joins the slices, or each batch's header would be a record of its own for the broker to decrypt.
    fn poll_gather(&mut self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        ready!(self.transport.poll_flush(cx))?;
        for slice in slices {
            self.scratch.extend_from_slice(&slice[..slice.len().min(GATHER_BYTES - self.scratch.len())]);
        }
        let written = self.transport.poll_write(cx, &self.scratch);
        self.scratch.clear();
        written
    }
}

impl AsyncRead for Socket {
    #[inline]
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        match self.get_mut() {
            Self::Plain(stream) => AsyncRead::poll_read(Pin::new(stream), cx, into),
            Self::Tls(encrypted) => encrypted.poll_read(cx, into),
        }
    }
}

impl AsyncWrite for Socket {
    #[inline]
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        match self.get_mut() {
            Self::Plain(stream) => AsyncWrite::poll_write(Pin::new(stream), cx, bytes),
            Self::Tls(encrypted) => encrypted.transport.poll_write(cx, bytes),
        }
    }

    #[inline]
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match self.get_mut() {
            Self::Plain(stream) => Pin::new(stream).poll_write_vectored(cx, slices),
            Self::Tls(encrypted) => encrypted.poll_gather(cx, slices),
        }
    }

    #[inline]
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.get_mut() {
            Self::Plain(_) => Poll::Ready(Ok(())),
            Self::Tls(encrypted) => encrypted.transport.poll_flush(cx),
        }
    }

    /// A connection ends by being dropped.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        AsyncWrite::poll_flush(self, cx)
    }
}
