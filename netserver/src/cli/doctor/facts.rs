//! What is so on this machine, for this process. Nothing is written.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use futures_channel::oneshot;
use ringmill_config::BrokerConfig;
use ringmill_rt::{Host, ShardId, StartError, ThreadOptions};
use ringmill_shard::identity;
use rustix::fs::{Access, AtFlags, CWD};
use rustix::process::{Resource, getrlimit};

use crate::node::foresee;
use crate::{NodeError, host_options};

pub(super) struct Facts {
    pub(super) kernel_release: String,
    /// Whether the threads of a node could start, each with its ring.
    pub(super) trial: Result<(), StartError>,
    /// `kernel.io_uring_disabled`.
    pub(super) io_uring_disabled: Option<u64>,
    /// The hard limits, to which a node raises the soft ones. `None` is no limit.
    pub(super) locked_bytes_limit: Option<u64>,
    pub(super) open_file_limit: usize,
    /// How many connections that leaves room for.
    pub(super) max_connections: Result<usize, NodeError>,
    /// Of those CPUs that would run a shard and have one.
    pub(super) governors: Vec<(usize, String)>,
    pub(super) directories: Vec<Directory>,
    /// `ringmill.disk.reserve.bytes`, if it is set.
    pub(super) reserve_bytes: Option<u64>,
    pub(super) dirty_pages: Option<DirtyPages>,
}

