//! What `/proc` says of a process and its threads.

use std::fs;
use std::path::{Path, PathBuf};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use super::{Process, files};

/// A thread, as it was when it was listed.
#[derive(Debug)]
pub struct Thread {
    pub name: String,
    /// The CPUs that it may run on.
    pub cpus: Vec<usize>,
    /// The bytes that it has had read from a disk, if the kernel keeps count.
    pub disk_read_bytes: Option<u64>,
    /// Whether its scheduling policy is `SCHED_BATCH`.
    pub is_batch: bool,
    pub niceness: i32,
    /// Whether it waits for an event, and not for a CPU.
    pub is_asleep: bool,
}

impl Thread {
    pub fn is_shard(&self) -> bool {
        self.name.starts_with("shard-")
    }
}

/// The threads of a process, but for any that end meanwhile.
pub fn of(process: &Process) -> Vec<Thread> {
    let tasks = PathBuf::from(format!("/proc/{}/task", process.id()));
    let thread = |id: &String| {
        let stat = fs::read_to_string(tasks.join(id).join("stat")).ok()?;
        // The third field is the first after the name.
        let field = |number: usize| stat.rsplit_once(") ")?.1.split(' ').nth(number - 3)?.parse::<i32>().ok();
        Some(Thread {
            is_batch: field(41)? == nix::libc::SCHED_BATCH,
            niceness: field(19)?,
            is_asleep: stat.rsplit_once(") ")?.1.starts_with('S'),
            name: fs::read_to_string(tasks.join(id).join("comm")).ok()?.trim_end().to_owned(),
            cpus: cpus(Pid::from_raw(id.parse().unwrap()))?,
            disk_read_bytes: number(&tasks.join(id).join("io"), "read_bytes:"),
        })
    };
    files::names(&tasks).iter().filter_map(thread).collect()
}

/// The CPUs that this thread, and so a process that it starts, may run on.
pub fn own_cpus() -> Vec<usize> {
    cpus(Pid::from_raw(0)).unwrap()
}

/// The most memory that a process has had resident.
pub fn peak_resident_bytes(process: &Process) -> u64 {
    number(format!("/proc/{}/status", process.id()).as_ref(), "VmHWM:").unwrap() * 1024
}

/// How many sockets a process holds.
pub fn socket_count(process: &Process) -> usize {
    let descriptors = PathBuf::from(format!("/proc/{}/fd", process.id()));
    let targets = files::names(&descriptors).into_iter().filter_map(|name| fs::read_link(descriptors.join(name)).ok());
    targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
}

fn cpus(thread: Pid) -> Option<Vec<usize>> {
    let set = sched_getaffinity(thread).ok()?;
    Some((0..CpuSet::count()).filter(|cpu| set.is_set(*cpu) == Ok(true)).collect())
}

fn number(file: &Path, label: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}
