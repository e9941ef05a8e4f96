//! Reading the files that settings name: properties, stores and key sets.

use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// No such file comes near it. It keeps a mistaken path, such as a segment's, from being read whole.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// Reads a whole file. The caller is on a thread that may block.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> io::Result<Vec<u8>>;

/// The [`ReadFile`] of commands and clients. A node reads through its own disk.
#[allow(clippy::disallowed_types, reason = "its callers stand outside the node")]
pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let length = std::fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    check_file_length(length as u64).map(|()| bytes)
}

/// Refuses a file that is too long to be what a setting meant.
pub fn check_file_length(bytes: u64) -> io::Result<()> {
    if bytes > MAX_FILE_BYTES {
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("it is over {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_without_an_end_is_refused() {
        assert_eq!(read_file(Path::new("/dev/zero")).unwrap_err().to_string(), "it is over 16 MiB");
    }
}
