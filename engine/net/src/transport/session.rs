//! One end of a TLS connection, between a socket and its reader and writer.
//!
//! It uses rustls's unbuffered interface, which decrypts where the socket's bytes have landed. Every whole record is
//! decrypted as soon as it is read, so a write never finds one in its way. A connection at rest holds no buffer.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use bytes::{Buf, BytesMut};
use rustls::client::UnbufferedClientConnection;
use rustls::pki_types::ServerName;
use rustls::server::UnbufferedServerConnection;
use rustls::unbuffered::{ConnectionState, EncodeError, EncryptError, UnbufferedStatus, WriteTraffic};
use rustls::{ClientConfig, CommonState, ServerConfig};

use super::RawSocket;

/// The plain bytes of a full record, and what encryption adds to one, at most.
const RECORD_BYTES: usize = 16 * 1024;
const RECORD_OVERHEAD: usize = 32;
/// What is read at once. It passes through the cipher while still in the CPU's cache.
const READ_BYTES: usize = 128 * 1024;
/// What is written at once, and so the most that a peer which does not read can leave unsent. It is as many records as
/// fit the kernel's largest packet, of 64 KiB: where TCP paces, a second packet from one call has to wait for a timer.
const WRITE_BYTES: usize = 3 * RECORD_BYTES;
/// The longest handshake message, as in Java. Such messages can also come later, and rustls keeps every record of an
/// unfinished one, however little of it each holds.
const MAX_UNFINISHED_BYTES: usize = 32 * 1024;

enum End {
    Client(UnbufferedClientConnection),
    Server(UnbufferedServerConnection),
}

/// What to send, once all that was received has been seen to.
#[derive(Clone, Copy)]
enum Outgoing<'a> {
    Nothing,
    Bytes(&'a [u8]),
    Goodbye,
}

/// What rustls has given, and nobody has taken yet.
#[derive(Default)]
struct Output {
    plain: BytesMut,
    unsent: BytesMut,
    has_peer_closed: bool,
}

pub(crate) struct Session {
    end: End,
    /// Encrypted bytes that are not a whole record or handshake message yet.
    received: BytesMut,
    output: Output,
}

impl Session {
    pub(super) fn server(config: Arc<ServerConfig>) -> io::Result<Box<Self>> {
        Ok(Self::new(End::Server(UnbufferedServerConnection::new(config).map_err(invalid)?)))
    }

    pub(super) fn client(config: Arc<ClientConfig>, host: &str) -> io::Result<Box<Self>> {
        let nameless = |_| invalid(rustls::Error::General(format!("no certificate can be for the host {host:?}")));
        let name = ServerName::try_from(host.to_owned()).map_err(nameless)?;
        Ok(Self::new(End::Client(UnbufferedClientConnection::new(config, name).map_err(invalid)?)))
    }

    fn new(end: End) -> Box<Self> {
        Box::new(Self { end, received: BytesMut::new(), output: Output::default() })
    }

    pub(super) fn state(&self) -> &CommonState {
        match &self.end {
            End::Client(client) => client,
            End::Server(server) => server,
        }
    }

    /// Where the bytes of a handshake are read to.
    pub(super) fn received(&mut self) -> &mut BytesMut {
        &mut self.received
    }

    pub(super) fn unsent(&mut self) -> &mut BytesMut {
        &mut self.output.unsent
    }

    /// Whether a read has something to give with no help from the socket.
    pub(super) fn has_news(&self) -> bool {
        !self.output.plain.is_empty() || self.output.has_peer_closed
    }

    /// Takes a handshake as far as the received bytes allow. After an error, the alert that tells it is unsent.
    pub(super) fn shake(&mut self) -> io::Result<()> {
        let outcome = self.advance(&mut BytesMut::new(), 0, Outgoing::Nothing);
        if outcome.is_err() && self.state().wants_write() {
            self.step(&mut BytesMut::new(), 0, Outgoing::Nothing)?;
        }
        outcome
    }

    pub(super) fn try_read(&mut self, socket: &impl RawSocket, into: &mut BytesMut, max: usize) -> io::Result<usize> {
        let (before, plain) = (into.len(), &mut self.output.plain);
        if !plain.is_empty() {
            let count = max.min(plain.len());
            into.extend_from_slice(&plain[..count]);
            consume(plain, count);
            return Ok(count);
        }
        if self.output.has_peer_closed {
            return Ok(0);
        }
        let read = socket.try_read(&mut self.received, max.clamp(RECORD_BYTES + RECORD_OVERHEAD, READ_BYTES));
        let outcome = read.and_then(|read| self.advance(into, before + max, Outgoing::Nothing).map(|()| read));
        self.received = BytesMut::from(&self.received[..]);
        match (outcome?, into.len() - before) {
            (1.., 0) if !self.output.has_peer_closed => Err(ErrorKind::WouldBlock.into()),
            (_, count) => Ok(count),
        }
    }

