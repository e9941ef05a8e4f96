//! Scales, and the round numbers along them.

/// One side of a chart. Its range holds all the values that it was made for.
pub(super) struct Axis {
    pub title: &'static str,
    /// Each grid line's value, and what is written beside it.
    pub ticks: Vec<(f64, String)>,
    low: f64,
    high: f64,
    is_logarithmic: bool,
}

impl Axis {
    /// From zero to a round number.
    pub fn linear(title: &'static str, values: impl Iterator<Item = f64>, label: impl Fn(f64) -> String) -> Self {
        let largest = values.filter(|value| *value > 0.0).reduce(f64::max).unwrap_or(1.0);
        let step = round_numbers(largest / 6.0, largest * 2.0).find(|step| *step >= largest / 6.0).unwrap_or(largest);
        // A run of 10.001 s should not get an axis of 12 s.
        let steps = (largest / step - 0.02).ceil().max(1.0);
        let ticks = (0..=steps as u32).map(|index| f64::from(index) * step).map(|value| (value, label(value)));
        Self { title, ticks: ticks.collect(), low: 0.0, high: largest.max(steps * step), is_logarithmic: false }
    }

    /// Between two round numbers, with equal room for equal ratios. The values must be above zero.
    pub fn logarithmic(title: &'static str, values: impl Iterator<Item = f64>, label: impl Fn(f64) -> String) -> Self {
        let (least, largest) = values.fold((f64::MAX, 0.0), |(low, high), value| (value.min(low), value.max(high)));
        let round = || round_numbers(least / 10.0, largest * 10.0);
        let low = round().filter(|number| *number <= least).last().unwrap_or(least);
        let high = round().find(|number| *number >= largest && *number > low).unwrap_or(largest);
        let is_power_of_ten = |number: f64| (number.log10() - number.log10().round()).abs() < 0.01;
        let tick =
            |value| (value, if high / low <= 1000.0 || is_power_of_ten(value) { label(value) } else { String::new() });
        let ticks = round().filter(|number| (low..=high).contains(number)).map(tick).collect();
        Self { title, ticks, low, high, is_logarithmic: true }
    }

    /// Percentiles by their nines: the value for a share `p` is log10(1 / (1 - p)), so 2 stands for 99%.
    pub fn percentiles(values: impl Iterator<Item = f64>) -> Self {
        let high = values.fold(2.0, f64::max);
        let label = |nines: usize| match nines {
            0 => "0%".to_owned(),
            1 => "90%".to_owned(),
            2 => "99%".to_owned(),
            // Longer ones would run into each other.
            _ if high >= 7.0 && !nines.is_multiple_of(2) => String::new(),
            _ => format!("99.{}%", "9".repeat(nines - 2)),
        };
        let ticks = (0..=high as usize).map(|nines| (nines as f64, label(nines))).collect();
        Self { title: "Percentile", ticks, low: 0.0, high, is_logarithmic: false }
    }

    /// How far along `value` lies, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        if self.is_logarithmic { (value / self.low).ln() / (self.high / self.low).ln() } else { value / self.high }
    }
}

/// 1, 2, 5, 10, 20 and so on, through every decade that `low..=high` touches.
fn round_numbers(low: f64, high: f64) -> impl Iterator<Item = f64> {
    let decade = |number: f64| number.log10().floor().clamp(-12.0, 18.0) as i32;
    (decade(low)..=decade(high)).flat_map(|power| [1.0, 2.0, 5.0].map(|first| first * 10_f64.powi(power)))
}
