//! Variable-length integers: seven bits to a byte, lowest first, and the top bit says that more follow.

use bytes::BufMut;

/// The most bytes that a 32-bit number takes.
pub(crate) const MAX_INT_BYTES: u32 = 5;
/// The most bytes that a 64-bit number takes.
pub(crate) const MAX_LONG_BYTES: u32 = 10;

/// Reads a number of up to `max_bytes` bytes, or gives `None` if it has not ended by then. As in Kafka, bits
/// beyond the number's width are dropped.
#[inline(always)]
pub(crate) fn read<E>(max_bytes: u32, mut next_byte: impl FnMut() -> Result<u8, E>) -> Result<Option<u64>, E> {
    let mut value = 0;
    for index in 0..max_bytes {
        let byte = next_byte()?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok(Some(value));
        }
    }
    Ok(None)
}

#[inline]
pub(crate) fn write(out: &mut impl BufMut, mut value: u64) {
    while value >= 0x80 {
        out.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    out.put_u8(value as u8);
}

/// The bytes that [`write`] takes for `value`.
#[inline]
pub(crate) fn size(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

/// Folds the sign into the lowest bit, so that small negative numbers are short too.
#[inline(always)]
pub(crate) fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline(always)]
pub(crate) fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}
