//! Numbers as people read them, in a table or on a page.

/// A whole number, with its thousands set apart.
pub(crate) fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// A measurement, to three figures or to its whole part.
pub(crate) fn figure(number: f64) -> String {
    match number {
        0.0 => "0".to_owned(),
        ..0.9995 => format!("{number:.3}"),
        ..9.995 => format!("{number:.2}"),
        ..99.95 => format!("{number:.1}"),
        _ => grouped(number.round() as u64),
    }
}

/// A number that was chosen rather than measured, with no zeros after its last figure.
pub(crate) fn plain(number: f64) -> String {
    if number >= 1000.0 { grouped(number.round() as u64) } else { ((number * 1e6).round() / 1e6).to_string() }
}

/// A measured size, in decimal units.
pub(crate) fn bytes(bytes: f64) -> String {
    scaled(bytes, &["B", "kB", "MB", "GB", "TB"], figure)
}

/// A measured time.
pub(crate) fn time(microseconds: f64) -> String {
    scaled(microseconds * 1e3, &["ns", "µs", "ms", "s"], figure)
}

/// A time that was chosen, such as a tick on an axis.
pub(crate) fn plain_time(microseconds: f64) -> String {
    scaled(microseconds, &["µs", "ms", "s"], plain)
}

/// A value in the largest of `units` that leaves a digit before the point. Each is a thousand of the last.
fn scaled(mut value: f64, units: &[&str], digits: fn(f64) -> String) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1e3, unit + 1);
    }
    format!("{} {}", digits(value), units[unit])
}

/// A large round number, such as 250k or 1.5M.
pub(crate) fn abbreviated(number: f64) -> String {
    match number {
        ..1e3 => plain(number),
        ..1e6 => format!("{}k", plain(number / 1e3)),
        _ => format!("{}M", plain(number / 1e6)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_across_units() {
        let times = [0.25, 130.4, 999.7, 12_340.0, 2e9].map(time);
        assert_eq!(times, ["250 ns", "130 µs", "1.00 ms", "12.3 ms", "2,000 s"]);
        assert_eq!((bytes(750e6), grouped(1_234_568)), ("750 MB".to_owned(), "1,234,568".to_owned()));
    }
}
