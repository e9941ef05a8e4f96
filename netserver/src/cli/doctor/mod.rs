//! `ringmill doctor`. [`facts`] looks at the machine, and [`judgement`] and [`storage`] say what to make of that.

mod facts;
mod judgement;
mod storage;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use ringmill_config::BrokerConfig;
use serde_json::json;

use self::judgement::{Check, Grade};
use super::terminal::{plain, say, say_json};
use super::{Failure, properties_file};
use crate::node::check_security;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The server.properties that the broker would start with. Without one: the defaults.
    file: Option<PathBuf>,
    /// Sets a key, over what the file says.
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
    /// Prints one JSON object in place of the list.
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let help = "name a server.properties file, or none to check for the defaults";
    let bytes = arguments.file.as_deref().map(|file| properties_file::read(file, help)).transpose()?;
    let source = arguments.file.as_ref().map_or_else(String::new, |file| format!("{}: ", file.display()));
    let loaded = BrokerConfig::load(bytes.as_deref(), &arguments.overrides);
    let config = loaded.map_err(|error| Failure::new(format_args!("{source}{error}"), error.help()))?.config;

    let mut checks = judgement::judge(&facts::gather(&config));
    checks.push(match check_security(&config, &ringmill_security::read_file) {
        Ok(()) => Check::ok("security", "every store, login and key set that is named can be used"),
        Err(error) => Check::fail("security", format_args!("{source}{error}"), error.help()),
    });
    let obstacle = checks.iter().find(|check| check.grade == Grade::Fail);
    if arguments.json {
        let to_json = |check: &Check| {
            let Check { subject, grade, finding, cure } = check;
            json!({"check": subject, "status": grade.word(), "finding": finding, "cure": cure})
        };
        say_json(&json!({"can_start": obstacle.is_none(), "checks": checks.iter().map(to_json).collect::<Vec<_>>()}))?;
    } else {
        for Check { subject, grade, finding, cure } in &checks {
            say(format_args!("{:<7}  {subject:<13}  {}", grade.word(), plain(finding)))?;
            cure.iter().try_for_each(|cure| say(format_args!("{:24}cure: {}", "", plain(cure))))?;
        }
    }
    obstacle.map_or(Ok(()), |Check { finding, cure, .. }| {
        let cure = plain(cure.as_deref().unwrap_or_default());
        Err(Failure::new(format_args!("a broker could not start: {}", plain(finding)), cure))
    })
}
