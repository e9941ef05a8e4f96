//! The process's messages on standard error: one line each, whatever text they quote.

use ringmill_security::text::plain;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::layer::SubscriberExt;

/// Takes over the events and the panics of the whole process.
pub(super) fn install() {
    let fields = debug_fn(|out, field, value| {
        let text = plain(&format!("{value:?}"));
        if field.name() == "message" { write!(out, "{text}") } else { write!(out, "{field}={text}") }
    });
    let lines = tracing_subscriber::fmt()
        .fmt_fields(fields.delimited(" "))
        .with_target(false)
        .with_ansi(false)
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .finish();
    let levels = Targets::new().with_target("ringmill", LevelFilter::INFO).with_default(LevelFilter::ERROR);
    // It fails only if there is a subscriber already, which then gets the events.
    let _ = tracing::subscriber::set_global_default(lines.with(levels));

    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}
