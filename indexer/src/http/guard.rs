//! Keeps web pages out. There is no login, and any page in the user's browser can send a request to loopback.

use std::net::IpAddr;

use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};

use super::refusal::Refusal;

pub(super) fn check(headers: &HeaderMap, is_loopback: bool) -> Result<(), Refusal> {
    let text = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let host = text(HOST);
    // A page can point its own name at the loopback address, and is then of the same origin.
    if let Some(host) = host.as_deref().filter(|host| is_loopback && !is_beyond_dns(host)) {
        let cause = format!("a listener on loopback does not answer to the Host {host:?}; use localhost or 127.0.0.1");
        return Err(Refusal::new(StatusCode::FORBIDDEN, cause));
    }
    let Some(origin) = text(ORIGIN) else { return Ok(()) };
    match (origin.split_once("://"), host) {
        (Some((_, authority)), Some(host)) if authority.eq_ignore_ascii_case(&host) && is_beyond_dns(&host) => Ok(()),
        _ => Err(Refusal::new(StatusCode::FORBIDDEN, format!("web pages may not call this API (Origin {origin:?})"))),
    }
}

fn is_beyond_dns(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.parse::<IpAddr>().is_ok() || name.eq_ignore_ascii_case("localhost")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(host: &str, origin: Option<&str>, is_loopback: bool) -> bool {
        let mut headers = HeaderMap::new();
        headers.insert(HOST, host.parse().unwrap());
        headers.extend(origin.map(|origin| (ORIGIN, origin.parse().unwrap())));
        check(&headers, is_loopback).is_ok()
    }

    #[test]
    fn loopback_answers_to_localhost_and_addresses_alone() {
        assert!(["localhost:8090", "127.0.0.1:8090", "[::1]:8090"].iter().all(|host| admits(host, None, true)));
        assert!(!admits("pages.example:8090", None, true));
        assert!(admits("indexer.example:8090", None, false));
    }

    #[test]
    fn a_page_of_another_origin_is_refused() {
        for origin in ["https://pages.example", "null", "http://localhost:3000"] {
            assert!(!admits("localhost:8090", Some(origin), true), "{origin}");
        }
        assert!(!admits("pages.example:8090", Some("http://pages.example:8090"), false));
        assert!(admits("localhost:8090", Some("http://localhost:8090"), true));
    }
}