pub(super) struct Directory {
    pub(super) path: PathBuf,
    /// The path itself, or else its nearest ancestor that exists.
    pub(super) existing: PathBuf,
    /// Whether files could be created in that.
    pub(super) access: io::Result<()>,
    /// Whether a node has used it.
    pub(super) has_identity: bool,
    pub(super) mount: Option<Mount>,
    /// The bytes that are free, and all of them.
    pub(super) space: Option<(u64, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Mount {
    pub(super) point: PathBuf,
    /// Its major and minor numbers.
    pub(super) device: String,
    pub(super) kind: String,
    /// Those of the mount and those of the file system.
    pub(super) options: Vec<String>,
}

/// The kernel's thresholds, with ratios worked out against the memory that is available now.
#[derive(Clone, Copy)]
pub(super) struct DirtyPages {
    pub(super) background_bytes: u64,
    pub(super) limit_bytes: u64,
}

pub(super) fn gather(config: &BrokerConfig) -> Facts {
    let host = Host::uring(host_options(config));
    let hard_file_limit = || getrlimit(Resource::Nofile).maximum.map_or(usize::MAX, |limit| limit as usize);
    let (allowed_cpus, open_file_limit) = match &host {
        Ok(host) => (host.cpus(), host.open_file_limit()),
        Err(_) => ((0..std::thread::available_parallelism().map_or(1, usize::from)).collect(), hard_file_limit()),
    };
    let (pins, max_connections) = match foresee(config, &allowed_cpus, open_file_limit) {
        Ok((pins, max_connections)) => (pins, Ok(max_connections)),
        Err(error) => (Vec::new(), Err(error)),
    };
    let is_used = |cpu: &usize| pins.iter().all(Option::is_none) || pins.contains(&Some(*cpu));
    let governor = |cpu| Some((cpu, text(format!("/sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_governor"))?));
    let mounts = parse_mounts(&fs::read("/proc/self/mountinfo").unwrap_or_default());
    Facts {
        kernel_release: rustix::system::uname().release().to_string_lossy().into_owned(),
        trial: host.and_then(|host| try_threads(&host, &pins)),
        io_uring_disabled: number("/proc/sys/kernel/io_uring_disabled"),
        locked_bytes_limit: getrlimit(Resource::Memlock).maximum,
        open_file_limit,
        max_connections,
        governors: allowed_cpus.iter().copied().filter(is_used).filter_map(governor).collect(),
        directories: config.log_dirs.iter().map(|path| directory(path, &mounts)).collect(),
        reserve_bytes: config.disk_reserve_bytes,
        dirty_pages: dirty_pages(),
    }
}

/// They all run at once, as their rings may count against one limit.
fn try_threads(host: &Host, pins: &[Option<usize>]) -> Result<(), StartError> {
    let shards = pins.iter().enumerate().map(|(shard, cpu)| ThreadOptions::shard(ShardId(shard), *cpu));
    let mut running = Vec::new();
    let outcome = shards.chain([ThreadOptions::named("controller")]).try_for_each(|options| {
        let (hold, released) = oneshot::channel::<()>();
        running.push((hold, host.spawn(options, |_| async move { _ = released.await })?));
        Ok(())
    });
    for (hold, thread) in running {
        drop(hold);
        thread.join();
    }
    outcome
}

fn directory(path: &Path, mounts: &[Mount]) -> Directory {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok()).unwrap_or(&path).to_owned();
    let real = fs::canonicalize(&existing).unwrap_or_else(|_| existing.clone());
    let access = fs::metadata(&real).and_then(|found| {
        if !found.is_dir() {
            return Err(ErrorKind::NotADirectory.into());
        }
        Ok(rustix::fs::accessat(CWD, &real, Access::WRITE_OK | Access::EXEC_OK, AtFlags::EACCESS)?)
    });
    // Of two mounts on one point, the later hides the earlier.
    let above = mounts.iter().filter(|mount| real.starts_with(&mount.point));
    let mount = above.max_by_key(|mount| mount.point.as_os_str().len()).cloned();
    let space = rustix::fs::statvfs(&real).ok().filter(|sizes| sizes.f_blocks > 0);
    let space = space.map(|sizes| (sizes.f_bavail * sizes.f_frsize, sizes.f_blocks * sizes.f_frsize));
    Directory { has_identity: path.join(identity::FILE).is_file(), path, existing, access, mount, space }
}

/// Reads `/proc/self/mountinfo`.
pub(super) fn parse_mounts(table: &[u8]) -> Vec<Mount> {
    let parse = |line: &[u8]| {
        let words: Vec<_> = line.split(|byte| *byte == b' ').collect();
        let word = |place: usize| words.get(place).map(|word| String::from_utf8_lossy(word).into_owned());
        let separator = 6 + words.get(6..)?.iter().position(|word| *word == b"-")?;
        let options = format!("{},{}", word(5)?, word(separator + 3)?).split(',').map(str::to_owned).collect();
        Some(Mount { point: unescape(words[4]), device: word(2)?, kind: word(separator + 1)?, options })
    };
    table.split(|byte| *byte == b'\n').filter_map(parse).collect()
}

/// The kernel writes a space, a tab, a line feed and a backslash as a backslash and three octal digits.
fn unescape(mut word: &[u8]) -> PathBuf {
    let mut path = Vec::new();
    while let Some((first, rest)) = word.split_first() {
        let escaped = || u8::from_str_radix(str::from_utf8(rest.get(..3)?).ok()?, 8).ok();
        let byte = (*first == b'\\').then(escaped).flatten();
        path.push(byte.unwrap_or(*first));
        word = if byte.is_some() { &rest[3..] } else { rest };
    }
    OsString::from_vec(path).into()
}

fn dirty_pages() -> Option<DirtyPages> {
    let memory = text("/proc/meminfo")?;
    let available = memory.lines().find_map(|line| line.strip_prefix("MemAvailable:")?.strip_suffix("kB"))?;
    let available_bytes = available.trim().parse::<u64>().ok()? * 1024;
    let threshold = |name: &str| match number(format!("/proc/sys/vm/{name}_bytes"))? {
        0 => Some(available_bytes / 100 * number(format!("/proc/sys/vm/{name}_ratio"))?),
        bytes => Some(bytes),
    };
    Some(DirtyPages { background_bytes: threshold("dirty_background")?, limit_bytes: threshold("dirty")? })
}

fn text(path: impl AsRef<Path>) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim().to_owned())
}

fn number(path: impl AsRef<Path>) -> Option<u64> {
    text(path)?.parse().ok()
}
