//! The course of a run: backlog, warm-up, the timed window, and reading back.
//!
//! Nothing is in flight when the window opens or closes, so the broker's CPU time is for exactly the records counted.

use std::convert::Infallible;
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::or;
use ringmill_net::client::requests::LATEST;
use ringmill_wire::Offset;
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};

use super::clock;
use super::consumer::Consumer;
use super::error::LoadError;
use super::producer::Producer;
use super::progress::Progress;
use super::schedule::{Limits, Pace, Schedule};
use super::stage::Stage;
use super::usage::Processes;
use super::window::Window;

/// How long records may be awaited before the logs are asked whether there are any more. With acks=0 or 1, the high
/// watermark may trail the last acknowledgement.
const QUIET: Duration = Duration::from_secs(1);

/// What the phases leave for the summary.
pub(super) struct Measured {
    pub window: Window,
    /// How long the window stayed open for consumers after the producers had finished.
    pub consumer_tail: Duration,
    pub longest_throttle: Duration,
}

struct Phases<'a> {
    stage: &'a Rc<Stage>,
    producers: Vec<Producer>,
    /// Consumers that are connected, and have not begun.
    waiting: Vec<Consumer>,
    consumers: JoinSet<Result<Infallible, LoadError>>,
}

/// Runs every phase. `beside` runs during the window, and ends the run if it fails.
pub(super) async fn run(
    stage: &Rc<Stage>,
    broker: Processes,
    progress: &Progress,
    beside: impl Future<Output = Result<(), LoadError>>,
) -> Result<Measured, LoadError> {
    let workload = &stage.workload;
    let mut phases = Phases { stage, producers: Vec::new(), waiting: Vec::new(), consumers: JoinSet::new() };
    for index in 0..workload.writers() {
        phases.producers.push(Producer::connect(stage.clone(), index).await?);
    }
    if let Some(bytes) = workload.backlog {
        progress.enter("writing the backlog");
        let limits = Limits { bytes: Some(bytes), ..Limits::default() };
        phases.produce(Schedule::new(clock::now_ns(), limits, None), false).await?;
    }
    phases.connect_consumers(workload.consumers).await?;
    if workload.producers > 0 {
        progress.enter("warming up");
        phases.warm_up().await?;
    }
    let ends = if workload.producers == 0 { Some(stage.cluster.offsets(LATEST).await?) } else { None };

    let mut window = Window::open(&mut stage.meter.borrow_mut(), broker)?;
    progress.enter("measuring");
    let start_ns = window.start.time_ns;
    let beside = async {
        beside.await?;
        pending().await
    };
    let load = or(phases.measure(start_ns, ends.as_deref()), beside);
    let consumer_tail = or(load, cut_intervals(stage, &mut window)).await?;
    window.close(&mut stage.meter.borrow_mut(), workload.interval);
    let longest_throttle = stage.meter.borrow().longest_throttle;

    if !workload.no_verify && !workload.only_reads() {
        progress.enter("reading back");
        if workload.consumers == 0 {
            phases.connect_consumers(1).await?;
        }
        phases.catch_up().await?;
        // A duplicate may lie beyond the last record that was awaited.
        let ends = stage.cluster.offsets(LATEST).await?;
        or(read_to(stage, &ends, Limits::default()), failure(&mut phases.consumers)).await?;
    }
    Ok(Measured { window, consumer_tail, longest_throttle })
}

