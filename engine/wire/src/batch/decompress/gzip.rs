//! Gzip members (RFC 1952), end to end. As in Java, whatever follows a member and is not another one is ignored.

use flate2::{Crc, Decompress, FlushDecompress, Status};

use super::{CUT_SHORT, Cause, take, take_array};

const HAS_HEADER_CRC: u8 = 0x02;
const HAS_EXTRA: u8 = 0x04;
const HAS_NAME: u8 = 0x08;
const HAS_COMMENT: u8 = 0x10;

pub(super) enum Reader {
    AfterHeader,
    InMember(Crc),
    Ended,
}

impl Reader {
    pub fn open(input: &mut &[u8]) -> Result<Self, Cause> {
        skip_header(input).map(|()| Self::AfterHeader)
    }

    /// Decompresses some bytes into `out`: none only at the end.
    pub fn read(
        &mut self,
        context: &mut Option<Decompress>,
        input: &mut &[u8],
        out: &mut [u8],
    ) -> Result<usize, Cause> {
        let context = context.get_or_insert_with(|| Decompress::new(false));
        loop {
            let crc = match self {
                Self::InMember(crc) => crc,
                Self::Ended => return Ok(0),
                Self::AfterHeader => {
                    context.reset(false);
                    *self = Self::InMember(Crc::new());
                    continue;
                }
            };
            let (in_before, out_before) = (context.total_in(), context.total_out());
            let status = context.decompress(input, out, FlushDecompress::None).map_err(|_| "its data is damaged")?;
            let (read, written) = (context.total_in() - in_before, (context.total_out() - out_before) as usize);
            take(input, read as usize)?;
            crc.update(&out[..written]);
            if status == Status::StreamEnd {
                if take_array(input)? != crc.sum().to_le_bytes() || take_array(input)? != crc.amount().to_le_bytes() {
                    return Err("its trailer does not match its data");
                }
                *self = Self::open(input).unwrap_or(Self::Ended);
            } else if read == 0 && written == 0 {
                return Err(CUT_SHORT);
            }
            if written > 0 {
                return Ok(written);
            }
        }
    }
}

fn skip_header(input: &mut &[u8]) -> Result<(), Cause> {
    let start = *input;
    let [0x1f, 0x8b, 8, flags, ..] = take_array::<10>(input)? else {
        return Err("it does not start with gzip's magic");
    };
    if flags & HAS_EXTRA != 0 {
        let length = u16::from_le_bytes(take_array(input)?);
        take(input, length.into())?;
    }
    for text in [HAS_NAME, HAS_COMMENT] {
        if flags & text != 0 {
            let length = input.iter().position(|byte| *byte == 0).ok_or(CUT_SHORT)?;
            take(input, length + 1)?;
        }
    }
    if flags & HAS_HEADER_CRC != 0 {
        let mut crc = Crc::new();
        crc.update(&start[..start.len() - input.len()]);
        if u16::from_le_bytes(take_array(input)?) != crc.sum() as u16 {
            return Err("its header's checksum is wrong");
        }
    }
    Ok(())
}
