//! A line on the terminal that says how the run is going.

use std::future::pending;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::clock;
use super::stage::Stage;
use crate::numbers::{bytes, grouped};
use crate::results::Flow;

const REFRESH: Duration = Duration::from_millis(500);

pub(super) struct Progress(ProgressBar);

impl Progress {
    /// It shows only if standard error is a terminal.
    pub fn new(is_quiet: bool) -> Self {
        let bar = if is_quiet { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
        let style = ProgressStyle::with_template("{spinner} {prefix} {elapsed}  {wide_msg}");
        let progress =
            Self(bar.with_style(style.expect("the template is valid")).with_finish(ProgressFinish::AndClear));
        progress.enter("setting up");
        progress
    }

    pub fn enter(&self, phase: &'static str) {
        self.0.reset_elapsed();
        self.0.set_prefix(phase);
    }

    /// Keeps the line up to date, and never ends.
    pub async fn follow<T>(&self, stage: &Stage) -> T {
        let (mut before, mut before_ns) = ([Flow::default(); 2], clock::now_ns());
        while !self.0.is_hidden() {
            tokio::time::sleep(REFRESH).await;
            let (meter, seconds) = (stage.meter.borrow(), clock::since(before_ns).as_secs_f64());
            let now = [meter.produced, meter.consumed];
            // The counters start again with the window.
            let moved = ["in", "out"].iter().zip(now).zip(before).filter(|((_, now), then)| now.records > then.records);
            let rates = moved.map(|((direction, now), then)| {
                let records = grouped(((now.records - then.records) as f64 / seconds).round() as u64);
                let size = bytes(now.batch_bytes.saturating_sub(then.batch_bytes) as f64 / seconds);
                format!("; {direction} {records}/s, {size}/s")
            });
            self.0.set_message(format!("{} errors{}", meter.errors.values().sum::<u64>(), rates.collect::<String>()));
            self.0.tick();
            (before, before_ns) = (now, clock::now_ns());
        }
        pending().await
    }
}
