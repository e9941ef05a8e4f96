//! What each run is called and how its lines look, which is the same all over a page.

use std::fmt;

use crate::numbers::plain;
use crate::results::Run;

/// Okabe and Ito's colours, which the colour-blind can tell apart, less the two that vanish on white or on black.
const COLOURS: [&str; 6] = ["#1a7fc1", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"];
const DASHES: [&str; 6] = ["none", "7 4", "1.5 3", "9 3 2 3", "14 4", "4 7"];

/// The look of a line. It prints as SVG attributes.
#[derive(Clone, Copy)]
pub(super) struct Pen {
    colour: usize,
    dash: usize,
}

impl Pen {
    pub fn colour(self) -> &'static str {
        COLOURS[self.colour]
    }
}

impl fmt::Display for Pen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dash = DASHES[self.dash % DASHES.len()];
        write!(f, r#"fill="none" stroke="{}" stroke-width="2" stroke-dasharray="{dash}""#, self.colour())
    }
}

/// Runs that share a name and a pen.
pub(super) struct Group<'a> {
    pub name: String,
    pub pen: Pen,
    pub runs: Vec<&'a Run>,
}

/// One run, under a name that tells it from its repeats.
pub(super) struct Entry<'a> {
    pub name: String,
    pub pen: Pen,
    pub run: &'a Run,
}

pub(super) struct Legend<'a> {
    /// The runs of each label, in the order that the labels first came.
    pub labels: Vec<Group<'a>>,
    /// The runs of each label and rate, which are taken for repeats of each other.
    pub cases: Vec<Group<'a>>,
}

impl<'a> Legend<'a> {
    /// A label has a colour, and each of its rates a dash. If there is only one label, its rates get the colours.
    pub fn new(runs: &'a [Run]) -> Self {
        let mut labels: Vec<Group<'a>> = Vec::new();
        for run in runs {
            let name = if run.label.trim().is_empty() { "unlabelled" } else { &run.label };
            let pen = Pen { colour: labels.len() % COLOURS.len(), dash: labels.len() / COLOURS.len() };
            match labels.iter_mut().find(|group| group.name == name) {
                Some(group) => group.runs.push(run),
                None => labels.push(Group { name: name.to_owned(), pen, runs: vec![run] }),
            }
        }

        let rate = |run: &Run| run.manifest.target_rate.unwrap_or(f64::INFINITY);
        labels.iter_mut().for_each(|label| label.runs.sort_by(|a, b| rate(a).total_cmp(&rate(b))));
        let mut cases: Vec<Group<'a>> = Vec::new();
        for label in &labels {
            for (index, repeats) in label.runs.chunk_by(|a, b| rate(a) == rate(b)).enumerate() {
                let name = match repeats[0].manifest.target_rate {
                    _ if repeats.len() == label.runs.len() => label.name.clone(),
                    Some(rate) => format!("{} at {}/s", label.name, plain(rate)),
                    None => format!("{} at peak", label.name),
                };
                let colour = if labels.len() == 1 { index % COLOURS.len() } else { label.pen.colour };
                let pen = Pen { colour, dash: cases.iter().filter(|case| case.pen.colour == colour).count() };
                cases.push(Group { name, pen, runs: repeats.to_vec() });
            }
        }
        Self { labels, cases }
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'a>> {
        self.cases.iter().flat_map(|case| {
            case.runs.iter().zip(1..).map(|(run, number)| {
                let name = if case.runs.len() == 1 { case.name.clone() } else { format!("{} #{number}", case.name) };
                Entry { name, pen: case.pen, run }
            })
        })
    }
}
