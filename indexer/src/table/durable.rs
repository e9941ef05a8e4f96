//! Files that are whole and synced before they have their name.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

use super::error::{Doing, TableError};
use super::layout::refuse_link;

const PREFIX: &str = ".ringmill-";
const SUFFIX: &str = ".tmp";

/// A file under a name that Delta's readers pass over. It is deleted on drop.
pub(super) fn temporary_in(directory: &Path) -> io::Result<NamedTempFile> {
    // The umask decides who may read it, as for any other file.
    let permissions = Permissions::from_mode(0o666);
    tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).permissions(permissions).tempfile_in(directory)
}

pub(super) fn is_temporary(name: &str) -> bool {
    name.starts_with(PREFIX) && name.ends_with(SUFFIX)
}

pub(crate) fn sync_directory(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}

/// Creates one directory unless it is there. Its parent is not synced.
pub(super) fn create_directory(path: &Path) -> Result<(), TableError> {
    match fs::create_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => refuse_link(path),
        created => created.doing("create", path),
    }
}

/// The names in a directory, without those that are not UTF-8. One that is not there has none.
pub(super) fn names_in(directory: &Path) -> Result<Vec<String>, TableError> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.doing("list", directory)?,
    };
    let names = entries.filter_map(|entry| entry.map(|entry| entry.file_name().into_string().ok()).transpose());
    names.collect::<io::Result<_>>().doing("list", directory)
}
