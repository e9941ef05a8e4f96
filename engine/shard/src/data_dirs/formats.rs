//! Finds a later release's files before anything is locked, created or repaired.
//!
//! The version in the identity file stands for the whole directory. The other formats of our own are looked at as well,
//! as a file may have been restored from elsewhere.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use ringmill_cluster::{DecodeError, QuorumError};
use ringmill_log::directory::{self, Kind};
use ringmill_log::files::RECOVERY_POINT;
use ringmill_rt::Disk;

use super::identity::{self, Identity, Unreadable};
use super::{METADATA_DIR, clean_stop};
use crate::controller::{ControllerError, read_store};

/// A file that a later release wrote.
#[derive(Debug, thiserror::Error)]
#[error("{} is newer than this release, and nothing has been changed: {sign}", .path.display())]
pub struct NewerFormat {
    path: PathBuf,
    sign: String,
}

impl NewerFormat {
    /// The cure.
    pub const HELP: &str = "run the release that wrote it, or a later one";

    pub(super) fn of_version(path: PathBuf, version: impl Display) -> Self {
        Self { path, sign: format!("it has format version {version}") }
    }
}

/// Reads a node's data directories, and changes nothing. What is missing, damaged or unreadable is left to its user.
pub fn check_formats(disk: &Disk, dirs: &[PathBuf]) -> Result<(), NewerFormat> {
    dirs.iter().try_for_each(|dir| check_markers(disk, dir))?;
    dirs.iter().try_for_each(|dir| check_metadata(disk, dir).and_then(|()| check_partitions(disk, dir)))
}

fn check_markers(disk: &Disk, dir: &Path) -> Result<(), NewerFormat> {
    let read = |name: &str| disk.read_file(&dir.join(name)).ok().flatten().unwrap_or_default();
    if let Err(Unreadable::NewerVersion(version)) = Identity::decode(&read(identity::FILE)) {
        return Err(NewerFormat::of_version(dir.join(identity::FILE), version));
    }
    clean_stop::newer_version(&read(clean_stop::FILE))
        .map_or(Ok(()), |version| Err(NewerFormat::of_version(dir.join(clean_stop::FILE), version)))
}

fn check_metadata(disk: &Disk, dir: &Path) -> Result<(), NewerFormat> {
    match read_store(disk, &dir.join(METADATA_DIR)) {
        Err(ControllerError::Unusable {
            path,
            cause: QuorumError::Decode(sign @ (DecodeError::UnknownRecord(_) | DecodeError::UnknownVersion { .. })),
        }) => Err(NewerFormat { path, sign: sign.to_string() }),
        _ => Ok(()),
    }
}

fn check_partitions(disk: &Disk, dir: &Path) -> Result<(), NewerFormat> {
    let names = disk.list(dir).unwrap_or_default().into_iter().map(|entry| entry.name);
    for name in names.filter(|name| matches!(directory::kind(&name.to_string_lossy()), Kind::Partition { .. })) {
        let partition = dir.join(name);
        if let Some(version) = directory::newer_version(disk, &partition) {
            return Err(NewerFormat::of_version(partition.join(RECOVERY_POINT), version));
        }
    }
    Ok(())
}
