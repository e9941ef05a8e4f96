//! What the commands show and ask: tables, JSON, progress bars and confirmations.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
pub(super) use ringmill_security::text::{plain, steers};
use unicode_width::UnicodeWidthStr;

use super::Failure;

/// Writes a line to standard output. A reader such as `head` may leave early, which is no failure.
pub(super) fn say(line: impl Display) -> Result<(), Failure> {
    match writeln!(io::stdout().lock(), "{line}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::new(format_args!("cannot print: {error}"), "check where the output goes"))
        }
        _ => Ok(()),
    }
}

pub(super) fn say_json(value: &serde_json::Value) -> Result<(), Failure> {
    say(format_args!("{value:#}"))
}

/// Writes a line to standard error, which leaves standard output to the result.
pub(super) fn remark(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Columns as wide as their widest cell. Every cell is made [`plain`].
pub(super) struct Table(Vec<Vec<String>>);

impl Table {
    pub(super) fn new(headings: &[&str]) -> Self {
        Self(vec![headings.iter().map(|heading| (*heading).to_owned()).collect()])
    }

    pub(super) fn row(&mut self, cells: &[&dyn Display]) {
        assert_eq!(cells.len(), self.0[0].len());
        self.0.push(cells.iter().map(|cell| plain(&cell.to_string())).collect());
    }
}

impl Display for Table {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let widest = |column: usize| self.0.iter().map(|row| row[column].width()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..self.0[0].len()).map(widest).collect();
        for (index, row) in self.0.iter().enumerate() {
            let pad = |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width - cell.width() + 2);
            let line: String = row.iter().zip(&widths).map(pad).collect();
            write!(out, "{}{}", if index == 0 { "" } else { "\n" }, line.trim_end())?;
        }
        Ok(())
    }
}

/// The flags of a command that destroys or moves something. It shows what it would do, and then calls [`Self::ask`].
#[derive(clap::Args)]
pub(super) struct Consent {
    /// Goes ahead with no question.
    #[arg(short, long, conflicts_with = "dry_run")]
    pub(super) yes: bool,
    /// Shows what would happen, and changes nothing.
    #[arg(long)]
    pub(super) dry_run: bool,
}

impl Consent {
    /// Whether to go ahead: false for a dry run, and a failure if nobody agrees.
    pub(super) fn ask(&self, question: impl Display) -> Result<bool, Failure> {
        if self.yes || self.dry_run {
            return Ok(self.yes);
        }
        if !io::stdin().is_terminal() {
            return Err(Failure::new("nothing was changed, as there is no terminal to ask", "add --yes to go ahead"));
        }
        let _ = write!(io::stderr(), "{question} [y/N] ");
        let mut answer = String::new();
        let _ = io::stdin().read_line(&mut answer);
        match answer.trim().to_ascii_lowercase().as_str() {
            "y" | "yes" => Ok(true),
            _ => Err(Failure::new("nothing was changed", "answer y, or add --yes, to go ahead")),
        }
    }
}

/// A bar that counts bytes on standard error, if that is a terminal. It is wiped when dropped.
pub(super) fn progress_bar(total_bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {bytes}/{total_bytes} {bytes_per_sec} {eta} {msg}");
    let bar = ProgressBar::new(total_bytes).with_style(style.expect("the template is well formed"));
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}
