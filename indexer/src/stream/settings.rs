//! A spec's `consumerProperties`.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use ringmill_config::ConfigError;
use ringmill_security::{ClientSecurity, read_file};
use ringmill_wire::fetch::IsolationLevel;

const SERVERS: &str = "bootstrap.servers";
const FETCH_BYTES: i32 = 8 << 20;
const PARTITION_BYTES: i32 = 1 << 20;
/// A larger fetch size is cut down to this, which bounds a task's memory.
const MAX_FETCH_BYTES: i32 = 16 << 20;
const MAX_NAME_BYTES: usize = 1_000;

/// How to reach the brokers, and how to read from them.
#[derive(Clone, Debug)]
pub struct Settings {
    pub(super) bootstrap: Vec<Arc<str>>,
    pub(super) security: ClientSecurity,
    pub(super) client_id: String,
    pub(super) group_id: String,
    pub(super) isolation: IsolationLevel,
    /// For all brokers together.
    pub(super) fetch_bytes: i32,
    pub(super) partition_bytes: i32,
}

/// A property that cannot be used. It never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {cause}")]
pub struct PropertyError {
    /// The property to blame.
    pub key: String,
    /// What is wrong with it.
    pub cause: String,
}

impl Settings {
    /// Reads a Java consumer's properties, and the key stores that they name. It opens no connection. Properties
    /// that have no meaning here are passed over.
    pub fn from_properties(
        properties: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
        data_source: &str,
    ) -> Result<Self, PropertyError> {
        let mut given = Properties::default();
        for (key, value) in properties {
            let (key, value) = (key.as_ref().trim().to_lowercase(), value.as_ref().trim());
            if given.0.insert(key.clone(), value.to_owned()).is_some_and(|other| other != value) {
                return Err(blame(&key, "it is given twice, with different values"));
            }
        }
        let name = format!("ringmill-indexer-{data_source}");
        Ok(Self {
            bootstrap: given.servers()?,
            security: given.security()?,
            client_id: given.name("client.id", &name)?,
            group_id: given.name("group.id", &name)?,
            isolation: given.isolation()?,
            fetch_bytes: given.bytes("fetch.max.bytes", FETCH_BYTES)?,
            partition_bytes: given.bytes("max.partition.fetch.bytes", PARTITION_BYTES)?,
        })
    }
}

#[derive(Default)]
struct Properties(BTreeMap<String, String>);

impl Properties {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn servers(&self) -> Result<Vec<Arc<str>>, PropertyError> {
        let items = self.get(SERVERS).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty());
        // The item is not shown: a URL may hold a password.
        let wrong = |place| blame(SERVERS, format!("address {place} is not HOST:PORT, as in \"a:9092,b:9092\""));
        let servers: Vec<_> =
            items.zip(1..).map(|(item, place)| address(item).ok_or_else(|| wrong(place))).collect::<Result<_, _>>()?;
        if servers.is_empty() {
            return Err(blame(SERVERS, "it is required: give a broker's address, as in \"localhost:9092\""));
        }
        Ok(servers)
    }

    fn name(&self, key: &str, default: &str) -> Result<String, PropertyError> {
        match self.get(key).unwrap_or(default) {
            name if name.len() > MAX_NAME_BYTES => Err(blame(key, format!("it is longer than {MAX_NAME_BYTES} bytes"))),
            name => Ok(name.to_owned()),
        }
    }

    fn isolation(&self) -> Result<IsolationLevel, PropertyError> {
        const KEY: &str = "isolation.level";
        match self.get(KEY).map(str::to_lowercase).as_deref() {
            None | Some("read_committed") => Ok(IsolationLevel::ReadCommitted),
            Some("read_uncommitted") => Ok(IsolationLevel::ReadUncommitted),
            Some(_) => Err(blame(KEY, "it must be read_committed or read_uncommitted")),
        }
    }

    fn bytes(&self, key: &str, default: i32) -> Result<i32, PropertyError> {
        let Some(text) = self.get(key) else { return Ok(default) };
        let bytes: u64 = text.parse().map_err(|_| blame(key, "it must be a whole number of bytes"))?;
        Ok(i32::try_from(bytes).unwrap_or(i32::MAX).clamp(1, MAX_FETCH_BYTES))
    }

    fn security(&self) -> Result<ClientSecurity, PropertyError> {
        let file: String = self.0.iter().map(|(key, value)| format!("{}={}\n", escaped(key), escaped(value))).collect();
        ClientSecurity::from_properties(file.as_bytes(), &read_regular_file).map_err(|error| self.explain(&error))
    }

    /// The error starts with a line of the file that `security` made, or else with a key that was not set.
    fn explain(&self, error: &ConfigError) -> PropertyError {
        let text = error.to_string();
        let start = text.split([':', '=']).next().unwrap_or_default();
        let line = start.strip_prefix("line ").and_then(|line| line.parse::<usize>().ok()?.checked_sub(1));
        let key = match line.and_then(|line| self.0.keys().nth(line)) {
            Some(key) => key,
            None if start.contains(' ') => "security.protocol",
            None => start,
        };
        let cause = error.cause().strip_prefix(&format!("{key}: ")).unwrap_or(error.cause());
        blame(key, format!("{cause}; {}", error.help()))
    }
}

