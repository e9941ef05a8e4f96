//! The values of numeric columns.

use crate::spec::Fold;

/// A whole or a floating-point number. A float column's value is widened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// A 64-bit integer.
    Long(i64),
    /// A 64-bit float.
    Double(f64),
}

impl Number {
    /// Reads a finite decimal number, with an optional sign, exponent and surrounding spaces.
    pub fn from_text(text: &str) -> Option<Self> {
        let text = text.trim();
        if let Ok(long) = text.parse() {
            return Some(Self::Long(long));
        }
        text.parse().ok().filter(|double: &f64| double.is_finite()).map(Self::Double)
    }

    /// The nearest double.
    pub fn to_double(self) -> f64 {
        match self {
            Self::Long(long) => long as f64,
            Self::Double(double) => double,
        }
    }

    /// The total of the two, which is a long only if both are. Long sums wrap, as Druid's do.
    #[inline]
    pub fn fold(self, other: Self, fold: Fold) -> Self {
        use Number::{Double, Long};
        match (self, other, fold) {
            (Long(a), Long(b), Fold::Count | Fold::Sum) => Long(a.wrapping_add(b)),
            (Long(a), Long(b), Fold::Min) => Long(a.min(b)),
            (Long(a), Long(b), Fold::Max) => Long(a.max(b)),
            (a, b, Fold::Count | Fold::Sum) => Double(a.to_double() + b.to_double()),
            (a, b, Fold::Min) => Double(a.to_double().min(b.to_double())),
            (a, b, Fold::Max) => Double(a.to_double().max(b.to_double())),
        }
    }

    /// The eight bytes that stand for it in a row. The column's type tells them apart.
    pub(crate) fn to_bytes(self) -> [u8; 8] {
        match self {
            Self::Long(long) => long.to_le_bytes(),
            Self::Double(double) => double.to_le_bytes(),
        }
    }
}
