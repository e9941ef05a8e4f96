//! Reads the files beside the segments: indexes, and Kafka's checkpoints.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ringmill_log::files::{FileKind, IndexedItem};
use ringmill_wire::{LeaderEpoch, Offset};

use super::listing::Listed;

/// For the files that are read whole. A snapshot of this size has over five million producers.
const MAX_WHOLE_FILE_BYTES: u64 = 256 << 20;

pub(super) fn read_whole(path: &Path) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    if file.metadata()?.len() > MAX_WHOLE_FILE_BYTES {
        let reason = format!("it is over {} MiB long, which no such file is", MAX_WHOLE_FILE_BYTES >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, reason));
    }
    file.take(MAX_WHOLE_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The entries of an index, each with its place in the file.
pub(super) struct IndexReader {
    input: BufReader<File>,
    kind: FileKind,
    base: Offset,
    entry: Vec<u8>,
    position: u64,
    /// From the end of the entries to that of the last whole one that the file has room for.
    pub(super) padding: Range<u64>,
    /// Whether the file ends inside an entry, which then starts where the padding ends.
    pub(super) is_cut_short: bool,
}

impl IndexReader {
    /// Reads `known_bytes` of entries. Without that, it reads up to the zeros that Kafka leaves in an index in use.
    pub(super) fn open(listed: &Listed, kind: FileKind, base: Offset, known_bytes: Option<u64>) -> io::Result<Self> {
        let entry = vec![0; IndexedItem::bytes_in(kind).expect("the file is an index")];
        let (file, length) = (File::open(&listed.path)?, known_bytes.unwrap_or(listed.length));
        let whole = length - length % entry.len() as u64;
        let end = match known_bytes {
            Some(_) => whole,
            None => before_zeros(&file, whole)?.next_multiple_of(entry.len() as u64),
        };
        let input = BufReader::new(file);
        Ok(Self { input, kind, base, entry, position: 0, padding: end..whole, is_cut_short: whole < length })
    }

    pub(super) fn next(&mut self) -> io::Result<Option<(u64, IndexedItem)>> {
        let position = self.position;
        if position == self.padding.start {
            return Ok(None);
        }
        self.input.read_exact(&mut self.entry)?;
        self.position += self.entry.len() as u64;
        let item = IndexedItem::decode(self.kind, self.base, &self.entry);
        let unknown = || io::Error::other(format!("the entry at byte {position} has an unknown version"));
        Ok(Some((position, item.ok_or_else(unknown)?)))
    }
}

/// The length of a file without the zeros that it ends with.
fn before_zeros(file: &File, mut end: u64) -> io::Result<u64> {
    static ZEROS: [u8; 64 << 10] = [0; _];
    let mut chunk = vec![0; end.min(ZEROS.len() as u64) as usize];
    while end > 0 {
        let chunk = &mut chunk[..end.min(ZEROS.len() as u64) as usize];
        end -= chunk.len() as u64;
        file.read_exact_at(chunk, end)?;
        if *chunk != ZEROS[..chunk.len()] {
            return Ok(end + chunk.iter().rposition(|byte| *byte != 0).map_or(0, |last| last as u64 + 1));
        }
    }
    Ok(0)
}

/// The entries of one of Kafka's checkpoints: a version, a count, and a line of words for each. Kafka creates the file
/// empty.
pub(super) fn parse_checkpoint<T>(bytes: &[u8], entry: impl Fn(&[&str]) -> Option<T>) -> Result<Vec<T>, String> {
    let mut lines = str::from_utf8(bytes).map_err(|_| "it is not text")?.lines();
    match lines.next() {
        None => return Ok(Vec::new()),
        Some("0") => {}
        Some(_) => return Err("its first line is not the version, 0".into()),
    }
    let count: usize = lines.next().and_then(|line| line.parse().ok()).ok_or("its second line is no count")?;
    let parse = |(index, line): (usize, &str)| {
        entry(&line.split_ascii_whitespace().collect::<Vec<_>>())
            .ok_or_else(|| format!("line {} is no entry", index + 3))
    };
    let entries: Vec<T> = lines.enumerate().map(parse).collect::<Result<_, _>>()?;
    if entries.len() == count {
        Ok(entries)
    } else {
        Err(format!("it counts {count} entries, and has {}", entries.len()))
    }
}

pub(super) fn parse_epochs(bytes: &[u8]) -> Result<Vec<(LeaderEpoch, Offset)>, String> {
    parse_checkpoint(bytes, |words| match words {
        [epoch, start] => Some((LeaderEpoch(epoch.parse().ok()?), Offset(start.parse().ok()?))),
        _ => None,
    })
}
