//! Measured figures, in about three digits, for a person.

/// Such as `85us`, `12.3ms` or `4m05s`.
pub(super) fn time(seconds: f64) -> String {
    match seconds {
        ..0.000_999_5 => format!("{:.0}us", seconds.max(0.0) * 1e6),
        ..0.999_5 => three_digits(seconds * 1e3) + "ms",
        ..59.95 => three_digits(seconds) + "s",
        _ => format!("{}m{:02}s", seconds.round() as u64 / 60, seconds.round() as u64 % 60),
    }
}

/// Such as `950`, `12.3k` or `4.00M`.
pub(super) fn count(count: f64) -> String {
    let (mut scaled, mut prefixes) = (count, ["k", "M", "G", "T", "P", "E"].into_iter());
    let mut text = if count < 9.95 && count.fract() != 0.0 { format!("{count:.1}") } else { format!("{count:.0}") };
    while scaled >= 999.5
        && let Some(prefix) = prefixes.next()
    {
        scaled /= 1e3;
        text = three_digits(scaled) + prefix;
    }
    text
}

pub(super) fn bytes(bytes: f64) -> String {
    count(bytes.round()) + "B"
}

/// A name that someone else chose, cut so that it cannot push the other columns out of sight.
pub(super) fn shortened(name: &str, most_characters: usize) -> String {
    match name.char_indices().nth(most_characters) {
        Some((end, _)) => format!("{}...", &name[..end]),
        None => name.to_owned(),
    }
}

fn three_digits(number: f64) -> String {
    let decimals = usize::from(number < 99.95) + usize::from(number < 9.995);
    format!("{number:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_that_rounds_up_takes_the_next_unit() {
        let times = [0.0, 0.000_085, 0.000_999_9, 0.012_34, 0.999_9, 59.99, 245.0].map(time);
        assert_eq!(times, ["0us", "85us", "1.00ms", "12.3ms", "1.00s", "1m00s", "4m05s"]);
        assert_eq!([0.0, 0.5, 950.0, 999.9, 12_340.0, 4e6].map(count), ["0", "0.5", "950", "1.00k", "12.3k", "4.00M"]);
    }
}
