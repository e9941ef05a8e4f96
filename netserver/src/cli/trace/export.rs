//! `ringmill trace export`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Window;
use crate::cli::terminal::{plain, remark, say};
use crate::cli::web::Target;
use crate::cli::{Failure, figures};

const ROUTE: &str = "/api/trace";

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// The file to write or replace, or `-` for standard output.
    #[arg(default_value = "ringmill-trace.json")]
    file: PathBuf,
    #[command(flatten)]
    window: Window,
    #[command(flatten)]
    target: Target,
}

#[derive(Deserialize)]
struct Trace {
    #[serde(rename = "traceEvents")]
    events: Vec<IgnoredAny>,
}

pub(super) fn run(Arguments { file, window, target }: &Arguments) -> Result<(), Failure> {
    let web = target.open();
    let body = web.get_bytes(ROUTE, &window.query())?;
    let Trace { events } = web.parse(ROUTE, &body)?;
    if file.as_os_str() == "-" {
        return say(String::from_utf8_lossy(&body));
    }
    let name = plain(&file.to_string_lossy());
    write_whole(file, &body).map_err(|error| {
        Failure::new(format_args!("cannot write {name}: {error}"), "name a file in a directory that you may write to")
    })?;
    remark(format_args!("Wrote {} trace events ({}) to {name}.", events.len(), figures::bytes(body.len() as f64)));
    remark("To see them, go to https://ui.perfetto.dev and choose \"Open trace file\".");
    Ok(())
}

/// A failure leaves what was there before.
fn write_whole(file: &Path, contents: &[u8]) -> io::Result<()> {
    let existing = fs::metadata(file).ok();
    // A pipe or a device must not be replaced, and neither must a link.
    if existing.as_ref().is_some_and(|it| !it.is_file()) {
        return fs::write(file, contents);
    }
    let file = fs::canonicalize(file).unwrap_or_else(|_| file.to_owned());
    let draft = file.with_file_name(format!(".ringmill-trace.{}.part", std::process::id()));
    let mut output = fs::File::create_new(&draft)?;
    let written = existing
        .map_or(Ok(()), |it| output.set_permissions(it.permissions()))
        .and_then(|()| output.write_all(contents))
        .and_then(|()| output.sync_all())
        .and_then(|()| fs::rename(&draft, &file));
    written.inspect_err(|_| drop(fs::remove_file(&draft)))
}
