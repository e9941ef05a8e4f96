//! `ringmill-bench freeze-check`: shows that the generator does not hide a stall.
//!
//! A tenth of the records fall due while the broker is frozen, and wait evenly between no time and a second. So the
//! slowest hundredth wait 0.9 s or more. A generator that timed from the actual send would show a handful of slow ones.

use std::io::Write;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use ringmill_rt::process::block_suspension;
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use tokio::time::sleep;

use super::error::LoadError;
use super::output::Output;
use super::run::execute;
use super::workload::Workload;
use crate::numbers::time;

/// Light enough that any broker soon makes up for the freeze.
const LOAD: [&str; 6] =
    ["--rate=500", "--duration=10s", "--consumers=1", "--record-bytes=100", "--batch-records=1", "--request-batches=1"];
const BEFORE: Duration = Duration::from_secs(4);
const FROZEN: Duration = Duration::from_secs(1);
const EXPECTED_P99_US: RangeInclusive<f64> = 850e3..=1e6;

/// The flags of `freeze-check`.
#[derive(Clone, Debug, clap::Args)]
pub struct FreezeArguments {
    /// The broker.
    #[arg(short, long, value_name = "HOST:PORT", default_value = "127.0.0.1:9092")]
    bootstrap_server: String,
    /// A Kafka client's properties, with the keys for TLS and SASL.
    #[arg(long, value_name = "FILE")]
    command_config: Option<PathBuf>,
    /// Its process, which is stopped for a second. All its other clients stall too.
    #[arg(long, value_name = "PID", value_parser = clap::value_parser!(i32).range(1..))]
    broker_pid: i32,
    #[command(flatten)]
    output: Output,
}

impl FreezeArguments {
    /// Runs the check. It takes over the stop signals, so call it before any thread starts.
    pub fn run(self) -> Result<(), LoadError> {
        let unfreezable = |error| LoadError::cannot(format_args!("freeze process {}", self.broker_pid), error);
        let pid = Pid::from_raw(self.broker_pid).filter(|pid| *pid != rustix::process::getpid());
        let pid = pid.ok_or_else(|| LoadError::Usage("--broker-pid names the generator itself".to_owned()))?;
        test_kill_process(pid).map_err(unfreezable)?;
        // Ctrl-Z would leave the broker frozen, and at any other moment it would spoil the check.
        block_suspension().map_err(|error| LoadError::cannot("watch for signals", error))?;
        let freeze = async {
            sleep(BEFORE).await;
            let _thaw = Thaw(pid);
            kill_process(pid, Signal::STOP).map_err(unfreezable)?;
            sleep(FROZEN).await;
            Ok(())
        };
        let workload = Workload {
            bootstrap_server: self.bootstrap_server.clone(),
            command_config: self.command_config.clone(),
            broker_pid: vec![self.broker_pid],
            ..Workload::from_flags(&LOAD)
        };
        let run = execute(workload, &self.output, freeze)?;

        let p99_us = [run.acknowledgement, run.end_to_end].map(|all| all.map_or(0.0, |all| all.percentiles.p99_us));
        let found = format!("p99 is {} to the acknowledgement and {} end to end", time(p99_us[0]), time(p99_us[1]));
        if !p99_us.iter().all(|p99_us| EXPECTED_P99_US.contains(p99_us)) {
            return Err(LoadError::Failed(format!(
                "{found}, and not near 900 ms: is that the process of the only broker?"
            )));
        }
        // With nowhere to write it, the exit status still tells.
        let _ = writeln!(std::io::stderr(), "passed: {found}");
        Ok(())
    }
}

/// Lets the process go on, however the freeze ends.
struct Thaw(Pid);

impl Drop for Thaw {
    fn drop(&mut self) {
        // This fails only if the process is gone, or could not be stopped either.
        let _ = kill_process(self.0, Signal::CONT);
    }
}
