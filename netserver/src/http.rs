//! The HTTP listener, on a thread of its own. It reads what the node publishes, and never waits for a shard.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "this thread stands outside the node")]

use std::io::{self, ErrorKind};
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use ringmill_config::HttpListener;
use ringmill_security::is_same_secret;
use tokio::sync::Semaphore;

use crate::{NodeError, Readiness};

/// They come out of the node's fixed reserve of descriptors. More wait to be accepted.
const MAX_CONNECTIONS: usize = 32;
const IDLE_LIMIT: Duration = Duration::from_secs(5);
/// Frees the place of a client that never reads.
const CONNECTION_LIMIT: Duration = Duration::from_secs(300);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const FAILURE_DELAY: Duration = Duration::from_millis(100);

/// The bound port, and the `user:password` that its requests must show.
pub(crate) struct Bound {
    listener: TcpListener,
    credentials: Option<Arc<str>>,
}

/// `None` if the default address is taken, as it is for every node on a machine but the first.
pub(crate) fn bind(listener: &HttpListener) -> Result<Option<Bound>, NodeError> {
    let credentials = listener.credentials.as_ref().map(|(user, password)| format!("{user}:{password}").into());
    match TcpListener::bind(listener.address) {
        Ok(listener) => Ok(Some(Bound { listener, credentials })),
        Err(error) if listener.is_default && error.kind() == ErrorKind::AddrInUse => {
            tracing::warn!("{} is taken, so there is no HTTP listener; set ringmill.http.listener", listener.address);
            Ok(None)
        }
        Err(source) => Err(NodeError::Bind { key: "ringmill.http.listener", address: listener.address, source }),
    }
}

/// Serves until the process ends.
pub(crate) fn serve(Bound { listener, credentials }: Bound, readiness: Readiness) -> io::Result<()> {
    tracing::info!("HTTP is on http://{}", listener.local_addr()?);
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut routes = Router::new().route("/ready", get(ready)).with_state(readiness);
    if let Some(credentials) = credentials {
        routes = routes.layer(middleware::from_fn_with_state(credentials, authenticate));
    }
    let listener = {
        let _context = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    std::thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(accept(listener, routes)))?;
    Ok(())
}

async fn accept(listener: tokio::net::TcpListener, routes: Router) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_LIMIT);
        let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        tokio::spawn(async move {
            // However it ends, it is the client's affair.
            let _ = tokio::time::timeout(CONNECTION_LIMIT, connection).await;
            drop(place);
        });
    }
}

async fn authenticate(State(credentials): State<Arc<str>>, request: Request, next: Next) -> Response {
    let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let basic = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"));
    let shown = basic.and_then(|(_, encoded)| BASE64_STANDARD.decode(encoded.trim()).ok());
    if shown.is_some_and(|shown| is_same_secret(&shown, credentials.as_bytes())) {
        return next.run(request).await;
    }
    tokio::time::sleep(FAILURE_DELAY).await;
    let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="Ringmill", charset="UTF-8""#)];
    (StatusCode::UNAUTHORIZED, challenge, "give the user and the password of ringmill.http.credentials\n")
        .into_response()
}

async fn ready(State(readiness): State<Readiness>) -> (StatusCode, &'static str) {
    if readiness.is_ready() { (StatusCode::OK, "ready\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
}
