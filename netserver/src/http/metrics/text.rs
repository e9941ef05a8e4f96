//! Prometheus's text format. A series allocates nothing of its own.

use std::fmt::Write;
use std::sync::LazyLock;

use ringmill_observe::{BOUNDS, Histogram};

pub(super) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The end of each bucket's labels.
static BUCKETS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let bounds = BOUNDS.iter().map(|bound| (bound.as_nanos() as f64 / 1e9).to_string()).chain(["+Inf".to_owned()]);
    bounds.map(|bound| format!("le=\"{bound}\"}} ")).collect()
});

/// A sample, or the value of a label.
pub(super) trait Value {
    fn write(&self, out: &mut String);
}

macro_rules! integers {
    ($($integer:ty),+) => {$(
        impl Value for $integer {
            fn write(&self, out: &mut String) {
                out.push_str(itoa::Buffer::new().format(*self));
            }
        }
    )+};
}
integers!(i32, i64, u64, usize);

impl Value for f64 {
    fn write(&self, out: &mut String) {
        write!(out, "{self}").expect("a string takes anything");
    }
}

impl Value for bool {
    fn write(&self, out: &mut String) {
        out.push(if *self { '1' } else { '0' });
    }
}

impl Value for &str {
    fn write(&self, out: &mut String) {
        for character in self.chars() {
            match character {
                '\\' => out.push_str(r"\\"),
                '"' => out.push_str("\\\""),
                '\n' => out.push_str(r"\n"),
                _ => out.push(character),
            }
        }
    }
}

type Labels<'a> = [(&'static str, &'a dyn Value)];

#[derive(Default)]
pub(super) struct Text {
    pub(super) out: String,
}

impl Text {
    pub(super) fn counter(&mut self, name: &'static str, help: &str) -> Family<'_> {
        self.family(name, "counter", help)
    }

    pub(super) fn gauge(&mut self, name: &'static str, help: &str) -> Family<'_> {
        self.family(name, "gauge", help)
    }

    pub(super) fn histogram(&mut self, name: &'static str, help: &str) -> Family<'_> {
        self.family(name, "histogram", help)
    }

    fn family(&mut self, name: &'static str, kind: &str, help: &str) -> Family<'_> {
        self.out.extend(["# HELP ", name, " ", help, "\n# TYPE ", name, " ", kind, "\n"]);
        Family { name, out: &mut self.out }
    }
}

/// The series of one metric, which must stand together.
pub(super) struct Family<'a> {
    name: &'static str,
    out: &'a mut String,
}

impl Family<'_> {
    /// Its only series.
    pub(super) fn is(mut self, value: impl Value) {
        self.series(&[], value);
    }

    pub(super) fn series(&mut self, labels: &Labels, value: impl Value) {
        self.line("", labels, value);
    }

    pub(super) fn buckets(&mut self, labels: &Labels, histogram: &Histogram) {
        let (start, mut count) = (self.out.len(), 0);
        self.out.extend([self.name, "_bucket{"]);
        self.labels(labels);
        let head = start..self.out.len();
        for (index, (bound, in_bucket)) in BUCKETS.iter().zip(histogram.buckets()).enumerate() {
            if index > 0 {
                self.out.extend_from_within(head.clone());
            }
            count += in_bucket;
            self.out.push_str(bound);
            self.end_line(count);
        }
        self.line("_sum", labels, histogram.sum_seconds());
        self.line("_count", labels, count);
    }

    fn line(&mut self, suffix: &str, labels: &Labels, value: impl Value) {
        self.out.extend([self.name, suffix]);
        if !labels.is_empty() {
            self.out.push('{');
            self.labels(labels);
            self.out.pop();
            self.out.push('}');
        }
        self.out.push(' ');
        self.end_line(value);
    }

    /// Each is followed by a comma.
    fn labels(&mut self, labels: &Labels) {
        for (name, value) in labels {
            self.out.extend([name, "=\""]);
            value.write(self.out);
            self.out.push_str("\",");
        }
    }

    fn end_line(&mut self, value: impl Value) {
        value.write(self.out);
        self.out.push('\n');
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_label_cannot_end_itself_or_its_line() {
        let mut text = Text::default();
        text.gauge("lag", "Help.").series(&[("group", &"a\\\"} 1\nb"), ("partition", &3)], 7);
        assert_eq!(text.out.lines().skip(2).collect::<Vec<_>>(), [r#"lag{group="a\\\"} 1\nb",partition="3"} 7"#]);
    }

    #[test]
    fn each_bucket_includes_those_before_it() {
        let (mut text, mut histogram) = (Text::default(), Histogram::default());
        histogram.record(Duration::from_millis(500));
        histogram.record(Duration::from_secs(60));
        text.histogram("t", "Help.").buckets(&[("api", &"Fetch")], &histogram);
        let lines: Vec<_> = text.out.lines().skip(2).collect();
        assert_eq!(lines[0], r#"t_bucket{api="Fetch",le="0.000005"} 0"#);
        let end = [
            r#"t_bucket{api="Fetch",le="30"} 1"#,
            r#"t_bucket{api="Fetch",le="+Inf"} 2"#,
            r#"t_sum{api="Fetch"} 60.5"#,
            r#"t_count{api="Fetch"} 2"#,
        ];
        assert_eq!(lines[20..], end);
    }
}
