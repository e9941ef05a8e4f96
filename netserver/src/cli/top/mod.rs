//! `ringmill top`: a node's shards, requests and topics, and its cluster's groups, as they are now.

mod frame;
mod layout;
mod screen;

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use ringmill_rt::process::StopSignals;

use self::frame::{Frame, Sample};
use self::layout::{Row, Tone};
use self::screen::Screen;
use super::Failure;
use super::remote::parse_timeout;
use super::terminal::{say, say_json};
use super::web::{Target, Web};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// The first frame is not kept waiting for a long interval.
const FIRST_INTERVAL: Duration = Duration::from_millis(500);
/// How soon a change of the terminal's size is followed.
const RESIZE_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The time between two samples: seconds, or such as 500ms or 1m.
    #[arg(short, long, value_name = "TIME", default_value = "1", value_parser = parse_interval)]
    interval: Duration,
    /// Prints one frame and exits, as it does when the output is no terminal.
    #[arg(long)]
    once: bool,
    /// Prints one frame as a JSON object, and exits.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let interval = parse_timeout(text).ok().filter(|interval| *interval >= SHORTEST_INTERVAL);
    interval.ok_or("expected a time from 100ms to 24h, such as 2, 500ms or 1m")
}

enum News {
    Frame(Box<Frame>),
    Failed(Failure),
    Quit,
}

pub(super) fn run(Arguments { interval, once, json, target }: Arguments) -> Result<(), Failure> {
    let web = target.open();
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    if !(once || json || is_dumb) && io::stdout().is_terminal() {
        return watch(web, interval);
    }
    let first = Sample::take(&web)?;
    std::thread::sleep(interval);
    let frame = Frame::between(&first, &Sample::take(&web)?);
    if json {
        return say_json(&serde_json::json!(frame));
    }
    say(Vec::from_iter(layout::rows(&frame, usize::MAX).into_iter().map(|row| row.text)).join("\n"))
}

fn watch(web: Web, interval: Duration) -> Result<(), Failure> {
    let first = Sample::take(&web)?;
    let unusable = |error| Failure::new(format_args!("cannot use the terminal: {error}"), "add --once");
    let waiting = Row::new(Tone::Plain, format_args!("Measuring {}. Press q to quit.", web.url()));
    let signals = StopSignals::block_with_terminal().map_err(unusable)?;
    let mut screen = Screen::enter().map_err(unusable)?;

    let (sender, news) = mpsc::channel();
    let quit_after = |wait: Box<dyn FnOnce() + Send>| {
        let sender = sender.clone();
        std::thread::Builder::new().spawn(move || {
            wait();
            let _ = sender.send(News::Quit);
        })
    };
    quit_after(Box::new(move || drop(signals.wait()))).map_err(unusable)?;
    if screen.has_keys() {
        quit_after(Box::new(screen::wait_for_quit_key)).map_err(unusable)?;
    }
    std::thread::Builder::new().spawn(move || sample(&web, first, interval, &sender)).map_err(unusable)?;

    let (mut frame, mut failure) = (None::<Box<Frame>>, None::<Failure>);
    loop {
        let (height, width) = screen.size();
        let alarm = |it: &Failure| Row::new(Tone::Bad, format_args!("NOT LIVE, trying again: {}", it.message));
        let mut rows = Vec::from_iter(failure.as_ref().map(alarm));
        match &frame {
            Some(frame) => rows.extend(layout::rows(frame, height.saturating_sub(rows.len()))),
            None => rows.push(waiting.clone()),
        }
        screen.draw(&rows, height, width).map_err(unusable)?;
        match news.recv_timeout(RESIZE_INTERVAL) {
            Ok(News::Frame(next)) => (frame, failure) = (Some(next), None),
            Ok(News::Failed(next)) => failure = Some(next),
            Err(RecvTimeoutError::Timeout) => {}
            Ok(News::Quit) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}

/// It has a thread of its own, so that a node that hangs holds up no key.
fn sample(web: &Web, mut last: Sample, interval: Duration, sender: &Sender<News>) {
    let mut due = Instant::now() + interval.min(FIRST_INTERVAL);
    loop {
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        due = Instant::now() + interval;
        let news = Sample::take(web).map_or_else(News::Failed, |next| {
            let frame = Frame::between(&last, &next);
            last = next;
            News::Frame(Box::new(frame))
        });
        if sender.send(news).is_err() {
            return;
        }
    }
}
