//! Where the results go.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::error::LoadError;
use super::window::Window;
use super::{hlog, table};
use crate::results::Run;

/// The flags that name the results and their files.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Output {
    /// The run's name in tables and reports.
    #[arg(long, value_name = "TEXT", default_value = "run")]
    pub label: String,
    /// Write the results and a manifest as JSON. With `-` they go to standard output, in place of the table.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write an HdrHistogram interval log.
    #[arg(long, value_name = "FILE")]
    hlog: Option<PathBuf>,
    /// Write a self-contained report.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Show no progress.
    #[arg(long)]
    pub quiet: bool,
}

impl Output {
    /// Finds out before a run whether its files can be written. It leaves them as they were.
    pub fn check(&self) -> Result<(), LoadError> {
        let paths: Vec<_> =
            [self.json_file(), self.hlog.as_deref(), self.html.as_deref()].into_iter().flatten().collect();
        for (index, path) in paths.iter().enumerate() {
            if *path == Path::new("-") {
                return Err(LoadError::Usage("only --json can go to standard output".to_owned()));
            }
            if paths[..index].contains(path) {
                return Err(LoadError::Usage(format!("{} is named for two outputs", path.display())));
            }
            let tried = match File::create_new(path) {
                Ok(_) => fs::remove_file(path),
                Err(_) => OpenOptions::new().append(true).create(true).open(path).map(drop),
            };
            tried.map_err(|error| unwritable(path, error))?;
        }
        Ok(())
    }

    /// Prints the table and writes the files. One that fails does not cost the others.
    pub fn write(&self, run: &Run, window: &Window) -> Result<(), LoadError> {
        let json = || Ok((serde_json::to_string_pretty(run)? + "\n").into_bytes());
        let is_piped = self.json.is_some() && self.json_file().is_none();
        let shown = if is_piped { json() } else { Ok(table::table(run).into_bytes()) };
        let shown = shown.and_then(|bytes| io::stdout().write_all(&bytes));
        run.warnings.iter().for_each(|warning| warn(warning));
        let outcomes = [
            save(self.json_file(), json),
            save(self.hlog.as_deref(), || hlog::interval_log(window)),
            save(self.html.as_deref(), || Ok(crate::report::html(std::slice::from_ref(run)).into_bytes())),
            shown.map_err(|error| LoadError::cannot("print the results", error)),
        ];
        outcomes.into_iter().collect()
    }

    fn json_file(&self) -> Option<&Path> {
        self.json.as_deref().filter(|path| *path != Path::new("-"))
    }
}

/// Prints a warning, if there is anywhere to.
pub(super) fn warn(warning: &str) {
    let _ = writeln!(io::stderr(), "warning: {warning}");
}

fn save(path: Option<&Path>, content: impl FnOnce() -> io::Result<Vec<u8>>) -> Result<(), LoadError> {
    let Some(path) = path else { return Ok(()) };
    content().and_then(|bytes| fs::write(path, bytes)).map_err(|error| unwritable(path, error))
}

fn unwritable(path: &Path, error: io::Error) -> LoadError {
    LoadError::cannot(format_args!("write {}", path.display()), error)
}
