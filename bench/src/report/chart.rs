//! Draws a line chart as SVG. It knows nothing of runs.

use std::fmt::{self, Formatter};

use super::axis::Axis;
use super::legend::Pen;
use super::text::Escaped;

const LEFT: f64 = 74.0;
const RIGHT_MARGIN: f64 = 26.0;
const TOP: f64 = 40.0;
/// From the foot of the plot to the legend, past the ticks and the axis's title.
const FOOT: f64 = 64.0;
const LEGEND_ROW: f64 = 19.0;
/// With more, long names are cut rather than let the legend outgrow the plot.
const MOST_SERIES_IN_ONE_COLUMN: usize = 8;
/// A legend entry's sample of its line, with the gaps around the name.
const SAMPLE_ROOM: f64 = 50.0;
/// No font is embedded, so text is laid out by a generous guess.
const CHARACTER_WIDTH: f64 = 6.7;

pub(super) type Point = (f64, f64);

/// All that one legend entry stands for.
pub(super) struct Series {
    pub name: String,
    pub pen: Pen,
    /// A line of one point is drawn as a dot.
    pub lines: Vec<Vec<Point>>,
}

pub(super) struct Chart {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
}

/// Where a chart is shown.
#[derive(Clone, Copy)]
pub(super) enum Frame {
    /// In the report, whose text colour it takes.
    InPage,
    /// As an image, which cannot know what lies behind it. Its grey has the same contrast with white as with black.
    Alone,
}

pub(super) struct Svg<'a> {
    chart: &'a Chart,
    frame: Frame,
    width: f64,
    bottom: f64,
}

impl Chart {
    pub fn svg(&self, frame: Frame) -> Svg<'_> {
        let (width, bottom) = match frame {
            Frame::InPage => (580.0, 290.0),
            Frame::Alone => (760.0, 360.0),
        };
        Svg { chart: self, frame, width, bottom }
    }
}

impl Svg<'_> {
    fn right(&self) -> f64 {
        self.width - RIGHT_MARGIN
    }

    fn x(&self, value: f64) -> f64 {
        LEFT + self.chart.x.share(value) * (self.right() - LEFT)
    }

    fn y(&self, value: f64) -> f64 {
        self.bottom - self.chart.y.share(value) * (self.bottom - TOP)
    }

    fn axes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (right, bottom) = (self.right(), self.bottom);
        let grid =
            |label: &str| format!(r#"stroke="currentColor" opacity="{}""#, if label.is_empty() { 0.08 } else { 0.2 });
        for (value, label) in &self.chart.x.ticks {
            let x = self.x(*value);
            writeln!(f, r#"<path d="M{x:.1} {TOP}V{bottom}" {}/>"#, grid(label))?;
            writeln!(f, r#"<text x="{x:.1}" y="{}" text-anchor="middle">{label}</text>"#, bottom + 18.0)?;
        }
        for (value, label) in &self.chart.y.ticks {
            let y = self.y(*value);
            writeln!(f, r#"<path d="M{LEFT} {y:.1}H{right}" {}/>"#, grid(label))?;
            writeln!(f, r#"<text x="{}" y="{:.1}" text-anchor="end">{label}</text>"#, LEFT - 7.0, y + 4.0)?;
        }
        writeln!(f, r#"<path d="M{LEFT} {TOP}V{bottom}H{right}" fill="none" stroke="currentColor" opacity="0.6"/>"#)?;
        let (across, down) = ((LEFT + right) / 2.0, (TOP + bottom) / 2.0);
        writeln!(f, r#"<text x="{across}" y="{}" text-anchor="middle">{}</text>"#, bottom + 38.0, self.chart.x.title)?;
        writeln!(
            f,
            r#"<text transform="translate(13 {down}) rotate(-90)" text-anchor="middle">{}</text>"#,
            self.chart.y.title
        )
    }

    fn line(&self, f: &mut Formatter<'_>, pen: Pen, points: &[Point]) -> fmt::Result {
        if let [(x, y)] = *points {
            return writeln!(
                f,
                r#"<circle cx="{:.1}" cy="{:.1}" r="3" fill="{}"/>"#,
                self.x(x),
                self.y(y),
                pen.colour()
            );
        }
        write!(f, r#"<polyline {pen} stroke-linejoin="round" points=""#)?;
        points.iter().try_for_each(|&(x, y)| write!(f, "{:.1},{:.1} ", self.x(x), self.y(y)))?;
        writeln!(f, r#""/>"#)
    }
}

impl fmt::Display for Svg<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { chart, width, bottom, .. } = *self;
        let room = width - LEFT;
        let least_columns = if chart.series.len() > MOST_SERIES_IN_ONE_COLUMN { 2.0 } else { 1.0 };
        let most_characters = ((room / least_columns - SAMPLE_ROOM) / CHARACTER_WIDTH) as usize;
        let names: Vec<_> = chart.series.iter().map(|series| shortened(&series.name, most_characters)).collect();
        let longest = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let column_width = SAMPLE_ROOM + longest as f64 * CHARACTER_WIDTH;
        let rows = names.len().div_ceil(((room / column_width) as usize).max(1));
        let height = bottom + FOOT + rows as f64 * LEGEND_ROW - 8.0;

        write!(f, r#"<svg viewBox="0 0 {width} {height}" role="img" aria-label="{}" "#, chart.title)?;
        if let Frame::Alone = self.frame {
            write!(f, r##"xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" color="#737b85" "##)?;
        }
        writeln!(f, r#"fill="currentColor" font-family="system-ui, Helvetica, Arial, sans-serif" font-size="12">"#)?;
        writeln!(
            f,
            r#"<text class="title" x="{LEFT}" y="22" font-size="15" font-weight="600">{}</text>"#,
            chart.title
        )?;
        self.axes(f)?;
        for (index, (series, name)) in chart.series.iter().zip(&names).enumerate() {
            // Lines and their legend entry are one group, so that the page's style can pick out both on hover.
            writeln!(f, r#"<g class="series"><title>{}</title>"#, Escaped(&series.name))?;
            series.lines.iter().try_for_each(|points| self.line(f, series.pen, points))?;
            let (x, y) =
                (LEFT + (index / rows) as f64 * column_width, bottom + FOOT + (index % rows) as f64 * LEGEND_ROW);
            writeln!(f, r#"<path d="M{x:.1} {}h28" {}/>"#, y - 4.0, series.pen)?;
            writeln!(f, r#"<text x="{:.1}" y="{y}">{}</text></g>"#, x + 35.0, Escaped(name))?;
        }
        writeln!(f, "</svg>")
    }
}

/// Cuts the middle out of a long name, since its end may be all that tells it from the next.
fn shortened(name: &str, most_characters: usize) -> String {
    let (length, half) = (name.chars().count(), (most_characters - 1) / 2);
    if length <= most_characters {
        return name.to_owned();
    }
    name.chars().take(half).chain(['…']).chain(name.chars().skip(length - half)).collect()
}
