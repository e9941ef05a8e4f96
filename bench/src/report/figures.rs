//! Turns runs into charts. A chart for which no run has data is `None`.

use hdrhistogram::Histogram;

use super::axis::Axis;
use super::chart::{Chart, Point, Series};
use super::legend::{Group, Legend};
use super::read;
use crate::numbers::{abbreviated, plain, plain_time};
use crate::results::{Flow, Interval, Latency, Percentiles, Run};

const POINTS_PER_NINE: f64 = 32.0;
/// A logarithmic axis has no zero, so shorter times are drawn as this.
const LEAST_MICROSECONDS: f64 = 0.1;
/// Rates that lie further apart than this get a logarithmic axis.
const WIDEST_LINEAR_RATIO: f64 = 10.0;

/// What ends a record's time.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum Span {
    /// From a record's intended send to its arrival at a consumer
    EndToEnd,
    /// From a record's intended send to its acknowledgement
    Acknowledgement,
}

impl Span {
    pub const BOTH: [Self; 2] = [Self::Acknowledgement, Self::EndToEnd];

    pub fn name(self) -> &'static str {
        match self {
            Self::EndToEnd => "End-to-end",
            Self::Acknowledgement => "Acknowledgement",
        }
    }

    /// The run's latency, if it has a sample.
    pub fn of(self, run: &Run) -> Option<&Latency> {
        let latency = match self {
            Self::EndToEnd => &run.end_to_end,
            Self::Acknowledgement => &run.acknowledgement,
        };
        latency.as_ref().filter(|latency| latency.count > 0)
    }

    fn during(self, interval: &Interval) -> Option<Percentiles> {
        match self {
            Self::EndToEnd => interval.end_to_end,
            Self::Acknowledgement => interval.acknowledgement,
        }
    }
}

pub(super) fn percentiles(legend: &Legend<'_>, span: Span) -> Option<Chart> {
    let series = series(&legend.cases, |runs| {
        let histograms = runs.iter().filter_map(|run| read::histogram(span.of(run)?));
        histograms.filter(|histogram| !histogram.is_empty()).map(|histogram| curve(&histogram)).collect()
    })?;
    let (x, y) = (Axis::percentiles(points(&series).map(|(x, _)| x)), latency_axis(&series));
    Some(Chart { title: format!("{} latency by percentile", span.name()), x, y, series })
}

/// From the least sample to the largest, which lies at 1 - 1/count: the samples say nothing of what is rarer.
pub(super) fn curve(histogram: &Histogram<u64>) -> Vec<Point> {
    let end = (histogram.len() as f64).log10();
    let steps = (0..(end * POINTS_PER_NINE).ceil() as u32).map(|step| f64::from(step) / POINTS_PER_NINE);
    let values = steps.map(|nines| (nines, histogram.value_at_quantile(1.0 - 10_f64.powf(-nines))));
    let in_microseconds = |(nines, nanoseconds)| (nines, (nanoseconds as f64 / 1e3).max(LEAST_MICROSECONDS));
    values.chain([(end, histogram.max())]).map(in_microseconds).collect()
}

/// A dot for each open-loop run, and for each label a line through its medians. It takes two different rates.
pub(super) fn against_rate(
    legend: &Legend<'_>,
    span: Span,
    name: &str,
    pick: fn(&Percentiles) -> f64,
) -> Option<Chart> {
    let point = |run: &&Run| {
        let rate = run.manifest.target_rate.filter(|rate| *rate > 0.0)?;
        Some((rate, pick(&span.of(run)?.percentiles).max(LEAST_MICROSECONDS)))
    };
    let series = series(&legend.labels, |runs| {
        let mut dots: Vec<Point> = runs.iter().filter_map(point).collect();
        dots.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let median = |same: &[Point]| (same[0].0, same[(same.len() - 1) / 2].1.midpoint(same[same.len() / 2].1));
        let medians: Vec<Point> = dots.chunk_by(|a, b| a.0 == b.0).map(median).collect();
        dots.iter().map(|dot| vec![*dot]).chain((medians.len() > 1).then_some(medians)).collect()
    })?;
    let rates = || points(&series).map(|(rate, _)| rate);
    let x = match rates().reduce(f64::max)? / rates().reduce(f64::min)? {
        1.0 => return None,
        ..=WIDEST_LINEAR_RATIO => Axis::linear("Target rate (records a second)", rates(), abbreviated),
        _ => Axis::logarithmic("Target rate (records a second, log scale)", rates(), abbreviated),
    };
    Some(Chart { title: format!("{} {name} against rate", span.name()), x, y: latency_axis(&series), series })
}

