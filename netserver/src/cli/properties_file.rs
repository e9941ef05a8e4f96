//! Reads the file that a command names.

use std::path::Path;

use ringmill_security::read_file;

use super::Failure;

pub(super) fn read(path: &Path, help: &str) -> Result<Vec<u8>, Failure> {
    read_file(path).map_err(|error| Failure::new(format_args!("cannot read {}: {error}", path.display()), help))
}
