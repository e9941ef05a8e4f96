//! One LZ4 frame. Like Kafka, it wants independent blocks, does not check the checksum of the whole content (the
//! batch's own covers it), and ignores whatever follows the frame.

use twox_hash::XxHash32;

use super::{Cause, grow, take, take_array};

const MAGIC: u32 = 0x184d_2204;
const VERSION_1: u8 = 0x40;
/// The version, a reserved bit, and the flag for a dictionary.
const FIXED_FLAGS: u8 = 0xc3;
const INDEPENDENT_BLOCKS: u8 = 0x20;
const HAS_BLOCK_CHECKSUMS: u8 = 0x10;
const HAS_CONTENT_SIZE: u8 = 0x08;
const HAS_CONTENT_CHECKSUM: u8 = 0x04;
const BLOCK_IS_STORED: u32 = 1 << 31;
/// One byte of a block adds at most this many to a match.
const MAX_RATIO: usize = 255;

pub(super) struct Reader {
    flags: u8,
    max_block_bytes: usize,
    ended: bool,
}

impl Reader {
    pub fn open(input: &mut &[u8]) -> Result<Self, Cause> {
        if u32::from_le_bytes(take_array(input)?) != MAGIC {
            return Err("it does not start with an LZ4 frame's magic");
        }
        let descriptor = *input;
        let [flags, block_size] = take_array(input)?;
        if flags & FIXED_FLAGS != VERSION_1 || !matches!(block_size, 0x40 | 0x50 | 0x60 | 0x70) {
            return Err("its frame has a version, a flag or a block size that Kafka's clients cannot read");
        }
        if flags & INDEPENDENT_BLOCKS == 0 {
            return Err("its blocks are linked, which Kafka's clients cannot read");
        }
        if flags & HAS_CONTENT_SIZE != 0 {
            take(input, 8)?;
        }
        let hash = XxHash32::oneshot(0, &descriptor[..descriptor.len() - input.len()]);
        if take_array(input)? != [(hash >> 8) as u8] {
            return Err("its header's checksum is wrong");
        }
        Ok(Self { flags, max_block_bytes: 1 << (8 + 2 * (block_size >> 4)), ended: false })
    }

    /// Decompresses the next block that holds anything into `window`.
    pub fn read(&mut self, input: &mut &[u8], window: &mut Vec<u8>) -> Result<usize, Cause> {
        while !self.ended {
            let word = u32::from_le_bytes(take_array(input)?);
            let size = (word & !BLOCK_IS_STORED) as usize;
            if size == 0 {
                take(input, if self.flags & HAS_CONTENT_CHECKSUM != 0 { 4 } else { 0 })?;
                self.ended = true;
                break;
            }
            if size > self.max_block_bytes {
                return Err("a block is larger than its frame allows");
            }
            let block = take(input, size)?;
            if self.flags & HAS_BLOCK_CHECKSUMS != 0 && take_array(input)? != XxHash32::oneshot(0, block).to_le_bytes()
            {
                return Err("a block's checksum is wrong");
            }
            if word & BLOCK_IS_STORED != 0 {
                grow(window, size.next_power_of_two());
                window[..size].copy_from_slice(block);
                return Ok(size);
            }
            match self.decompress(block, window)? {
                0 => {}
                length => return Ok(length),
            }
        }
        Ok(0)
    }

    /// A block does not say how large it is, and Go's clients declare blocks of 4 MiB for the smallest batch. So the
    /// window doubles only when a block fails to fit it.
    fn decompress(&self, block: &[u8], window: &mut Vec<u8>) -> Result<usize, Cause> {
        let largest = self.max_block_bytes.min(block.len() * MAX_RATIO);
        loop {
            let room = window.len().min(self.max_block_bytes);
            match lz4::block::decompress_to_buffer(block, Some(room as i32), window) {
                Ok(length) => return Ok(length),
                Err(_) if room >= largest => return Err("a block is damaged"),
                Err(_) => grow(window, (room + 1).next_power_of_two()),
            }
        }
    }
}
