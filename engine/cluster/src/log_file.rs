//! The layout of the metadata log on disk: two marks, a frame with a checkpoint, and a frame for each append since.
//!
//! | Part | Fields, big-endian |
//! |---|---|
//! | Mark | `RINGMETA`, version (1 byte), synced length (8), CRC-32C of those (4) |
//! | Frame | CRC-32C of the rest with its padding (4), payload length (4), payload |
//!
//! Each part is padded with zeros to whole blocks, so that a torn write never shares a block with synced data. A
//! frame's checksum continues that of the frame before, so a frame is valid only in its own place in its own file.
//!
//! A mark tells a torn tail from damage: everything below its length was synced. It is written after each sync, and
//! the next sync covers it. The two take turns, so a power loss can tear only one.

use std::ops::Range;

use crate::DecodeError;

/// The size of a mark, and the unit of padding.
pub const BLOCK_BYTES: usize = 4096;
const HEADER_BYTES: usize = 2 * BLOCK_BYTES;
const MAGIC: &[u8; 8] = b"RINGMETA";
const VERSION: u8 = 0;

/// What is wrong with metadata that had been synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    /// There is no file.
    #[error("it is missing, though this node has been part of a cluster")]
    Missing,
    /// Neither copy of the header can be read.
    #[error("it has no valid header")]
    Header,
    /// The file has lost its end.
    #[error("it has {length} bytes, and {synced} were synced")]
    Shortened {
        /// The file's length.
        length: u64,
        /// The length that it had.
        synced: u64,
    },
    /// A frame has changed.
    #[error("the synced data at byte {position} fails its checksum")]
    Checksum {
        /// Where the frame starts.
        position: u64,
    },
}

/// Where the next frame goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tail {
    /// The length of the file so far.
    pub length: usize,
    checksum: u32,
}

impl Tail {
    const FIRST: Self = Self { length: HEADER_BYTES, checksum: 0 };

    /// The frame that carries `payload` here, and the tail after it.
    pub fn frame(self, payload: &[u8]) -> (Vec<u8>, Self) {
        let length = u32::try_from(payload.len()).expect("no checkpoint approaches 4 GiB");
        let mut frame = [&[0; 4], &length.to_be_bytes(), payload].concat();
        frame.resize(frame.len().next_multiple_of(BLOCK_BYTES), 0);
        let checksum = crc32c::crc32c_append(self.checksum, &frame[4..]);
        frame[..4].copy_from_slice(&checksum.to_be_bytes());
        let next = Self { length: self.length + frame.len(), checksum };
        (frame, next)
    }

    /// Where the payload of the frame here lies in `file`, and the tail after it, if the frame is valid.
    fn read(self, file: &[u8]) -> Option<(Range<usize>, Self)> {
        let rest = file.get(self.length..)?;
        let checksum = u32::from_be_bytes(*rest.first_chunk()?);
        let length = u32::from_be_bytes(*rest[4..].first_chunk()?) as usize;
        let frame = rest.get(..(8 + length).next_multiple_of(BLOCK_BYTES))?;
        let payload = self.length + 8..self.length + 8 + length;
        let next = Self { length: self.length + frame.len(), checksum };
        (crc32c::crc32c_append(self.checksum, &frame[4..]) == checksum).then_some((payload, next))
    }
}

/// The block that says that the first `synced` bytes are on the disk.
pub fn mark(synced: usize) -> Vec<u8> {
    let mut block = [MAGIC.as_slice(), &[VERSION], &(synced as u64).to_be_bytes()].concat();
    block.extend(crc32c::crc32c(&block).to_be_bytes());
    block.resize(BLOCK_BYTES, 0);
    block
}

/// Sets both marks to the whole of `file`, which must be synced before it takes the log's name.
pub fn seal(file: &mut [u8]) {
    let marks = mark(file.len()).repeat(2);
    file[..HEADER_BYTES].copy_from_slice(&marks);
}

/// A sealed log that holds only a checkpoint, and its tail.
pub fn new_file(checkpoint: &[u8]) -> (Vec<u8>, Tail) {
    let (frame, tail) = Tail::FIRST.frame(checkpoint);
    let mut file = vec![0; HEADER_BYTES];
    file.extend(frame);
    seal(&mut file);
    (file, tail)
}

/// The valid part of a log.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    /// Where the checkpoint lies.
    pub checkpoint: Range<usize>,
    /// Where each append lies.
    pub appends: Vec<Range<usize>>,
    /// The end of the last whole frame. Anything beyond is a torn tail.
    pub tail: Tail,
    /// How much of it is known to be on the disk.
    pub synced: usize,
    /// Which mark is older, or torn, and so is the one to write next.
    pub next_mark: usize,
}

