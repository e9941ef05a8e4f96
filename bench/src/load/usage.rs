//! The CPU time and memory of processes.

use std::io;
use std::time::Duration;

use super::error::LoadError;
use crate::results::Usage;

/// What some processes have used so far.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    cpu: Duration,
    resident_bytes: u64,
}

impl Reading {
    /// What was used between an earlier reading and this one.
    pub fn since(self, earlier: Self) -> Usage {
        let cpu_seconds = self.cpu.saturating_sub(earlier.cpu).as_secs_f64();
        Usage { cpu_seconds, peak_resident_bytes: self.resident_bytes.max(earlier.resident_bytes) }
    }
}

/// Processes that are measured together.
pub(super) struct Processes {
    last: Vec<(i32, Reading)>,
    /// Whether one has ended. Its last reading stands.
    pub has_lost_one: bool,
}

impl Processes {
    pub fn new(pids: &[i32]) -> Result<Self, LoadError> {
        let mut last = Vec::new();
        for pid in std::collections::BTreeSet::from_iter(pids) {
            let reading =
                read(*pid).map_err(|error| LoadError::cannot(format_args!("measure process {pid}"), error))?;
            last.push((*pid, reading));
        }
        Ok(Self { last, has_lost_one: false })
    }

    pub fn read(&mut self) -> Reading {
        let mut sum = Reading::default();
        for (pid, last) in &mut self.last {
            match read(*pid) {
                Ok(reading) => *last = reading,
                Err(_) => self.has_lost_one = true,
            }
            sum = Reading { cpu: sum.cpu + last.cpu, resident_bytes: sum.resident_bytes + last.resident_bytes };
        }
        sum
    }
}

fn read(pid: i32) -> io::Result<Reading> {
    let cpu = ringmill_rt::process::cpu_time(pid)?;
    let memory = std::fs::read_to_string(format!("/proc/{pid}/statm"))?;
    let pages: u64 = memory.split(' ').nth(1).and_then(|pages| pages.parse().ok()).ok_or(io::ErrorKind::InvalidData)?;
    Ok(Reading { cpu, resident_bytes: pages * rustix::param::page_size() as u64 })
}
