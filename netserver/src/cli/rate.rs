//! Bytes a second, as flags give them.

const UNITS: [(&str, u64); 8] = [
    ("", 1),
    ("B", 1),
    ("kB", 1_000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
];
/// Anything less is a unit left out.
const LOWEST: f64 = 1e3;
const HIGHEST: f64 = 1e15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rate {
    Unlimited,
    BytesPerSecond(u64),
}

impl Rate {
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("none") {
            return Ok(Self::Unlimited);
        }
        let text = text.strip_suffix("/s").unwrap_or(text);
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        if unit.starts_with(char::is_uppercase) && unit.ends_with('b') {
            return Err("that unit may mean bits: give bytes a second, such as 50MB or 10MiB");
        }
        let scale = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit));
        let bytes = number.trim().parse::<f64>().ok().zip(scale).map(|(number, (_, scale))| number * *scale as f64);
        let bytes = bytes.filter(|bytes| (LOWEST..=HIGHEST).contains(bytes));
        let rate = bytes.map(|bytes| Self::BytesPerSecond(bytes.round() as u64));
        rate.ok_or("expected 1kB or more a second, such as 50MB or 10MiB, or `none`")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_in_bytes_by_its_unit_and_never_guessed() {
        for (text, bytes) in [("50MB", 50_000_000), ("10 MiB/s", 10 << 20), ("1.5gb", 1_500_000_000), ("4096", 4096)] {
            assert_eq!(Rate::parse(text), Ok(Rate::BytesPerSecond(bytes)));
        }
        assert_eq!(Rate::parse("None"), Ok(Rate::Unlimited));
        for text in ["", "0", "50", "-5MB", "50M", "100Mb", "100Mbps", "1,5MB", "inf", "NaN", "MB", "9999999GB"] {
            assert!(Rate::parse(text).is_err(), "{text:?}");
        }
    }
}
