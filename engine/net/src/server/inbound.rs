//! Reads a connection's bytes, and cuts them into frames.

use std::io::ErrorKind;

use bytes::{Buf, BytesMut};
use futures_lite::future::{self, poll_fn};
use ringmill_rt::{Instant, Rt};

use super::{Budget, ConnectionError, Credit, PROGRESS_BYTES, STALL};
use crate::{RawSocket, Transport};

const LENGTH_BYTES: usize = 4;
/// What one read takes, unless a frame needs more. It is checked and written while still in the CPU's cache.
const READ_BYTES: usize = 256 * 1024;
/// The same when no shared block is free.
const OWN_READ_BYTES: usize = 8 * 1024;
/// How much room a frame gets on the word of its length alone. Beyond that, room doubles as its bytes arrive.
const TRUSTED_BYTES: usize = 1280 * 1024;
/// A partial frame up to this size is moved out of its block while its connection waits.
const MOVE_OUT_BYTES: usize = 4096;

/// A request without its length.
pub struct Frame {
    /// The header and the body.
    pub bytes: BytesMut,
    /// To be held for as long as the bytes are.
    pub credit: Credit,
}

/// Where a connection's buffer comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// The shard's blocks.
    Block,
    /// An allocation for the frame at the front.
    Own,
    /// An allocation for all that another shard had read.
    Carried,
}

/// The bytes of one connection that are not yet a request.
pub struct Inbound {
    rt: Rt,
    budget: Budget,
    max_frame_bytes: usize,
    buffer: BytesMut,
    origin: Origin,
    /// Covers `buffer`.
    credit: Credit,
    /// When the partial frame will count as stalled, and the length at which that time was set.
    stall: Option<(Instant, usize)>,
}

impl Inbound {
    /// `unread` is what another shard has read from the connection already. It holds no memory while it holds no bytes.
    pub fn new(rt: &Rt, budget: &Budget, max_frame_bytes: usize, unread: &[u8]) -> Self {
        let (rt, credit) = (rt.clone(), budget.charge(unread.len()));
        let budget = budget.clone();
        Self { rt, budget, max_frame_bytes, buffer: unread.into(), origin: Origin::Carried, credit, stall: None }
    }

    /// The bytes that have been read, and not given out as a frame.
    pub fn unread(&self) -> &[u8] {
        &self.buffer
    }

    /// The next frame, if all of it has been read.
    pub fn next_frame(&mut self) -> Result<Option<Frame>, ConnectionError> {
        let Some(length) = self.frame_bytes()?.filter(|length| *length <= self.buffer.len()) else { return Ok(None) };
        let mut bytes = self.buffer.split_to(length);
        bytes.advance(LENGTH_BYTES);
        self.stall = None;
        // The start of the next frame would keep all of this one's memory, which is repaid with it.
        if self.origin == Origin::Own && length > OWN_READ_BYTES {
            self.move_to(BytesMut::new(), Origin::Own);
        }
        self.release_spare_room();
        Ok(Some(Frame { bytes, credit: self.credit.split(length) }))
    }

    /// The next frame, once it has arrived. Dropping the future loses nothing.
    pub async fn read_frame(&mut self, stream: &Transport) -> Result<Frame, ConnectionError> {
        loop {
            if let Some(frame) = self.next_frame()? {
                return Ok(frame);
            }
            self.fill(stream).await?;
        }
    }

    /// Whether [`Inbound::next_frame`] has a frame or an error to give.
    pub fn has_frame(&self) -> bool {
        !self.frame_bytes().is_ok_and(|length| length.is_none_or(|length| length > self.buffer.len()))
    }

    /// Whether it holds memory that other connections could use.
    pub fn holds_memory(&self) -> bool {
        self.buffer.len() > MOVE_OUT_BYTES || self.credit.is_overdraft()
    }

