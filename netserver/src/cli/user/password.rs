//! Where a password comes from. It is never an argument, which any user of the machine could read.

use std::io::{self, IsTerminal, Read};
use std::path::Path;

use console::Term;

use crate::cli::Failure;
use crate::cli::terminal::plain;

const MAX_BYTES: usize = 4096;
const HELP: &str = "give the password as one line of UTF-8, on standard input or in --password-file";

pub(super) fn read(file: Option<&Path>, user: &str) -> Result<String, Failure> {
    let (source, password) = match file {
        Some(path) => (path.display().to_string(), std::fs::File::open(path).and_then(only_line)),
        None if io::stdin().is_terminal() => ("the terminal".to_owned(), ask(user)),
        None => ("standard input".to_owned(), only_line(io::stdin())),
    };
    password.map_err(|error| Failure::new(format_args!("cannot take the password from {source}: {error}"), HELP))
}

fn ask(user: &str) -> io::Result<String> {
    let terminal = [Term::stderr(), Term::stdout()].into_iter().find(Term::is_term);
    let terminal = terminal.ok_or_else(|| io::Error::other("there is nowhere to show the prompt"))?;
    let prompt = |words: &str| terminal.write_str(words).and_then(|()| terminal.read_secure_line());
    let password = only_line(prompt(&format!("Password for {}: ", plain(user)))?.as_bytes())?;
    if prompt("Once more: ")? == password { Ok(password) } else { Err(io::Error::other("the two differ")) }
}

/// Spaces count, as they may in any password. What an editor puts around a line does not.
fn only_line(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_BYTES {
        return Err(io::Error::other(format!("it is over {MAX_BYTES} bytes long")));
    }
    let text = String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8"))?;
    match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
        "" => Err(io::Error::other("it is empty")),
        line if line.contains(['\r', '\n', '\0']) => Err(io::Error::other("it is not one line of text")),
        line => Ok(line.to_owned()),
    }
}
