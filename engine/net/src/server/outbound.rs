//! Writes responses: bytes from memory, with ranges of files between them.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;

use bytes::BytesMut;
use futures_lite::future;
use ringmill_rt::{BytePosition, File, Instant, Rt, SendError, SendPath};

use super::{Budget, ConnectionError, PROGRESS_BYTES, STALL};
use crate::Transport;

/// Copied ranges are gathered into writes of about this size.
const COPY_BYTES: usize = 256 * 1024;
/// This much may stay with a connection for good, and is not charged.
const KEPT_BYTES: usize = 4096;

/// Bytes of a file that belong inside a response.
#[derive(Clone, Copy)]
pub struct FileRange<'a> {
    /// They go before the byte at this index of [`Outbound::buffer`].
    pub at: usize,
    /// The file.
    pub file: &'a File,
    /// Where they start in it.
    pub position: BytePosition,
    /// How many there are.
    pub length: usize,
}

/// The responses of one connection that have not been written.
pub struct Outbound {
    rt: Rt,
    budget: Budget,
    buffer: BytesMut,
    holds_requests: bool,
    last_active: Rc<Cell<Instant>>,
}

impl Outbound {
    /// An empty one. It sets `last_active` whenever the socket takes bytes.
    pub fn new(rt: &Rt, budget: &Budget, last_active: Rc<Cell<Instant>>) -> Self {
        Self { rt: rt.clone(), budget: budget.clone(), buffer: BytesMut::new(), holds_requests: false, last_active }
    }

    /// Says whether later requests hold memory, which a peer that does not read keeps from others too.
    pub fn set_holds_requests(&mut self, holds_requests: bool) {
        self.holds_requests = holds_requests;
    }

    /// Where to encode whole frames, one after another.
    pub fn buffer(&mut self) -> &mut BytesMut {
        &mut self.buffer
    }

    /// Writes the buffer, with `ranges` in their places. After an error the connection is of no further use.
    pub async fn flush(&mut self, stream: &Transport, ranges: &[FileRange<'_>]) -> Result<(), ConnectionError> {
        let mut writer = Writer {
            rt: &self.rt,
            budget: &self.budget,
            stream,
            last_active: &self.last_active,
            held_bytes: self.buffer.len(),
            holds_requests: self.holds_requests,
            holds_files: !ranges.is_empty(),
            stall: None,
        };
        if ranges.is_empty() {
            writer.write_all(&self.buffer, false).await?;
        } else {
            Box::pin(writer.write_with_ranges(&self.buffer, ranges)).await?;
        }
        if stream.unsent_bytes() > 0 {
            writer.unless_stalled(stream.flush()).await??;
        }
        self.buffer.clear();
        if self.buffer.capacity() > KEPT_BYTES {
            self.buffer = BytesMut::new();
        }
        Ok(())
    }
}

struct Writer<'a> {
    rt: &'a Rt,
    budget: &'a Budget,
    stream: &'a Transport,
    last_active: &'a Cell<Instant>,
    held_bytes: usize,
    holds_requests: bool,
    holds_files: bool,
    /// When the peer will count as stalled, and how much more it must take before that time is put off.
    stall: Option<(Instant, usize)>,
}

impl Writer<'_> {
    async fn write_with_ranges(&mut self, bytes: &[u8], ranges: &[FileRange<'_>]) -> Result<(), ConnectionError> {
        let path = if self.stream.is_encrypted() { SendPath::Copy } else { self.rt.send_path() };
        let copied_bytes: usize = ranges.iter().map(|range| range.length).filter(|length| path.copies(*length)).sum();
        let mut gathered = BytesMut::with_capacity((bytes.len() + copied_bytes).min(COPY_BYTES));
        self.held_bytes += gathered.capacity();
        // `sendfile` ends with a packet however short, which is waste if more follows.
        let last = ranges.len() - 1;
        self.stream.socket().set_cork(ranges[..last].iter().any(|range| !path.copies(range.length)));

        let mut next = 0;
        for range in ranges {
            gathered.extend_from_slice(&bytes[next..range.at]);
            next = range.at;
            if path.copies(range.length) {
                self.copy(range, &mut gathered).await?;
            } else {
                self.write_all(&gathered, true).await?;
                gathered.clear();
                self.send(range).await?;
            }
        }
        gathered.extend_from_slice(&bytes[next..]);
        self.write_all(&gathered, false).await?;
        self.stream.socket().set_cork(false);
        Ok(())
    }

    async fn copy(&mut self, range: &FileRange<'_>, gathered: &mut BytesMut) -> Result<(), ConnectionError> {
        let mut done = 0;
        while done < range.length {
            if gathered.len() >= COPY_BYTES {
                self.write_all(gathered, true).await?;
                gathered.clear();
            }
            let length = (range.length - done).min(COPY_BYTES - gathered.len());
            let read = self.rt.read_to_send(range.file, range.position + done, length, gathered);
            read.await.map_err(ConnectionError::File)?;
            done += length;
            self.rt.yield_if_needed().await;
        }
        Ok(())
    }

    async fn send(&mut self, range: &FileRange<'_>) -> Result<(), ConnectionError> {
        let (stream, mut done) = (self.stream.socket(), 0);
        while done < range.length {
            let (position, length) = (range.position + done, range.length - done);
            // Only the wait for the peer is its fault, and not the wait for a cold page.
            self.unless_stalled(stream.writable()).await?;
            let sent = match stream.try_send_file(range.file, position, length).await {
                Ok(sent) => sent,
                Err(SendError::Socket(error)) => return Err(error.into()),
                Err(SendError::File(error)) => return Err(ConnectionError::File(error)),
            };
            self.note_progress(sent);
            done += sent;
            self.rt.yield_if_needed().await;
        }
        Ok(())
    }

    async fn write_all(&mut self, mut bytes: &[u8], more: bool) -> Result<(), ConnectionError> {
        while !bytes.is_empty() {
            let written = self.unless_stalled(self.stream.write(bytes, more)).await??;
            self.note_progress(written);
            bytes = &bytes[written..];
            if !bytes.is_empty() {
                self.rt.yield_if_needed().await;
            }
        }
        Ok(())
    }

    fn note_progress(&mut self, bytes: usize) {
        self.last_active.set(self.rt.now());
        self.stall = self.stall.and_then(|(deadline, owed)| Some((deadline, owed.checked_sub(bytes)?)));
    }

    /// A consumer may rest with a response half read, so it is given up only for something that it holds.
    async fn unless_stalled<T>(&mut self, work: impl Future<Output = T>) -> Result<T, ConnectionError> {
        let mut work = pin!(work);
        if let Some(done) = future::poll_once(&mut work).await {
            return Ok(done);
        }
        let (deadline, _) = *self.stall.get_or_insert_with(|| (self.rt.now() + STALL, PROGRESS_BYTES));
        let held_bytes = self.held_bytes + self.stream.unsent_bytes();
        let holds_memory = held_bytes > KEPT_BYTES;
        let _charged = holds_memory.then(|| self.budget.charge(held_bytes));
        let stalled = async {
            self.rt.sleep_until(deadline).await;
            let memory = only_if(holds_memory || self.holds_requests, self.budget.short_of_memory());
            future::or(memory, only_if(self.holds_files, self.budget.short_of_files())).await;
            Err(ConnectionError::StalledReading)
        };
        future::or(async { Ok(work.await) }, stalled).await
    }
}

async fn only_if(condition: bool, event: impl Future<Output = ()>) {
    if condition { event.await } else { future::pending().await }
}