/// Why a file is no log to carry on from.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Synced data is lost.
    #[error(transparent)]
    Damaged(#[from] Damage),
    /// A later release wrote it.
    #[error(transparent)]
    Unknown(#[from] DecodeError),
}

/// Finds the valid part of a whole file.
pub fn parse(file: &[u8]) -> Result<Layout, Fault> {
    let marks = [read_mark(file, 0)?, read_mark(file, BLOCK_BYTES)?];
    let synced = marks[0].max(marks[1]).ok_or(Damage::Header)?;
    if synced > file.len() as u64 {
        return Err(Damage::Shortened { length: file.len() as u64, synced }.into());
    }

    let damage_at = |tail: Tail| Damage::Checksum { position: tail.length as u64 };
    let (checkpoint, mut tail) = Tail::FIRST.read(file).ok_or(damage_at(Tail::FIRST))?;
    let mut appends = Vec::new();
    while let Some((payload, next)) = tail.read(file) {
        appends.push(payload);
        tail = next;
    }
    if (tail.length as u64) < synced {
        return Err(damage_at(tail).into());
    }
    Ok(Layout { checkpoint, appends, tail, synced: synced as usize, next_mark: usize::from(marks[1] < marks[0]) })
}

/// The synced length that the mark at `position` gives, unless it is torn.
fn read_mark(file: &[u8], position: usize) -> Result<Option<u64>, DecodeError> {
    let fields = || {
        let (covered, rest) = file.get(position..)?.split_first_chunk::<17>()?;
        let (version, synced) = covered.strip_prefix(MAGIC)?.split_first()?;
        let intact = rest.starts_with(&crc32c::crc32c(covered).to_be_bytes());
        intact.then_some((*version, u64::from_be_bytes(*synced.first_chunk()?)))
    };
    match fields() {
        None => Ok(None),
        Some((VERSION, synced)) => Ok(Some(synced)),
        Some((version, _)) => Err(DecodeError::UnknownVersion { what: "the file", version }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A checkpoint and one append, all marked as synced.
    fn log() -> (Vec<u8>, Tail) {
        let (mut file, tail) = new_file(b"checkpoint");
        let (frame, tail) = tail.frame(b"append");
        file.extend(frame);
        seal(&mut file);
        (file, tail)
    }

    #[test]
    fn a_log_keeps_its_bytes() {
        let block = |parts: &[&[u8]]| {
            let mut block = parts.concat();
            block.resize(4096, 0);
            block
        };
        let mark = block(&[b"RINGMETA\0", &16_384_u64.to_be_bytes(), &0x9c3c9882_u32.to_be_bytes()]);
        let checkpoint = block(&[&0x47c11c93_u32.to_be_bytes(), b"\0\0\0\x0acheckpoint"]);
        let append = block(&[&0x1b2f8805_u32.to_be_bytes(), b"\0\0\0\x06append"]);
        assert_eq!(log().0, [mark.clone(), mark, checkpoint, append].concat());
    }

    #[test]
    fn a_change_to_any_synced_byte_of_a_frame_is_damage() {
        let (file, _) = log();
        for place in (HEADER_BYTES..file.len()).filter(|place| place % BLOCK_BYTES < 32 || place % 97 == 0) {
            let mut file = file.clone();
            file[place] ^= 1;
            let position = (place - place % BLOCK_BYTES) as u64;
            assert_eq!(parse(&file), Err(Damage::Checksum { position }.into()));
        }
    }

    #[test]
    fn a_log_cut_anywhere_is_damaged() {
        let (file, _) = log();
        assert!((0..file.len()).all(|length| matches!(parse(&file[..length]), Err(Fault::Damaged(_)))));
    }

    #[test]
    fn beyond_the_mark_a_whole_frame_is_kept_and_a_torn_one_is_not() {
        let (mut file, before) = log();
        let (frame, after) = before.frame(b"late");
        file.extend(frame);
        assert_eq!(parse(&file).unwrap().tail, after);
        file.pop();
        assert_eq!(parse(&file).unwrap().tail, before);
    }

    #[test]
    fn a_frame_out_of_its_place_is_not_taken() {
        let (mut file, tail) = log();
        file.extend_from_within(tail.length - BLOCK_BYTES..);
        assert_eq!(parse(&file).unwrap().tail, tail);
    }

    #[test]
    fn one_torn_mark_is_written_next_and_two_are_damage() {
        for torn in 0..2 {
            let (mut file, _) = log();
            file[torn * BLOCK_BYTES + 12] ^= 1;
            assert_eq!(parse(&file).unwrap().next_mark, torn);
            file[(1 - torn) * BLOCK_BYTES] ^= 1;
            assert_eq!(parse(&file), Err(Damage::Header.into()));
        }
    }

    #[test]
    fn a_later_version_is_not_mistaken_for_damage() {
        let (mut file, _) = log();
        file[8] = 1;
        let checksum = crc32c::crc32c(&file[..17]);
        file[17..21].copy_from_slice(&checksum.to_be_bytes());
        assert_eq!(parse(&file), Err(DecodeError::UnknownVersion { what: "the file", version: 1 }.into()));
    }
}
