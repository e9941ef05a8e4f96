//! Sizes and durations, as flags give them.

use std::time::Duration;

const SIZES: [(&str, f64); 11] = [
    ("", 1.0),
    ("B", 1.0),
    ("kB", 1e3),
    ("KB", 1e3),
    ("MB", 1e6),
    ("GB", 1e9),
    ("TB", 1e12),
    ("KiB", (1u64 << 10) as f64),
    ("MiB", (1u64 << 20) as f64),
    ("GiB", (1u64 << 30) as f64),
    ("TiB", (1u64 << 40) as f64),
];
const NANOSECONDS: [(&str, f64); 4] = [("ms", 1e6), ("s", 1e9), ("m", 60e9), ("h", 3600e9)];
/// Sums of a few such numbers still fit 64 bits.
const LARGEST: f64 = 1e18;

/// Bytes, from text such as `750MB` or `1GiB`. There must be some.
pub fn size(text: &str) -> Result<u64, String> {
    scaled(text, &SIZES).filter(|bytes| *bytes > 0).ok_or_else(|| "expected a size such as 750MB or 1GiB".to_owned())
}

/// A duration, from text such as `500ms`, `10s` or `2m`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let nanoseconds = scaled(text, &NANOSECONDS).ok_or("expected a duration such as 500ms, 10s or 2m")?;
    Ok(Duration::from_nanos(nanoseconds))
}

/// A [`duration`] of a millisecond or more.
pub fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|time| time.as_millis() > 0).ok_or_else(|| "expected 1ms or more".to_owned())
}

/// Records a second.
pub fn rate(text: &str) -> Result<f64, String> {
    let rate = text.parse().ok().filter(|rate| (0.01..=1e10).contains(rate));
    rate.ok_or_else(|| "expected records a second, from 0.01 to 1e10".to_owned())
}

fn scaled(text: &str, units: &[(&str, f64)]) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (_, scale) = units.iter().find(|(name, _)| *name == unit)?;
    let value = number.parse::<f64>().ok()? * scale;
    (value <= LARGEST).then_some(value.round() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_decimal_or_binary_by_their_unit() {
        let sizes = ["12", "750MB", "1.5kB", "1GiB"].map(|text| size(text).unwrap());
        assert_eq!(sizes, [12, 750_000_000, 1_500, 1 << 30]);
    }

    #[test]
    fn durations_need_a_unit() {
        let durations = ["0s", "500ms", "1.5s", "2m"].map(|text| duration(text).unwrap().as_millis());
        assert_eq!(durations, [0, 500, 1_500, 120_000]);
        assert!(duration("10").is_err());
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "0", "MB", "-1MB", "1mb", "1.2.3MB", "1e3", "99999999999TB", "1 µB"] {
            assert!(size(text).is_err(), "{text}");
        }
        assert!(positive_duration("0s").is_err());
        assert!(["0", "-5", "NaN", "inf"].iter().all(|text| rate(text).is_err()));
    }
}
