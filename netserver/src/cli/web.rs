//! How `trace` and `top` ask a node's HTTP listener.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Error, Proxy};

use super::remote::parse_timeout;
use super::terminal::plain;
use super::{Failure, wrong_usage};
use crate::http::model;

const CREDENTIALS_VARIABLE: &str = "RINGMILL_HTTP_CREDENTIALS";
const DEFAULT_PORT: u16 = 9644;
/// Far above the trace of the largest node. It keeps a mistaken URL from filling the memory.
const MAX_BODY_BYTES: u64 = 1 << 30;
const WHICH_PORT: &str = "--http takes the node's ringmill.http.listener, 9644 by default, and not its Kafka port";

#[derive(clap::Args)]
pub(super) struct Target {
    /// The node's HTTP listener. Credentials go in the URL, or in RINGMILL_HTTP_CREDENTIALS as USER:PASSWORD.
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:9644")]
    http: String,
    /// How long one answer may take: seconds, or such as 500ms or 2m.
    #[arg(long, default_value = "10", value_parser = parse_timeout)]
    timeout: Duration,
}

impl Target {
    pub(super) fn open(&self) -> Web {
        // Not a parser of clap's, which would repeat the URL with its password.
        let address = Address::parse(&self.http).unwrap_or_else(|cause| wrong_usage(format_args!("--http {cause}")));
        let from_environment = || std::env::var_os(CREDENTIALS_VARIABLE).filter(|text| !text.is_empty());
        let credentials = address.credentials.or_else(|| Some(from_environment()?.into_encoded_bytes()));
        let mut config = Agent::config_builder()
            .timeout_global(Some(self.timeout))
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(0)
            .proxy(if address.is_loopback { None } else { Proxy::try_from_env() })
            .user_agent("ringmill-cli");
        // A proxy may need it, even for plain HTTP.
        if !address.is_loopback || address.url.starts_with("https:") {
            config = config.tls_config(system_trust());
        }
        Web {
            agent: config.build().into(),
            url: address.url,
            authorization: credentials.map(|credentials| format!("Basic {}", BASE64_STANDARD.encode(credentials))),
        }
    }
}

#[allow(deprecated, reason = "ring has no post-quantum algorithms, and is the provider that the broker has too")]
fn system_trust() -> TlsConfig {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
    TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&roots))
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .build()
}

struct Address {
    /// With no credentials, and no final slash.
    url: String,
    credentials: Option<Vec<u8>>,
    is_loopback: bool,
}

impl Address {
    fn parse(text: &str) -> Result<Self, &'static str> {
        const MALFORMED: &str = "takes a URL such as http://127.0.0.1:9644, or HOST:PORT";
        let text = text.trim();
        let (scheme, rest) = text.split_once("://").map_or((None, text), |(scheme, rest)| (Some(scheme), rest));
        // The last `@`, so that no part of a password that is not percent-encoded is ever shown as a host.
        let (credentials, rest) = rest.rsplit_once('@').map_or((None, rest), |(first, rest)| (Some(first), rest));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let path = path.trim_end_matches('/');
        let uri: Uri = format!("http://{authority}{path}").parse().map_err(|_| MALFORMED)?;
        let host = uri.host().filter(|host| !host.is_empty() && !rest.contains(['?', '#'])).ok_or(MALFORMED)?;
        let port = match (uri.port_u16(), scheme) {
            (Some(port), _) => format!(":{port}"),
            (None, _) if host != authority => return Err(MALFORMED),
            (None, None) => format!(":{DEFAULT_PORT}"),
            (None, Some(_)) => String::new(),
        };
        let scheme = scheme.unwrap_or("http").to_ascii_lowercase();
        if scheme != "http" && scheme != "https" {
            return Err("takes a URL that starts with http:// or https://");
        }
        let ip = host.trim_matches(['[', ']']).parse::<IpAddr>().map(|ip| ip.to_canonical());
        Ok(Self {
            url: format!("{scheme}://{host}{port}{path}"),
            credentials: credentials.map(|text| percent_decode_str(text).collect()),
            is_loopback: host.eq_ignore_ascii_case("localhost")
                || ip.is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified()),
        })
    }
}

pub(super) struct Web {
    agent: Agent,
    url: String,
    authorization: Option<String>,
}

