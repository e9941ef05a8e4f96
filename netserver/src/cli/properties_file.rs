//! Reads the file that a command names.

use std::io::{self, Read};
use std::path::Path;

use super::Failure;

/// Hundreds of times any real file. It keeps a mistaken path, such as a segment's, from being read whole.
const MAX_FILE_BYTES: u64 = 16 << 20;

pub(super) fn read(path: &Path, help: &str) -> Result<Vec<u8>, Failure> {
    contents(path).map_err(|error| match error.kind() {
        io::ErrorKind::FileTooLarge => Failure::new(format_args!("{} is {error}", path.display()), help),
        _ => Failure::new(format_args!("cannot read {}: {error}", path.display()), help),
    })
}

/// For the stores and keys that such a file names in turn.
pub(super) fn contents(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if std::fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("over {} MiB long", MAX_FILE_BYTES >> 20)));
    }
    Ok(bytes)
}
