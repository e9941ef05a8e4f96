//! `ringmill log`.

mod dump;
mod verify;

use std::fs::File;
use std::path::Path;

use ringmill_offline::inspection::Scope;
use rustix::process::{FlockType, fcntl_getlk};

use super::Failure;
use super::terminal::{plain, remark};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print the batches of a segment, a partition or a data directory, or the entries of an index. It changes nothing.
    Dump(dump::Arguments),
    /// Check every batch, index and snapshot, and tell a torn tail from damage. It changes nothing.
    Verify(verify::Arguments),
}

pub(super) fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Dump(arguments) => dump::run(arguments),
        Command::Verify(arguments) => verify::run(arguments),
    }
}

fn scope_of(path: &Path) -> Result<Scope, Failure> {
    let scope = Scope::of(path).map_err(|error| Failure::new(plain(&error.to_string()), error.help()))?;
    // It only asks, as holding the lock for even a moment could make a broker's start fail.
    let holder = |lock: File| fcntl_getlk(lock, &FlockType::WriteLock.into()).ok().flatten();
    let lock = scope.lock_file();
    if lock.is_file() && File::open(lock).ok().and_then(holder).is_some() {
        remark("warning: a broker is using these files, and what it changes meanwhile can look like damage");
    }
    for dir in scope.skipped() {
        remark(format_args!("note: {} is no live partition, so it is left out unless it is named", shown(dir)));
    }
    Ok(scope)
}

fn shown(path: &Path) -> String {
    plain(&path.to_string_lossy())
}