    /// Reads more, waiting for the peer and for the budget. Call it when [`Inbound::next_frame`] has no frame.
    /// Dropping the future loses nothing.
    pub async fn fill(&mut self, stream: &Transport) -> Result<(), ConnectionError> {
        loop {
            self.readable(stream).await?;
            let frame_bytes = self.frame_bytes()?;
            let allowance = match frame_bytes {
                Some(length) => self.credit.allowance(length),
                // The length itself is always let in, as it decides what the frame may draw on.
                None => self.credit.free_allowance().max(LENGTH_BYTES - self.buffer.len()),
            };
            if allowance == 0 {
                self.stall = None;
                self.release_spare_room();
                self.budget.repaid().await;
                continue;
            }
            let missing = frame_bytes.map_or(0, |length| length - self.buffer.len());
            let room = self.make_room(missing);
            match stream.try_read(&mut self.buffer, room.min(allowance).min(missing.max(READ_BYTES))) {
                Ok(0) => return Err(ConnectionError::Closed),
                Ok(read) => {
                    self.credit.grow(read);
                    return Ok(());
                }
                // Under TLS it may have read a part of a record, or records that held nothing.
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.rt.yield_if_needed().await,
                Err(error) => return Err(error.into()),
            }
        }
    }

    async fn readable(&mut self, stream: &Transport) -> Result<(), ConnectionError> {
        let readable = || poll_fn(|cx| stream.poll_readable(cx));
        if future::poll_once(readable()).await.is_some() {
            return Ok(());
        }
        self.release_spare_room();
        let held = self.buffer.len();
        if held == 0 {
            readable().await;
            return Ok(());
        }
        let current = self.stall.filter(|(_, set_at)| held < set_at + PROGRESS_BYTES);
        let (deadline, _) = *self.stall.insert(current.unwrap_or_else(|| (self.rt.now() + STALL, held)));
        let stalled = async {
            self.rt.sleep_until(deadline).await;
            self.budget.short_of_memory().await;
            Err(ConnectionError::StalledSending)
        };
        let arrived = async {
            readable().await;
            Ok(())
        };
        future::or(stalled, arrived).await
    }

    /// The size of the frame at the front, with its length field.
    fn frame_bytes(&self) -> Result<Option<usize>, ConnectionError> {
        let Some(claimed) = self.buffer.first_chunk().copied().map(i32::from_be_bytes) else { return Ok(None) };
        match usize::try_from(claimed) {
            Ok(length) if length <= self.max_frame_bytes => Ok(Some(LENGTH_BYTES + length)),
            _ => Err(ConnectionError::FrameLength { claimed, limit: self.max_frame_bytes }),
        }
    }

    /// Returns how much can be read with no copy, which is at least a byte.
    fn make_room(&mut self, missing: usize) -> usize {
        let (held, spare) = (self.buffer.len(), self.buffer.capacity() - self.buffer.len());
        let wanted = missing.min(TRUSTED_BYTES.max(held));
        // A buffer of the frame's own is filled before it is grown, so that each byte is moved only a few times.
        let enough = if self.origin == Origin::Block { wanted.max(1) } else { 1 };
        if spare < enough {
            match self.budget.blocks().take(held + wanted.max(READ_BYTES)) {
                Some(block) => self.move_to(block, Origin::Block),
                None => self.move_to(BytesMut::with_capacity(held + wanted.max(OWN_READ_BYTES)), Origin::Own),
            }
        }
        self.buffer.capacity() - held
    }

    /// A connection that holds little must not keep a large buffer from the others.
    fn release_spare_room(&mut self) {
        if !self.has_frame()
            && self.buffer.len() <= MOVE_OUT_BYTES
            && (self.origin != Origin::Own || self.buffer.is_empty())
        {
            self.move_to(BytesMut::new(), Origin::Own);
        }
    }

    fn move_to(&mut self, mut buffer: BytesMut, origin: Origin) {
        buffer.extend_from_slice(&self.buffer);
        let old = std::mem::replace(&mut self.buffer, buffer);
        if std::mem::replace(&mut self.origin, origin) == Origin::Block {
            self.budget.blocks().give_back(old);
        }
    }
}

impl Drop for Inbound {
    fn drop(&mut self) {
        self.buffer.clear();
        self.move_to(BytesMut::new(), Origin::Own);
    }
}