impl Web {
    pub(super) fn url(&self) -> &str {
        &self.url
    }

    pub(super) fn get<T: DeserializeOwned>(&self, route: &str, query: &[(&str, String)]) -> Result<T, Failure> {
        self.parse(route, &self.get_bytes(route, query)?)
    }

    pub(super) fn parse<T: DeserializeOwned>(&self, route: &str, body: &[u8]) -> Result<T, Failure> {
        serde_json::from_slice(body).map_err(|error| {
            let message = format!("{}{route} is not the JSON of a Ringmill node: {error}", self.url);
            Failure::new(plain(&message), "check the URL, and that this command is of the node's release")
        })
    }

    pub(super) fn get_bytes(&self, route: &str, query: &[(&str, String)]) -> Result<Vec<u8>, Failure> {
        let mut request = self.agent.get(format!("{}{route}", self.url)).query_pairs(query.iter().cloned());
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let mut response = request.call().map_err(|error| self.unanswered(&error))?;
        let body = response.body_mut().with_config().limit(MAX_BODY_BYTES).read_to_vec().map_err(|error| {
            Failure::new(plain(&format!("the answer of {} broke off: {error}", self.url)), "try again")
        })?;
        match response.status().as_u16() {
            200 => Ok(body),
            status => Err(self.refused(route, status, &body)),
        }
    }

    fn unanswered(&self, error: &Error) -> Failure {
        use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionRefused, ConnectionReset, UnexpectedEof};
        let (cause, help) = match error {
            Error::Io(error) if error.kind() == ConnectionRefused => (
                "the connection is refused".to_owned(),
                "check that the node runs, and give its ringmill.http.listener by --http",
            ),
            Error::Io(error)
                if matches!(error.kind(), UnexpectedEof | ConnectionReset | ConnectionAborted | BrokenPipe) =>
            {
                ("it hung up with no answer in HTTP".to_owned(), WHICH_PORT)
            }
            Error::Protocol(_) => ("its answer is not HTTP".to_owned(), WHICH_PORT),
            Error::Timeout(_) => ("it did not answer in time".to_owned(), "check the address, or raise --timeout"),
            Error::Io(error) => (error.to_string(), "check the URL given by --http"),
            other => (other.to_string(), "check the URL given by --http"),
        };
        Failure::new(plain(&format!("cannot reach {}: {cause}", self.url)), help)
    }

    fn refused(&self, route: &str, status: u16, body: &[u8]) -> Failure {
        let url = &self.url;
        if status == 401 {
            let what = if self.authorization.is_some() { "refuses these credentials" } else { "asks for credentials" };
            let help = format!("set {CREDENTIALS_VARIABLE} to the USER:PASSWORD of its ringmill.http.credentials");
            return Failure::new(format_args!("{url} {what} (HTTP 401)"), help);
        }
        let cause = serde_json::from_slice::<model::Failure>(body).map(|failure| format!(": {}", failure.error));
        let help = match status {
            400 => "correct that flag",
            500.. => "try again when the node is ready",
            _ => "check the URL given by --http",
        };
        Failure::new(plain(&format!("{url}{route} answers HTTP {status}{}", cause.unwrap_or_default())), help)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_people_write_it() {
        for (text, url, is_loopback) in [
            (" localhost:1 ", "http://localhost:1", true),
            ("node-1", "http://node-1:9644", false),
            ("[::1]", "http://[::1]:9644", true),
            ("HTTP://127.0.0.2:9644/", "http://127.0.0.2:9644", true),
            ("https://a:b@proxy.example/nodes/1/", "https://proxy.example/nodes/1", false),
        ] {
            let address = Address::parse(text).unwrap();
            assert_eq!((address.url.as_str(), address.is_loopback), (url, is_loopback));
        }
        for text in ["", "http://", "PLAINTEXT://a:9092", "a:99999", "user:password", "a b", "a:1/?b", "a:1/#/b"] {
            assert!(Address::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_password_stays_out_of_the_url_whether_it_is_encoded_or_not() {
        for text in ["http://me:p%40s%2Fs@a:1", "me:p@s/s@a:1"] {
            let address = Address::parse(text).unwrap();
            assert_eq!((address.url.as_str(), address.credentials.unwrap()), ("http://a:1", b"me:p@s/s".to_vec()));
        }
    }
}