/// The charts of what changed from interval to interval.
pub(super) fn over_time(legend: &Legend<'_>) -> Vec<Chart> {
    let chart = |title: &str, series: Vec<Series>, y: Axis| {
        let ends = legend.entries().flat_map(|entry| &entry.run.intervals).map(|it| it.start_seconds + it.seconds);
        Chart { title: title.to_owned(), x: Axis::linear("Time (seconds)", ends, plain), y, series }
    };
    let linear = |title, unit, series: Vec<Series>| {
        let y = Axis::linear(unit, points(&series).map(|(_, y)| y), abbreviated);
        chart(title, series, y)
    };
    let throughput = |title, total: fn(&Run) -> Flow, part: fn(&Interval) -> Flow| {
        let rate = |run: &Run, it: &Interval| (total(run).records > 0).then(|| part(it).records as f64 / it.seconds);
        Some(linear(title, "Records a second", by_interval(legend, rate)?))
    };
    let tail = |span: Span| {
        let series = by_interval(legend, |_, it| Some(span.during(it)?.p99_us.max(LEAST_MICROSECONDS)))?;
        let y = latency_axis(&series);
        Some(chart(&format!("{} p99", span.name()), series, y))
    };
    let cpu = by_interval(legend, |_, it| Some(100.0 * it.broker?.cpu_seconds / it.seconds));
    let memory = by_interval(legend, |_, it| Some(it.broker?.peak_resident_bytes as f64 / 1e6));
    let charts = [
        throughput("Produced", |run| run.produced, |interval| interval.produced),
        throughput("Consumed", |run| run.consumed, |interval| interval.consumed),
        tail(Span::Acknowledgement),
        tail(Span::EndToEnd),
        cpu.map(|series| linear("Broker CPU", "Per cent of one core", series)),
        memory.map(|series| linear("Broker memory", "Resident MB", series)),
    ];
    charts.into_iter().flatten().collect()
}

/// A point in the middle of each interval. One with no value breaks the line.
fn by_interval(legend: &Legend<'_>, value: impl Fn(&Run, &Interval) -> Option<f64>) -> Option<Vec<Series>> {
    series(&legend.cases, |runs| {
        let mut lines = Vec::new();
        for run in runs {
            let point = |it: &Interval| Some((it.start_seconds + it.seconds / 2.0, value(run, it)?));
            let points: Vec<_> = run.intervals.iter().filter(|it| it.seconds > 0.0).map(point).collect();
            let unbroken = points.split(Option::is_none).filter(|line| !line.is_empty());
            lines.extend(unbroken.map(|line| line.iter().flatten().copied().collect()));
        }
        lines
    })
}

fn series(groups: &[Group<'_>], lines: impl Fn(&[&Run]) -> Vec<Vec<Point>>) -> Option<Vec<Series>> {
    let all = groups.iter().map(|group| Series { name: group.name.clone(), pen: group.pen, lines: lines(&group.runs) });
    let drawn: Vec<_> = all.filter(|series| !series.lines.is_empty()).collect();
    (!drawn.is_empty()).then_some(drawn)
}

fn points(series: &[Series]) -> impl Iterator<Item = Point> {
    series.iter().flat_map(|series| &series.lines).flatten().copied()
}

fn latency_axis(series: &[Series]) -> Axis {
    Axis::logarithmic("Latency (log scale)", points(series).map(|(_, y)| y), plain_time)
}
