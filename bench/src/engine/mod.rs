//! Measures the storage engine with no network: every shard appends to logs of its own, and then reads them back.

mod outcome;
mod shard;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use clap::value_parser;
use ringmill_rt::process::StopSignals;
use ringmill_rt::{AppendPath, Host, HostOptions, Rt, ShardId, StartError, Thread, ThreadOptions};
use serde::Serialize;

use self::outcome::{Outcome, Tally};
use self::shard::{Fault, Plan, Shard};
use crate::load::{LoadError, quantity};

const MAX_BATCH_BYTES: u64 = 64 << 20;
const MAX_CPUS: usize = 1024;

/// The command line of `engine`.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Arguments {
    /// A directory on the disk to measure. The logs go in a new subdirectory, which is removed at the end
    #[arg(long, default_value = ".")]
    #[serde(serialize_with = "lossy")]
    dir: PathBuf,
    /// How many shards work at once [default: one for each CPU]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=MAX_CPUS as i64))]
    shards: Option<u16>,
    /// The CPUs that shards are pinned to in turn, like 0-3,8 [default: those that the process may use]
    #[arg(long, value_name = "LIST", value_parser = cpu_list)]
    cpus: Option<Box<[usize]>>,
    /// Logs on each shard, which take turns
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u32).range(1..=100_000))]
    partitions: u32,
    /// The size of a record's value
    #[arg(long, value_name = "SIZE", default_value = "1024", value_parser = quantity::size)]
    record_bytes: u64,
    /// Records in a batch. Each append is one batch
    #[arg(long, value_name = "N", default_value_t = 15, value_parser = value_parser!(u32).range(1..=1_000_000))]
    batch_records: u32,
    /// How much the shards write together, rounded up to whole batches
    #[arg(long, value_name = "SIZE", default_value = "1GB", value_parser = quantity::size)]
    bytes: u64,
    /// The most that one read asks for. It always gets a whole batch
    #[arg(long, value_name = "SIZE", default_value = "1MiB", value_parser = quantity::size)]
    read_bytes: u64,
    /// How appends reach the page cache, as with the broker's ringmill.append.path
    #[arg(long, value_name = "PATH", default_value = "auto", value_parser = ["auto", "ring", "inline"])]
    append_path: String,
    /// Make each append wait for fdatasync
    #[arg(long)]
    fsync: bool,
    /// Write the results as JSON too; with `-`, to standard output and with no table
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    json: Option<PathBuf>,
}

impl Arguments {
    /// Measures, and prints the figures. Call it before any other thread starts, so that Ctrl-C can clean up.
    pub fn run(self) -> Result<(), Box<dyn Error>> {
        let (signals, stop) = (StopSignals::block_with_terminal()?, Arc::new(AtomicBool::new(false)));
        let raised = stop.clone();
        thread::Builder::new()
            .name("signals".into())
            .spawn(move || raised.store(signals.wait().is_ok(), Ordering::Relaxed))?;

        let outcome = self.measure(stop)?;
        let json = serde_json::to_string_pretty(&outcome)? + "\n";
        if self.json.as_deref() == Some(Path::new("-")) {
            return Ok(io::stdout().write_all(json.as_bytes())?);
        }
        write!(io::stdout(), "{outcome}")?;
        if let Some(path) = &self.json {
            fs::write(path, json).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        }
        Ok(())
    }

    fn measure(&self, stop: Arc<AtomicBool>) -> Result<Outcome, Box<dyn Error>> {
        if self.record_bytes.saturating_mul(self.batch_records.into()) > MAX_BATCH_BYTES {
            let fault = "--record-bytes times --batch-records must not be over 64 MiB";
            return Err(LoadError::Usage(fault.into()).into());
        }
        let append_path = match self.append_path.as_str() {
            "ring" => AppendPath::Ring,
            "inline" => AppendPath::Inline,
            _ => AppendPath::Auto,
        };
        let host = Host::uring(HostOptions { append_path, ..HostOptions::default() }).map_err(explain)?;
        let cpus = self.cpus.as_deref().map_or_else(|| host.cpus(), Vec::from);
        let shards = self.shards.map_or(cpus.len(), usize::from);
        let cpus: Vec<_> = cpus.into_iter().cycle().take(shards).collect();

        // Dropping this removes it, so no way out of here leaves data behind.
        let dir = tempfile::Builder::new().prefix("ringmill-bench-").tempdir_in(&self.dir);
        let dir = dir.map_err(|error| format!("cannot make a directory in --dir: {error}"))?;
        let plan = Arc::new(Plan::new(self, dir.path(), shards, host.open_file_limit(), stop));
        let appended = on_every_shard(&host, &cpus, &plan, Shard::append)?;
        let read = on_every_shard(&host, &cpus, &plan, Shard::read)?;
        dir.close().map_err(|error| format!("cannot remove the logs: {error}"))?;
        Ok(Outcome::new(self.clone(), &cpus, &appended, &read))
    }
}

/// Runs one phase, and returns only when no shard is left to touch the files.
fn on_every_shard<F: Future<Output = Result<Tally, Fault>> + 'static>(
    host: &Host,
    cpus: &[usize],
    plan: &Arc<Plan>,
    phase: fn(Shard) -> F,
) -> Result<Vec<Tally>, Box<dyn Error>> {
    let start = |(number, cpu): (usize, &usize)| {
        let (id, shared) = (ShardId(number), plan.clone());
        let main =
            move |rt: Rt| async move { phase(Shard::new(rt, id, shared.clone())).await.inspect_err(|_| shared.stop()) };
        host.spawn(ThreadOptions::shard(id, Some(*cpu)), main).inspect_err(|_| plan.stop())
    };
    let threads: Vec<_> = cpus.iter().enumerate().map(start).collect();
    let ends: Vec<_> = threads.into_iter().map(|thread| thread.map(Thread::join)).collect();

    let mut tallies = Vec::new();
    for end in ends {
        match end.map_err(explain)? {
            Ok(tally) => tallies.push(tally),
            // A later shard may have the reason.
            Err(Fault::Stopped) => {}
            Err(fault) => return Err(fault.into()),
        }
    }
    if tallies.len() == cpus.len() { Ok(tallies) } else { Err(Fault::Stopped.into()) }
}

fn explain(error: StartError) -> String {
    match error {
        StartError::Cpu { .. } => error.to_string(),
        _ => format!("{error}\n  help: {}", error.help()),
    }
}

fn cpu_list(text: &str) -> Result<Box<[usize]>, String> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (first <= last && last < MAX_CPUS).then_some(first..=last)
    };
    let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
    let ranges = ranges.ok_or_else(|| format!("write numbers below {MAX_CPUS} and ranges, like 0-3,8"))?;
    Ok(ranges.into_iter().flatten().collect())
}

/// JSON has no place for a name that is not UTF-8.
fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
