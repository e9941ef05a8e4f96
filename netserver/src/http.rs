//! The HTTP listener, on a thread of its own. It reads what the node publishes, and never waits for a shard.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "this thread stands outside the node")]

use std::io::{self, ErrorKind};
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use ringmill_config::HttpListener;
use tokio::sync::Semaphore;

use crate::{NodeError, Readiness};

/// They come out of the node's fixed reserve of descriptors. More wait to be accepted.
const MAX_CONNECTIONS: usize = 32;
const IDLE_LIMIT: Duration = Duration::from_secs(5);
/// Frees the place of a client that never reads.
const CONNECTION_LIMIT: Duration = Duration::from_secs(300);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// `None` if the default address is taken, as it is for every node on a machine but the first.
pub(crate) fn bind(listener: &HttpListener) -> Result<Option<TcpListener>, NodeError> {
    match TcpListener::bind(listener.address) {
        Ok(bound) => Ok(Some(bound)),
        Err(error) if listener.is_default && error.kind() == ErrorKind::AddrInUse => {
            tracing::warn!("{} is taken, so there is no HTTP listener; set ringmill.http.listener", listener.address);
            Ok(None)
        }
        Err(source) => Err(NodeError::Bind { key: "ringmill.http.listener", address: listener.address, source }),
    }
}

/// Serves until the process ends.
pub(crate) fn serve(listener: TcpListener, readiness: Readiness) -> io::Result<()> {
    tracing::info!("HTTP is on http://{}", listener.local_addr()?);
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let routes = Router::new().route("/ready", get(ready)).with_state(readiness);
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

async fn ready(State(readiness): State<Readiness>) -> (StatusCode, &'static str) {
    if readiness.is_ready() { (StatusCode::OK, "ready\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
}