    /// Encrypts some of `bytes`, once the socket has taken all that was encrypted before.
    pub(super) fn try_write(&mut self, socket: &impl RawSocket, bytes: &[u8], more: bool) -> io::Result<usize> {
        self.try_flush(socket, true)?;
        let (chunk, rest) = bytes.split_at(bytes.len().min(WRITE_BYTES));
        self.advance(&mut BytesMut::new(), 0, Outgoing::Bytes(chunk))?;
        match self.try_flush(socket, more || !rest.is_empty()) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ => Ok(chunk.len()),
        }
    }

    pub(super) fn try_flush(&mut self, socket: &impl RawSocket, more: bool) -> io::Result<()> {
        let unsent = &mut self.output.unsent;
        while !unsent.is_empty() {
            match socket.try_write(unsent, more)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                written => consume(unsent, written),
            }
        }
        Ok(())
    }

    pub(super) fn try_close(&mut self, socket: &impl RawSocket) -> io::Result<()> {
        self.advance(&mut BytesMut::new(), 0, Outgoing::Goodbye)?;
        self.try_flush(socket, false)
    }

    /// Sees to all that was received, and then to `outgoing`. Plain bytes go to `into` until it is `limit` long.
    fn advance(&mut self, into: &mut BytesMut, limit: usize, outgoing: Outgoing) -> io::Result<()> {
        while self.step(into, limit, outgoing)? {}
        if self.received.len() > MAX_UNFINISHED_BYTES {
            return Err(invalid(rustls::Error::General(format!("a message is over {MAX_UNFINISHED_BYTES} bytes"))));
        }
        Ok(())
    }

    fn step(&mut self, into: &mut BytesMut, limit: usize, outgoing: Outgoing) -> io::Result<bool> {
        let Self { end, received, output } = self;
        let (used, goes_on) = match end {
            End::Client(client) => output.take(client.process_tls_records(received), into, limit, outgoing),
            End::Server(server) => output.take(server.process_tls_records(received), into, limit, outgoing),
        };
        consume(received, used);
        goes_on
    }
}

impl Output {
    /// Gives the number of received bytes that are done with, and whether rustls has more to say.
    fn take<Data>(
        &mut self,
        UnbufferedStatus { mut discard, state }: UnbufferedStatus<'_, '_, Data>,
        into: &mut BytesMut,
        limit: usize,
        outgoing: Outgoing,
    ) -> (usize, io::Result<bool>) {
        let goes_on = state.map_err(invalid).and_then(|state| {
            match state {
                ConnectionState::ReadTraffic(mut traffic) => {
                    while let Some(record) = traffic.next_record().transpose().map_err(invalid)? {
                        discard += record.discard;
                        let (wanted, later) = record.payload.split_at(record.payload.len().min(limit - into.len()));
                        into.extend_from_slice(wanted);
                        self.plain.extend_from_slice(later);
                    }
                }
                ConnectionState::EncodeTlsData(mut message) => self.append(0, |room| match message.encode(room) {
                    Err(EncodeError::InsufficientSize(lack)) => Ok(Err(lack.required_size)),
                    encoded => encoded.map(Ok).map_err(io::Error::other),
                })?,
                ConnectionState::TransmitTlsData(transmission) => transmission.done(),
                ConnectionState::PeerClosed => self.has_peer_closed = true,
                ConnectionState::WriteTraffic(traffic) => return self.encrypt(traffic, outgoing).map(|()| false),
                _ if matches!(outgoing, Outgoing::Bytes(_)) => return Err(ErrorKind::BrokenPipe.into()),
                _ => return Ok(false),
            }
            Ok(true)
        });
        (discard, goes_on)
    }

    fn encrypt<Data>(&mut self, mut traffic: WriteTraffic<'_, Data>, outgoing: Outgoing) -> io::Result<()> {
        let sized = |encrypted| match encrypted {
            Err(EncryptError::InsufficientSize(lack)) => Ok(Err(lack.required_size)),
            encrypted => encrypted.map(Ok).map_err(io::Error::other),
        };
        match outgoing {
            Outgoing::Nothing => Ok(()),
            Outgoing::Goodbye => self.append(2 * RECORD_OVERHEAD, |room| sized(traffic.queue_close_notify(room))),
            Outgoing::Bytes(bytes) => {
                let estimate = bytes.len() + bytes.len().div_ceil(RECORD_BYTES) * RECORD_OVERHEAD;
                self.append(estimate, |room| sized(traffic.encrypt(bytes, room)))
            }
        }
    }

    /// Adds to the unsent bytes. `write` gives how many it wrote, or else how much room it needs.
    fn append(
        &mut self,
        mut room: usize,
        mut write: impl FnMut(&mut [u8]) -> io::Result<Result<usize, usize>>,
    ) -> io::Result<()> {
        let start = self.unsent.len();
        loop {
            self.unsent.resize(start + room, 0);
            let written = write(&mut self.unsent[start..]);
            self.unsent.truncate(start + written.as_ref().map_or(0, |written| written.unwrap_or(0)));
            match written? {
                Ok(_) => return Ok(()),
                Err(needed) => room = needed,
            }
        }
    }
}

/// Drops bytes from the front, and the memory with the last of them.
fn consume(bytes: &mut BytesMut, count: usize) {
    if count == bytes.len() { *bytes = BytesMut::new() } else { bytes.advance(count) }
}

fn invalid(error: rustls::Error) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, error)
}
