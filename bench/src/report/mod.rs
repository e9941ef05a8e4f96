//! Pictures of finished runs: one page that overlays them, or one chart alone. Neither needs a script or another file.

mod axis;
mod chart;
mod figures;
mod legend;
mod manifest;
mod page;
mod read;
mod tables;
#[cfg(test)]
mod tests;
mod text;

use std::error::Error;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use self::chart::Frame;
use self::figures::Span;
use self::legend::Legend;
use crate::results::Run;

/// One self-contained HTML page that overlays `runs`.
pub fn html(runs: &[Run]) -> String {
    page::Page(&Legend::new(runs)).to_string()
}

/// The command line of `report`.
#[derive(Debug, clap::Args)]
pub struct ReportArguments {
    /// Files that `run --json` wrote
    #[arg(required = true, value_name = "RUN.json")]
    runs: Vec<PathBuf>,
    /// The page to write, or `-` for standard output
    #[arg(short, long, value_name = "FILE.html")]
    output: PathBuf,
}

impl ReportArguments {
    /// Reads the runs and writes their page.
    pub fn run(self) -> Result<(), Box<dyn Error>> {
        write(&self.output, &self.runs, &html(&read::runs(&self.runs)?))
    }
}

/// The command line of `plot`.
#[derive(Debug, clap::Args)]
pub struct PlotArguments {
    /// Files that `run --json` wrote
    #[arg(required = true, value_name = "RUN.json")]
    runs: Vec<PathBuf>,
    /// The image to write, or `-` for standard output
    #[arg(short, long, value_name = "FILE.svg")]
    output: PathBuf,
    /// Which latency to draw [default: end-to-end if a run has it, or else acknowledgement]
    #[arg(long, value_enum)]
    latency: Option<Span>,
}

impl PlotArguments {
    /// Reads the runs and writes their percentile chart.
    pub fn run(self) -> Result<(), Box<dyn Error>> {
        let runs = read::runs(&self.runs)?;
        let has_end_to_end = runs.iter().any(|run| Span::EndToEnd.of(run).is_some());
        let span = self.latency.unwrap_or(if has_end_to_end { Span::EndToEnd } else { Span::Acknowledgement });
        let name = span.name().to_lowercase();
        let chart = figures::percentiles(&Legend::new(&runs), span)
            .ok_or_else(|| format!("none of these runs measured {name} latency"))?;
        for (path, _) in self.runs.iter().zip(&runs).filter(|(_, run)| span.of(run).is_none()) {
            eprintln!("warning: {} is left out: it has no {name} latency", path.display());
        }
        write(&self.output, &self.runs, &chart.svg(Frame::Alone).to_string())
    }
}

fn write(output: &Path, inputs: &[PathBuf], text: &str) -> Result<(), Box<dyn Error>> {
    let is_input = |real: PathBuf| inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == real));
    let written = if output == Path::new("-") {
        io::stdout().write_all(text.as_bytes())
    } else if output.canonicalize().is_ok_and(is_input) {
        Err(io::Error::other("it is one of the runs"))
    } else {
        fs::write(output, text)
    };
    written.map_err(|error| format!("cannot write {}: {error}", output.display()).into())
}