fn blame(key: &str, cause: impl Into<String>) -> PropertyError {
    PropertyError { key: key.to_owned(), cause: cause.into() }
}

/// `HOST:PORT`, less the listener's name that Java's client lets stand before it.
fn address(item: &str) -> Option<Arc<str>> {
    let item = item.split_once("://").map_or(item, |(_, rest)| rest);
    let (host, port) = item.rsplit_once(':')?;
    let port = port.parse::<u16>().ok().filter(|port| *port > 0)?;
    let host = host.trim_matches(['[', ']']);
    let is_name = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    (is_name || host.parse::<std::net::Ipv6Addr>().is_ok()).then(|| super::layout::address(host, port.into()))
}

/// Text that a properties file gives back as it is.
fn escaped(text: &str) -> String {
    let unit = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(unit).collect()
}

fn read_regular_file(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    if !std::fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    read_file(path)
}

#[cfg(test)]
mod tests {
    use ringmill_config::SecuritySettings;

    use super::*;

    fn read(more: &[(&str, &str)]) -> Result<Settings, PropertyError> {
        Settings::from_properties([(SERVERS, "localhost:9092")].iter().chain(more).copied(), "wiki")
    }

    #[test]
    fn addresses_are_read_as_people_write_them() {
        let servers = |text| Settings::from_properties([(" Bootstrap.Servers", text)], "wiki").map(|it| it.bootstrap);
        assert_eq!(servers(" a:1 , PLAINTEXT://b:2,[::1]:3,").unwrap(), ["a:1", "b:2", "[::1]:3"].map(Arc::from));
        for wrong in ["", "a", "a:0", "a:1 b:2", "a:1;b:2", "SSL://me:hunter2@a:1"] {
            let error = servers(wrong).unwrap_err();
            assert_eq!(error.key, SERVERS);
            assert!(!error.cause.contains("hunter2"));
        }
    }

    #[test]
    fn the_defaults_read_committed_records_in_bounded_fetches() {
        let settings = read(&[("fetch.max.bytes", "52428800"), ("auto.offset.reset", "none")]).unwrap();
        assert_eq!(settings.isolation, IsolationLevel::ReadCommitted);
        assert_eq!((settings.fetch_bytes, settings.group_id.as_str()), (MAX_FETCH_BYTES, "ringmill-indexer-wiki"));
        assert_eq!(
            read(&[("isolation.level", "READ_UNCOMMITTED")]).unwrap().isolation,
            IsolationLevel::ReadUncommitted
        );
    }

    #[test]
    fn a_wrong_property_is_named_and_its_secret_is_not_shown() {
        let sasl = ("security.protocol", "SASL_PLAINTEXT");
        let jaas = ("sasl.jaas.config", "PlainLoginModule required password=\"hunter2");
        for (properties, key) in [
            (&[("isolation.level", "some")][..], "isolation.level"),
            (&[("fetch.max.bytes", "1MB")], "fetch.max.bytes"),
            (&[("security.protocol", "TLS")], "security.protocol"),
            (&[sasl], "sasl.mechanism"),
            (&[sasl, ("sasl.mechanism", "PLAIN"), jaas], "sasl.jaas.config"),
        ] {
            let error = read(properties).unwrap_err();
            assert_eq!(error.key, key, "{error}");
            assert!(!error.cause.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_password_survives_the_properties_syntax() {
        let password = "a\\n\\u0041 #=:é😀\nsecurity.protocol=SSL\\";
        let settings =
            SecuritySettings::of_client(format!("sasl.password={}\n", escaped(password)).as_bytes()).unwrap();
        assert_eq!(settings.get("sasl.password"), Some(password));
        assert!(!settings.is_set("security.protocol"));
    }
}
