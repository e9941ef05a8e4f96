//! The lines of the input. A thread reads a little ahead, so that one can ask whether more has come without waiting.

use std::io::{self, BufRead, Cursor, ErrorKind, Read};
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};

const CHUNK_BYTES: usize = 64 << 10;
const CHUNKS_AHEAD: usize = 64;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Debug)]
pub(super) enum Next<'a> {
    /// Without its LF or CRLF.
    Line(&'a [u8]),
    NotYet,
    End,
    TooLong,
    Failed(io::Error),
}

pub(super) struct Lines {
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: Cursor<Vec<u8>>,
    line: Vec<u8>,
    /// Whether `line` has been given out, rather than being the start of the next.
    is_given: bool,
    is_first: bool,
    limit_bytes: usize,
}

impl Lines {
    /// It holds little more than `limit_bytes` of a line that has no end.
    pub(super) fn of(input: impl Read + Send + 'static, limit_bytes: usize) -> Self {
        let (sender, chunks) = sync_channel(CHUNKS_AHEAD);
        let reporter = sender.clone();
        if let Err(error) = std::thread::Builder::new().spawn(move || read_ahead(input, &sender)) {
            let _ = reporter.send(Err(error));
        }
        Self { chunks, chunk: Cursor::default(), line: Vec::new(), is_given: false, is_first: true, limit_bytes }
    }

    pub(super) fn next(&mut self, may_wait: bool) -> Next<'_> {
        if std::mem::take(&mut self.is_given) {
            self.line.clear();
        }
        loop {
            // A read from memory cannot fail.
            let _ = self.chunk.read_until(b'\n', &mut self.line);
            if self.line.ends_with(b"\n") {
                return self.give();
            }
            if self.line.len() > self.limit_bytes {
                return Next::TooLong;
            }
            let received = if may_wait { self.chunks.recv().map_err(Into::into) } else { self.chunks.try_recv() };
            match received {
                Ok(Ok(chunk)) => self.chunk = Cursor::new(chunk),
                Ok(Err(error)) => return Next::Failed(error),
                Err(TryRecvError::Empty) => return Next::NotYet,
                Err(TryRecvError::Disconnected) => return self.give(),
            }
        }
    }

    fn give(&mut self) -> Next<'_> {
        self.is_given = true;
        let line = &self.line[..];
        let is_first = std::mem::take(&mut self.is_first);
        match line.strip_prefix(BYTE_ORDER_MARK).filter(|_| is_first).unwrap_or(line) {
            [] => Next::End,
            [line @ .., b'\r', b'\n'] | [line @ .., b'\n'] | line => Next::Line(line),
        }
    }
}

fn read_ahead(mut input: impl Read, chunks: &SyncSender<io::Result<Vec<u8>>>) {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let chunk = match input.read(&mut buffer) {
            Ok(0) => return,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            read => read.map(|length| buffer[..length].to_vec()),
        };
        let is_last = chunk.is_err();
        if chunks.send(chunk).is_err() || is_last {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(input: impl Read + Send + 'static) -> Vec<String> {
        let (mut lines, mut read) = (Lines::of(input, 100), Vec::new());
        loop {
            match lines.next(true) {
                Next::Line(line) => read.push(String::from_utf8(line.to_vec()).unwrap()),
                Next::End => return read,
                other => return [read, vec![format!("{other:?}")]].concat(),
            }
        }
    }

    #[test]
    fn line_ends_and_a_leading_byte_order_mark_are_no_part_of_a_line_wherever_the_reads_fall() {
        let text = "\u{feff}a\r\n\n\u{feff}b\rc \nd".as_bytes();
        for cut in 0..=text.len() {
            assert_eq!(read(text[..cut].chain(&text[cut..])), ["a", "", "\u{feff}b\rc ", "d"]);
        }
        assert_eq!(read(&b"a\n"[..]), ["a"]);
        assert!(read(BYTE_ORDER_MARK).is_empty() && read(io::empty()).is_empty());
    }

    #[test]
    fn a_line_with_no_end_is_given_up_on() {
        assert_eq!(read(b"a\n".chain(io::repeat(b'x'))), ["a", "TooLong"]);
    }
}
