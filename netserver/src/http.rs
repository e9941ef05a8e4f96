//! The HTTP listener, on a thread of its own. It reads what the node publishes, and never waits for a shard.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "this thread stands outside the node")]

use std::io::{self, ErrorKind};
use std::net::TcpListener;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use ringmill_config::HttpListener;

use crate::{NodeError, Readiness};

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
    let serve = async move { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await };
    std::thread::Builder::new().name("http".into()).spawn(move || {
        if let Err(error) = runtime.block_on(serve) {
            tracing::error!("the HTTP listener has stopped: {error}");
        }
    })?;
    Ok(())
}

async fn ready(State(readiness): State<Readiness>) -> (StatusCode, &'static str) {
    if readiness.is_ready() { (StatusCode::OK, "ready\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
}
