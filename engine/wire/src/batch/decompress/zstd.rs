//! Zstandard frames, end to end.

use zstd::zstd_safe::{DCtx, DParameter, InBuffer, OutBuffer, ResetDirective, get_error_name};

use super::{CUT_SHORT, Cause, take};

/// The largest window is 128 MiB, which is what Kafka's readers accept and Java's producer asks for at level 22.
/// It is address space: only as much as is decompressed is ever touched.
const MAX_WINDOW_LOG: u32 = 27;

#[derive(Default)]
pub(super) enum Reader {
    #[default]
    Unstarted,
    InFrame,
    BetweenFrames,
}

impl Reader {
    /// Decompresses some bytes into `out`: none only at the end.
    pub fn read(
        &mut self,
        context: &mut Option<DCtx<'static>>,
        input: &mut &[u8],
        out: &mut [u8],
    ) -> Result<usize, Cause> {
        let context = context.get_or_insert_with(DCtx::create);
        if let Self::Unstarted = self {
            context.reset(ResetDirective::SessionOnly).map_err(get_error_name)?;
            context.set_parameter(DParameter::WindowLogMax(MAX_WINDOW_LOG)).map_err(get_error_name)?;
            *self = Self::BetweenFrames;
        }
        loop {
            if input.is_empty() && matches!(self, Self::BetweenFrames) {
                return Ok(0);
            }
            let (mut from, mut to) = (InBuffer::around(input), OutBuffer::around(&mut *out));
            let wanted = context.decompress_stream(&mut to, &mut from).map_err(get_error_name)?;
            let (read, written) = (from.pos(), to.pos());
            take(input, read)?;
            *self = if wanted == 0 { Self::BetweenFrames } else { Self::InFrame };
            if written > 0 {
                return Ok(written);
            }
            if read == 0 && wanted != 0 {
                return Err(CUT_SHORT);
            }
        }
    }
}
