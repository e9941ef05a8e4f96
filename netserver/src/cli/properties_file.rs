//! Reads the file that a command names.

use std::io::Read;
use std::path::Path;

use super::Failure;

/// Hundreds of times any real file. It keeps a mistaken path, such as a segment's, from being read whole.
const MAX_FILE_BYTES: u64 = 16 << 20;

pub(super) fn read(path: &Path, help: &str) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    match std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= MAX_FILE_BYTES => Ok(bytes),
        Ok(_) => Err(Failure::new(format_args!("{} is over {} MiB long", path.display(), MAX_FILE_BYTES >> 20), help)),
        Err(error) => Err(Failure::new(format_args!("cannot read {}: {error}", path.display()), help)),
    }
}
