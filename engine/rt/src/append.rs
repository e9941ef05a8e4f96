//! Chooses between the two append paths, and finishes short writes.

use std::cell::Cell;
use std::io::{self, IoSlice};
use std::time::Duration;

use bytes::{Buf, Bytes};
use smallvec::SmallVec;

use crate::backend::Executor;
use crate::{AppendPath, File, Instant};

/// The page cache takes about 4 GB a second, so a larger write would hold the thread for over 100 µs.
const INLINE_MAX_BYTES: usize = 400 * 1024;
/// No write of that size takes this long unless the kernel made it wait.
const PUSH_BACK_THRESHOLD: Duration = Duration::from_millis(2);
/// How long appends stay on the ring after a slow one.
const PUSH_BACK_HOLD: Duration = Duration::from_millis(20);
/// The kernel's `IOV_MAX`.
const MAX_BUFFERS_PER_WRITE: usize = 1024;

pub(crate) struct Appender {
    path: AppendPath,
    pushed_back_until: Cell<Instant>,
}

impl Appender {
    pub(crate) fn new(path: AppendPath) -> Self {
        Self { path, pushed_back_until: Cell::new(Instant::ZERO) }
    }

    pub(crate) async fn append(
        &self,
        executor: &dyn Executor,
        file: &File,
        position: u64,
        buffers: &mut [Bytes],
    ) -> io::Result<()> {
        if let Some(written) = self.append_inline(executor, file, position, buffers) {
            return written;
        }
        let mut unwritten = Unwritten::new(position, buffers);
        while let Some(next) = unwritten.next() {
            let written = executor.ring_write(file, unwritten.position, next).await?;
            executor.meter().count(|usage| usage.ring_bytes += written as u64);
            unwritten.advance(written)?;
        }
        Ok(())
    }

    pub(crate) fn append_inline(
        &self,
        executor: &dyn Executor,
        file: &File,
        position: u64,
        buffers: &mut [Bytes],
    ) -> Option<io::Result<()>> {
        let (started, bytes) = (executor.now(), buffers.iter().map(Bytes::len).sum());
        let would_wait_for_lock = matches!(self.path, AppendPath::Auto) && executor.is_reserving(file);
        if would_wait_for_lock || self.takes_ring(bytes, started) {
            return None;
        }
        let written = write_inline(file, Unwritten::new(position, buffers));
        self.observe_inline(started, executor.now());
        Some(written.inspect(|()| executor.meter().count(|usage| usage.inline_bytes += bytes as u64)))
    }

    fn takes_ring(&self, bytes: usize, now: Instant) -> bool {
        match self.path {
            AppendPath::Auto => bytes > INLINE_MAX_BYTES || now < self.pushed_back_until.get(),
            AppendPath::Ring => true,
            AppendPath::Inline => false,
        }
    }

    /// Only inline writes are judged, since a ring write's time includes whatever else the thread did meanwhile.
    /// The hold grows with the stall, so that probing a throttled disk costs the thread a small share of its time.
    fn observe_inline(&self, started: Instant, ended: Instant) {
        let took = ended - started;
        if took >= PUSH_BACK_THRESHOLD {
            self.pushed_back_until.set(ended + (took * 10).clamp(PUSH_BACK_HOLD, Duration::from_secs(2)));
        }
    }
}

fn write_inline(file: &File, mut unwritten: Unwritten<'_>) -> io::Result<()> {
    while let Some(next) = unwritten.next() {
        let slices: SmallVec<[IoSlice<'_>; 32]> = next.iter().map(|buffer| IoSlice::new(buffer)).collect();
        let written = file.backend().write_at(unwritten.position, &slices)?;
        drop(slices);
        unwritten.advance(written)?;
    }
    Ok(())
}

/// What is left of an append. Its first buffer is never empty.
struct Unwritten<'a> {
    position: u64,
    buffers: &'a mut [Bytes],
}

impl<'a> Unwritten<'a> {
    fn new(position: u64, buffers: &'a mut [Bytes]) -> Self {
        Self { position, buffers: skip(buffers, 0) }
    }

    /// As many buffers as one write takes.
    fn next(&self) -> Option<&[Bytes]> {
        self.buffers.chunks(MAX_BUFFERS_PER_WRITE).next()
    }

    fn advance(&mut self, written: usize) -> io::Result<()> {
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        self.position += written as u64;
        self.buffers = skip(std::mem::take(&mut self.buffers), written);
        Ok(())
    }
}

/// Drops the first `written` bytes.
fn skip(mut buffers: &mut [Bytes], mut written: usize) -> &mut [Bytes] {
    while let Some(first) = buffers.first_mut() {
        if first.len() > written {
            first.advance(written);
            break;
        }
        written -= first.len();
        buffers = &mut buffers[1..];
    }
    buffers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn auto_takes_the_ring_for_large_writes_and_for_a_while_after_a_slow_one() {
        let appender = Appender::new(AppendPath::Auto);
        let at = |ms| Instant::ZERO + Duration::from_millis(ms);
        assert!(!appender.takes_ring(16 * 1024, at(0)));
        assert!(appender.takes_ring(1024 * 1024, at(0)));

        appender.observe_inline(at(0), at(1));
        assert!(!appender.takes_ring(100, at(1)));

        appender.observe_inline(at(10), at(40));
        assert!(appender.takes_ring(100, at(339)));
        assert!(!appender.takes_ring(100, at(340)));
    }

    #[test]
    fn a_short_write_resumes_inside_a_buffer() {
        let mut buffers = [Bytes::from("ab"), Bytes::new(), Bytes::from("cde"), Bytes::from("f")];
        assert_eq!(skip(&mut buffers, 3), [Bytes::from("de"), Bytes::from("f")]);
    }
}
