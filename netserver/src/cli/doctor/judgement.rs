//! What the facts mean for a broker. It looks at nothing else.

use std::fmt::Display;

use indicatif::HumanBytes;
use ringmill_rt::StartError;

use super::facts::{DirtyPages, Facts};
use super::storage;

const OLDEST_KERNEL: (u32, u32) = (5, 15);
const ADVISED_LOCKED_BYTES: u64 = 8 << 20;
const ADVISED_OPEN_FILES: usize = 100_000;
/// Each segment that is being written may hold 8 MiB of dirty pages before the broker starts their writeback.
const LEAST_DIRTY_LIMIT_BYTES: u64 = 256 << 20;
/// Seconds of any disk's time, which a sync may have to wait behind.
const MOST_DIRTY_BACKGROUND_BYTES: u64 = 4 << 30;

const RAISE_MEMLOCK: &str =
    "set LimitMEMLOCK=8M in the systemd unit, or run `ulimit -l 8192` as root before the broker";
const RAISE_OPEN_FILES: &str =
    "set LimitNOFILE=100000 in the systemd unit, or run `ulimit -n 100000` as root before the broker";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Grade {
    Ok,
    /// This machine does not tell.
    Unknown,
    Warn,
    /// A broker could not start.
    Fail,
}

impl Grade {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Unknown => "unknown",
            Self::Warn => "warn",
            Self::Fail => "fail",
        }
    }
}

#[derive(Debug)]
pub(super) struct Check {
    pub(super) subject: &'static str,
    pub(super) grade: Grade,
    pub(super) finding: String,
    pub(super) cure: Option<String>,
}

impl Check {
    pub(super) fn ok(subject: &'static str, finding: impl Display) -> Self {
        Self { subject, grade: Grade::Ok, finding: finding.to_string(), cure: None }
    }

    pub(super) fn unknown(subject: &'static str, finding: impl Display) -> Self {
        Self { grade: Grade::Unknown, ..Self::ok(subject, finding) }
    }

    pub(super) fn warn(subject: &'static str, finding: impl Display, cure: impl Display) -> Self {
        Self { grade: Grade::Warn, cure: Some(cure.to_string()), ..Self::ok(subject, finding) }
    }

    pub(super) fn fail(subject: &'static str, finding: impl Display, cure: impl Display) -> Self {
        Self { grade: Grade::Fail, ..Self::warn(subject, finding, cure) }
    }
}

pub(super) fn judge(facts: &Facts) -> Vec<Check> {
    let mut checks = vec![kernel(&facts.kernel_release), io_uring(facts), locked_memory(facts), open_files(facts)];
    if let Err(error @ StartError::Cpu { .. }) = &facts.trial {
        checks.push(Check::fail("pinning", error, "list only those CPUs in ringmill.cpus, or set it to none"));
    }
    checks.push(governor(&facts.governors));
    checks.extend(storage::judge(&facts.directories, facts.reserve_bytes));
    checks.push(dirty_pages(facts.dirty_pages));
    checks
}

/// Whether a broker starts is for the trial to say, as a vendor may have brought io_uring to an older kernel.
fn kernel(release: &str) -> Check {
    let mut numbers = release.split(|character: char| !character.is_ascii_digit()).map(str::parse::<u32>);
    let (major, minor) = OLDEST_KERNEL;
    match (numbers.next(), numbers.next()) {
        (Some(Ok(first)), Some(Ok(second))) if (first, second) < OLDEST_KERNEL => Check::warn(
            "kernel",
            format_args!("Linux {release} is older than Ringmill is made for"),
            format_args!("upgrade to Linux {major}.{minor} or later"),
        ),
        (Some(Ok(_)), Some(Ok(_))) => Check::ok("kernel", format_args!("Linux {release}")),
        _ => Check::unknown("kernel", format_args!("Linux {release} has no version number")),
    }
}

