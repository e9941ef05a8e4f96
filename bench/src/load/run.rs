//! `ringmill-bench run`: all that surrounds the load, from the topic's making to the exit status.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future::or;
use ringmill_net::client::requests::{EARLIEST, LATEST};
use ringmill_rt::process::StopSignals;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::Notify;

use super::cluster::Cluster;
use super::dialer::Dialer;
use super::error::LoadError;
use super::output::{self, Output};
use super::phases;
use super::pool::{self, ReadyBatch};
use super::progress::Progress;
use super::stage::Stage;
use super::summary::summarize;
use super::usage::Processes;
use super::workload::Workload;
use crate::results::{Run, Verification};

/// A signal that repeats within this time is the same request come by two ways.
const REPEAT: Duration = Duration::from_millis(500);

/// The flags of `run`.
#[derive(Clone, Debug, clap::Args)]
pub struct RunArguments {
    #[command(flatten)]
    workload: Workload,
    #[command(flatten)]
    output: Output,
}

impl RunArguments {
    /// Makes the load and writes the results. It takes over the stop signals, so call it before any thread starts.
    pub fn run(self) -> Result<(), LoadError> {
        execute(self.workload, &self.output, async { Ok(()) }).map(drop)
    }
}

/// A whole run, with `beside` going on during its window. It fails if a request did, or a record went astray.
pub(super) fn execute(
    mut workload: Workload,
    output: &Output,
    beside: impl Future<Output = Result<(), LoadError>>,
) -> Result<Run, LoadError> {
    workload.settle().map_err(|refusal| LoadError::Usage(refusal.to_owned()))?;
    if workload.topic.is_none() {
        workload.fit(workload.partitions).map_err(LoadError::Usage)?;
    }
    output.check()?;
    // This can take a while. There is nothing to tidy up yet, so a signal may simply end the process.
    let pool = pool::build(&workload);
    // If this fails and it matters, a connection says so.
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit { current: getrlimit(Resource::Nofile).maximum, ..getrlimit(Resource::Nofile) },
    );
    let stop = stop_on_signal().map_err(|error| LoadError::cannot("watch for signals", error))?;
    let runtime = Builder::new_current_thread().enable_all().build_local(LocalOptions::default());
    let runtime = runtime.map_err(|error| LoadError::cannot("start", error))?;
    let run = runtime.block_on(with_topic(workload, pool, output, &stop, beside))?;
    verdict(&run).map(|()| run)
}

async fn with_topic(
    mut workload: Workload,
    pool: Vec<ReadyBatch>,
    output: &Output,
    stop: &Notify,
    beside: impl Future<Output = Result<(), LoadError>>,
) -> Result<Run, LoadError> {
    let broker = Processes::new(&workload.broker_pid)?;
    let topic = workload.topic.get_or_insert_with(fresh_name).clone();
    let dialer = Dialer::new(workload.command_config.as_deref())?;
    let cluster = Rc::new(Cluster::new(&workload, dialer, topic));
    let environment = or(interruption(stop), cluster.describe()).await?;
    // This is not interrupted, or nobody would know whether there is a topic to delete.
    let is_new = match workload.only_reads() {
        true => cluster.find_topic().await.map(|()| false)?,
        false => cluster.create_topic(&workload).await?,
    };
    if !is_new && !workload.topic_settings().is_empty() {
        let topic = &cluster.topic;
        return Err(LoadError::Usage(format!("--fsync and --topic-config are for a new topic, and {topic} exists")));
    }
    let must_delete = is_new && !workload.keep_topic;
    let is_unapplied = !is_new && workload.replication_factor.is_some();

    let measure = async {
        let progress = Progress::new(output.quiet);
        let positions = cluster.offsets(if workload.only_reads() { EARLIEST } else { LATEST }).await?;
        workload.fit(positions.len()).map_err(LoadError::Usage)?;
        let stage = Rc::new(Stage::new(workload, pool, cluster.clone(), positions));
        let measured = or(phases::run(&stage, broker, &progress, beside), progress.follow(&stage)).await?;
        drop(progress);
        let mut run = summarize(&stage, &measured, &output.label, environment);
        if is_unapplied {
            run.warnings.push("the topic existed, so --replication-factor did nothing".into());
        }
        output.write(&run, &measured.window).map(|()| run)
    };
    let outcome = or(interruption(stop), measure).await;
    if must_delete && let Err(fault) = cluster.delete_topic().await {
        output::warn(&format!("the topic {} is left behind: {fault}", cluster.topic));
    }
    outcome
}

fn verdict(run: &Run) -> Result<(), LoadError> {
    if let Some(fault) = run.verification.and_then(|found| fault_in(found, run.produced.records)) {
        return Err(LoadError::Failed(fault));
    }
    match run.errors.keys().map(String::as_str).collect::<Vec<_>>() {
        names if names.is_empty() => Ok(()),
        names => Err(LoadError::Failed(format!("requests failed with {}", names.join(", ")))),
    }
}

fn fault_in(found: Verification, produced: u64) -> Option<String> {
    let Verification { expected, missing, duplicated, damaged, reordered, expired, .. } = found;
    if missing + duplicated + damaged + reordered > 0 {
        Some(format!(
            "{missing} records are missing, {duplicated} duplicated, {damaged} damaged and {reordered} reordered"
        ))
    } else if expected == 0 && produced + expired > 0 {
        Some(format!("no record was verified: {expired} left the log before they were read"))
    } else {
        None
    }
}

fn fresh_name() -> String {
    format!("ringmill-bench-{}-{}", super::clock::unix_ms(), std::process::id())
}

async fn interruption<T>(stop: &Notify) -> Result<T, LoadError> {
    stop.notified().await;
    Err(LoadError::Interrupted)
}

/// The first signal asks for a tidy end. A later one does not wait for a broker that hangs.
fn stop_on_signal() -> std::io::Result<Arc<Notify>> {
    let (signals, stop) = (StopSignals::block_with_terminal()?, Arc::new(Notify::new()));
    let notify = stop.clone();
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        let mut first = None;
        while signals.wait().is_ok() {
            if first.get_or_insert_with(Instant::now).elapsed() > REPEAT {
                std::process::exit(1);
            }
            notify.notify_one();
        }
    })?;
    Ok(stop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retention_may_take_some_records_but_not_all() {
        let found = |expected| Verification { expected, expired: 40, ..Verification::default() };
        assert_eq!(fault_in(found(10), 50), None);
        assert!(fault_in(found(0), 40).unwrap().starts_with("no record was verified"));
    }

    #[test]
    fn reordering_fails_a_run() {
        let found = Verification { expected: 50, reordered: 10, ..Verification::default() };
        assert!(fault_in(found, 50).unwrap().ends_with("10 reordered"));
    }
}