impl Phases<'_> {
    async fn connect_consumers(&mut self, count: usize) -> Result<(), LoadError> {
        for index in 0..count {
            self.waiting.push(Consumer::connect(self.stage.clone(), index, count).await?);
        }
        Ok(())
    }

    fn start_consumers(&mut self) {
        self.waiting.drain(..).for_each(|consumer| _ = self.consumers.spawn_local(consumer.run()));
    }

    fn pace(&self) -> Option<Pace> {
        let workload = &self.stage.workload;
        workload.rate.map(|records_per_second| Pace { records_per_second, producers: workload.producers })
    }

    /// Consumers take part, unless they have a backlog to read in the window.
    async fn warm_up(&mut self) -> Result<(), LoadError> {
        let workload = &self.stage.workload;
        let has_consumers = workload.consumers > 0 && workload.backlog.is_none();
        if has_consumers {
            self.start_consumers();
        }
        let limits = Limits { duration: Some(workload.warm_up), bytes: workload.bytes, records: workload.records };
        self.produce(Schedule::new(clock::now_ns(), limits, self.pace()).owing_nothing(), false).await?;
        if has_consumers { self.catch_up().await } else { Ok(()) }
    }

    /// The window's load. With `ends`, that is only reading up to them. It gives the consumers' tail.
    async fn measure(&mut self, start_ns: u64, ends: Option<&[Offset]>) -> Result<Duration, LoadError> {
        let (stage, workload) = (self.stage, &self.stage.workload);
        let limits = Limits { duration: workload.duration, bytes: workload.bytes, records: workload.records };
        self.start_consumers();
        if let Some(ends) = ends {
            let read = read_to(stage, ends, limits);
            return or(read, failure(&mut self.consumers)).await.map(|()| Duration::ZERO);
        }
        let schedule = self.produce(Schedule::new(start_ns, limits, self.pace()), workload.consumers > 0).await?;
        let produced_ns = clock::now_ns();
        if workload.consumers > 0 {
            self.catch_up().await?;
        }
        let tail = clock::since(produced_ns);
        // The last request of a slow schedule is due well before its end.
        if let Some(left_ns) = schedule.end_ns().and_then(|end_ns| end_ns.checked_sub(clock::now_ns()))
            && !schedule.is_spent()
        {
            sleep(Duration::from_nanos(left_ns)).await;
        }
        Ok(tail)
    }

    async fn produce(&mut self, schedule: Schedule, is_timed: bool) -> Result<Rc<Schedule>, LoadError> {
        let (schedule, mut tasks) = (Rc::new(schedule), JoinSet::new());
        self.producers.drain(..).for_each(|producer| _ = tasks.spawn_local(producer.run(schedule.clone(), is_timed)));
        let finish = async {
            while let Some(producer) = tasks.join_next().await {
                self.producers.push(joined(producer)?);
            }
            Ok(schedule)
        };
        or(finish, failure(&mut self.consumers)).await
    }

    /// Reads until all that was sent has come back, or the logs have no more.
    async fn catch_up(&mut self) -> Result<(), LoadError> {
        self.start_consumers();
        let stage = self.stage;
        let wait = async {
            let mut received_ns = clock::now_ns();
            while !stage.ledger.borrow().is_settled() {
                if timeout(QUIET, stage.received.notified()).await.is_ok() {
                    received_ns = clock::now_ns();
                } else if stage.has_reached(&stage.cluster.offsets(LATEST).await?) {
                    break;
                } else if clock::since(received_ns) > stage.workload.timeout {
                    return Err(withheld(stage));
                }
            }
            Ok(())
        };
        or(wait, failure(&mut self.consumers)).await
    }
}

async fn read_to(stage: &Stage, ends: &[Offset], limits: Limits) -> Result<(), LoadError> {
    let is_enough = || {
        let consumed = stage.meter.borrow().consumed;
        limits.are_met_by(consumed.records, consumed.batch_bytes) || stage.has_reached(ends)
    };
    let read = async {
        while !is_enough() {
            timeout(stage.workload.timeout, stage.received.notified()).await.map_err(|_| withheld(stage))?;
        }
        Ok(())
    };
    timeout(limits.duration.unwrap_or(Duration::MAX), read).await.unwrap_or(Ok(()))
}

fn withheld(stage: &Stage) -> LoadError {
    LoadError::cannot("consume", format_args!("the logs have more, but none came for {:?}", stage.workload.timeout))
}

async fn cut_intervals<T>(stage: &Stage, window: &mut Window) -> T {
    let mut ticks = interval_at(Instant::now() + stage.workload.interval, stage.workload.interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        window.cut(&mut stage.meter.borrow_mut());
    }
}

/// Ends only if a consumer gives up.
async fn failure<T>(consumers: &mut JoinSet<Result<Infallible, LoadError>>) -> Result<T, LoadError> {
    match consumers.join_next().await {
        Some(ended) => joined(ended).map(|never| match never {}),
        None => pending().await,
    }
}

/// No task is cancelled while it is awaited, so the error is a panic.
fn joined<T>(outcome: Result<T, JoinError>) -> T {
    outcome.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
