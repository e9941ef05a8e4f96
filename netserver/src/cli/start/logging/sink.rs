//! The `log` thread, which alone waits for standard error. Nothing is formatted or written under its lock.

use std::io::{self, ErrorKind, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ringmill_config::LogFormat;
use tracing::Level;

use super::limit::Tally;
use super::line::Line;

const MAX_QUEUED_BYTES: usize = 4 << 20;
/// For a standard error that is full, and that another process has made non-blocking.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(super) struct Sink(Arc<Shared>);

struct Shared {
    queue: Mutex<Queue>,
    has_work: Condvar,
    has_flushed: Condvar,
    /// How long after a line is left out that is told.
    report_delay: Duration,
}

#[derive(Default)]
struct Queue {
    lines: Vec<String>,
    bytes: usize,
    dropped: u64,
    /// Each with the first line that it counted.
    tallies: Vec<(Arc<Tally>, Line)>,
    report_due: Option<Instant>,
    flushes_asked: u64,
    flushes_done: u64,
}

/// What the thread has taken from the queue.
struct Batch {
    lines: Vec<String>,
    dropped: u64,
    tallies: Vec<(Arc<Tally>, Line)>,
    flushes: u64,
}

impl Sink {
    pub(super) fn start(
        format: LogFormat,
        report_delay: Duration,
        mut output: impl Write + Send + 'static,
    ) -> io::Result<Self> {
        let (queue, has_work, has_flushed) = Default::default();
        let sink = Self(Arc::new(Shared { queue, has_work, has_flushed, report_delay }));
        let own = sink.clone();
        std::thread::Builder::new().name("log".into()).spawn(move || {
            loop {
                let batch = own.next_batch();
                let flushes = batch.flushes;
                batch.write(format, &mut output);
                own.queue().flushes_done = flushes;
                own.0.has_flushed.notify_all();
            }
        })?;
        Ok(sink)
    }

    /// Queues a line, or counts it if too many wait.
    pub(super) fn offer(&self, line: String) {
        self.change(|queue| {
            if queue.bytes >= MAX_QUEUED_BYTES {
                queue.dropped += 1;
            } else {
                queue.bytes += line.len();
                queue.lines.push(line);
            }
        });
    }

    /// Queues the last words of the process, however many lines wait.
    pub(super) fn insist(&self, line: String) {
        self.change(|queue| queue.lines.push(line));
    }

    pub(super) fn report_later(&self, tally: Arc<Tally>, example: Line) {
        let due = Instant::now() + self.0.report_delay;
        self.change(|queue| {
            queue.tallies.push((tally, example));
            queue.report_due.get_or_insert(due);
        });
    }

    /// Waits until every line and every count so far is written, or for `patience`.
    pub(super) fn flush(&self, patience: Duration) {
        let mut queue = self.queue();
        queue.flushes_asked += 1;
        let ticket = queue.flushes_asked;
        self.0.has_work.notify_one();
        drop(self.0.has_flushed.wait_timeout_while(queue, patience, |queue| queue.flushes_done < ticket));
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut Queue)) {
        change(&mut self.queue());
        self.0.has_work.notify_one();
    }

    fn next_batch(&self) -> Batch {
        let mut queue = self.queue();
        loop {
            let until_report = queue.report_due.map(|due| due.saturating_duration_since(Instant::now()));
            let reports = queue.flushes_asked > queue.flushes_done || until_report == Some(Duration::ZERO);
            if reports || !queue.lines.is_empty() {
                return queue.take(reports);
            }
            queue = match until_report {
                Some(wait) => self.0.has_work.wait_timeout(queue, wait).unwrap_or_else(PoisonError::into_inner).0,
                None => self.0.has_work.wait(queue).unwrap_or_else(PoisonError::into_inner),
            };
        }
    }
}

impl Queue {
    fn take(&mut self, with_tallies: bool) -> Batch {
        let mut tallies = Vec::new();
        if with_tallies {
            (tallies, self.report_due) = (std::mem::take(&mut self.tallies), None);
        }
        self.bytes = 0;
        let (lines, dropped) = (std::mem::take(&mut self.lines), std::mem::take(&mut self.dropped));
        Batch { lines, dropped, tallies, flushes: self.flushes_asked }
    }
}

impl Batch {
    fn write(self, format: LogFormat, output: &mut impl Write) {
        self.lines.iter().for_each(|line| write_line(output, line));
        if let dropped @ 1.. = self.dropped {
            let line = Line::new(Level::WARN, format_args!("dropped {dropped} lines, as standard error was too slow"));
            write_line(output, &line.with("dropped", dropped).render(format));
        }
        let mut sites: Vec<(Arc<Tally>, Line, u64)> = Vec::new();
        for (tally, example) in self.tallies {
            let count = tally.take();
            match sites.iter_mut().find(|(first, ..)| first.site == tally.site) {
                Some((.., sum)) => *sum += count,
                None => sites.push((tally, example, count)),
            }
        }
        for (_, Line { level, message, .. }, count) in sites {
            let line = Line::new(level, format_args!("left {count} lines out of the log, such as: {message}"));
            write_line(output, &line.with("left_out", count).render(format));
        }
    }
}

/// A write for each line keeps it whole in a pipe that others write to. If it fails, there is nobody to tell.
fn write_line(output: &mut impl Write, line: &str) {
    let mut rest = line.as_bytes();
    while !rest.is_empty() {
        match output.write(rest) {
            Ok(written @ 1..) => rest = &rest[written..],
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => std::thread::sleep(RETRY_INTERVAL),
            Ok(0) | Err(_) => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn an_output_that_nobody_reads_holds_no_one_up_and_what_is_dropped_is_counted() {
        const OFFERED: u64 = 20_000;
        let (reader, writer) = io::pipe().unwrap();
        let sink = Sink::start(LogFormat::Text, Duration::ZERO, writer).unwrap();
        (0..OFFERED).for_each(|_| sink.offer("x".repeat(1023) + "\n"));
        sink.insist("last words\n".into());
        sink.flush(Duration::ZERO);

        let (mut lines, mut written, mut dropped, mut has_last_words) = (BufReader::new(reader).lines(), 0, 0, false);
        while written + dropped < OFFERED || !has_last_words {
            let line = lines.next().unwrap().unwrap();
            match line.split_once(" dropped=") {
                Some((_, count)) => dropped += count.parse::<u64>().unwrap(),
                None if line == "last words" => has_last_words = true,
                None => written += 1,
            }
        }
        assert!(dropped > 0 && written + dropped == OFFERED, "{written} were written, and {dropped} dropped");
    }
}
