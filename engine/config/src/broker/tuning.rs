//! The values of Ringmill's own keys.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::listeners::split_address;
use super::settings::Settings;
use crate::message::ConfigError;
use crate::properties::trim;

/// The size of the kernel's `cpu_set_t`, as the C library declares it.
const MAX_CPUS: usize = 1024;
const HTTP_CREDENTIALS: &str = "ringmill.http.credentials";

/// `ringmill.cpus`: where shards are pinned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cpus {
    /// To the CPUs that the process may run on.
    Allowed,
    /// Nowhere.
    Unpinned,
    /// To these, in the order written. There is at least one, and none comes twice.
    List(Vec<usize>),
}

/// `ringmill.http.listener`.
#[derive(Clone, PartialEq, Eq)]
pub struct HttpListener {
    /// The address to bind. Port 0 means any free port.
    pub address: SocketAddr,
    /// Whether nobody asked for this address, so that failing to bind it is only worth a warning.
    pub is_default: bool,
    /// `ringmill.http.credentials`: the user and the password that requests must show.
    pub credentials: Option<(String, String)>,
}

impl fmt::Debug for HttpListener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("HttpListener");
        fields.field("address", &self.address).field("is_default", &self.is_default).finish_non_exhaustive()
    }
}

/// `ringmill.append.path`: how records are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppendPath {
    /// By whichever of the others suits each write.
    Auto,
    /// Through the shard's io_uring.
    Ring,
    /// By a system call on the shard.
    Inline,
}

/// `ringmill.send.path`: how records reach a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendPath {
    /// Small ranges by a copy, the rest by `sendfile`.
    Auto,
    /// By `sendfile`.
    Sendfile,
    /// By `splice`, through a pipe.
    Splice,
    /// By a read and a write.
    Copy,
}

pub(super) fn cpus(settings: &Settings) -> Result<Cpus, ConfigError> {
    const KEY: &str = "ringmill.cpus";
    let Some(value) = settings.explicit(KEY) else { return Ok(Cpus::Allowed) };
    match value.text().to_ascii_lowercase().as_str() {
        "all" => Ok(Cpus::Allowed),
        "none" => Ok(Cpus::Unpinned),
        list => parse_cpu_list(list).map(Cpus::List).ok_or_else(|| {
            let help = format!("write numbers below {MAX_CPUS} and ranges, like 0-3,8; or `all`, or `none`");
            settings.error(KEY, "this is not a list of distinct CPUs", help)
        }),
    }
}

fn parse_cpu_list(text: &str) -> Option<Vec<usize>> {
    let (mut cpus, mut seen) = (Vec::new(), BTreeSet::new());
    for item in text.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last): (usize, usize) = (trim(first).parse().ok()?, trim(last).parse().ok()?);
        if first > last || last >= MAX_CPUS || !(first..=last).all(|cpu| seen.insert(cpu)) {
            return None;
        }
        cpus.extend(first..=last);
    }
    Some(cpus)
}

pub(super) fn http_listener(settings: &Settings) -> Result<Option<HttpListener>, ConfigError> {
    const KEY: &str = "ringmill.http.listener";
    let text = settings.value(KEY).text().to_ascii_lowercase();
    if text == "none" {
        return Ok(None);
    }
    let address = parse_socket_address(text.trim_start_matches("http://").trim_end_matches('/')).ok_or_else(|| {
        settings.error(
            KEY,
            "this is not an IP address and a port",
            "write it like 127.0.0.1:9644 or [::]:9644, or `none`",
        )
    })?;
    let credentials = http_credentials(settings)?;
    if credentials.is_none() && !address.ip().to_canonical().is_loopback() {
        let help = format!("set {HTTP_CREDENTIALS}=USER:PASSWORD, or listen on 127.0.0.1");
        return Err(settings.error(KEY, "other machines could read the endpoints without a password", help));
    }
    Ok(Some(HttpListener { address, is_default: settings.get(KEY).is_none(), credentials }))
}

fn http_credentials(settings: &Settings) -> Result<Option<(String, String)>, ConfigError> {
    let Some(value) = settings.explicit(HTTP_CREDENTIALS) else { return Ok(None) };
    match value.text().split_once(':').filter(|(user, password)| !user.is_empty() && !password.is_empty()) {
        Some((user, password)) => Ok(Some((user.to_owned(), password.to_owned()))),
        None => Err(settings.error(HTTP_CREDENTIALS, "this is not a user and a password", "write USER:PASSWORD")),
    }
}

fn parse_socket_address(text: &str) -> Option<SocketAddr> {
    let (host, port) = split_address(text)?;
    let ip: IpAddr = match host {
        "" => Ipv4Addr::UNSPECIFIED.into(),
        "localhost" => Ipv4Addr::LOCALHOST.into(),
        literal => literal.parse().ok()?,
    };
    Some(SocketAddr::new(ip, port))
}

pub(super) fn append_path(settings: &Settings) -> AppendPath {
    match settings.value("ringmill.append.path").text() {
        "auto" => AppendPath::Auto,
        "ring" => AppendPath::Ring,
        "inline" => AppendPath::Inline,
        other => unreachable!("{other} is not a declared append path"),
    }
}

pub(super) fn send_path(settings: &Settings) -> SendPath {
    match settings.value("ringmill.send.path").text() {
        "auto" => SendPath::Auto,
        "sendfile" => SendPath::Sendfile,
        "splice" => SendPath::Splice,
        "copy" => SendPath::Copy,
        other => unreachable!("{other} is not a declared send path"),
    }
}
