//! The node's own messages, on their way from `tracing` to standard error.
//!
//! A thread decides by itself whether a line is one too many, formats it, and leaves it for the `log` thread.

mod limit;
mod line;
mod sink;

use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::RefCell;
use std::io;
use std::time::{Duration, Instant};

use ringmill_config::{LogFormat, LogLevel, Logging};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber, span};

use self::limit::{Limiter, Verdict};
use self::line::Line;
use self::sink::Sink;
use crate::cli::Failure;

/// How long the end of the process waits for a standard error that nobody reads.
const PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_IN_HASTE: Duration = Duration::from_secs(2);

thread_local! {
    static LIMITER: RefCell<Limiter> = RefCell::default();
}

#[derive(Clone)]
pub(super) struct Log {
    format: LogFormat,
    level: Level,
    sink: Sink,
}

impl Log {
    /// Takes over the events and the panics of the whole process.
    pub(super) fn install(Logging { format, level }: Logging) -> io::Result<Self> {
        let level = match level {
            LogLevel::Error => Level::ERROR,
            LogLevel::Warn => Level::WARN,
            LogLevel::Info => Level::INFO,
            LogLevel::Debug => Level::DEBUG,
        };
        let log = Self { format, level, sink: Sink::start(format, limit::PERIOD, io::stderr())? };
        tracing::subscriber::set_global_default(log.clone()).map_err(io::Error::other)?;
        let of_panics = log.clone();
        std::panic::set_hook(Box::new(move |panic| of_panics.tell_panic(panic)));
        Ok(log)
    }

    /// Writes what is still owed, before an exit that must not be held up.
    pub(super) fn flush_in_haste(&self) {
        self.sink.flush(PATIENCE_IN_HASTE);
    }

    /// Writes what is still owed. A failure is left to be told as any command's is, unless every line must be JSON.
    pub(super) fn finish(&self, outcome: Result<(), Failure>) -> Result<(), Failure> {
        if let (Err(Failure { message, help }), LogFormat::Json) = (&outcome, self.format) {
            self.sink.insist(Line::new(Level::ERROR, message).with("help", help.as_str()).render(self.format));
            self.sink.flush(PATIENCE);
            std::process::exit(1);
        }
        self.sink.flush(PATIENCE);
        outcome
    }

    /// It goes round `tracing` and the limiter, as the panic may have come from inside them.
    fn tell_panic(&self, panic: &std::panic::PanicHookInfo<'_>) {
        let place = panic.location().map_or_else(String::new, |place| format!(" at {place}"));
        let cause = panic.payload_as_str().unwrap_or("no cause is given");
        let mut line = Line::new(Level::ERROR, format_args!("panicked{place}: {cause}"));
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            line = line.with("backtrace", backtrace.to_string());
        }
        self.sink.insist(line.render(self.format));
        self.flush_in_haste();
    }
}

impl Subscriber for Log {
    fn enabled(&self, site: &Metadata<'_>) -> bool {
        let is_ours = site.target().starts_with("ringmill");
        site.is_event() && *site.level() <= self.level && (is_ours || *site.level() <= Level::INFO)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level.into())
    }

    fn event(&self, event: &Event<'_>) {
        // A thread that is ending may have no limiter any more.
        let verdict = LIMITER.try_with(|it| Some(it.try_borrow_mut().ok()?.judge(event, Instant::now())));
        match verdict.ok().flatten().unwrap_or(Verdict::Write) {
            Verdict::Write => self.sink.offer(Line::of(event).render(self.format)),
            Verdict::FirstLeftOut(tally) => self.sink.report_later(tally, Line::of(event)),
            Verdict::LeftOut => {}
        }
    }

    // No span is enabled.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}

/// Whether clients can cause this line at will, and choose its words.
fn is_about_a_client(site: &Metadata<'_>) -> bool {
    const FIELDS: [&str; 6] = ["peer", "principal", "client_id", "group", "topic", "transactional_id"];
    site.fields().iter().any(|field| FIELDS.contains(&field.name()))
}