fn io_uring(facts: &Facts) -> Check {
    const SUBJECT: &str = "io_uring";
    match (&facts.trial, facts.io_uring_disabled) {
        (Ok(()), _) => Check::ok(SUBJECT, "allowed, and a ring started for each thread"),
        (Err(StartError::Cpu { .. }), _) => Check::ok(SUBJECT, "allowed"),
        (Err(StartError::LockedMemory { .. }), _) => Check::unknown(SUBJECT, "not tried, for lack of locked memory"),
        (Err(StartError::NoIoUring(_)), Some(level @ 1..)) => Check::fail(
            SUBJECT,
            format_args!("io_uring is forbidden by kernel.io_uring_disabled={level}"),
            "run `sysctl kernel.io_uring_disabled=0`, and keep that in /etc/sysctl.d",
        ),
        (Err(error), _) => Check::fail(SUBJECT, error, error.help()),
    }
}

fn locked_memory(facts: &Facts) -> Check {
    const SUBJECT: &str = "memlock";
    match (&facts.trial, facts.locked_bytes_limit) {
        (Err(error @ StartError::LockedMemory { .. }), _) => Check::fail(SUBJECT, error, RAISE_MEMLOCK),
        (_, Some(limit)) if limit < ADVISED_LOCKED_BYTES => {
            let finding = format_args!("{}, which the rings of more shards may outgrow", HumanBytes(limit));
            Check::warn(SUBJECT, finding, RAISE_MEMLOCK)
        }
        (_, Some(limit)) => Check::ok(SUBJECT, HumanBytes(limit)),
        (_, None) => Check::ok(SUBJECT, "unlimited"),
    }
}

fn open_files(facts: &Facts) -> Check {
    const SUBJECT: &str = "open_files";
    let limit = facts.open_file_limit;
    match &facts.max_connections {
        Err(error) => Check::fail(SUBJECT, error, RAISE_OPEN_FILES),
        Ok(half) => {
            let finding = format!("{limit}, which allows {half} connections and as many open segments");
            if limit < ADVISED_OPEN_FILES {
                Check::warn(SUBJECT, finding, RAISE_OPEN_FILES)
            } else {
                Check::ok(SUBJECT, finding)
            }
        }
    }
}

fn governor(governors: &[(usize, String)]) -> Check {
    const SUBJECT: &str = "cpu_governor";
    let slow: Vec<_> = governors.iter().filter(|(_, governor)| governor != "performance").collect();
    match slow[..] {
        _ if governors.is_empty() => {
            Check::unknown(SUBJECT, "the kernel does not steer these CPUs' speed, as in most virtual machines")
        }
        [] => Check::ok(SUBJECT, "performance"),
        [(_, governor), ..] => {
            let cpus = slow.iter().map(|(cpu, _)| cpu.to_string()).collect::<Vec<_>>().join(",");
            Check::warn(
                SUBJECT,
                format_args!(
                    "{governor} on {} of {} CPUs, so a shard that wakes may run slowly",
                    slow.len(),
                    governors.len()
                ),
                format_args!("run `cpupower --cpu {cpus} frequency-set --governor performance`"),
            )
        }
    }
}

fn dirty_pages(dirty: Option<DirtyPages>) -> Check {
    const SUBJECT: &str = "dirty_pages";
    let Some(DirtyPages { background_bytes, limit_bytes }) = dirty else {
        return Check::unknown(SUBJECT, "/proc/sys/vm cannot be read");
    };
    // So does the kernel.
    let background_bytes = if background_bytes >= limit_bytes { limit_bytes / 2 } else { background_bytes };
    let (background, limit) = (HumanBytes(background_bytes), HumanBytes(limit_bytes));
    let finding = format!("writeback starts at {background}, and writers are stopped at {limit}");
    if limit_bytes < LEAST_DIRTY_LIMIT_BYTES {
        let cure =
            format!("run `sysctl vm.dirty_bytes={LEAST_DIRTY_LIMIT_BYTES}` or more, and keep that in /etc/sysctl.d");
        Check::warn(SUBJECT, format_args!("{finding}, so a burst may stall a shard"), cure)
    } else if background_bytes > MOST_DIRTY_BACKGROUND_BYTES {
        let cure = "run `sysctl vm.dirty_background_bytes=1073741824`, and keep that in /etc/sysctl.d";
        Check::warn(SUBJECT, format_args!("{finding}, so a sync may wait behind a long backlog"), cure)
    } else {
        Check::ok(SUBJECT, finding)
    }
}
