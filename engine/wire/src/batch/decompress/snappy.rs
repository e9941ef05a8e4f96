//! Snappy: one raw block, as librdkafka and the Go clients send it, or blocks in Xerial's framing, as Java does.

use super::{Cause, Fault, grow, take, take_array};
use crate::batch::codec::XERIAL_HEADER;

const MAGIC_BYTES: usize = 8;
/// Snappy's best is a copy of 64 bytes written in 3, so a block that claims more than this is lying.
const MAX_RATIO: usize = 22;
const DAMAGED: Cause = "a block is damaged";

pub(super) enum Reader {
    Raw,
    Xerial,
    Ended,
}

impl Reader {
    pub fn open(input: &mut &[u8]) -> Self {
        if skip_xerial_header(input) { Self::Xerial } else { Self::Raw }
    }

    /// Decompresses the next block that holds anything into `window`, unless it claims more than `allowance` bytes.
    pub fn read(&mut self, input: &mut &[u8], window: &mut Vec<u8>, allowance: u64) -> Result<usize, Fault> {
        while let Some(block) = self.next_block(input)? {
            let claimed = snap::raw::decompress_len(block).map_err(|_| DAMAGED)?;
            if claimed / MAX_RATIO > block.len() {
                return Err("a block claims more bytes than it can hold".into());
            }
            if claimed as u64 > allowance {
                return Err(Fault::OverLimit);
            }
            grow(window, claimed);
            match snap::raw::Decoder::new().decompress(block, window).map_err(|_| DAMAGED)? {
                0 => {}
                length => return Ok(length),
            }
        }
        Ok(0)
    }

    fn next_block<'a>(&mut self, input: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Cause> {
        match self {
            Self::Ended => Ok(None),
            Self::Raw => {
                *self = Self::Ended;
                Ok(Some(std::mem::take(input)))
            }
            Self::Xerial => {
                // Streams may be joined end to end, and Java takes a length that is cut short for the end.
                while skip_xerial_header(input) {}
                let Ok(length) = take_array(input) else { return Ok(None) };
                take(input, u32::from_be_bytes(length) as usize).map(Some)
            }
        }
    }
}

/// Skips Xerial's header, and says whether there was one. Like Kafka, it pays no heed to the versions in it.
fn skip_xerial_header(input: &mut &[u8]) -> bool {
    input.starts_with(&XERIAL_HEADER[..MAGIC_BYTES]) && take(input, XERIAL_HEADER.len()).is_ok()
}
