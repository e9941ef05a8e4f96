//! A field's value as it was written, and its conversion to a column's type.

use crate::rows::Number;
use crate::spec::ColumnType;
use crate::time::TimestampFormat;

/// A double holds every whole number up to this one.
const MAX_EXACT_DOUBLE: u64 = 1 << f64::MANTISSA_DIGITS;
const MAX_SHOWN_BYTES: usize = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Null,
    Text,
    Number,
    Boolean,
    /// An array or an object, as JSON.
    Nested,
    /// Bytes that are not UTF-8. Those of every other kind are.
    Garbled,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Value<'a> {
    pub(super) kind: Kind,
    pub(super) bytes: &'a [u8],
}

/// A value that a column cannot hold as it is.
pub(super) struct Flaw {
    /// What the column gets instead.
    pub(super) kept: Option<Number>,
    /// Completes "the value ...".
    pub(super) cause: &'static str,
}

impl Flaw {
    fn null(cause: &'static str) -> Self {
        Self { kept: None, cause }
    }
}

impl<'a> Value<'a> {
    pub(super) const NULL: Self = Self { kind: Kind::Null, bytes: &[] };

    pub(super) fn text(text: &'a str) -> Self {
        Self { kind: Kind::Text, bytes: text.as_bytes() }
    }

    /// Of this kind if the bytes are UTF-8.
    pub(super) fn checked(kind: Kind, bytes: &'a [u8]) -> Self {
        Self { kind: if std::str::from_utf8(bytes).is_ok() { kind } else { Kind::Garbled }, bytes }
    }

    #[inline]
    pub(super) fn to_text(self) -> Result<Option<&'a [u8]>, Flaw> {
        match self.kind {
            Kind::Null => Ok(None),
            Kind::Garbled => Err(Flaw::null("is not UTF-8")),
            _ => Ok(Some(self.bytes)),
        }
    }

    /// Its text without surrounding spaces, unless there is none.
    fn trimmed(self) -> Result<Option<&'a str>, Flaw> {
        let text = std::str::from_utf8(self.bytes).map_err(|_| Flaw::null("is not UTF-8"))?.trim();
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    pub(super) fn to_number(self, kind: ColumnType) -> Result<Option<Number>, Flaw> {
        let Some(text) = self.trimmed()? else {
            return Ok(None);
        };
        let number = match self.kind {
            Kind::Boolean => Number::Long(i64::from(text == "true")),
            _ => Number::from_text(text).ok_or(Flaw::null("is not a finite number"))?,
        };
        Ok(Some(match (kind, number) {
            (ColumnType::Long, Number::Long(_)) => number,
            (ColumnType::Long, Number::Double(double)) => Number::Long(to_long(text, double)?),
            (ColumnType::Float, _) => match number.to_double() as f32 {
                float if float.is_finite() => Number::Double(f64::from(float)),
                _ => return Err(Flaw::null("is too large for a float")),
            },
            (_, Number::Long(long)) if number.to_double() as i128 != i128::from(long) => {
                let cause = "has more digits than a double can hold";
                return Err(Flaw { kept: Some(Number::Double(number.to_double())), cause });
            }
            _ => Number::Double(number.to_double()),
        }))
    }

    pub(super) fn to_time(self, format: &TimestampFormat) -> Result<Option<i64>, String> {
        let Some(text) = self.trimmed().map_err(|flaw| format!("it {}", flaw.cause))? else {
            return Ok(None);
        };
        let time = match (self.kind == Kind::Number).then(|| Number::from_text(text)).flatten() {
            Some(Number::Long(long)) => format.parse_integer(long),
            Some(Number::Double(double)) => format.parse_float(double),
            None => format.parse_text(text),
        };
        time.map(Some).map_err(|error| error.to_string())
    }

    /// The type of a column that is discovered with this value. A column's type cannot change, and `10` is often
    /// followed by `10.5`, so numbers are doubles unless that would lose digits.
    pub(super) fn natural_type(self) -> ColumnType {
        match (self.kind, self.trimmed().ok().flatten().and_then(Number::from_text)) {
            (Kind::Boolean, _) => ColumnType::Long,
            (Kind::Number, Some(Number::Long(long))) if long.unsigned_abs() > MAX_EXACT_DOUBLE => ColumnType::Long,
            (Kind::Number, _) => ColumnType::Double,
            _ => ColumnType::String,
        }
    }
}

fn to_long(text: &str, double: f64) -> Result<i64, Flaw> {
    // Read from the text, as the double may have lost digits.
    if let Some((whole, fraction)) = text.split_once('.')
        && fraction.bytes().all(|digit| digit == b'0')
        && let Ok(long) = whole.parse()
    {
        return Ok(long);
    }
    if double.abs() >= i64::MAX as f64 {
        return Err(Flaw::null("is too large for a long"));
    }
    if double.fract() != 0.0 {
        let cause = "has a fraction, which a long cannot hold";
        return Err(Flaw { kept: Some(Number::Long(double as i64)), cause });
    }
    Ok(double as i64)
}

/// The start of a user's bytes, quoted and escaped for a message.
pub(super) fn show(bytes: &[u8]) -> String {
    let start = &bytes[..bytes.len().min(MAX_SHOWN_BYTES)];
    format!("{:?}{}", String::from_utf8_lossy(start), if start.len() < bytes.len() { "..." } else { "" })
}
