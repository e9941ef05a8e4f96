//! The flags that name a cluster.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ringmill_security::ClientSecurity;

use super::Remote;
use crate::cli::terminal::plain;
use crate::cli::{Failure, properties_file};

const DEFAULT_PORT: u16 = 9092;
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// Which cluster to talk to, as whom, and how patiently.
#[derive(clap::Args)]
pub(in crate::cli) struct Target {
    /// Brokers to start from, separated by commas.
    #[arg(short, long, value_name = "HOST:PORT", value_delimiter = ',', default_value = "127.0.0.1:9092")]
    #[arg(value_parser = Address::parse)]
    bootstrap_server: Vec<Address>,
    /// A Kafka client's properties, with the keys for TLS and SASL.
    #[arg(long, value_name = "FILE")]
    command_config: Option<PathBuf>,
    /// How long one step may wait and retry: seconds, or such as 500ms or 2m.
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_timeout)]
    timeout: Duration,
}

impl Target {
    /// Reaches one of the brokers, or fails as soon as each has been tried.
    pub(crate) fn connect(&self) -> Result<Remote, Failure> {
        let security = self.command_config.as_deref().map(read_security).transpose()?.unwrap_or_default();
        Remote::open(self.bootstrap_server.clone(), security, self.timeout)
    }
}

fn read_security(path: &Path) -> Result<ClientSecurity, Failure> {
    let file = properties_file::read(path, "give --command-config a Kafka client's properties file")?;
    ClientSecurity::from_properties(&file, &ringmill_security::read_file)
        .map_err(|error| Failure::new(format_args!("{}: {error}", path.display()), error.help()))
}

/// Where a broker listens.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::cli) struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Address {
    /// As a broker tells it. Nothing listens on port 0, so an impossible port fails when it is tried.
    pub(super) fn advertised(host: &str, port: i32) -> Self {
        Self { host: host.to_owned(), port: port.try_into().unwrap_or(0) }
    }

    fn parse(text: &str) -> Result<Self, String> {
        // People paste listeners, which start with a name.
        let text = text.split_once("://").map_or(text, |(_, rest)| rest).trim();
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().filter(|port| *port > 0)),
            None => (text, Some(DEFAULT_PORT)),
        };
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let is_host = |host: &&str| !host.is_empty() && !host.contains(char::is_whitespace);
        match (bracketed.or((!host.contains(':')).then_some(host)).filter(is_host), port) {
            (Some(host), Some(port)) => Ok(Self { host: host.to_owned(), port }),
            (None, _) => Err("expected HOST:PORT, with an IPv6 address in brackets".to_owned()),
            (_, None) => Err("the port must be a number from 1 to 65535".to_owned()),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, port) = (plain(&self.host), self.port);
        if host.contains(':') { write!(out, "[{host}]:{port}") } else { write!(out, "{host}:{port}") }
    }
}

pub(in crate::cli) fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let with_unit = || Duration::try_from(text.parse::<jiff::SignedDuration>().ok()?).ok();
    let timeout = text.parse().map_or_else(|_| with_unit(), |seconds| Duration::try_from_secs_f64(seconds).ok());
    let timeout = timeout.filter(|timeout| (Duration::from_millis(1)..=LONGEST_TIMEOUT).contains(timeout));
    timeout.ok_or("expected a time from 1ms to 24h, such as 10, 500ms or 2m")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_people_write_it() {
        for (text, read) in [
            (" kafka-1:19092 ", "kafka-1:19092"),
            ("kafka-1", "kafka-1:9092"),
            ("PLAINTEXT://10.0.0.1:1", "10.0.0.1:1"),
            ("[::1]:9093", "[::1]:9093"),
            ("[::1]", "[::1]:9092"),
        ] {
            assert_eq!(Address::parse(text).unwrap().to_string(), read);
        }
        for text in ["", ":9092", "a:", "a:0", "a:65536", "::1", "a:1 b:2", "[]:1"] {
            assert!(Address::parse(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_timeout_is_in_seconds_unless_it_has_a_unit() {
        for (text, ms) in [("10", 10_000), ("0.5", 500), ("500ms", 500), ("2M", 120_000), ("1m 30s", 90_000)] {
            assert_eq!(parse_timeout(text), Ok(Duration::from_millis(ms)));
        }
        for text in ["", "0", "-1", "-1s", "nan", "inf", "25h", "soon"] {
            assert!(parse_timeout(text).is_err(), "{text:?}");
        }
    }
}
