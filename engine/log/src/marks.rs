//! The offsets that a log keeps for its user.

use ringmill_wire::Offset;

/// Offsets that mean nothing to a log, and that it stores with its recovery point. Opening or cutting the log lowers
/// them to its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    /// The end of what is committed.
    pub high_watermark: Offset,
    /// See [`CompactionPolicy::clean_limit`](crate::CompactionPolicy::clean_limit).
    pub clean_limit: Offset,
}

impl Marks {
    pub(crate) fn of_empty_log(start: Offset) -> Self {
        Self { high_watermark: start, clean_limit: Offset(0) }
    }

    pub(crate) fn at_most(self, end: Offset) -> Self {
        Self { high_watermark: self.high_watermark.min(end), clean_limit: self.clean_limit.min(end) }
    }
}
