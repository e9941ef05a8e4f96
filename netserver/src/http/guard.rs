//! Who is answered, and what every answer says to a browser.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, HOST, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ringmill_security::is_same_secret;

use super::refusal::Refusal;

const FAILURE_DELAY: Duration = Duration::from_millis(100);

pub(super) async fn authenticate(State(credentials): State<Arc<str>>, request: Request, next: Next) -> Response {
    let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let basic = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"));
    let shown = basic.and_then(|(_, encoded)| BASE64_STANDARD.decode(encoded.trim()).ok());
    if shown.is_some_and(|shown| is_same_secret(&shown, credentials.as_bytes())) {
        return next.run(request).await;
    }
    tokio::time::sleep(FAILURE_DELAY).await;
    let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="Ringmill", charset="UTF-8""#)];
    let cause = "give the user and the password of ringmill.http.credentials";
    (challenge, Refusal::new(StatusCode::UNAUTHORIZED, cause)).into_response()
}

/// A web page can point its own name at the loopback address, and so read a listener that only this machine should.
/// Probes and scrapers are let through, since they would not show their operator the reason for a refusal.
pub(super) async fn refuse_other_names(request: Request, next: Next) -> Response {
    let host = request.headers().get(HOST).map(|host| String::from_utf8_lossy(host.as_bytes()).into_owned());
    match host.filter(|host| !is_beyond_dns(host) && !matches!(request.uri().path(), "/ready" | "/metrics")) {
        None => next.run(request).await,
        Some(host) => {
            let cause = format!(
                "a listener on loopback does not answer to the name {host:?}; use localhost or an IP address, also in \
                 a proxy's Host header, or set ringmill.http.credentials"
            );
            Refusal::new(StatusCode::MISDIRECTED_REQUEST, cause).into_response()
        }
    }
}

fn is_beyond_dns(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.parse::<IpAddr>().is_ok() || name.eq_ignore_ascii_case("localhost")
    })
}

pub(super) async fn add_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}
