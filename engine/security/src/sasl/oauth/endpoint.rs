//! A URL of the settings, from which keys or tokens come: a file, or a provider's server.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ringmill_config::{ConfigError, SecuritySettings};
use ureq::Agent;
use ureq::http::{Response, Uri};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, TcpConnector};

use super::https::TlsConnector;
use crate::ReadFile;
use crate::sasl::{Jaas, jaas, quoted};
use crate::tls::{ClientTls, Material};

/// For a whole request, from the lookup of the name to the last byte.
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: u32 = 3;

/// Why nothing useful came from a URL. Text in it is ready for a log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FetchError {
    /// The file could not be read.
    #[error("cannot read the file: {0}")]
    File(String),
    /// The server could not be reached, or did not finish its answer.
    #[error("the provider did not answer: {0}")]
    Unreachable(String),
    /// The TLS handshake failed.
    #[error("TLS with the provider failed: {0}")]
    Tls(String),
    /// The server answered with this status, and perhaps with OAuth's code for the error.
    #[error("the provider answered with HTTP status {0}{code}", code = .1.as_deref().unwrap_or_default())]
    Status(u16, Option<String>),
    /// There is too much of it.
    #[error("it is larger than 1 MiB")]
    TooLarge,
    /// What came is not a token.
    #[error("what the URL gives is not a bearer token")]
    NoToken,
}

impl FetchError {
    /// Whether asking again may help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::File(_) | Self::Unreachable(_) | Self::Status(408 | 429 | 500.., _))
    }

    pub(super) fn help(&self) -> &'static str {
        match self {
            Self::File(_) => "check the path, and that this user may read the file",
            Self::Unreachable(_) => "check the URL, and that the provider is up and can be reached from here",
            Self::Tls(_) => {
                "for a provider with an authority of its own, add ssl.truststore.location=\"FILE\" to the JAAS line"
            }
            Self::Status(400 | 401 | 403, _) => "check the URL and, for a token, the client's id, secret and scope",
            Self::Status(..) | Self::TooLarge => "check the URL",
            Self::NoToken => "name a file that holds just the token, or the provider's token endpoint",
        }
    }
}

impl From<ureq::Error> for FetchError {
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::BodyExceedsLimit(_) => Self::TooLarge,
            ureq::Error::Rustls(cause) => Self::Tls(cause.to_string()),
            ureq::Error::Io(cause) if cause.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
                Self::Tls(cause.to_string())
            }
            ureq::Error::Io(cause) => Self::Unreachable(cause.to_string()),
            ureq::Error::Timeout(_) => Self::Unreachable(format!("{} s have passed", TIMEOUT.as_secs())),
            other => Self::Unreachable(quoted(&other.to_string())),
        }
    }
}

pub(super) enum Endpoint {
    File(PathBuf),
    Web(Web),
}

pub(super) struct Web {
    agent: Agent,
    uri: Uri,
}

impl Endpoint {
    /// The URL that `key` holds. As in Kafka, HTTPS is set up by the `ssl.*` options of the JAAS line, and not by the
    /// keys that protect Kafka's own connections.
    pub(super) fn new(
        settings: &SecuritySettings,
        key: &str,
        line: Option<&Jaas>,
        read: ReadFile,
    ) -> Result<Self, ConfigError> {
        let url = settings.get(key).unwrap_or_default();
        let refuse = |cause| settings.error(key, cause, "write https://HOST/PATH, http://HOST/PATH or file:/PATH");
        let (scheme, rest) = url.split_once(':').unwrap_or_default();
        let tls = match scheme.to_ascii_lowercase().as_str() {
            "file" => {
                return file_path(rest)
                    .map(|path| Self::File(path.into()))
                    .ok_or_else(|| refuse("it names no file here"));
            }
            "http" => None,
            "https" => Some(provider_tls(line, read).map_err(|error| {
                settings.error(jaas::KEY, format_args!("in its ssl.* options: {}", error.cause()), error.help())
            })?),
            _ => return Err(refuse("it is not a URL of a kind that can be read")),
        };
        let uri = url.parse::<Uri>().ok().filter(|uri| uri.host().is_some_and(|host| !host.is_empty()));
        let uri = uri.ok_or_else(|| refuse("it is not a valid URL"))?;
        let config = Agent::config_builder()
            .timeout_global(Some(TIMEOUT))
            .https_only(tls.is_some())
            .max_redirects(MAX_REDIRECTS)
            .http_status_as_error(false)
            .max_idle_connections(0)
            .proxy(None)
            .user_agent("ringmill")
            .accept("application/json")
            .build();
        let connector = ().chain(TcpConnector::default()).chain(TlsConnector(tls.map(|tls| tls.config())));
        Ok(Self::Web(Web { agent: Agent::with_parts(config, connector, DefaultResolver::default()), uri }))
    }

    pub(super) fn is_file(&self) -> bool {
        matches!(self, Self::File(_))
    }

    pub(super) fn get(&self, read: ReadFile) -> Result<Vec<u8>, FetchError> {
        match self {
            Self::File(path) => read_file(path, read),
            Self::Web(web) => body(web.agent.get(&web.uri).call()?),
        }
    }
}

impl Web {
    /// It follows no redirect, for the request holds a secret.
    pub(super) fn post_form(&self, authorization: &str, form: &str) -> Result<Vec<u8>, FetchError> {
        let request = self.agent.post(&self.uri).config().max_redirects(0).build();
        let request = request.header("Authorization", authorization).content_type("application/x-www-form-urlencoded");
        body(request.send(form)?)
    }
}

pub(super) fn read_file(path: &Path, read: ReadFile) -> Result<Vec<u8>, FetchError> {
    let bytes = read(path).map_err(|error| FetchError::File(error.to_string()))?;
    if bytes.len() > MAX_BYTES { Err(FetchError::TooLarge) } else { Ok(bytes) }
}

fn body(mut response: Response<ureq::Body>) -> Result<Vec<u8>, FetchError> {
    let status = response.status();
    let body = response.body_mut().with_config().limit(MAX_BYTES as u64).read_to_vec();
    if status.is_success() {
        return Ok(body?);
    }
    // The rest of the answer is free text, in which a provider may repeat what it was sent.
    let answer = body.ok().and_then(|body| serde_json::from_slice::<serde_json::Value>(&body).ok()).unwrap_or_default();
    Err(FetchError::Status(status.as_u16(), answer["error"].as_str().map(|code| format!(" and {}", quoted(code)))))
}

/// The path in what follows `file:`. Kafka does not decode `%20` either.
fn file_path(rest: &str) -> Option<&str> {
    match rest.strip_prefix("//") {
        Some(rest) => Some(rest.strip_prefix("localhost").unwrap_or(rest)).filter(|path| path.starts_with('/')),
        None => Some(rest).filter(|path| !path.is_empty()),
    }
}

fn provider_tls(line: Option<&Jaas>, read: ReadFile) -> Result<ClientTls, ConfigError> {
    // The options are a client's keys, so they go through the reader of a client's file.
    let escape = |text: &str| {
        text.encode_utf16().fold(String::new(), |mut escaped, unit| {
            match char::from_u32(unit.into()).filter(|&c| c.is_ascii_alphanumeric() || c == '.') {
                Some(plain) => escaped.push(plain),
                None => _ = write!(escaped, "\\u{unit:04x}"),
            }
            escaped
        })
    };
    let options = line.into_iter().flat_map(|line| line.options_under("ssl."));
    let file: String = options.map(|(name, value)| format!("ssl.{}={}\n", escape(name), escape(value))).collect();
    let settings =
        if file.is_empty() { SecuritySettings::default() } else { SecuritySettings::of_client(file.as_bytes())? };
    ClientTls::new(&Material::read(&settings, read)?)
}
